"""A damaged session to try the audit on."""

from ..fake import Misses
from ..scenarios import Heal, Inject, Restart, Say, Scenario, Wait, play
from ..scenarios.stage import FakeStage
from ..scenarios.steps import Step
from .sources import Session, sessions_in


def sample() -> Session:
    """Written by the installed upstream manager on the fake, where the filtered reads of one restore miss."""
    request: list[Step] = [Wait(150), Restart(), Say()]
    missed = [Wait(150), Inject(Misses()), Restart(), Heal(Misses()), Say()]
    stage = FakeStage()
    play(Scenario([Say(tools=("remember",)), *request * 3, *missed], window=4), "upstream", stage)
    return sessions_in(stage.events())[0]
