"""The `agentcore-repro` command. Each subcommand is a module here with `add_arguments` and `main`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ..errors import UsageError

COMMANDS = {
    "run": "execute notebooks and write their reports",
    "sweep": "run scenarios across SDK releases",
    "verify": "judge a patch, a release or a manager class",
    "list": "list the scenarios, or the cases of some",
    "live": "run scenarios and probes against a real AgentCore Memory",
    "audit": "check stored sessions for damage",
    "repair": "bring back the state that damaged sessions have lost",
    "serve": "serve the fake on loopback",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return its exit code."""
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except UsageError as error:
        problem = str(error)
    except ModuleNotFoundError as error:
        problem = f"this command needs {error.name}; install the package with its [workbook] extra"
    except KeyboardInterrupt:
        return 130
    print(f"agentcore-repro: {problem}", file=sys.stderr)
    return 2


def _dispatch(argv: Sequence[str]) -> int:
    top = _Parser(
        prog="agentcore-repro",
        epilog="\n".join(f"  {name:8}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("command", choices=COMMANDS, help="each has its own --help")
    name = top.parse_args(argv[:1] or ["--help"]).command
    # Only the chosen command is imported, so those that need no extra work on the base install.
    command = import_module(f".{name}", __name__)
    parser = _Parser(prog=f"agentcore-repro {name}", description=COMMANDS[name])
    command.add_arguments(parser)
    return int(command.main(parser.parse_intermixed_args(argv[1:])))
