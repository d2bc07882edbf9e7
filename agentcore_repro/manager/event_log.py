"""One session's events in the service. Every failure is a `SessionException` that names its cause."""

import hashlib
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from botocore.exceptions import BotoCoreError, ClientError
from strands.types.exceptions import SessionException

from . import ids
from .codec import Json, without_long_text
from .drafts import Draft

TICK = timedelta(milliseconds=1)  # the service orders events no finer than this
PAGE = 100
MARGIN = 3  # events, from the newest, among which an overlapping writer's may still turn up
FRESH = 1.0  # seconds for which a read is as good as a new one
FRESH_EVENTS = 12  # or events, since a restore reads back to where the last writer had read


class Address(NamedTuple):
    memory_id: str
    actor_id: str
    session_id: str


@dataclass
class Write:
    """One CreateEvent. Its time and token are fixed, so sending it again cannot double or reorder it."""

    payload: list[Json]
    metadata: Json
    time: datetime
    token: str
    is_extracted: bool = True


def writes_of(batch: list[Draft], time: datetime) -> list[Write]:
    """The events of a batch; its own is the last. A forked process that sends the same drafts gets the same tokens."""
    token = hashlib.sha256(" ".join(draft.token for draft in batch).encode()).hexdigest()[:40]
    parts = [part for draft in batch for part in draft.spill]
    items = [item for draft in batch for item in draft.items]
    return [
        *(Write([part], {}, time - TICK, f"{token}-{index}") for index, part in enumerate(parts)),
        Write(items, batch[0].metadata, time, token, batch[0].is_extracted),
    ]


@dataclass
class _Traffic:
    writes: int = 0


_traffic: WeakValueDictionary[Address, _Traffic] = WeakValueDictionary()  # of all managers in the process


class EventLog:
    """Reads its own writes, although the service's list can trail them, and dates each after all that it has read."""

    def __init__(self, client: Any, address: Address) -> None:
        self.client = client
        self.address = address
        self.newest = 0  # the time in the id of the newest event that was read or written
        self.losses = 0  # how often a known event has turned out to be deleted
        self.is_trailing = False  # the last read did not list a known event
        self.is_unsure = False  # nor could it fetch that event
        self._lock = threading.Lock()
        self._known: dict[str, bool] = {}  # the newest events, and whether each has been listed
        self._latest = datetime.fromtimestamp(0, UTC)
        self._traffic = _traffic.setdefault(address, _Traffic())
        self._own_writes = self._other_writes = 0
        self._read_at = -FRESH

    @property
    def is_fresh(self) -> bool:
        """Whether it was read a moment ago, and no other manager in this process has written since."""
        is_quiet = self._traffic.writes - self._own_writes == self._other_writes
        return is_quiet and self.known < FRESH_EVENTS and time.monotonic() - self._read_at < FRESH

    @property
    def known(self) -> int:
        return len(self._known)

    def next_time(self) -> datetime:
        now = datetime.now(UTC)
        with self._lock:
            self._latest = max(now.replace(microsecond=now.microsecond // 1000 * 1000), self._latest + TICK)
            return self._latest

    def newest_first(self, first_page: int = PAGE, expected: Iterable[str] = ()) -> Iterator[Json]:
        """Every event, a page at a time. Never filtered: a filtered read can miss what is stored."""
        with self._lock:
            missing = {*self._known, *expected}
        fetched: set[str] = set()
        other_writes, cursor = self._traffic.writes - self._own_writes, {"maxResults": min(first_page, PAGE)}
        self.is_trailing = self.is_unsure = False
        while True:
            page = self._call("list_events", includePayloads=True, **cursor)
            listed = [event["eventId"] for event in page["events"]]
            events = [event for event in page["events"] if event["eventId"] not in fetched]
            missing -= set(listed)
            end = min(listed, default="~") if page.get("nextToken") else ""
            if passed := {id for id in missing if id > end}:
                missing, fetched = missing - passed, fetched | passed
                events += filter(None, map(self._fetch, sorted(passed)))
                events.sort(key=lambda event: event["eventId"], reverse=True)
            if "nextToken" not in cursor:
                self._note_newest(events, listed)
                self._read_at, self._other_writes = time.monotonic(), other_writes
            yield from events
            if not page.get("nextToken"):
                return
            cursor = {"maxResults": PAGE, "nextToken": page["nextToken"]}

    def create(self, write: Write) -> Json:
        params = {"payload": write.payload, "eventTimestamp": write.time, "clientToken": write.token}
        if write.metadata:
            params["metadata"] = write.metadata
        if not write.is_extracted:
            params["extractionMode"] = "SKIP"
        try:
            event = dict(self._call("create_event", **params)["event"])
        except SessionException as error:
            # AWS gives the limit on text both as 100,000 characters and as 100 KB. Blobs are free of it.
            if status_of(error) != 400 or (payload := without_long_text(write.payload)) == write.payload:
                raise
            write.payload = payload
            return self.create(write)
        with self._lock:
            self._own_writes += 1
            self._traffic.writes += 1
            self.newest = max(self.newest, ids.time_of(event["eventId"]))
            self._known[event["eventId"]] = False
            if len(self._known) > PAGE:
                del self._known[next(iter(self._known))]
        return event

    def delete(self, event_id: str) -> None:
        try:
            self._call("delete_event", eventId=event_id)
        except SessionException as error:
            if status_of(error) != 404:  # gone already, perhaps by a request whose reply was lost
                raise
        self._traffic.writes += 1
        self._lose(event_id)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def _note_newest(self, events: list[Json], listed: list[str]) -> None:
        with self._lock:
            for event in events[:1]:
                self._latest = max(self._latest, event["eventTimestamp"])
                self.newest = max(self.newest, ids.time_of(event["eventId"]))
            unlisted = {id: False for id, was_listed in self._known.items() if not was_listed and id not in listed}
            self._known = dict.fromkeys(listed[:MARGIN], True) | unlisted

    def _fetch(self, event_id: str) -> Json | None:
        """An event that the list should have held: it trails, or the event is gone."""
        try:
            event = dict(self._call("get_event", eventId=event_id)["event"])
        except SessionException as error:
            if status_of(error) not in (403, 404):
                raise
            if status_of(error) == 404 or self._known.get(event_id):
                self._lose(event_id)
            else:
                self.is_trailing = self.is_unsure = True
            return None
        self.is_trailing = True
        return event

    def _lose(self, event_id: str) -> None:
        with self._lock:
            self.losses += 1
            self._known.pop(event_id, None)

    def _call(self, operation: str, **params: Any) -> Any:
        memory_id, actor_id, session_id = self.address
        try:
            return getattr(self.client, operation)(memoryId=memory_id, actorId=actor_id, sessionId=session_id, **params)
        except (BotoCoreError, ClientError) as error:
            raise SessionException(f"Session {session_id}: {operation} failed: {error}") from error


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind a failure, if the service answered."""
    cause = error.__cause__
    return cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(cause, ClientError) else None
