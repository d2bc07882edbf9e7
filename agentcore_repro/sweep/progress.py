"""How far a sweep is: a bar on a terminal, and elsewhere a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress_of(title: str, total: int) -> Iterator[Callable[[], object]]:
    """Report on standard error. Yields the function to call for each finished run."""
    if sys.stderr.isatty():
        with tqdm(desc=title, total=total, unit="run", delay=0.5, mininterval=1) as bar:
            yield bar.update
        return
    done, last_line = 0, time.monotonic()

    def count_one() -> None:
        nonlocal done, last_line
        done += 1
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{title}: {done:,} of {total:,} runs", file=sys.stderr, flush=True)

    yield count_one
