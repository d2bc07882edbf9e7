"""Cases, crossed with SDK releases and with managers."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from ..scenarios.catalog import Case
from .batches import run_jobs
from .environments import Pair
from .files import writable
from .history import boundaries, crossed_pairs
from .interpreters import Interpreter, Worker
from .jobs import TIMEOUT, Job, Row, choose_cases, import_folder, listed, plain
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
    scenarios: Iterable[str] | None = None,
    sdks: Iterable[str] | None = None,
    managers: Iterable[str] | None = DEFAULT_MANAGERS,
    gaps: Iterable[float] | None = None,
    batch_sizes: Iterable[int] | None = None,
    seed: int = 0,
    *,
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
        scenarios: Names from the catalog; all of it by default.
        sdks: Each `AGENTCORE[/STRANDS]`, a side being a version, `latest` or `all`; `DEFAULT_SDKS` by default.
        managers: Built-in names, or `module:Class` from the current folder.
        cross: Where upstream's verdict changes from one pair to the next, run the crossed pairs too, so that
            `boundaries` and `affected_ranges` can name the cause. Those rows have `crossed` set.
        out: A CSV file to write. Until it is written without errors, `OUT.journal` keeps the finished rows.
        journal: A file that keeps finished rows, for any sweep that needs the same rows from the same code.
        executor: Runs the batches; by default one thread, and so one worker process, for each of `workers`.
        workers: How many batches can run at once; by default the number of cores.
        timeout: Seconds after which a case counts as hung.
        progress: Whether to show a progress bar on standard error.
    """
    chosen = choose_cases(scenarios, gaps, batch_sizes, seed)
    names = listed(managers) or DEFAULT_MANAGERS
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

    results = to_frame(run([Job(pair, name, case) for pair in pairs for case in chosen for name in names], "sweep"))
    if cross and (jobs := _crossing_jobs(results, pairs, chosen)):
        results = pd.concat([results, to_frame(run(jobs, "crossed pairs"), crossed=True)], ignore_index=True)
    if out and own_journal:
        write_results(results, out)
        if not journal and "error" not in set(results["verdict"]):
            own_journal.unlink(missing_ok=True)
    return results


def trace(case: Case, sdk: str, manager: str) -> dict[str, Any]:
    """Run one case on one pair. The result is its row, with every request under `trace`."""
    case, pair = plain(case), resolve_one(sdk)
    with Worker(Interpreter(pair.build()), import_folder(manager)) as worker:
        outcome = worker.call("run_case", TIMEOUT, case=asdict(case), manager=manager, trace=True)
        return Job(pair, manager, case).row(**outcome, **worker.versions)


def environment(sdk: str) -> Path:
    """The Python interpreter of a pair's cached environment, which is built if need be."""
    return resolve_one(sdk).build()


def _crossing_jobs(results: pd.DataFrame, swept: list[Pair], chosen: list[Case]) -> list[Job]:
    jobs = (
        Job(Pair(agentcore, strands), "upstream", case)
        for boundary in boundaries(results).to_dict("records")
        for agentcore, strands in (pair.split("/") for pair in crossed_pairs(boundary["before"], boundary["after"]))
        for case in chosen
        if (case.scenario, case.case) == (boundary["scenario"], boundary["case"])
        and str(case.batch_size) in boundary["batch_sizes"].split(", ")
    )
    return [job for job in dict.fromkeys(jobs) if job.sdk not in swept]
