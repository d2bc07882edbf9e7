"""One session's events. A manager reads its own writes, and dates each after all that it has read."""

import hashlib
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from strands.types.exceptions import SessionException

from ..format import write
from ..format.codec import without_long_text
from ..format.ids import time_of
from ..format.messages import Json
from ..format.write import Draft
from ..restore.scan import PAGE, Page
from .calls import Calls, ServiceError, summary_of
from .news import FRESH, MARGIN, News, absent, keep_newest

logger = logging.getLogger(__name__)

TICK = timedelta(milliseconds=1)  # the service orders events no finer than this

_BURIED = MARGIN - 2  # a late event beneath so many is announced, since a poll might not look that far
_SLOW = 0.3  # seconds that a write may take before its writer checks for that; it usually takes half as long
_TRAILS_AT_MOST = 60.0  # seconds after which a write that is not listed, and cannot be fetched, counts as deleted
_MOST_FETCHED = 8  # events; for more, listing is cheaper, and its quota ten times as high
_PATIENCE = (0.05, 0.1, 0.2, 0.4, 0.8, 1, 1, 1, 1, 1, 1, 1, 1.45)  # pauses while a list trails, ten seconds in all


class Write(NamedTuple):
    """One CreateEvent. Its time and token are fixed, so sending it again cannot double or reorder it."""

    payload: list[Json]
    metadata: Json
    time: datetime
    token: str
    owner: str | None
    is_extracted: bool = True


def writes_of(batch: list[Draft], time: datetime) -> list[Write]:
    """Return the events of a batch; its own is the last. A forked process with the same drafts gets the same tokens."""
    token = hashlib.sha256(" ".join(draft.token for draft in batch).encode()).hexdigest()[:40]
    owner = batch[0].owner if len({draft.owner for draft in batch}) == 1 else None
    parts = [part for draft in batch for part in draft.spill]
    items = [item for draft in batch for item in draft.items]
    return [
        *(Write([part], {}, time - TICK, f"{token}-{index}", owner) for index, part in enumerate(parts)),
        Write(items, batch[0].metadata, time, token, owner, batch[0].is_extracted),
    ]


class EventLog:
    def __init__(self, calls: Calls) -> None:
        self._calls, self.session_id = calls, calls.address.session_id
        self._lock = threading.Lock()
        self.news = News(calls)
        self._unlisted: dict[str, float] = {}  # own writes that no list has shown yet, each with its moment
        self._latest = datetime.fromtimestamp(0, UTC)
        self._sent_at: dict[str, tuple[float, int]] = {}  # by token: the moment and others' changes at the first try
        self._late: set[str] = set()
        self.newest = 0  # the time in the id of the newest event that was read or written
        self.newest_date: datetime | None = None  # of the newest event in the last list
        self.is_unsure = False  # the last read did not list an own write, and it could not be fetched

    # Reading

    def pages(self, expected: Iterable[str] = ()) -> Iterator[Page]:
        """Yield every event, with own writes and `expected` events that the list does not show yet."""
        with self._lock:
            missing, others_changes = {*self._unlisted, *expected}, self.news.changes_by_others
        fetched: set[str] = set()
        token, self.is_unsure = None, False
        while True:
            events, next_token = self._calls.page(PAGE, token)
            if token is None:
                self.news.note_read(events, next_token is None, set(self._unlisted), others_changes)
                self._note_listed(events)
            unseen = absent(missing, events, next_token is None)
            missing -= unseen.union(event["eventId"] for event in events)
            events = [event for event in events if event["eventId"] not in fetched]
            if unseen:
                fetched |= unseen
                events += filter(None, map(self._get_unlisted, sorted(unseen)))
                events.sort(key=lambda event: event["eventId"], reverse=True)
            yield Page(events, next_token is None)
            if (token := next_token) is None:
                return

    def fetch(self, event_ids: list[str]) -> list[Json]:
        """Get a few events by their ids, side by side. Returns none if that fails, since a list can find them too."""
        if len(event_ids) > _MOST_FETCHED:
            return []
        try:
            with ThreadPoolExecutor(len(event_ids)) as threads:
                return list(threads.map(self._calls.get, event_ids))
        except ServiceError:
            return []

    def wait_for_list(self) -> bool:
        """Store an empty notice, and wait until it is listed: then so is all before it. Returns False on timeout."""
        event_id = self.add(write.notice(deleted=[]))["eventId"]
        for pause in (0, *_PATIENCE):
            time.sleep(pause)
            if any(event["eventId"] == event_id for event in self._calls.page(PAGE, payloads=False)[0]):
                return True
        return False

    def poll(self) -> None:
        """Look for news, without downloading any payload."""
        own = set(self._unlisted)
        events, is_last = self.news.poll(own)
        self._note_listed(events)
        # An own write that is not listed may have been deleted. The newest stands for all.
        for event_id in sorted(absent(own, events, is_last))[-1:]:
            self._get_unlisted(event_id)

    def _note_listed(self, events: list[Json]) -> None:
        with self._lock:
            for event in events:
                self._unlisted.pop(event["eventId"], None)
        self._note_newest(events)

    def _note_newest(self, events: list[Json]) -> None:
        with self._lock:
            for event in events[:1]:
                self.newest_date = event["eventTimestamp"]
                self._latest = max(self._latest, event["eventTimestamp"])
                self.newest = max(self.newest, time_of(event["eventId"]))

    def _get_unlisted(self, event_id: str) -> Json | None:
        """Get an event that the list should have held: the list trails, or the event is gone."""
        try:
            return self._calls.get(event_id)
        except ServiceError as error:
            written_at = self._unlisted.get(event_id, time.monotonic())
            if error.status == 404 or time.monotonic() - written_at > _TRAILS_AT_MOST:
                self._note_loss(event_id)
            else:
                self.is_unsure = True
            return None

    # Writing

    def next_time(self) -> datetime:
        """Return a time for a new event: after all that is known, whatever this host's clock says."""
        now = datetime.now(UTC)
        with self._lock:
            self._latest = max(now.replace(microsecond=now.microsecond // 1000 * 1000), self._latest + TICK)
            return self._latest

    def add(self, draft: Draft) -> Json:
        """Store a small draft at once, as the newest event."""
        return self.create(*writes_of([draft], self.next_time()))

    def create(self, request: Write) -> Json:
        params = {"payload": request.payload, "eventTimestamp": request.time, "clientToken": request.token}
        if request.metadata:
            params["metadata"] = request.metadata
        if not request.is_extracted:
            params["extractionMode"] = "SKIP"
        sent = self._sent_at.setdefault(request.token, (self._dated_at(request.time), self.news.changes_by_others))
        try:
            event = self._calls.create(**params)
        except ServiceError as error:
            # AWS gives the limit on text both as 100,000 characters and as 100 KB. Blobs are free of it.
            if error.status not in (400, 413) or (payload := without_long_text(request.payload)) == request.payload:
                raise
            return self.create(request._replace(payload=payload))
        self._sent_at.pop(request.token, None)
        self._note_write(event["eventId"], request.owner, *sent)
        return event

    def delete(self, event_id: str) -> None:
        self._calls.delete(event_id)
        self._note_loss(event_id)

    @property
    def has_late_writes(self) -> bool:
        return bool(self._late)

    def announce_late_writes(self) -> None:
        """If newer events have buried a late write, store a notice on top that makes readers look that far down."""
        with self._lock:
            oldest, self._late = min(self._late, default=None), set()
        if oldest is None:  # a forked child runs again what its parent had begun
            return
        try:
            events = self._calls.page(_BURIED, payloads=False)[0]
            if len(events) == _BURIED and events[-1]["eventId"] > oldest:
                self._note_newest(events)
                notice = self.add(write.notice(late=[oldest]))
                self._late.discard(notice["eventId"])  # or a slow service would get notices without end
        except SessionException as error:  # the write itself is stored
            logger.warning("Session %s: could not announce a late write: %s", self.session_id, summary_of(error))

    def _dated_at(self, date: datetime) -> float:
        """Return the last moment at which no event was known to be newer than this date."""
        is_clock_behind = date - datetime.now(UTC) > timedelta(seconds=FRESH)
        return self.news.checked_at if is_clock_behind else time.monotonic()

    def _note_write(self, event_id: str, owner: str | None, sent_at: float, others_changes: int) -> None:
        with self._lock:
            if time.monotonic() - sent_at > _SLOW or self.news.changes_by_others - others_changes >= _BURIED:
                self._late.add(event_id)
            self._unlisted[event_id] = time.monotonic()
            self.newest = max(self.newest, time_of(event_id))
            keep_newest(self._unlisted, PAGE)
        self.news.note_write(event_id, owner)

    def _note_loss(self, event_id: str) -> None:
        with self._lock:
            self._unlisted.pop(event_id, None)
        self.news.note_loss(event_id)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self.news.after_fork()
