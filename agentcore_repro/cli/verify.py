"""`agentcore-repro verify`: judge a patch, a release or a manager class."""

import argparse
import sys
from collections import Counter
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import fill, indent

from ..errors import UsageError
from ..files import writable
from ..scenarios.rows import Row, case_label, printable
from ..scenarios.trials import is_choice
from ..sweep.changes import WORST_LAST
from ..sweep.jobs import TIMEOUT
from ..sweep.junit import write_junit
from ..sweep.verification import FAIL_ON, Verification, verify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        nargs="?",
        metavar="TARGET",
        help="module:Class, a checkout of the SDK, a wheel, a git URL@REF or a version (default: the installed SDK)",
    )
    add("scenarios", nargs="*", metavar="SCENARIO", help="a name, NAME/CASE or FILE.py (default: the whole catalog)")
    add("--against", metavar="TARGET", help="the baseline (default: the release that the target patches or follows)")
    add("--fail-on", choices=FAIL_ON, default=FAIL_ON[0], help="with breaks, what the baseline also fails passes")
    add("--strict", action="store_true", help="upstream's limits and our promises count too")
    add("--show", action="store_true", help="print each failure whole: differences, requests and tracebacks")
    add("--search", type=int, default=0, metavar="N", help="try N generated scenarios, not the catalog")
    add("--search-all", action="store_true", help="the search also reports what the baseline gets wrong")
    add("--seed", type=int, default=0, help="seeds the injected faults and the search")
    add("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="when a case counts as hung")
    add("--junit", metavar="XML", help="write JUnit XML here")
    add("--report", metavar="DIR", help="write an HTML report here")


def main(args: argparse.Namespace) -> int:
    target, scenarios = args.target, args.scenarios
    if target and is_choice(target):
        target, scenarios = None, [target, *scenarios]
    if args.report and args.search and not scenarios:
        raise UsageError("--report shows named scenarios; name some, or leave out --search")
    if args.search_all and not args.search:
        raise UsageError("--search-all goes with --search N")
    if args.junit:
        writable(args.junit)
    if args.report:
        from ..report import run  # not on the base install, and better found missing before the run than after
    with TemporaryDirectory() as folder:
        journal = Path(folder, "journal") if args.report else None  # the report shows these very rows
        reported = {name: getattr(args, name) for name in ("against", "fail_on", "strict", "seed")}
        others = {name: getattr(args, name) for name in ("show", "search", "search_all", "timeout")}
        result = verify(target, scenarios, journal=journal, **reported, **others)
        _print(result, args.show)
        if args.junit:
            write_junit(result, args.junit)
        parameters = {"target": target, "scenarios": scenarios, **reported}
        if args.report and run(["verify"], parameters, out=args.report, journal=journal):
            return result.exit_code or 2
    return result.exit_code


def _print(result: Verification, show: bool) -> None:
    print(f"Candidate: {result.candidate}")
    if result.baseline:
        print(f"Against:   {result.baseline}")
    for change in WORST_LAST:
        if rows := [row for row in result.rows if row["change"] == change]:
            print(f"\n{change.capitalize()}:")
            _print_change(result, rows, show)
    if result.requests:
        print("\nRequests, the baseline's and the candidate's:")
    for operation, (before, after) in result.requests.items():
        print(f"  {operation:22}{before:7,}{after:7,}" + (f"  {after - before:+,}" if after != before else ""))
    if counts := Counter(row["change"] for row in result.rows):
        print(f"\n{len(result.rows)} cases: " + ", ".join(f"{c} {counts[c]}" for c in WORST_LAST if counts[c]))
    if result.spared:
        print(f"{result.spared} of the failures are upstream's limits or our promises, and count only with --strict.")
    if search := result.search:
        if search.counterexample:
            print(f"\n# The search found a failure, and shrank it to this:\n{search.counterexample}")
        elif search.error:
            print(f"agentcore-repro: the search could not run: {search.error}", file=sys.stderr)
        else:
            print(f"\nThe search found nothing in {search.examples} generated scenarios.")


def _print_change(result: Verification, rows: list[Row], show: bool) -> None:
    by_scenario = {scenario: list(some) for scenario, some in groupby(rows, itemgetter("scenario"))}
    if rows[0]["verdict"] == "pass":
        names = ", ".join(f"{scenario}\0({len(some)})" for scenario, some in by_scenario.items())
        print(indent(fill(names, 110, break_on_hyphens=False).replace("\0", " "), "  "))
        return
    for scenario, some in by_scenario.items():
        print(f"  {scenario} ({len(some)} {'case' if len(some) == 1 else 'cases'})")
        alike: dict[tuple[str, ...], list[Row]] = {}  # each difference once, after the first case that shows it
        for row in some:
            alike.setdefault((row["case"], row["verdict"], row["detail"]), []).append(row)
        for first, *others in alike.values():
            label = case_label(first) + (f" and {len(others)} more" if others else "")
            label += "" if result.counts(first) else f" ({first['class']})"
            verdict = "" if first["verdict"] == "fail" else f"{first['verdict']}: "
            print(f"    {label}: {verdict}{first['detail']}")
            if first["change"] == "breaks" and first["baseline_verdict"] == "fail":
                print(f"      the baseline fails in another way: {first['baseline_detail']}")
            if show and first["verdict"] == "fail":
                print(indent("\n".join(map(printable, _whole(first))), " " * 6))


def _whole(row: Row) -> list[str]:
    lines = ["Differences:"]
    for difference in row["differences"]:
        lines.append(f"  {difference['step']}: {difference['words']} [{difference['kind']}]")
        lines += indent(difference["traceback"], "    ").splitlines()
    lines.append("Requests:")
    for step, requests in groupby(row["trace"], itemgetter("step")):
        lines.append(f"  {step:.200}")
        for request in requests:
            reply = request["status"] if request["returned"] is None else f"{request['returned']} events"
            fault = f" ({request['fault']})" if request["fault"] else ""
            lines.append(f"    {request['operation']} {request['asks']} -> {reply}{fault}")
    return lines
