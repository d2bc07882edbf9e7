"""`agentcore-repro sweep`: run scenarios across SDK releases, and print what came of it."""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from ..errors import UsageError
from ..scenarios.rows import case_label, tally
from ..sweep import DEFAULT_SDKS, affected_ranges, boundaries, sweep
from ..sweep.jobs import TIMEOUT
from ..sweep.pairs import pair_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def repeated(flag: str, **options: Any) -> None:
        parser.add_argument(flag, action="append", **{**options, "help": f"{options['help']}; repeats"})

    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="a name, NAME/CASE or FILE.py (default: all)")
    repeated("--sdk", metavar="AGENTCORE[/STRANDS]", help="each side a version, latest or all (default: ten pairs)")
    repeated("--manager", help="a built-in name or module:Class (default: upstream and fixed)")
    repeated("--gap", type=float, metavar="SECONDS", help="the time before a restore")
    repeated("--batch-size", type=int, metavar="N", help="the manager's batch_size")
    parser.add_argument("--seed", type=int, default=0, help="seeds the injected faults")
    parser.add_argument("--out", metavar="CSV", help="write the rows here; if interrupted, the same command goes on")
    parser.add_argument("--report", metavar="DIR", help="write an HTML report here")
    parser.add_argument("--journal", metavar="FILE", help="keep finished rows here, and reuse those that it has")
    parser.add_argument("--workers", type=int, metavar="N", help="worker processes (default: one a core)")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="when a case counts as hung")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's cluster")
    parser.add_argument(
        "--memory-id", metavar="ID", help="run on this real memory and the installed SDK, as `live` does"
    )
    parser.add_argument("--region", help="the region of --memory-id")


def main(args: argparse.Namespace) -> int:
    if args.memory_id is not None or args.region:
        return import_module(".live", __package__).from_sweep(args)
    if not args.report:
        return _sweep(args, args.journal)
    from ..report import run

    with TemporaryDirectory() as folder:
        journal = args.journal or Path(folder, "journal")  # the report shows these very rows
        sdks = args.sdk or DEFAULT_SDKS
        settings = {"sdks": sdks, "managers": args.manager, "gaps": args.gap, "batch_sizes": args.batch_size}
        parameters = {"scenarios": args.scenarios, **settings, "seed": args.seed}
        notebook = "scenario" if args.scenarios else "overview"
        return _sweep(args, journal) or len(run([notebook], parameters, args.report, journal))


def _sweep(args: argparse.Namespace, journal: str | Path | None) -> int:
    history = "all" in (args.sdk or [])
    with _cluster(args.scheduler) as (executor, threads):
        results = sweep(
            args.scenarios,
            args.sdk,
            args.manager,
            args.gap,
            args.batch_size,
            args.seed,
            cross=history,
            out=args.out,
            journal=journal,
            executor=executor,
            workers=threads if args.workers is None else args.workers,
            timeout=args.timeout,
        )
    line = results[~results["crossed"]]
    _print_verdicts(line)
    if history:
        _print_table("Upstream's affected ranges, as agentcore/strands", affected_ranges(results))
        _print_table("Boundaries, and the verdicts on their crossed pairs", boundaries(results))
    errors = results[results["verdict"] == "error"]
    incompatible = line[line["verdict"] == "incompatible"]
    for row in pd.concat([incompatible, errors]).drop_duplicates("detail").to_dict("records"):
        where = f"{row['scenario']} ({case_label(row)}), {row['manager']} on {pair_of(row)}"
        print(f"{row['verdict']}: {where}: {row['detail']}", file=sys.stderr)
    print(f"\n{len(results)} rows, {len(errors)} with an error" + (f", in {args.out}" if args.out else ""))
    return 1 if len(errors) else 0


@contextmanager
def _cluster(address: str | None) -> Iterator[tuple[Executor | None, int | None]]:
    if address is None:
        yield None, None
        return
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise UsageError("--scheduler needs Dask; install the package with its [cluster] extra") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False), sum(client.nthreads().values()) or None


def _print_verdicts(results: pd.DataFrame) -> None:
    """A line for each scenario and pair, with the managers side by side."""
    keys = ["scenario", "agentcore", "strands"]
    cells = results.groupby([*keys, "manager"], sort=False)["verdict"].agg(tally)
    table = cells.unstack()[results["manager"].unique()]
    for scenario, pairs in results[keys].drop_duplicates().groupby("scenario", sort=False):
        _print_table(str(scenario), pairs.join(table, on=keys).drop(columns="scenario"))


def _print_table(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.replace('', '-').to_string(index=False) if len(table) else 'none'}")
