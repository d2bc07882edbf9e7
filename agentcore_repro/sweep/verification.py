"""A verdict on a candidate: what it fixes, leaves and breaks against the released upstream."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError
from .batches import run_jobs
from .candidates import Subject, prepare
from .interpreters import AGENTCORE, STRANDS, Unavailable, Worker, WorkerFailed
from .jobs import TIMEOUT, Job, Row, choose_cases, import_folder, listed

if TYPE_CHECKING:
    import pandas as pd

# By the verdicts of the baseline and of the candidate. Where the baseline has none, a case just `passes` or `fails`.
CHANGES = {
    ("fail", "pass"): "fixes",
    ("fail", "fail"): "leaves",
    ("pass", "fail"): "breaks",
    ("pass", "pass"): "keeps",
}
SKIPPED, NOT_RUN = "skipped", "not run"


@dataclass(frozen=True)
class Search:
    """What came of drawing scenarios: a `counterexample` as runnable Python, an `error`, or neither."""

    examples: int
    counterexample: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Verification:
    """Each row is the candidate's row of a sweep, with `change`, `baseline_verdict` and `baseline_detail`."""

    candidate: str
    baseline: str | None
    rows: list[Row]
    search: Search | None = None

    @cached_property
    def table(self) -> "pd.DataFrame":
        from .results import to_frame

        added = ("change", "baseline_verdict", "baseline_detail")
        frame = to_frame(self.rows).drop(columns="crossed")
        return frame.assign(**{column: [row[column] for row in self.rows] for column in added})

    @property
    def exit_code(self) -> int:
        """0 if all that was asked for ran and passed, 1 if anything failed, or else 2."""
        verdicts = {row["verdict"] for row in self.rows if row["change"] != SKIPPED}
        if self.search:
            verdicts.add("fail" if self.search.counterexample else "error" if self.search.error else "pass")
        return 0 if verdicts == {"pass"} else 1 if "fail" in verdicts else 2


def verify(
    target: str | Path | None = None,
    scenarios: Iterable[str] | None = None,
    *,
    against: str | None = None,
    search: int = 0,
    seed: int = 0,
    journal: str | Path | None = None,
    timeout: float = TIMEOUT,
) -> Verification:
    """Run the catalog on a candidate and on the release to compare it with.

    Args:
        target: `module:Class`, a built-in manager's name, a checkout of the SDK, a wheel, a git URL or a version.
            None is the SDK that is installed here.
        scenarios: Names from the catalog. By default all of it, or none of it if `search` is given.
        against: The baseline, as `AGENTCORE[/STRANDS]`. A checkout, wheel or git URL gets its Strands too.
        search: How many generated scenarios to try on the candidate.
        journal: As for `sweep`.
        timeout: Seconds after which a case counts as hung.
    """
    if search < 0:
        raise UsageError(f"cannot search {search} scenarios")
    named = listed(scenarios)
    chosen = [] if search and not named else choose_cases(named, seed=seed)
    with prepare(None if target is None else str(target), against) as (candidate, baseline):
        subjects = [candidate, baseline] if baseline else [candidate]
        jobs = [Job(subject.sdk, subject.manager, case) for subject in subjects for case in chosen]
        rows = run_jobs(jobs, journal=journal, timeout=timeout)
        after, before = rows[: len(chosen)], rows[len(chosen) :]
        found, versions = _search(candidate, search, seed, timeout) if search else (None, {})
    compared = [_compare(row, old, bool(named)) for row, old in zip_longest(after, before)]
    return Verification(
        _describe(candidate, [*after, versions]),
        _describe(baseline, before) if baseline and before else None,
        compared,
        found,
    )


def _compare(row: Row, baseline: Row | None, named: bool) -> Row:
    before, after = baseline["verdict"] if baseline else "", row["verdict"]
    if after in ("pass", "fail"):
        change = CHANGES.get((before, after), "passes" if after == "pass" else "fails")
    else:
        # Only a feature that nobody asked about, and that the candidate did not lose, may be passed over.
        change = SKIPPED if after == "unsupported" and not named and before in ("", "unsupported") else NOT_RUN
    return {
        **row,
        "change": change,
        "baseline_verdict": before,
        "baseline_detail": baseline["detail"] if baseline else "",
    }


def _search(subject: Subject, examples: int, seed: int, timeout: float) -> tuple[Search, dict[str, str]]:
    allowed = timeout * (5 + examples / 20)  # shrinking a failure can take minutes, however few were drawn
    try:
        with subject.sdk.open() as interpreter, Worker(interpreter, import_folder(subject.manager)) as worker:
            found = worker.call("search", allowed, manager=subject.manager, examples=examples, seed=seed)
            return Search(examples, counterexample=found), worker.versions
    except (Unavailable, WorkerFailed) as error:
        return Search(examples, error=str(error)), subject.sdk.versions()


def _describe(subject: Subject, reports: list[Row]) -> str:
    for report in reports:
        if report.get("agentcore"):
            return f"{subject.label} ({AGENTCORE} {report['agentcore']}, {STRANDS} {report['strands']})"
    return subject.label
