"""Keeps a notebook's workers from one sweep to the next. Loading an SDK takes as long as twenty cases."""

import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from .interpreters import Interpreter, Worker
from .processes import ProcessGroup

MOST_IDLE = 6

_idle: list[tuple[Hashable, Worker]] = []  # the longest idle first
_lock = threading.Lock()


def is_in_a_notebook() -> bool:
    return "ipykernel.kernelapp" in sys.modules


@contextmanager
def kept_worker(interpreter: Interpreter, harness: str, group: ProcessGroup) -> Iterator[Worker]:
    """Lend a worker that has loaded this SDK and this version of our code. An idle one ends with the kernel."""
    key = interpreter, harness
    with _lock:
        found = next((entry for entry in _idle if entry[0] == key), None)
        if found:
            _idle.remove(found)
    worker = found[1] if found else Worker(interpreter)
    if worker.process and worker.process.poll() is not None:  # it was killed while idle
        worker.close()
        worker = Worker(interpreter)
    if worker.process:
        group.adopt(worker.process)
    try:
        yield worker
    except BaseException:
        worker.close()
        raise
    if worker.process:
        group.release(worker.process)
    with _lock:
        _idle.append((key, worker))
        if len(_idle) > MOST_IDLE:
            _idle.pop(0)[1].close()
