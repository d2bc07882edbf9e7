"""Cases, crossed with SDK releases and with managers."""

import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import UsageError
from ..files import writable
from ..scenarios.managers import import_folder
from ..scenarios.rows import Row
from ..scenarios.steps import Scenario
from ..scenarios.trials import Choice, Choices, Trial, choose, listed, once, trial_of
from .batches import run_jobs
from .candidates import prepare
from .environments import SdkPair
from .history import blame_total_loss, boundaries
from .interpreters import INSTALLED
from .jobs import TIMEOUT, Job
from .pairs import crossed, pair_of, sides
from .progress import progress_of
from .releases import resolve, resolve_one
from .results import to_frame, write_results

DEFAULT_SDKS = (
    "1.14.1/1.42.0",
    "1.15.1/1.42.0",
    "1.20.0/1.45.0",
    "1.23.1/1.57.2",
    "1.24.0/1.57.1",
    "1.24.0/1.57.2",
    "1.24.0/1.58.0",
    "1.24.0/1.62.0",
    "1.24.2/1.61.1",
    "1.31.0/1.73.0",
)
DEFAULT_MANAGERS = ("upstream", "fixed")


def sweep(
    scenarios: Choices = None,
    sdks: Iterable[str] | None = None,
    managers: Iterable[str] | None = DEFAULT_MANAGERS,
    gaps: Iterable[float] | None = None,
    batch_sizes: Iterable[int] | None = None,
    seed: int | Iterable[int] = 0,
    *,
    classes: Iterable[str] | None = None,
    also: Mapping[str, Choices] | None = None,
    cross: bool = False,
    out: str | Path | None = None,
    journal: str | Path | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    timeout: float = TIMEOUT,
    progress: bool = True,
) -> pd.DataFrame:
    """Run the scenarios on each SDK pair with each manager, and return one row a case.

    Args:
        scenarios: Names from the catalog, `NAME/CASE`, files that define scenarios, or `Scenario` and `Bug` values,
            also as a dict by name. The whole catalog by default.
        sdks: Each `AGENTCORE[/STRANDS]`, a side being a version, `latest` or `all`; `DEFAULT_SDKS` by default.
        managers: Built-in names, or `module:Class` from the current folder.
        gaps, batch_sizes: For every scenario that is named. In the whole catalog, for the cases that vary them.
        seed: For the injected faults. With several, each case runs under each.
        classes: Only the cases of these classes.
        also: Scenarios by manager, to run on each pair beside the others, at their own gaps and batch sizes.
        cross: Where upstream's verdict changes from one pair to the next, run the crossed pairs too, so that
            `boundaries` and `affected_ranges` can name the cause. Those rows have `crossed` set.
        out: A CSV file to write. Until it is written without errors, `OUT.journal` keeps the finished rows.
        journal: A file that keeps finished rows, for any sweep that needs the same rows from the same code.
        executor: Runs the batches; by default one thread, and so one worker process, for each of `workers`.
        workers: How many batches can run at once; by default the number of cores.
        timeout: Seconds after which a case counts as hung.
        progress: Whether to show progress on standard error.
    """
    chosen = choose(scenarios, gaps, batch_sizes, seed, classes)
    plan = [(name, trial) for trial in chosen for name in listed(managers) or DEFAULT_MANAGERS]
    plan += [(name, trial) for name, some in (also or {}).items() for trial in choose(some, seeds=seed)]
    for name, _ in plan:
        import_folder(name)  # refuses a mistyped manager before any release is looked up
    pairs = resolve(listed(sdks) or DEFAULT_SDKS)
    own_journal = Path(f"{writable(out)}.journal") if out else None

    def run(jobs: list[Job], title: str) -> list[Row]:
        with progress_of(title, len(jobs)) if progress else nullcontext(lambda: None) as count_one:
            rows = run_jobs(
                jobs,
                executor=executor,
                workers=workers,
                journal=journal or own_journal,
                timeout=timeout,
                on_row=count_one,
            )
        blame_total_loss([(job.trial, row) for job, row in zip(jobs, rows, strict=True)])
        return rows

    results = to_frame(run([Job(pair, name, trial) for pair in pairs for name, trial in dict.fromkeys(plan)], "sweep"))
    _tell_of_failed_imports(results)
    if cross and (jobs := _crossing_jobs(results, pairs, chosen)):
        results = pd.concat([results, to_frame(run(jobs, "crossed pairs"), crossed=True)], ignore_index=True)
    if out and own_journal:
        write_results(results, out)
        if not journal and "error" not in set(results["verdict"]):
            own_journal.unlink(missing_ok=True)
    return results


def trace(case: Choice | Any, sdk: str | None = None, manager: str | None = None, scenarios: Choices = None) -> Row:
    """Run one case again, and give its row with all that it did.

    The case is a row of results, `NAME/CASE` or a `Scenario`. The row gains `steps`, `differences`, the requests as
    `trace`, the stored `events`, and the `holdings` of the restored agent and of its twin.
    """
    if isinstance(case, pd.DataFrame):
        raise UsageError("a trace is of one row; pick it, as in results.iloc[0]")
    targets = None
    if isinstance(case, pd.Series) or (isinstance(case, Mapping) and "verdict" in case):
        row: Row = dict(case)
        targets = None if sdk else row.get("facts", {}).get("targets")
        trial, sdk, manager = trial_of(row, scenarios), sdk or pair_of(row), manager or row["manager"]
    else:
        trial, *others = choose(once(case))
        if others:
            raise UsageError(f"{case} has several cases; name one, as in {trial.bug}/{trial.case}")
    with ExitStack() as stack:
        where = stack.enter_context(prepare(*targets))[0].sdk if targets else resolve_one(sdk or DEFAULT_SDKS[-1])
        [played] = _whole_rows([Job(where, manager or "upstream", trial, whole=True)])
    if targets:
        played["facts"]["targets"] = targets
    return played


def traces(scenarios: Choices, sdk: str, managers: Iterable[str]) -> list[Row]:
    """As `trace`, for several cases and managers in one process. The rows of a case stand together."""
    pair = resolve_one(sdk)
    return _whole_rows([Job(pair, name, trial, whole=True) for trial in choose(once(scenarios)) for name in managers])


def _whole_rows(jobs: list[Job]) -> list[Row]:
    rows = zip(jobs, run_jobs(jobs), strict=True)
    return [row | {"steps": list(map(repr, job.trial.scenario.steps))} for job, row in rows]


def require_valid(managers: Iterable[str], gaps: Iterable[float], batch_sizes: Iterable[int], seed: int) -> None:
    """Refuse at once what a sweep with these settings would refuse, perhaps only after others that take minutes."""
    [trial, *_] = choose(Scenario([]), gaps, batch_sizes, seed)
    run_jobs([Job(INSTALLED, name, trial) for name in listed(managers) if import_folder(name)])


def _tell_of_failed_imports(results: pd.DataFrame) -> None:
    """A table has room only for `incompatible`, and with one's own manager that is most often a mistake in it."""
    for row in results[results["verdict"] == "incompatible"].drop_duplicates("manager").to_dict("records"):
        if import_folder(row["manager"]):
            print(f"{row['manager']} does not import on {pair_of(row)}: {row['detail']}", file=sys.stderr)


def environment(sdk: str) -> Path:
    """The Python interpreter of a pair's cached environment, which is built if need be."""
    return resolve_one(sdk).build()


def _crossing_jobs(results: pd.DataFrame, swept: list[SdkPair], chosen: list[Trial]) -> list[Job]:
    jobs = (
        Job(SdkPair(*sides(pair)), "upstream", trial)
        for boundary in boundaries(results).to_dict("records")
        for pair in crossed(boundary["before"], boundary["after"])
        for trial in chosen
        if (trial.bug, trial.case) == (boundary["scenario"], boundary["case"])
        and str(trial.scenario.batch_size) in boundary["batch_sizes"].split(", ")
    )
    return [job for job in dict.fromkeys(jobs) if job.sdk not in swept]
