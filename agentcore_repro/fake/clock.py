"""The fake's time."""

import math
import threading
from time import monotonic, time


class Clock:
    """Real time plus an offset that only grows, so a long gap costs no wait."""

    def __init__(self) -> None:
        self._offset = time() - monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        """Seconds since the epoch."""
        return monotonic() + self._offset

    def advance(self, seconds: float) -> None:
        """Jump ahead."""
        if not 0 <= seconds < math.inf:
            raise ValueError(f"the clock only moves ahead, by a finite time; got {seconds!r} seconds")
        with self._lock:
            self._offset += seconds
