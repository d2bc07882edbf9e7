"""`agentcore-repro verify`: judge a patch, a release or a manager class."""

import argparse
import sys
from collections import Counter
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import UsageError
from ..scenarios.catalog import SCENARIOS
from ..sweep.files import writable
from ..sweep.jobs import TIMEOUT, Row, case_label
from ..sweep.junit import write_junit
from ..sweep.verification import NOT_RUN, SKIPPED, Verification, verify

ORDER = ("fixes", "keeps", "passes", SKIPPED, NOT_RUN, "leaves", "fails", "breaks")  # the worst is read last


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help="module:Class, a checkout of the SDK, a wheel, a git URL@REF or a version (default: the installed SDK)",
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: the whole catalog")
    parser.add_argument("--against", metavar="AGENTCORE[/STRANDS]", help="the release to compare with")
    parser.add_argument("--search", type=int, default=0, metavar="N", help="try N generated scenarios, not the catalog")
    parser.add_argument("--seed", type=int, default=0, help="seeds the injected faults and the search")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, metavar="SECONDS", help="when a case counts as hung")
    parser.add_argument("--junit", metavar="XML", help="write JUnit XML here")
    parser.add_argument("--report", metavar="DIR", help="write an HTML report here")


def main(args: argparse.Namespace) -> int:
    target, scenarios = args.target, args.scenarios
    if target in SCENARIOS:
        target, scenarios = None, [target, *scenarios]
    if args.report and args.search and not scenarios:
        raise UsageError("--report shows scenarios of the catalog; name some, or leave out --search")
    if args.junit:
        writable(args.junit)
    if args.report:
        from .. import report  # not on the base install, and better found missing before the run than after
    with TemporaryDirectory() as folder:
        journal = Path(folder, "journal") if args.report else None  # the report shows these very rows
        options = {"against": args.against, "seed": args.seed}
        result = verify(target, scenarios, search=args.search, journal=journal, timeout=args.timeout, **options)
        _print(result)
        if args.junit:
            write_junit(result, args.junit)
        if args.report:
            parameters = {"target": target, "scenarios": scenarios} | {k: v for k, v in options.items() if v}
            if report.run(["verify"], parameters, out=args.report, journal=journal):
                return result.exit_code or 2
    return result.exit_code


def _print(result: Verification) -> None:
    print(f"Candidate: {result.candidate}")
    if result.baseline:
        print(f"Against:   {result.baseline}")
    for change in ORDER:
        if rows := [row for row in result.rows if row["change"] == change]:
            print(f"\n{change.capitalize()}:")
            for scenario, group in groupby(rows, itemgetter("scenario")):
                _print_scenario(scenario, list(group))
    counts = Counter(row["change"] for row in result.rows)
    if counts:
        print(f"\n{len(result.rows)} cases: " + ", ".join(f"{c} {counts[c]}" for c in ORDER if counts[c]))
    if search := result.search:
        if search.counterexample:
            print(f"\n# The search found a failure, and shrank it to this:\n{search.counterexample}")
        elif search.error:
            print(f"agentcore-repro: the search could not run: {search.error}", file=sys.stderr)
        else:
            print(f"\nThe search found no failure in {search.examples} generated scenarios.")


def _print_scenario(scenario: str, rows: list[Row]) -> None:
    """Each difference from the twin once, after the first case that shows it."""
    print(f"  {scenario} ({len(rows)} {'case' if len(rows) == 1 else 'cases'})")
    alike: dict[tuple[str, str, str], list[Row]] = {}
    for row in rows:
        if row["verdict"] != "pass":
            alike.setdefault((row["case"], row["verdict"], row["detail"]), []).append(row)
    for (_, verdict, detail), (first, *others) in alike.items():
        more = f" and {len(others)} more" if others else ""
        print(f"    {case_label(first)}{more}: {'' if verdict == 'fail' else f'{verdict}: '}{detail}")
