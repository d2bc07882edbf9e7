"""A scenario from its first step to its last check."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from ..errors import checked
from . import checks, contracts, managers, probes, trace, voice, writers
from . import steps as kinds
from .outcome import Outcome
from .player import Player
from .stage import FakeStage, Stage, requests_of
from .steps import Crash, Restart, Say, Scenario, Step

_ACTIONS: dict[type[Step], Callable[[Any, Player], object]] = {
    kinds.Say: lambda step, player: player.say(step),
    kinds.Approve: lambda step, player: player.approve(step.agent, step.redact),
    kinds.Restart: lambda step, player: player.restart(gap=_gap(player)),
    kinds.Crash: lambda step, player: player.restart(close=False, gap=_gap(player)),
    kinds.Switch: lambda step, player: player.switch(step.process),
    kinds.Wait: lambda step, player: player.stage.wait(step.seconds),
    kinds.Inject: lambda step, player: player.inject(step.fault),
    kinds.Heal: lambda step, player: player.heal([step.fault]),
    kinds.Overlap: writers.overlap,
    kinds.LateWrite: writers.late_write,
    kinds.Erase: writers.erase,
    kinds.UpstreamSays: writers.upstream_says,
    kinds.Call: voice.play_call,
    kinds.Contract: contracts.hold_to,
    kinds.Stored: probes.seed,
    kinds.Foreign: probes.write_foreign_event,
    kinds.Remember: probes.remember,
    kinds.Extractable: probes.look_for_extraction,
    kinds.ReadBack: probes.read_back,
    kinds.DeleteSession: probes.delete_session,
    kinds.Orchestrate: probes.orchestrate,
}
_LATER = "one turn later"


def play(scenario: Scenario, manager: Callable[..., Any] | str, stage: Stage | None = None) -> Outcome:
    """Play a scenario with a manager's class or name, on a new fake unless given a stage."""
    checked("the scenario", scenario, Scenario)
    manager_class = managers.load(manager) if isinstance(manager, str) else manager
    stage = stage or FakeStage(scenario.seed)
    done: list[tuple[int, str]] = []  # each step with the number of requests before it

    def do(step: Step, label: str) -> None:
        if not player.has_stopped:
            player.step = label
            done.append((len(requests_of(stage)), f"{label}: {step!r}"))
            _ACTIONS[type(step)](step, player)

    with Player(scenario, manager_class, stage) as player:
        if isinstance(stage, FakeStage):
            managers.move_to_new_host(manager_class)
            player.enter_context(stage)
        if scenario.clocks:
            player.move_to_host(0)
        for number, step in enumerate(scenario.steps, 1):
            do(step, f"step {number}")
        # A call ends with a restore of its own, by a voice agent. No text agent need be able to go on from there.
        agent_ids = [] if scenario.steps and isinstance(scenario.steps[-1], kinds.Call) else list(player.twins)
        if agent_ids and scenario.steps[-1] not in (Restart(), Crash()):
            do(Restart(), "at the end")
        if player.has_stopped:
            player.outcome.restored = player.outcome.unfiltered = player.outcome.expected = None
        # A bad restore can overwrite good state, so look again one turn later.
        facts, player.is_past_the_end = deepcopy(player.outcome.facts), True
        player.heal(player.outages())
        for agent_id in agent_ids:
            do(Say(agent=agent_id), _LATER)
        if agent_ids:
            do(Restart(), _LATER)
        player.step = "at the end"
        player.close_manager()
        player.outcome.events = stage.events()
        ending = checks.Ending(scenario, player.outcome.events, player.records, player.said(), stage.settle())
        player.check(checks.AT_THE_END, ending)
        player.outcome.facts, player.outcome.trace = facts, trace.rows(requests_of(stage), done)
        return player.outcome


def check(scenario: Scenario, manager: Callable[..., Any] | str) -> None:
    """Play a scenario, and raise an `AssertionError` that lists the differences from the twin."""
    if differences := play(scenario, manager).differences:
        raise AssertionError("\n".join(differences))


def _gap(player: Player) -> float:
    return 0 if player.step == _LATER else player.scenario.gap
