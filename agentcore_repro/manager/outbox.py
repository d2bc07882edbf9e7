"""Everything that a manager has yet to store, written behind the agent's back.

Messages go one after another. A snapshot goes beside the last of them, since timestamps fix the order. Follow-ups such
as redactions come after both. Nothing leaves until it is stored: after a failure, the next message, flush or interval
tries the same write again.
"""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from weakref import WeakSet

from strands.types.exceptions import SessionException

from . import drafts, writers
from .codec import Json, Unstorable
from .drafts import Draft
from .event_log import EventLog, Write, status_of, writes_of
from .ids import Id

logger = logging.getLogger(__name__)

MESSAGES, STATES, FOLLOW_UPS = "messages", "states", "follow-ups"
WRITES = (MESSAGES, STATES)

FollowUp = Callable[[], None]
Key = Hashable  # a newer snapshot with the same key supersedes one that is not stored yet


@dataclass
class _Job:
    """What one lane is sending, or failed to send. It may be stored already, so its writes never change."""

    drafts: list[Draft] = field(default_factory=list)
    writes: deque[Write] = field(default_factory=deque)
    key: Key | None = None
    follow_up: FollowUp | None = None
    is_running: bool = False
    was_asked: bool = False  # whoever asks during an attempt is owed one of their own
    failure: Exception | None = None


@dataclass
class _Waiter:
    lanes: tuple[str, ...]
    future: Future[list[Json]] = field(default_factory=Future)
    events: list[Json] = field(default_factory=list)


class Outbox:
    def __init__(self, log: EventLog, batch_size: int, flush_interval: float | None) -> None:
        self.batch_size = batch_size
        self._log = log
        self._flush_interval = flush_interval
        self._lock = threading.Lock()
        self._line: deque[Draft] = deque()
        self._due = 0  # how much of the line may go; the rest waits for its batch to fill, or for a verdict
        self._states: dict[Key, Draft] = {}
        self._due_states: set[Key] = set()
        self._follow_ups: deque[FollowUp] = deque()
        self._jobs: dict[str, _Job] = {}
        self._waiters: list[_Waiter] = []
        self._refusal: Exception | None = None  # the next waiter is told, and no other
        self._timer: threading.Timer | None = None
        _outboxes.add(self)

    def put(self, draft: Draft, *, now: bool = False) -> None:
        with self._lock:
            self._line.append(draft)
            ready = len(self._line) - draft.awaits_verdict
            if now or ready - self._due >= self.batch_size:
                self._due = ready
                self._ask()
        self._advance()

    def put_state(self, key: Key, make: Callable[[Draft | None], Draft]) -> None:
        """Queue a snapshot for the next flush. `make` is given the one that it supersedes, if that is not stored."""
        with self._lock:
            job = self._jobs.get(STATES)
            failed = (
                job.drafts[0] if job and job.key == key and not job.is_running and key not in self._states else None
            )
            self._states[key] = make(self._states.get(key, failed))
            if failed:
                del self._jobs[STATES]
                self._due_states.add(key)
            if key in self._due_states:
                self._due = max(self._due, self._ready())
            self._set_timer()

    def put_follow_up(self, follow_up: FollowUp) -> None:
        with self._lock:
            self._follow_ups.append(follow_up)
            self._due, self._due_states = max(self._due, self._ready()), set(self._states)
            self._ask()
        self._advance()

    def pass_verdict(self, draft: Draft) -> None:
        """No guardrail can redact it any more."""
        with self._lock:
            draft.awaits_verdict = False

    def redraft(self, id: Id, change: Callable[[Draft], Draft]) -> None:
        """Change a message, if it has never been sent."""
        with self._lock:
            for index, draft in enumerate(list(self._line)):
                if draft.id == id:
                    self._line[index] = change(draft)

    def flush(self, lanes: tuple[str, ...] = (*WRITES, FOLLOW_UPS)) -> Future[list[Json]]:
        """Send all of these lanes. The future has the events written, or a `SessionException`."""
        with self._lock:
            self._due = len(self._line)
            if STATES in lanes:
                self._due_states = set(self._states)
        return self.settle(lanes)

    def settle(self, lanes: tuple[str, ...] = WRITES) -> Future[list[Json]]:
        """Wait for what is due anyway."""
        waiter = _Waiter(lanes)
        waiter.future.set_running_or_notify_cancel()  # a cancelled task stops waiting; it does not stop the write
        with self._lock:
            self._waiters.append(waiter)
            self._ask(lanes)
        self._advance()
        return waiter.future

    def release(self) -> None:
        """Send all that need not wait for a verdict, without waiting."""
        with self._lock:
            self._due, self._due_states = max(self._due, self._ready()), set(self._states)
            self._ask()
        self._advance()

    def stop_timer(self) -> None:
        with self._lock:
            self._flush_interval = None
            self._set_timer()

    def pending_messages(self) -> int:
        with self._lock:
            sending = self._jobs[MESSAGES].drafts if MESSAGES in self._jobs else []
            return sum(draft.id is not None for draft in (*sending, *self._line))

    def pending_states(self) -> int:
        with self._lock:
            return len(self._states) + (STATES in self._jobs)

    @property
    def is_idle(self) -> bool:
        return not (self._line or self._states or self._follow_ups or self._jobs)

    def after_fork(self) -> None:
        """The child has none of the threads. What they were sending it sends again, with the same tokens."""
        self._lock, self._timer, self._waiters = threading.Lock(), None, []
        self._log.after_fork()
        for job in self._jobs.values():
            job.is_running = False

    # Sending

    def _advance(self) -> None:
        while lane := self._start():
            writers.submit(partial(self._work, lane))

    def _work(self, lane: str | None) -> None:
        while lane:
            job, failure = self._jobs[lane], None
            try:
                events = self._do(job)
            except Exception as error:
                events, failure = [], error
            self._finish(lane, events, failure)
            lane = self._start()
            self._advance()

    def _do(self, job: _Job) -> list[Json]:
        if job.follow_up:
            job.follow_up()
            return []
        try:
            return [self._send(job.drafts, job.writes)]
        except SessionException as error:
            if status_of(error) not in (400, 413):
                raise
            if pieces := job.drafts[0].pieces:
                jobs = [_Job([piece], deque(writes_of([piece], job.writes[-1].time))) for piece in pieces()]
                return [event for each in jobs for event in self._do(each)]
            if not job.drafts[0].stand_in:
                raise
            if len(job.drafts) > 1:  # only one of them may be at fault
                self._split(job)
                return []
            # If the stand-in is refused too, the fault is not in the content, and the job stays as it is.
            stand_in = job.drafts[0].stand_in()
            event = self._send(job.drafts, deque(writes_of([stand_in], job.writes[-1].time)))
            self._refusal = Unstorable(f"The service refused a message, so a placeholder stands for it: {error}")
            return [event]

    def _send(self, batch: list[Draft], writes: deque[Write]) -> Json:
        while writes:
            event = self._log.create(writes[0])
            writes.popleft()
        for draft in batch:
            draft.stored = event
        return event

    def _split(self, job: _Job) -> None:
        with self._lock:
            for draft in reversed(job.drafts):
                draft.is_alone = True
                self._line.appendleft(draft)
            self._due += len(job.drafts)

    def _finish(self, lane: str, events: list[Json], failure: Exception | None) -> None:
        with self._lock:
            job = self._jobs[lane]
            job.is_running = False
            if failure is None:
                del self._jobs[lane]
            elif not job.was_asked:
                job.failure = failure
                if not self._waiters:
                    logger.warning("A write failed and will be tried again: %s", failure)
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
                    job.is_running, job.was_asked = True, False
                    return lane
            return None

    # Under the lock

    def _take_jobs(self) -> None:
        if self._due and MESSAGES not in self._jobs:
            due = list(islice(self._line, 1 if self.batch_size == 1 else self._due))
            for draft in due:
                if draft.awaits_verdict and draft.is_extracted:
                    draft.is_extracted, draft.is_alone, draft.went_unjudged = False, True, True
            batch = drafts.take_batch(due)
            self._due -= len(batch)
            for _ in batch:
                self._line.popleft()
            self._jobs[MESSAGES] = _Job(batch, deque(writes_of(batch, batch[-1].time or self._log.next_time())))
        if self._due_states and STATES not in self._jobs and not self._due and not self._failure([MESSAGES]):
            key = next(key for key in self._states if key in self._due_states)
            self._due_states.remove(key)
            batch = [self._states.pop(key)]
            self._jobs[STATES] = _Job(batch, deque(writes_of(batch, self._log.next_time())), key)
        if self._follow_ups and not self._jobs:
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

    def _failure(self, lanes: tuple[str, ...] | list[str]) -> Exception | None:
        return next((job.failure for lane, job in self._jobs.items() if lane in lanes and job.failure), None)

    def _ask(self, lanes: tuple[str, ...] = WRITES) -> None:
        for lane in self._jobs.keys() & lanes:
            self._jobs[lane].failure, self._jobs[lane].was_asked = None, True

    def _ready(self) -> int:
        return len(self._line) - any(draft.awaits_verdict for draft in islice(reversed(self._line), 1))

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
