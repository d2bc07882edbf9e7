"""Everything that a manager has yet to store, written in the background while the agent goes on.

There are three lanes, each with at most one thread. Messages go one after another. A snapshot goes beside the last of
them, since timestamps fix the order. Follow-ups, such as redactions, come after both. Nothing leaves the outbox until
it is stored: after a failure, the next message, flush or interval tries the same write again.
"""

import contextvars
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import islice
from weakref import WeakSet

from strands.types.exceptions import SessionException

from ..format.codec import Unstorable
from ..format.ids import Id
from ..format.messages import Json
from ..format.write import Draft, take_batch
from .calls import ServiceError, summary_of
from .events import EventLog, Write, writes_of

logger = logging.getLogger(__name__)

MESSAGES, STATES, FOLLOW_UPS = "messages", "states", "follow-ups"
WRITES = (MESSAGES, STATES)

FollowUp = Callable[[], None]
Key = Hashable  # a newer snapshot with the same key supersedes one that is not stored yet


@dataclass
class _Job:
    """What one lane is sending, or has failed to send. It may be stored already, so its writes never change."""

    drafts: list[Draft] = field(default_factory=list)
    writes: deque[Write] = field(default_factory=deque)
    key: Key | None = None
    follow_up: FollowUp | None = None
    is_running: bool = False
    is_asked_again: bool = False  # a flush arrived during the send, so try again if it fails
    failure: Exception | None = None


@dataclass
class _Waiter:
    lanes: tuple[str, ...]
    future: Future[list[Json]] = field(default_factory=Future)
    events: list[Json] = field(default_factory=list)


class Outbox:
    def __init__(self, log: EventLog, batch_size: Callable[[], int], flush_interval: float | None) -> None:
        self._log, self._batch_size, self._flush_interval = log, batch_size, flush_interval
        self._lock = threading.Lock()
        self._line: deque[Draft] = deque()
        self._due = 0  # how much of the line may go; the rest waits for its batch to fill
        self._held: dict[Id, Draft] = {}  # messages that a guardrail may still redact
        self._states: dict[Key, Draft] = {}
        self._due_states: set[Key] = set()
        self._follow_ups: deque[FollowUp] = deque()
        self._jobs: dict[str, _Job] = {}
        self._waiters: list[_Waiter] = []
        self._refusal: Exception | None = None  # the next waiter is told, and no other
        self._timer: threading.Timer | None = None
        _outboxes.add(self)

    # Queueing

    def put(self, draft: Draft, *, now: bool = False) -> None:
        """Queue a message or a marker. It goes once its batch is full, or `now`."""
        draft = replace(draft, time=draft.time or self._log.next_time())
        with self._lock:
            self._line.append(draft)
            if now or len(self._line) - self._due >= self._batch_size():
                self._due = len(self._line)
                self._ask()
        self._advance()

    def hold(self, id: Id, draft: Draft) -> None:
        """Keep a message back until `let_go`. No flush sends it."""
        with self._lock:
            self._held[id] = draft

    def let_go(self, id: Id, may_extract: bool) -> None:
        with self._lock:
            draft = self._held.pop(id, None)
        if draft:
            self.put(replace(draft, is_extracted=draft.is_extracted and may_extract))

    def put_state(self, key: Key, make: Callable[[Draft | None], Draft]) -> None:
        """Queue a snapshot for the next flush. `make` is given the one that it supersedes, if that is not stored."""
        with self._lock:
            job = self._jobs.get(STATES)
            has_failed = job is not None and job.key == key and not job.is_running and key not in self._states
            self._states[key] = make(job.drafts[0] if job and has_failed else self._states.get(key))
            if has_failed:
                del self._jobs[STATES]
                self._due_states.add(key)
            if key in self._due_states:
                self._due = len(self._line)
            self._set_timer()

    def put_follow_up(self, follow_up: FollowUp) -> None:
        with self._lock:
            self._follow_ups.append(follow_up)
        self.release()

    def redraft(self, id: Id, change: Callable[[Draft], Draft]) -> None:
        """Change a message, if it has never been sent."""
        with self._lock:
            if id in self._held:
                self._held[id] = change(self._held[id])
            for index, draft in enumerate(list(self._line)):
                if draft.id == id:
                    self._line[index] = change(draft)

    # Sending and waiting

    def release(self) -> None:
        """Send all that is queued, without waiting."""
        with self._lock:
            self._due, self._due_states = len(self._line), set(self._states)
            self._ask()
        self._advance()

    def flush(self, lanes: tuple[str, ...] = (*WRITES, FOLLOW_UPS)) -> Future[list[Json]]:
        """Send all that is queued. The future has the events that these lanes wrote, or a `SessionException`."""
        with self._lock:
            self._due, self._due_states = len(self._line), set(self._states)
        return self.settle(lanes)

    def settle(self, lanes: tuple[str, ...] = WRITES) -> Future[list[Json]]:
        """Return a future for what is due anyway."""
        waiter = _Waiter(lanes)
        waiter.future.set_running_or_notify_cancel()  # a cancelled task stops waiting; it does not stop the write
        with self._lock:
            self._waiters.append(waiter)
            self._ask(lanes)
        self._advance()
        return waiter.future

    def stop_timer(self) -> None:
        with self._lock:
            self._flush_interval = None
            self._set_timer()

    def pending_messages(self) -> int:
        with self._lock:
            sending = self._jobs[MESSAGES].drafts if MESSAGES in self._jobs else []
            return len(self._held) + sum(draft.id is not None for draft in (*sending, *self._line))

    def pending_states(self) -> int:
        with self._lock:
            sending = self._jobs[STATES].drafts if STATES in self._jobs else []
            return len(self._states) + len(sending)

    @property
    def is_idle(self) -> bool:
        return not (self._line or self._held or self._states or self._follow_ups or self._jobs)

    def after_fork(self) -> None:
        """The child has none of the threads. What they were sending it sends again, with the same tokens."""
        self._lock, self._timer, self._waiters = threading.Lock(), None, []
        self._log.after_fork()
        for job in self._jobs.values():
            job.is_running = False

    # The lanes' threads

    def _advance(self) -> None:
        """Give each lane that can go on a thread of its own, so that no session waits for another one's."""
        while lane := self._start():
            work = contextvars.copy_context().run  # keeps the caller's trace
            try:
                threading.Thread(
                    target=work, args=(self._work, lane), name="agentcore-repro-writer", daemon=False
                ).start()
            except RuntimeError:  # no new threads in an atexit handler
                self._work(lane)

    def _work(self, lane: str | None) -> None:
        while lane:
            job, failure = self._jobs[lane], None
            try:
                events = self._do(job)
            except Exception as error:
                events, failure = [], error
                logger.warning("Session %s: a write is not stored yet: %s", self._log.session_id, summary_of(error))
            self._finish(lane, events, failure)
            lane = self._start()
            self._advance()

    def _do(self, job: _Job) -> list[Json]:
        if job.follow_up:
            job.follow_up()
            return []
        try:
            return [self._send(job.drafts, job.writes)]
        except ServiceError as error:
            first, time = job.drafts[0], job.writes[-1].time
            if error.status not in (400, 413) or not (first.pieces or first.fallback):
                raise
            if first.pieces or len(job.drafts) > 1:  # only one of them may be at fault
                return self._one_by_one(job)
            # If the fallback is refused too, the fault is not in the content, and the job stays as it is.
            assert first.fallback
            event = self._send(job.drafts, deque(writes_of([first.fallback()], time)))
            logger.warning("Session %s: a placeholder stands for a message: %s", self._log.session_id, error.summary)
            self._refusal = Unstorable(f"The service refused a message, so a placeholder stands for it: {error}")
            return [event]

    def _one_by_one(self, job: _Job) -> list[Json]:
        if pieces := job.drafts[0].pieces:
            jobs = [_Job([piece], deque(writes_of([piece], job.writes[-1].time))) for piece in pieces()]
            return [event for each in jobs for event in self._do(each)]
        with self._lock:
            self._line.extendleft(replace(draft, is_alone=True) for draft in reversed(job.drafts))
            self._due += len(job.drafts)
        return []

    def _send(self, batch: list[Draft], writes: deque[Write]) -> Json:
        while writes:
            event = self._log.create(writes[0])
            writes.popleft()
        for draft in batch:
            for receipt in draft.receipts:
                receipt.fill(event)
        return event

    def _finish(self, lane: str, events: list[Json], failure: Exception | None) -> None:
        with self._lock:
            job = self._jobs[lane]
            job.is_running = False
            if failure is None:
                del self._jobs[lane]
            elif not job.is_asked_again:
                job.failure = failure
            for waiter in self._waiters:
                waiter.events += events

    def _start(self) -> str | None:
        """Answer those who wait, and mark as running the job of one lane that can go on."""
        with self._lock:
            self._take_jobs()
            self._answer_waiters()
            self._set_timer()
            for lane, job in self._jobs.items():
                if not (job.is_running or job.failure):
                    job.is_running, job.is_asked_again = True, False
                    return lane
            return None

    # Under the lock

    def _take_jobs(self) -> None:
        if self._due and MESSAGES not in self._jobs:
            batch = take_batch(islice(self._line, 1 if self._batch_size() == 1 else self._due))
            self._due -= len(batch)
            for _ in batch:
                self._line.popleft()
            assert batch[-1].time
            self._jobs[MESSAGES] = _Job(batch, deque(writes_of(batch, batch[-1].time)))
        if self._due_states and STATES not in self._jobs and not self._due and not self._failure((MESSAGES,)):
            key = next(key for key in self._states if key in self._due_states)
            self._due_states.remove(key)
            batch = [self._states.pop(key)]
            self._jobs[STATES] = _Job(batch, deque(writes_of(batch, self._log.next_time())), key)
        if self._log.has_late_writes and self._jobs.keys().isdisjoint(WRITES):
            # In a lane of writes, so that none is acknowledged before readers can find it.
            self._jobs[STATES] = _Job(follow_up=self._log.announce_late_writes)
        if not self._jobs and self._follow_ups:
            self._jobs[FOLLOW_UPS] = _Job(follow_up=self._follow_ups.popleft())

    def _answer_waiters(self) -> None:
        for waiter in list(self._waiters):
            jobs = [self._jobs[lane] for lane in waiter.lanes if lane in self._jobs]
            if any(not job.failure for job in jobs):
                continue
            self._waiters.remove(waiter)
            if failure := self._failure(waiter.lanes):
                error = SessionException(f"Not stored yet: {failure}")
                error.__cause__ = failure
                waiter.future.set_exception(error)
            elif self._refusal:
                waiter.future.set_exception(self._refusal)
                self._refusal = None
            else:
                waiter.future.set_result(waiter.events)

    def _failure(self, lanes: tuple[str, ...]) -> Exception | None:
        return next((job.failure for lane, job in self._jobs.items() if lane in lanes and job.failure), None)

    def _ask(self, lanes: tuple[str, ...] = WRITES) -> None:
        """Have these lanes try again."""
        for lane in self._jobs.keys() & lanes:
            self._jobs[lane].failure, self._jobs[lane].is_asked_again = None, True

    def _set_timer(self) -> None:
        """Keep a timer only while something waits, so a manager that is never closed leaves no thread."""
        is_needed = self._flush_interval and not self.is_idle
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
            self._ask((FOLLOW_UPS,))
        self.release()


_outboxes: WeakSet[Outbox] = WeakSet()


def _after_fork() -> None:
    for outbox in _outboxes:
        outbox.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
