"""Cases, crossed with SDK releases and with managers."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from ..errors import UsageError
from ..files import writable
from ..scenarios.managers import import_folder
from ..scenarios.rows import Row
from ..scenarios.trials import Choice, Choices, Trial, choose, listed, once, trial_of
from .batches import run_jobs
from .candidates import prepare
from .environments import SdkPair
from .history import boundaries
from .jobs import TIMEOUT, Job
from .pairs import crossed, pair_of, sides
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
    "1.25.0/1.72.0",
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
        cross: Where upstream's verdict changes from one pair to the next, run the crossed pairs too, so that
            `boundaries` and `affected_ranges` can name the cause. Those rows have `crossed` set.
        out: A CSV file to write. Until it is written without errors, `OUT.journal` keeps the finished rows.
        journal: A file that keeps finished rows, for any sweep that needs the same rows from the same code.
        executor: Runs the batches; by default one thread, and so one worker process, for each of `workers`.
        workers: How many batches can run at once; by default the number of cores.
        timeout: Seconds after which a case counts as hung.
        progress: Whether to show a progress bar on standard error.
    """
    chosen = choose(scenarios, gaps, batch_sizes, seed, classes)
    names = list(dict.fromkeys(listed(managers))) or DEFAULT_MANAGERS
    for name in names:
        import_folder(name)  # refuses a mistyped manager before any release is looked up
    pairs = resolve(listed(sdks) or DEFAULT_SDKS)
    own_journal = Path(f"{writable(out)}.journal") if out else None

    def run(jobs: list[Job], title: str) -> list[Row]:
        with tqdm(desc=title, total=len(jobs), unit="case", disable=not progress, delay=0.5, mininterval=1) as bar:
            return run_jobs(
                jobs,
                executor=executor,
                workers=workers,
                journal=journal or own_journal,
                timeout=timeout,
                on_row=bar.update,
            )

    results = to_frame(run([Job(pair, name, trial) for pair in pairs for trial in chosen for name in names], "sweep"))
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
        [played] = run_jobs([Job(where, manager or "upstream", trial, whole=True)])
    if targets:
        played["facts"]["targets"] = targets
    return played | {"steps": list(map(repr, trial.scenario.steps))}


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
