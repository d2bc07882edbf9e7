"""A verdict on a candidate: what it fixes, leaves and breaks against a baseline."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

lazy import pandas as pd

from ..errors import UsageError, checked, require_known, without_credentials
from ..scenarios import trials
from ..scenarios.bugs import OWED
from ..scenarios.differences import Kind
from ..scenarios.managers import MANAGERS, import_folder
from ..scenarios.rows import Row, tally
from ..scenarios.source import as_python
from ..scenarios.steps import Count, Scenario
from ..scenarios.trials import Choices
from .batches import run_jobs
from .candidates import Subject, prepare
from .changes import BREAKS, NOT_RUN, SKIPPED, compare, request_totals
from .interpreters import AGENTCORE, STRANDS, Unavailable, Worker
from .jobs import TIMEOUT, Job
from .journal import kept_rows

FAIL_ON = ("failures", "breaks")


@dataclass(frozen=True)
class Search:
    """What came of drawing scenarios: a `counterexample` as runnable Python, an `error`, or neither."""

    examples: int
    counterexample: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Verification:
    """Each row is the candidate's row of a sweep, with its `change` and with the baseline's outcome beside it."""

    candidate: str
    baseline: str | None
    rows: list[Row]
    search: Search | None = None
    strict: bool = False
    fail_on: str = "failures"

    def __repr__(self) -> str:
        against = f", against {self.baseline}" if self.baseline else ""
        changes = tally(row["change"] for row in self.rows)
        return f"{self.candidate}{against}\ncases: {changes or 'none'}; exit code {self.exit_code}"

    @cached_property
    def table(self) -> pd.DataFrame:
        from .results import to_frame

        added = ("change", "baseline_verdict", "baseline_detail")
        frame = to_frame(self.rows).drop(columns="crossed")
        return frame.assign(**{column: [row[column] for row in self.rows] for column in added})

    def counts(self, row: Row) -> bool:
        return self.strict or row["class"] in OWED

    def is_failure(self, row: Row) -> bool:
        """Whether this row fails the candidate."""
        return self.counts(row) and (row["change"] == BREAKS or (row["verdict"], self.fail_on) == ("fail", "failures"))

    def is_unknown(self, row: Row) -> bool:
        """Whether this row leaves the candidate unjudged."""
        has_no_baseline = row["baseline_verdict"] in ("error", "incompatible") and row["verdict"] == "fail"
        return self.counts(row) and (row["change"] == NOT_RUN or has_no_baseline)

    @property
    def spared(self) -> int:
        """How many failures do not count."""
        return sum(row["verdict"] == "fail" and not self.counts(row) for row in self.rows)

    @property
    def exit_code(self) -> int:
        """1 if anything that counts failed, 2 if it could not be judged, or else 0."""
        search = self.search
        if any(map(self.is_failure, self.rows)) or (search and search.counterexample):
            return 1
        has_run = search is not None or any(row["change"] != SKIPPED for row in self.rows)
        return 2 if not has_run or any(map(self.is_unknown, self.rows)) or (search and search.error) else 0

    @property
    def requests(self) -> dict[str, tuple[int, int]]:
        """For each operation the baseline's requests and the candidate's, over the cases that both ran."""
        return request_totals(self.rows)


def verify(
    target: str | Path | None = None,
    scenarios: Choices = None,
    *,
    against: str | Path | None = None,
    fail_on: str = "failures",
    strict: bool = False,
    show: bool = False,
    search: int = 0,
    search_all: bool = False,
    seed: int = 0,
    journal: str | Path | None = None,
    timeout: float = TIMEOUT,
) -> Verification:
    """Run scenarios on a candidate and on the baseline to compare it with.

    Args:
        target: `module:Class`, a built-in manager's name, a checkout of the SDK, a wheel, a git URL or a version.
            None is the SDK that is installed here.
        scenarios: As for `sweep`. By default the whole catalog, or none of it if `search` is given.
        against: The baseline, as any target. By default the release that the candidate is a patch of, or follows.
        fail_on: With "breaks", what the baseline fails in the same way does not fail the candidate.
        strict: Limits and promises count too. They always do for the fixed manager.
        show: Each row also has all its `differences`, and its requests as `trace`.
        search: How many generated scenarios to try on the candidate.
        search_all: The search also reports what the baseline gets wrong.
        journal: As for `sweep`. Without one, only the baseline's rows are reused.
        timeout: Seconds after which a case counts as hung.
    """
    search = checked("the number of scenarios to search", search, Count)
    require_known("value of fail_on", [fail_on], FAIL_ON)
    if fail_on == "breaks" and (search_all or (target is None and against is None)):
        raise UsageError("only a baseline can tell what breaks: give a target or --against, and no --search-all")
    named = trials.listed(scenarios)
    chosen = [] if search and not named else trials.choose(named, seeds=seed)
    targets = [None if each is None else str(each) for each in (target, against)]
    with prepare(*targets) as (candidate, baseline):
        strict = strict or MANAGERS.get(candidate.manager, candidate.manager) == MANAGERS["fixed"]
        jobs = [Job(candidate.sdk, candidate.manager, trial, whole=show) for trial in chosen]
        baseline_jobs = [Job(baseline.sdk, baseline.manager, trial) for trial in chosen] if baseline else []
        kept = None if journal else baseline_jobs
        journal = journal or (kept_rows() if baseline else None)
        rows = run_jobs(jobs + baseline_jobs, journal=journal, journaled=kept, timeout=timeout)
        after, before = rows[: len(jobs)], rows[len(jobs) :]
        for row in after:  # its versions alone would lead `trace` to the release, not to the candidate
            row["facts"] = row["facts"] | {"targets": [each and without_credentials(each) for each in targets]}
        found = _search(candidate, None if search_all else baseline, search, seed, strict, timeout) if search else None
    return Verification(
        _describe(candidate, after),
        _describe(baseline, before) if baseline and (before or not search_all) else None,
        compare(chosen, after, before, is_named=bool(named)),
        found,
        strict,
        fail_on,
    )


def _search(
    candidate: Subject, baseline: Subject | None, examples: int, seed: int, strict: bool, timeout: float
) -> Search:
    """For a scenario that the candidate fails, and that the baseline passes if there is one."""
    from ..scenarios.search import search

    def player_for(subject: Subject) -> Callable[[Scenario], Row]:
        worker = stack.enter_context(Worker(stack.enter_context(subject.sdk.open()), import_folder(subject.manager)))

        def play(scenario: Scenario) -> Row:
            [trial] = trials.choose(scenario)
            trial = replace(trial, symptom=tuple(Kind)) if strict else trial
            row = Job(subject.sdk, subject.manager, trial).run(worker, timeout)
            if row["verdict"] in ("error", "incompatible"):
                raise Unavailable(row["verdict"], row["detail"])
            return row

        return play

    try:
        with ExitStack() as stack:
            ours, theirs = player_for(candidate), player_for(baseline) if baseline else None
            is_fair = (lambda scenario: theirs(scenario)["verdict"] == "pass") if theirs else None
            failing = search(lambda scenario: ours(scenario)["verdict"] == "fail", examples, seed, is_fair)
            script = failing and f"# {ours(failing)['detail']}\n{as_python(failing, candidate.manager)}"
    except Unavailable as error:
        return Search(examples, error=str(error))
    return Search(examples, counterexample=script or None)


def _describe(subject: Subject, rows: list[Row]) -> str:
    for versions in [*rows, subject.sdk.versions()]:
        if versions["agentcore"]:
            return f"{subject.label} ({AGENTCORE} {versions['agentcore']}, {STRANDS} {versions['strands']})"
    return subject.label
