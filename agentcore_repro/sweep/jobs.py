"""A job is one trial with one manager on one SDK. It gives one row."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from ..errors import NUMBER
from ..scenarios.rows import Row, new_row
from ..scenarios.trials import Trial
from .interpreters import Sdk, Worker, WorkerFailed

TIMEOUT = 120.0  # seconds for one case
Timeout = Annotated[float, Field(gt=0, lt=1e6), NUMBER]


@dataclass(frozen=True)
class Job:
    sdk: Sdk
    manager: str
    trial: Trial
    whole: bool = False  # the row also has every difference and every request

    def run(self, worker: Worker, timeout: float) -> Row:
        try:
            outcome = worker.call("run_trial", timeout, trial=self.trial, manager=self.manager, whole=self.whole)
        except WorkerFailed as error:
            outcome = {"verdict": "error", "detail": str(error)}
        return self.row(**outcome, **worker.versions)

    def row(self, **outcome: object) -> Row:
        return new_row(self.trial.columns, self.sdk.versions(), {"manager": self.manager}, outcome)
