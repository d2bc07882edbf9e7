"""What `audit` and `repair` share: their options, their progress and their way of printing."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ..audit.service import RATE, WORKERS, Service
from ..errors import UsageError
from ..scenarios.classes import load_class
from ..scenarios.rows import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--memory-id", metavar="ID", help="the memory to read")
    add("--actor-id", metavar="ID", help="default: every actor")
    add("--session-id", metavar="ID", help="default: every session")
    add("--region", help="default: that of the AWS configuration")
    add("--workers", type=int, default=WORKERS, metavar="N", help="sessions at once (default: %(default)s)")
    add("--rate", type=float, default=RATE, metavar="N", help="requests a second, at most (default: %(default)g)")
    add("--converter", metavar="MODULE:CLASS", help="the app's own converter, if it has one")
    add("--show-text", action="store_true", help="print messages and state values too")


def service(args: argparse.Namespace) -> Service:
    return Service(args.memory_id, args.region, args.workers, args.rate)


def converter(args: argparse.Namespace) -> Any:
    found = load_class(args.converter) if args.converter else None
    if found and not hasattr(found, "events_to_messages"):
        raise UsageError(f"{args.converter} is no converter: it has no events_to_messages")
    return found


def peek[T](sessions: Iterable[T]) -> tuple[Iterator[T], bool]:
    """The same sessions, and whether there are several."""
    rest = iter(sessions)
    first = list(islice(rest, 2))
    return chain(first, rest), len(first) > 1


class Tally:
    """Counts outcomes, and tells of its progress on standard error: in place on a terminal, and else now and then."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._is_terminal, self._told_at = sys.stderr.isatty(), time.monotonic()

    def add(self, outcome: str, lines: Iterable[str] = ()) -> None:
        self.counts[outcome] += 1
        self.print(lines)
        if time.monotonic() - self._told_at > (0.5 if self._is_terminal else 10):
            print(f"{self} so far", end="\x1b[K\r" if self._is_terminal else "\n", file=sys.stderr, flush=True)
            self._told_at = time.monotonic()

    def print(self, lines: Iterable[str]) -> None:
        """Ids and text are the users' own, and the terminal may not have all their characters."""
        encoding = sys.stdout.encoding or "utf-8"
        for line in lines:
            if self._is_terminal:
                print("\x1b[K", end="", file=sys.stderr, flush=True)
            print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)

    def __str__(self) -> str:
        return f"{self.counts.total():,} sessions: " + ", ".join(
            f"{n:,} {name}" for name, n in sorted(self.counts.items())
        )
