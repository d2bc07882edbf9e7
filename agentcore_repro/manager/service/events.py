"""One session's events, as one manager knows them: it reads its own writes, and finds out what others have written."""

import hashlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from typing import NamedTuple
from weakref import WeakValueDictionary

from strands.types.exceptions import SessionException

from ..format import write
from ..format.codec import without_long_text
from ..format.ids import time_of
from ..format.messages import Json
from ..format.records import AGENT_ID
from ..format.write import Draft
from ..restore.scan import PAGE, Page
from .calls import Address, Calls, ServiceError, summary_of

logger = logging.getLogger(__name__)

TICK = timedelta(milliseconds=1)  # the service orders events no finer than this

# The caller dates an event, so a late one lands beneath newer ones. A poll looks beneath so many that it knows.
MARGIN = 10
_BURIED = MARGIN - 2  # a late event beneath so many is announced
_SLOW = 0.3  # seconds that a write may take before its writer checks for that; it usually takes half as long
_FRESH = 1.0  # seconds for which a read is as good as a new one
_TRAILS_AT_MOST = 60.0  # seconds after which a write that is not listed, and cannot be fetched, counts as deleted
_MOST_FETCHED = 8  # events; for more, listing is cheaper, and its quota ten times as high
_REMEMBERED = 10 * PAGE  # event ids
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


class _Traffic:
    """What all managers in the process have done to one session."""

    def __init__(self) -> None:
        self.changes = 0
        self.owners: dict[str, str | None] = {}  # of the newest events that they have written


_traffic: WeakValueDictionary[Address, _Traffic] = WeakValueDictionary()


class EventLog:
    def __init__(self, calls: Calls) -> None:
        self._calls, self.session_id = calls, calls.address.session_id
        self._lock = threading.Lock()
        self._traffic = _traffic.setdefault(calls.address, _Traffic())
        self._own_changes = self._others_changes = 0
        self._listed: set[str] | None = None  # the newest events that are no news; None until the next read tells
        self._oldest_listed = ""  # what lies beneath this one is not followed
        self._newest_listed = ""  # at the last look for news
        self._unpolled = 0  # own writes since then
        self._unlisted: dict[str, float] = {}  # own writes that no list has shown yet, each with its moment
        self._news: Counter[str | None] = Counter()  # by owner
        self._latest = datetime.fromtimestamp(0, timezone.utc)
        self._checked_at = -_FRESH
        self._sent_at: dict[str, tuple[float, int]] = {}  # by token: the moment and others' changes at the first try
        self._late: list[str] = []
        self.newest = 0  # the time in the id of the newest event that was read or written
        self.newest_date: datetime | None = None  # of the newest event in the last list
        self.is_unsure = False  # the last read did not list an own write, and it could not be fetched

    # Reading

    def pages(self, expected: Iterable[str] = ()) -> Iterator[Page]:
        """Yield every event, with own writes and `expected` events that the list does not show yet."""
        with self._lock:
            missing, others_changes = {*self._unlisted, *expected}, self._changes_by_others()
        fetched: set[str] = set()
        token, self.is_unsure = None, False
        while True:
            events, next_token = self._calls.page(PAGE, token)
            if token is None:
                self._note_first_page(events, next_token is None, others_changes)
            absent = _absent(missing, events, next_token is None)
            missing -= absent.union(event["eventId"] for event in events)
            events = [event for event in events if event["eventId"] not in fetched]
            if absent:
                fetched |= absent
                events += filter(None, map(self._get_unlisted, sorted(absent)))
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

    # Other writers

    def news_for(self, owner: str) -> tuple[int, int]:
        """Return a value that changes whenever others are found to have written what may concern this agent."""
        return self._news[None], self._news[write.label(owner)]

    @property
    def is_fresh(self) -> bool:
        """True if news was looked for a moment ago, and no other manager in this process has written since."""
        return self._changes_by_others() == self._others_changes and time.monotonic() - self._checked_at < _FRESH

    def poll(self) -> None:
        """Look for news, without downloading any payload."""
        with self._lock:
            size, others_changes = min(self._unpolled + MARGIN, PAGE), self._changes_by_others()
            unlisted = dict(self._unlisted)
        events, token = self._calls.page(size, payloads=False)
        while token and not self._is_deep_enough(events):
            more, token = self._calls.page(PAGE, token, payloads=False)
            events += more
        # An own write that is not listed may have been deleted. The newest stands for all.
        has_lost = any(not self._is_stored(id) for id in sorted(_absent(unlisted, events, token is None))[-1:])
        with self._lock:
            owners = self._owners(events)
            if has_lost or self._listed is None or _absent(self._listed, events, token is None):
                owners.add(None)
            self._news.update(owners)
            self._note_listed(events)
            if None in owners:
                self._listed = None  # every agent will read again, and so see at least this much
            else:
                self._follow(events, token is None, others_changes)

    def _owners(self, events: list[Json]) -> set[str | None]:
        """Return whom the unknown events concern. Without a payload, only snapshots tell that themselves."""
        unknown = [event for event in events if not self._is_known(event["eventId"])]
        labels = {event["eventId"]: event.get("metadata", {}).get(AGENT_ID, {}).get("stringValue") for event in unknown}
        return {self._traffic.owners.get(id, label) for id, label in labels.items()}

    def _is_deep_enough(self, events: list[Json]) -> bool:
        """True if a poll has gone well past the last one, or if every agent has to read again anyway."""
        passed = sum(event["eventId"] <= self._newest_listed for event in events)
        return passed >= MARGIN or self._listed is None or None in self._owners(events)

    def _is_known(self, event_id: str) -> bool:
        return event_id in (self._listed or ()) or event_id in self._unlisted or event_id < self._oldest_listed

    def _changes_by_others(self) -> int:
        return self._traffic.changes - self._own_changes

    def _note_first_page(self, events: list[Json], is_last: bool, others_changes: int) -> None:
        with self._lock:
            self._note_listed(events)
            if self._listed is None:
                self._follow(events, is_last, others_changes)

    def _note_listed(self, events: list[Json]) -> None:
        for event in events[:1]:
            self.newest_date = event["eventTimestamp"]
            self._latest = max(self._latest, event["eventTimestamp"])
            self.newest = max(self.newest, time_of(event["eventId"]))
        for id in self._unlisted.keys() & {event["eventId"] for event in events}:
            del self._unlisted[id]
            if self._listed is not None:
                self._listed.add(id)

    def _follow(self, events: list[Json], is_last: bool, others_changes: int) -> None:
        """From now on these events are no news."""
        ids = {event["eventId"] for event in events}
        if self._listed is None:
            self._listed, self._oldest_listed = set(), "" if is_last else min(ids, default="")
        self._listed |= ids
        self._newest_listed = max(ids, default="")
        self._unpolled = sum(id > self._newest_listed for id in self._unlisted)
        if len(self._listed) > 2 * PAGE:
            kept = sorted(self._listed)[-PAGE:]
            self._listed, self._oldest_listed = set(kept), max(self._oldest_listed, kept[0])
        self._checked_at, self._others_changes = time.monotonic(), others_changes

    def _is_stored(self, event_id: str) -> bool:
        return self._get_unlisted(event_id) is not None or event_id in self._unlisted

    def _get_unlisted(self, event_id: str) -> Json | None:
        """Get an event that the list should have held: the list trails, or the event is gone."""
        try:
            return self._calls.get(event_id)
        except ServiceError as error:
            written_at = self._unlisted.get(event_id, time.monotonic())
            if error.status == 404 or time.monotonic() - written_at > _TRAILS_AT_MOST:
                with self._lock:
                    self._unlisted.pop(event_id, None)
            else:
                self.is_unsure = True
            return None

    # Writing

    def next_time(self) -> datetime:
        """Return a time for a new event: after all that is known, whatever this host's clock says."""
        now = datetime.now(timezone.utc)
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
        sent = self._sent_at.setdefault(request.token, (self._dated_at(request.time), self._changes_by_others()))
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
        with self._lock:
            self._traffic.changes += 1
            self._news[None] += 1
            self._unlisted.pop(event_id, None)
            if self._listed:
                self._listed.discard(event_id)

    @property
    def has_late_writes(self) -> bool:
        return bool(self._late)

    def announce_late_writes(self) -> None:
        """If newer events have buried a late write, store a notice on top that makes readers look that far down."""
        with self._lock:
            late, self._late = sorted(self._late)[:1], []
        try:
            events = self._calls.page(_BURIED, payloads=False)[0] if late else []
            if len(events) == _BURIED and events[-1]["eventId"] > late[0]:
                with self._lock:
                    self._note_listed(events)
                self.add(write.notice(late=late))
        except SessionException as error:  # the write itself is stored
            logger.warning("Session %s: could not announce a late write: %s", self.session_id, summary_of(error))
        self._late = []  # a notice that is late itself is not announced in turn

    def _dated_at(self, date: datetime) -> float:
        """Return the last moment at which no event was known to be newer than this date."""
        is_clock_behind = date - datetime.now(timezone.utc) > timedelta(seconds=_FRESH)
        return self._checked_at if is_clock_behind else time.monotonic()

    def _note_write(self, event_id: str, owner: str | None, sent_at: float, others_changes: int) -> None:
        with self._lock:
            if time.monotonic() - sent_at > _SLOW or self._changes_by_others() - others_changes >= _BURIED:
                self._late.append(event_id)
            self._own_changes += 1
            self._unpolled += 1
            self._traffic.changes += 1
            self._traffic.owners[event_id] = owner
            self._unlisted[event_id] = time.monotonic()
            self.newest = max(self.newest, time_of(event_id))
            _keep_newest(self._unlisted, PAGE)
            _keep_newest(self._traffic.owners, _REMEMBERED)

    def after_fork(self) -> None:
        self._lock = threading.Lock()


def _absent(event_ids: Iterable[str], events: list[Json], is_last: bool) -> set[str]:
    """Return those of the ids that a list has passed without showing them."""
    listed = {event["eventId"] for event in events}
    end = "" if is_last else min(listed, default="~")
    return {id for id in event_ids if id > end and id not in listed}


def _keep_newest(by_age: dict[str, float] | dict[str, str | None], most: int) -> None:
    """Drop the oldest keys, in one go once there are twice too many. Other threads may add keys meanwhile."""
    if len(by_age) > 2 * most:
        for key in list(by_age)[:-most]:
            by_age.pop(key, None)
