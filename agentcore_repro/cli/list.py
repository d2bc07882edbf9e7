"""`agentcore-repro list`: the scenarios, or the cases of some."""

import argparse

from ..scenarios import trials
from ..scenarios.rows import printable, tally


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="list the cases of this name or FILE.py")


def main(args: argparse.Namespace) -> int:
    for bug in trials.bugs(args.scenarios).values():
        print(printable(f"{bug.name:19}{bug.title} ({tally(case.case_class for case in bug.cases.values())})"))
        if args.scenarios:
            for name, case in bug.cases.items():
                print(printable(f"  {name:19}{case.case_class:9}{case.description}".rstrip()))
    return 0
