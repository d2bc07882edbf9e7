"""Everything that a manager has yet to store, written in order behind the agent's back.

Messages go first, then the state that counts on them, then chores such as redactions. Nothing leaves until it is
stored: after a failure, the next message, flush or interval tries the same write again.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from itertools import islice

from strands.types.exceptions import SessionException

from . import drafts, writers
from .codec import Json
from .drafts import Draft, Place
from .event_log import EventLog, Write

logger = logging.getLogger(__name__)

TICK = timedelta(milliseconds=1)  # the service orders events no finer than this
BACKLOG = 10  # more waiting messages than this share events even at batch size 1, to get under the rate limit

Chore = Callable[[], None]


class Outbox:
    def __init__(self, log: EventLog, batch_size: int, flush_interval: float | None) -> None:
        self._log = log
        self._batch_size = batch_size
        self._flush_interval = flush_interval
        self._lock = threading.Lock()
        self._line: deque[Draft | Place] = deque()
        self._due = 0  # how much of the line may go; the rest waits for its batch to fill
        self._states: dict[tuple[str, str], Draft] = {}
        self._due_states: set[tuple[str, str]] = set()
        self._chores: deque[Chore] = deque()
        self._sending: list[Draft] = []  # taken from the line or the states, and perhaps already stored
        self._writes: deque[Write] = deque()
        self._waiters: list[tuple[Future[None], bool]] = []
        self._is_running = self._was_asked = False
        self._timer: threading.Timer | None = None
        self._latest = datetime.fromtimestamp(0, UTC)

    def follow(self, time: datetime) -> None:
        """Date all further writes after this time, whatever this host's clock says."""
        with self._lock:
            self._latest = max(self._latest, time)

    def put(self, item: Draft | Place, *, now: bool = False) -> None:
        with self._lock:
            self._line.append(item)
            held = sum(isinstance(other, Draft) for other in islice(self._line, self._due, None))
        self._after_put(now or self._batch_size == 1 or held >= self._batch_size)

    def put_state(self, key: tuple[str, str], draft: Draft) -> None:
        """Queue a snapshot in place of any older one that has not gone yet."""
        with self._lock:
            self._states[key] = draft
            if key in self._due_states:
                self._due = len(self._line)
        self._after_put(self._batch_size == 1)

    def put_chore(self, chore: Chore) -> None:
        with self._lock:
            self._chores.append(chore)
        self._release()

    def unsent(self) -> list[Json]:
        """The entries of the messages that have never been sent."""
        with self._lock:
            return [item.entry for item in self._line if isinstance(item, Draft) and item.entry]

    def redraft(self, id: str, change: Callable[[Draft, int], Draft]) -> None:
        """Change a message, given with its position, if it has never been sent."""
        with self._lock:
            for index, item in enumerate(list(self._line)):
                if isinstance(item, Draft) and item.entry and item.entry["id"] == id:
                    self._line[index] = change(item, item.entry["position"])

    def flush(self, *, messages_only: bool = False) -> Future[None]:
        """Send everything. The future fails with a `SessionException` if some of it could not be stored."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # a cancelled task stops waiting; it does not stop the write
        self._release((future, messages_only))
        return future

    def stop_timer(self) -> None:
        with self._lock:
            self._flush_interval = None
            self._set_timer()

    def pending_messages(self) -> int:
        with self._lock:
            return sum(isinstance(item, Draft) and bool(item.entry) for item in (*self._sending, *self._line))

    def pending_states(self) -> int:
        with self._lock:
            return len(self._states) + sum(drafts.AGENT_ID in draft.metadata for draft in self._sending)

    def _after_put(self, is_due: bool) -> None:
        if is_due:
            self._release()
        else:
            with self._lock:
                self._set_timer()

    def _release(self, *waiters: tuple[Future[None], bool]) -> None:
        with self._lock:
            self._due, self._due_states = len(self._line), set(self._states)
            self._waiters += waiters
            self._was_asked = True
            self._settle()
            if self._is_running or not self._has_due():
                return
            self._is_running = True
        writers.submit(self._drain)

    def _drain(self) -> None:
        while True:
            with self._lock:
                self._settle()
                if not self._has_due():
                    self._stop()
                    return
                self._was_asked = False
            try:
                self._step()
            except Exception as error:
                with self._lock:
                    if not self._was_asked:  # whoever asked meanwhile is owed an attempt of their own
                        self._stop(error)
                        return

    def _step(self) -> None:
        with self._lock:
            if not self._writes:
                self._seal()
        if self._writes:
            event = self._log.create(self._writes[0])
            with self._lock:
                self._writes.popleft()
                if not self._writes:
                    for draft in self._sending:
                        draft.stored = event
                    self._sending = []
        elif self._chores and not (self._due or self._due_states):
            self._chores[0]()
            with self._lock:
                self._chores.popleft()

    def _seal(self) -> None:
        """Turn the next due drafts into writes."""
        if self._due and isinstance(self._line[0], Place):
            self._line[0].time = self._next_time()
            self._line.popleft()
            self._due -= 1
            return
        if self._due:
            most = 1 if self._batch_size == 1 and self._due <= BACKLOG else self._due
            self._sending = drafts.take_batch(islice(self._line, most))
            self._due -= len(self._sending)
            for _ in self._sending:
                self._line.popleft()
        elif self._due_states:
            self._sending = [self._states.pop(self._due_states.pop())]
        else:
            return
        place = self._sending[0].place
        self._writes += (
            Write(payload, metadata, (place and place.time) or self._next_time())
            for payload, metadata in drafts.payloads(self._sending)
        )

    def _next_time(self) -> datetime:
        now = datetime.now(UTC)
        self._latest = max(now.replace(microsecond=now.microsecond // 1000 * 1000), self._latest + TICK)
        return self._latest

    def _has_due(self, messages_only: bool = False) -> bool:
        if messages_only:
            return bool(self._due or (self._sending and self._sending[0].entry))
        return bool(self._due or self._writes or self._due_states or self._chores)

    def _settle(self) -> None:
        for waiter in [waiter for waiter in self._waiters if not self._has_due(messages_only=waiter[1])]:
            self._waiters.remove(waiter)
            self._set_timer()
            waiter[0].set_result(None)

    def _stop(self, error: Exception | None = None) -> None:
        self._is_running = False
        self._set_timer()
        if error is None:
            return
        if not self._waiters:
            logger.warning("A write failed and will be tried again: %s", error)
        failure = SessionException(f"Not stored yet: {error}")
        failure.__cause__ = error
        while self._waiters:
            self._waiters.pop()[0].set_exception(failure)

    def _set_timer(self) -> None:
        """Keep a timer only while something waits, so a manager that is never closed leaves no thread."""
        is_needed = self._flush_interval and (self._line or self._states or self._has_due())
        if self._timer and not is_needed:
            self._timer.cancel()
            self._timer = None
        elif self._flush_interval and is_needed and not self._timer:
            self._timer = threading.Timer(self._flush_interval, self._on_timer)
            self._timer.daemon = True
            self._timer.start()

    def _on_timer(self) -> None:
        with self._lock:
            self._timer = None
        self._release()
