"""A run played on the fake first. That counts its requests, and gives the answers to hold the service's against."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

from ..errors import UsageError
from ..manager.format.messages import Json
from ..scenarios.runner import run_trial
from ..scenarios.stage import FakeStage
from ..scenarios.trials import Trial
from . import behaviours


class Rehearsed(NamedTuple):
    answer: str
    requests: int  # with those of the clean-up


class _Stage(FakeStage):
    """Counts the looks at the session, which cost a request each on the service."""

    def __init__(self) -> None:
        super().__init__()
        self.__looks = 0

    def events(self) -> list[Json]:
        self.__looks += 1
        return super().events()

    @cached_property
    def data_plane(self) -> Any:
        return self.boto_session().client("bedrock-agentcore")

    def call(self, operation: str, **params: Any) -> Json:
        where = {"memoryId": self.memory_id, "actorId": self.actor_id, "sessionId": self.session_id}
        return dict(getattr(self.data_plane, operation)(**where | params))

    def requests(self) -> int:
        return len(self._fake.requests) + self.__looks + 1 + len(super().events())


def rehearse_trial(trial: Trial, manager: str) -> Rehearsed:
    def play() -> Rehearsed:
        stage = _Stage()
        row = run_trial(trial, manager, stage=stage)
        if row["verdict"] == "error":  # its fake may still catch every client, and would then pass for the service
            raise UsageError(f"the rehearsal of {trial.bug} broke, so nothing was sent: {row['detail']}")
        return Rehearsed(row["verdict"], stage.requests())

    with ThreadPoolExecutor(1) as thread:  # a play runs event loops, and a notebook's thread already has one
        return thread.submit(play).result()


def rehearse_behaviour(behaviour: str) -> Rehearsed:
    stage: Any = _Stage()
    return Rehearsed(behaviours.observe(behaviour, stage), stage.requests())
