"""`agentcore-repro run`: execute notebooks and write their reports."""

import argparse

from ..report import run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="default: the overview, the three bugs, cost and audit"
    )
    parser.add_argument(
        "-p",
        "--parameter",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a parameter in each notebook that has it; for a list, separate the values with commas or repeat",
    )
    parser.add_argument("--out", default="reports", metavar="DIR", help="where the reports go (default: reports)")
    parser.add_argument("--journal", metavar="FILE", help="keep finished rows here, and reuse those that it has")


def main(args: argparse.Namespace) -> int:
    parameters: dict[str, str] = {}
    for name, value in args.parameter:
        parameters[name] = f"{parameters[name]},{value}" if name in parameters else value
    return 1 if run(args.notebooks, parameters, args.out, args.journal) else 0
