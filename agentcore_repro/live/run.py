"""A live run: planned and rehearsed without a request to AWS, then played by many sessions at once."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib.metadata import version
from typing import Annotated, Any
from uuid import uuid4

from botocore.exceptions import BotoCoreError, ClientError
from pydantic import Field

from .. import access
from ..errors import NUMBER, UsageError, checked
from ..manager.format.messages import Json
from ..scenarios.managers import import_folder, load
from ..scenarios.rows import case_label, new_row
from ..scenarios.runner import run_trial
from ..scenarios.steps import Seconds
from ..scenarios.trials import Trial, listed
from . import probe
from .behaviours import BEHAVIOURS, Inconclusive, observe
from .cases import GAPS, live_trials
from .lease import Lease, SharedSession, Stopped
from .rehearsal import rehearse_behaviour, rehearse_trial
from .stage import LiveStage

MANAGERS = ("upstream", "fixed")
PROBES = 30
MAX_PROBES = 1000
RATE = 10.0

_Probes = Annotated[int, Field(ge=0, le=MAX_PROBES), NUMBER]
_Rate = Annotated[float, Field(ge=1, allow_inf_nan=False), NUMBER]

Job = Callable[[LiveStage], None]


@dataclass
class Results:
    rows: list[Json] = field(default_factory=list)  # as a sweep's
    miss_rates: list[Json] = field(default_factory=list)
    behaviours: list[Json] = field(default_factory=list)
    requests: int = 0
    deleted: int = 0
    stopped_by: BaseException | None = None  # Ctrl-C or a refusal; the tables hold what had finished
    left_behind: UsageError | None = None

    def check(self) -> None:
        """Raise whatever kept the run from its end."""
        if problem := self.left_behind or self.stopped_by:
            raise problem


class Plan:
    """Checks its arguments and rehearses on the fake. Only `run` calls the service."""

    def __init__(
        self,
        memory_id: str,
        region: str | None = None,
        scenarios: Any = None,
        managers: Any = None,
        gaps: Any = None,
        batch_sizes: Any = None,
        probes: int = PROBES,
        rate: float = RATE,
    ) -> None:
        if not memory_id or not isinstance(memory_id, str):
            raise UsageError("a live run needs --memory-id")
        self.memory_id = memory_id
        self.probes: int = checked("the number of probes", probes, _Probes)
        self.rate: float = checked("the rate", rate, _Rate)
        chosen, self.managers = live_trials(scenarios, gaps, batch_sizes), listed(managers) or list(MANAGERS)
        for manager in filter(import_folder, self.managers):
            load(manager)
        self.gaps = sorted({float(checked("a gap", gap, Seconds)) for gap in listed(gaps) or GAPS})
        self.actor_id = f"agentcore-repro-{uuid4().hex}"
        self.versions = {"agentcore": version("bedrock-agentcore"), "strands": version("strands-agents")}
        with access.explained(memory_id, region):
            self.region = access.region_of(SharedSession(region_name=region), memory_id)
        rehearse = cache(rehearse_trial)
        self.plays = {
            (trial, name): rehearse(replace(trial, scenario=replace(trial.scenario, gap=0)), name)
            for trial in chosen
            for name in self.managers
        }
        self.behaviours = {name: rehearse_behaviour(name) for name in BEHAVIOURS}

    @property
    def requests(self) -> int:
        """Retries, and the false sessions that misses cause, add a few."""
        each_probe = 2 * len(probe.MARKERS) + len(probe.READS) * len(self.gaps) + 1
        rehearsed = [*self.plays.values(), *self.behaviours.values()]
        return 2 + self.probes * each_probe + sum(each.requests for each in rehearsed)

    def __str__(self) -> str:
        waits = [trial.scenario.gap for trial, _ in self.plays] + (self.gaps if self.probes else [])
        minutes = max(1, round((max(waits) + self.requests / self.rate) / 60))
        return (
            f"This run makes about {self.requests:,} requests to {self.memory_id} in {self.region}, "
            f"at most {self.rate:g} a second, for about {minutes} min: "
            f"{len(self.plays)} cases, {self.probes} probe sessions and {len(self.behaviours)} behaviour checks.\n"
            f"It writes only under the new actor {self.actor_id}, and deletes what it wrote."
        )

    def run(self, say: Callable[[str], None] = lambda line: None) -> Results:
        """Returns only once all that was written is deleted, or cannot be. Ctrl-C stops the run and not that."""
        lease = Lease(SharedSession(region_name=self.region), self.memory_id, self.actor_id, self.rate)
        lease.check_access()
        rows: dict[tuple[Trial, str], Json] = {}
        answers: dict[str, Json] = {}
        samples: list[probe.Sample] = []

        def play(trial: Trial, manager: str, stage: LiveStage) -> None:
            row = self._row(trial, manager, stage)
            if not lease.stopped.is_set():
                rows[trial, manager] = row
                say(f"[{len(rows)}/{len(self.plays)}] {trial.bug} ({case_label(row)}), {manager}: {row['verdict']}")

        def compare(behaviour: str, stage: LiveStage) -> None:
            answer = self._compared(behaviour, stage)
            if not lease.stopped.is_set():
                answers[behaviour] = answer

        def poll(stage: LiveStage) -> None:
            with access.explained(self.memory_id, self.region):
                for sample in probe.poll(stage, self.gaps):
                    samples.append(sample)  # one by one, so that a stop keeps them

        longest_first = sorted(self.plays, key=lambda key: -key[0].scenario.gap)
        jobs: list[Job] = [poll] * self.probes
        jobs += [partial(play, *key) for key in longest_first] + [partial(compare, name) for name in self.behaviours]
        results = Results()
        with _stopping_on_signals(lease):
            try:
                _run_jobs(jobs, lease, busy=min(max(round(self.rate / 2), 2), 16))
            finally:
                with suppress(OSError):  # the terminal may be gone
                    say("Deleting what was written.")
                try:
                    lease.clean_up()
                except UsageError as error:
                    results.left_behind = error
        results.rows = [rows[key] for key in self.plays if key in rows]
        results.behaviours = [answers[name] for name in self.behaviours if name in answers]
        results.miss_rates = probe.miss_rates(samples)
        results.requests, results.deleted, results.stopped_by = lease.requests, lease.deleted, lease.cause
        return results

    def _row(self, trial: Trial, manager: str, stage: LiveStage) -> Json:
        outcome = run_trial(trial, manager, stage=stage)
        if stage.trouble and outcome["verdict"] == "fail":
            outcome |= {"verdict": "error", "detail": f"{stage.trouble}, so this proves nothing: {outcome['detail']}"}
        on_fake = self.plays[trial, manager].answer
        return new_row(trial.columns, self.versions, {"manager": manager, "on_fake": on_fake}, outcome)

    def _compared(self, behaviour: str, stage: LiveStage) -> Json:
        on_fake = self.behaviours[behaviour].answer
        try:
            on_service = observe(behaviour, stage)
            verdict = "agrees" if on_service == on_fake else "disagrees"
        except (BotoCoreError, ClientError, Inconclusive) as error:
            verdict, on_service = "inconclusive", access.explain(error, self.memory_id, self.region)
        except (LookupError, TypeError) as error:
            verdict, on_service = "disagrees", f"a reply of another shape ({error!r})"
        return {"behaviour": behaviour, "verdict": verdict, "fake": on_fake, "service": on_service}


def _run_jobs(jobs: list[Job], lease: Lease, busy: int) -> None:
    """Each job has a session and a thread. It counts as busy until it first waits out a gap.

    Only a few start at a time, so a job that wakes finds no long queue, and its gap is the one that it asked for.
    """
    slots = threading.Semaphore(busy)

    def work(job: Job) -> None:
        release_once = cache(slots.release)
        try:
            with suppress(Stopped):
                job(LiveStage(lease, on_idle=release_once))
        except Exception as error:
            lease.stop(error)
        finally:
            release_once()

    threads = []
    for job in jobs:
        slots.acquire()
        if lease.stopped.is_set():
            break
        threads.append(threading.Thread(target=work, args=(job,), name="agentcore-repro-live"))
        threads[-1].start()
    for thread in threads:
        while thread.is_alive():
            thread.join(0.2)  # Windows delivers no signal to a wait without a timeout


@contextmanager
def _stopping_on_signals(lease: Lease) -> Iterator[None]:
    """An exception could strike between a write and its note, or in the clean-up; a flag cannot."""
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    caught = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    before = {number: signal.signal(number, lambda *_: lease.stop(KeyboardInterrupt())) for number in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
