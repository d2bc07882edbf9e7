"""Holding requests back, so that none meets a rate limit."""

import threading
import time
from queue import SimpleQueue


class Quota:
    """A slot is free again a second after its reply, so no delay on the way can bunch requests up at the service."""

    def __init__(self, per_second: int) -> None:
        self._free_at: SimpleQueue[float] = SimpleQueue()
        for _ in range(per_second):
            self._free_at.put(0)

    def acquire(self) -> None:
        _sleep_until(self._free_at.get())

    def release(self) -> None:
        self._free_at.put(time.monotonic() + 1)


class Pace:
    """Spreads all of a run's requests evenly, since the account's quotas are shared with its production."""

    def __init__(self, per_second: float) -> None:
        self._interval = 1 / per_second
        self._next = 0.0
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            turn = max(self._next, time.monotonic())
            self._next = turn + self._interval
        _sleep_until(turn)


def _sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))
