"""Run jobs on any executor, in batches that share a worker process."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated, Any

from pydantic import Field

from ..errors import NUMBER, UsageError, checked
from ..scenarios.managers import import_folder
from ..scenarios.rows import Row
from . import fingerprints
from .idle import is_in_a_notebook, kept_worker
from .interpreters import Interpreter, Unavailable, Worker
from .jobs import TIMEOUT, Job, Timeout
from .journal import Journal
from .processes import ProcessGroup, current_group

SMALLEST_SHARE = 16  # fewer cases than this do not pay for loading the SDK once more

_Workers = Annotated[int, Field(ge=1), NUMBER]

Finished = tuple[Job, str, Row]  # with the fingerprint of the harness that ran it


@dataclass(frozen=True)
class Batch:
    jobs: list[Job]
    left: Iterator[Job]  # the batches of one process can draw on the same, so that none idles
    folder: Path | None
    timeout: float
    harness: str


class Line:
    """A batch's line to its sweep. Threads share it, so each row arrives at once and Ctrl-C reaches the workers.

    Sent to another process it becomes a line to nowhere, and the rows arrive when the batch ends.
    """

    def __init__(self, remote: bool = False) -> None:
        self.remote = remote
        self.group = ProcessGroup()
        self.news: SimpleQueue[Finished | Future[list[Finished]]] = SimpleQueue()

    def __reduce__(self) -> tuple[Any, ...]:
        return Line, (True,)


def run_jobs(
    jobs: Sequence[Job],
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    journal: str | Path | None = None,
    journaled: Sequence[Job] | None = None,
    timeout: float = TIMEOUT,
    on_row: Callable[[], object] = lambda: None,
) -> list[Row]:
    """One row for each job, in the jobs' order. The journal is for all of them, or for the `journaled`."""
    timeout = checked("the timeout", timeout, Timeout)
    workers = cores() if workers is None else checked("the number of workers", workers, _Workers)
    is_journaled = set(jobs if journaled is None else journaled).__contains__
    harness = fingerprints.of_harness()
    rows: dict[Job, Row] = {}
    with ExitStack() as stack:
        book = stack.enter_context(closing(Journal(journal))) if journal else None
        for job in jobs:
            if book and is_journaled(job) and (row := book.find(job, harness)):
                rows[job] = row
                on_row()
        shares = _share_out([job for job in dict.fromkeys(jobs) if job not in rows], workers, is_local=not executor)
        batches = [Batch(share, left, import_folder(share[0].manager), timeout, harness) for share, left in shares]
        executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
        for job, ran_by, row in stack.enter_context(closing(_finish(batches, executor))):
            if job not in rows:
                rows[job] = row
                if book and is_journaled(job):
                    book.add(job, ran_by, row)
                on_row()
    return [rows[job] for job in jobs]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _share_out(jobs: list[Job], workers: int, is_local: bool) -> Iterator[tuple[list[Job], Iterator[Job]]]:
    """One share for each SDK, or several where there are more workers than SDKs."""
    groups = defaultdict(list)
    for job in jobs:
        # A user's module may patch the SDK as it loads, so no other manager shares its process.
        groups[job.sdk, import_folder(job.manager) and job.manager].append(job)
    for group in groups.values():
        shares = max(1, min(math.ceil(workers / len(groups)), len(group) // SMALLEST_SHARE))
        if is_local:
            yield from repeat((group, iter(group)), shares)
        else:
            by_manager = sorted(group, key=lambda job: job.manager)  # so that each share gets some of each
            parts = [by_manager[start::shares] for start in range(shares)]
            yield from ((part, iter(part)) for part in parts)


def _finish(batches: list[Batch], executor: Executor) -> Generator[Finished]:
    """Every job's row, some of them twice. Closing this early ends all that is left."""
    line = Line()
    pending: dict[Future[list[Finished]], Batch] = {}
    try:
        for batch in batches:
            future = executor.submit(run_batch, batch, line)
            pending[future] = batch
            future.add_done_callback(line.news.put)
        while pending:
            news = line.news.get()
            if not isinstance(news, Future):
                yield news
                continue
            batch = pending.pop(news)
            try:
                yield from news.result()
            except UsageError:
                raise
            except Exception as error:  # the executor gave the batch up
                detail = f"the batch was lost: {type(error).__name__}: {error}"
                yield from ((job, "", job.row(verdict="error", detail=detail)) for job in batch.jobs)
    finally:
        for future in pending:
            future.cancel()
        line.group.end()


def run_batch(batch: Batch, line: Line) -> list[Finished]:
    """What an executor runs, in this process or on another machine."""
    harness = fingerprints.of_harness()
    if line.remote and harness != batch.harness:
        raise UsageError("the executor's machines have another version of agentcore-repro; install the same on all")
    finished = []
    token = current_group.set(line.group)
    try:
        with batch.jobs[0].sdk.open() as interpreter, _worker(interpreter, batch, line) as worker:
            for job in batch.left:
                finished.append((job, harness, job.run(worker, batch.timeout)))
                line.news.put(finished[-1])
    except Unavailable as error:
        return [(job, harness, job.row(verdict=error.verdict, detail=str(error))) for job in batch.jobs]
    finally:
        current_group.reset(token)
    return finished


def _worker(interpreter: Interpreter, batch: Batch, line: Line) -> AbstractContextManager[Worker]:
    """A user's own manager always gets a new worker, since they may have edited it."""
    if is_in_a_notebook() and interpreter.is_constant and not batch.folder:
        return kept_worker(interpreter, batch.harness, line.group)
    return Worker(interpreter, batch.folder)
