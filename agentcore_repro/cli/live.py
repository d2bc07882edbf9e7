"""`agentcore-repro live`: run scenarios and probes against a real AgentCore Memory."""

import argparse
import logging
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator

from ..errors import UsageError
from ..files import writable
from ..live import Plan, Results, files
from ..live.cases import BATCH_SIZES, GAPS
from ..live.run import PROBES, RATE
from ..scenarios.rows import case_label, printable, tally


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", help="default: all that need no injected fault")
    add("--memory-id", metavar="ID", help="the memory to use; nothing reaches AWS without it")
    add("--region", help="default: that of the AWS configuration")
    add("--gap", action="append", type=float, metavar="SECONDS", help=f"really waited; repeats (default: {GAPS})")
    add("--batch-size", action="append", type=int, metavar="N", help=f"repeats (default: {BATCH_SIZES})")
    add("--manager", action="append", help="a built-in name or module:Class; repeats (default: upstream and fixed)")
    add("--probes", type=int, default=PROBES, metavar="N", help=f"sessions that poll for a miss (default: {PROBES})")
    add("--rate", type=float, default=RATE, metavar="N", help=f"requests a second at most (default: {RATE:g})")
    add("--out", metavar="CSV", help="write the rows here, and the probe's and the behaviours' tables beside it")
    add("--dry-run", action="store_true", help="say how many requests it would make, and make none")


def main(args: argparse.Namespace) -> int:
    out = writable(args.out) if args.out else None
    logging.getLogger().addHandler(logging.NullHandler())  # the rows say what went wrong in each session
    warnings.simplefilter("ignore")
    plan = Plan(
        args.memory_id, args.region, args.scenarios, args.manager, args.gap, args.batch_size, args.probes, args.rate
    )
    print(plan, flush=True)
    if args.dry_run:
        return 0
    results = plan.run(lambda line: print(line, file=sys.stderr) if sys.stderr.isatty() else None)
    is_whole = results.stopped_by is None
    # What a stopped run had finished may have taken hours, but must not replace a whole run's files.
    written = files.write(results, out if is_whole else out.with_suffix(".partial.csv")) if out else []
    for line in _lines(plan, results):
        print(printable(line))
    made = "Made" if is_whole else "Stopped after"
    print(f"\n{made} {results.requests:,} requests, and deleted {results.deleted:,} events.")
    if written:
        print(f"Wrote {', '.join(map(str, written))}")
    results.check()
    return int(any(row["verdict"] == "error" for row in results.rows))


def from_sweep(args: argparse.Namespace) -> int:
    """`sweep --memory-id`, with this command's defaults for the options that `sweep` lacks."""
    for option in ("sdk", "seed", "journal", "workers", "scheduler", "report"):
        if getattr(args, option):
            raise UsageError(f"--{option} does not go with --memory-id: a live run is one process on the installed SDK")
    return main(argparse.Namespace(**vars(args), probes=PROBES, rate=RATE, dry_run=False))


def _lines(plan: Plan, results: Results) -> Iterator[str]:
    if results.rows:
        yield from (
            "",
            "Scenarios, on bedrock-agentcore {agentcore} with strands-agents {strands}".format(**plan.versions),
        )
    verdicts = defaultdict(list)
    for row in results.rows:
        verdicts[row["scenario"], row["manager"]].append(row["verdict"])
    for (scenario, manager), found in verdicts.items():
        yield f"  {scenario:19}{manager:10} {tally(found)}"
    for row in results.rows:
        if row["verdict"] != row["on_fake"] or row["verdict"] in ("error", "incompatible"):
            where = f"{row['scenario']} ({case_label(row)}), {row['manager']}"
            yield f"  {where}: {row['verdict']} here, {row['on_fake']} on the fake: {row['detail']}".removesuffix(": ")
    if results.miss_rates:
        yield from ("", "Reads that missed a stored event, with 95% intervals")
    for row in results.miss_rates:
        gap = f"{row['gap_seconds']:g} s (measured {row['measured_seconds']:.1f})"
        rate = f"{row['misses']} of {row['reads']}, {row['low']:.0%} to {row['high']:.0%}"
        yield f"  {gap:26}{row['read']:16}{rate}" + (f"; {row['failed']} more failed" if row["failed"] else "")
    if answers := Counter(row["verdict"] for row in results.behaviours):
        yield from ("", f"The service agrees with the fake on {answers['agrees']} of {answers.total()} behaviours")
    for row in results.behaviours:
        if row["verdict"] != "agrees":
            yield from (
                f"  {row['verdict']}: {row['behaviour']}",
                f"    fake:    {row['fake']}",
                f"    service: {row['service']}",
            )
