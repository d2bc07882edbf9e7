"""The threads that write for every manager in the process.

Not a ThreadPoolExecutor, whose idle threads stay for good and which takes no work while the interpreter exits.
"""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

MAX_THREADS = 64


class _Writers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], None]] = deque()
        self._threads = 0

    def submit(self, work: Callable[[], None]) -> None:
        with self._lock:
            self._waiting.append(partial(contextvars.copy_context().run, work))  # keeps the caller's trace
            if self._threads == MAX_THREADS:
                return
            self._threads += 1
        try:
            threading.Thread(target=self._work, name="agentcore-repro-writer", daemon=False).start()
        except RuntimeError:  # no new threads in an atexit handler
            self._work()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                work = self._waiting.popleft()
            work()


_writers = _Writers()
submit = _writers.submit
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_writers.reset)
