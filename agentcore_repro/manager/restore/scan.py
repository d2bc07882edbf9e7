"""One pass over a session's events, newest first, that reads a page only when somebody needs it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from ..format import read
from ..format.codec import MALFORMED, Codec
from ..format.ids import Id, time_of
from ..format.legacy import Format1Edit
from ..format.messages import Json
from ..format.records import (
    SESSION,
    Content,
    CopyRecord,
    ForeignRecord,
    MessageRecord,
    NoticeRecord,
    Record,
    StateRecord,
)

PAGE = 100  # the most events that the service lists at once


class Page(NamedTuple):
    events: list[Json]  # newest first
    is_last: bool


Fetch = Callable[[list[str]], list[Json]]  # gives those of some events that it can get by their ids


class Scan:
    """Iterating gives every record, newest first. The attributes hold what has been read so far."""

    def __init__(self, pages: Iterable[Page], codec: Codec, fetch: Fetch = lambda _: []) -> None:
        self.records: list[Record] = []
        self.foreign: list[Json] = []  # events that were passed over
        self.leftovers: list[str] = []  # events that a redaction has replaced, but not deleted
        self._pages, self._codec, self._fetch = iter(pages), codec, fetch
        self._events: list[tuple[Json, list[Json]]] = []  # each with its blobs
        self._parsed = 0  # how many of them are in `records`
        self._has_last_page = False
        self._error: Exception | None = None
        self._replaced: set[str] = set()
        self._messages: defaultdict[Id, list[MessageRecord]] = defaultdict(list)
        self._copies: defaultdict[Id, list[CopyRecord]] = defaultdict(list)
        self._format_1_edits: list[Format1Edit] = []

    @classmethod
    def of(cls, events: list[Json], codec: Codec) -> Scan:
        """Scan events that are at hand, newest first, in the pages in which the service would list them."""
        starts = range(0, max(len(events), 1), PAGE)
        return cls([Page(events[start : start + PAGE], start == starts[-1]) for start in starts], codec)

    def __iter__(self) -> Iterator[Record]:
        index = 0
        while index < len(self.records) or self._read_more():
            if index < len(self.records):
                yield self.records[index]
                index += 1

    # Reading further

    def read_to(self, time: int) -> None:
        """Read every event that is dated at this time or later."""
        while (not self._events or time_of(self._events[-1][0]["eventId"]) >= time) and self._read_more():
            pass

    def read_until(self, is_done: Callable[[], object]) -> bool:
        """Read on until the condition holds. Returns False if the events end first."""
        while not is_done():
            if not self._read_more():
                return False
        return True

    def fetch(self, event_ids: Iterable[str]) -> bool:
        """Read single events that lie far back, for `versions` to find. Returns False if any is not to be had."""
        wanted = set(event_ids)
        if wanted & self._replaced:
            return False
        unread = sorted(wanted - {event["eventId"] for event, _ in self._events[: self._parsed]})
        events = self._fetch(unread) if unread else []
        if len(events) < len(unread):
            return False
        for event in events:
            self._index(read.records_of(event, read.blobs_of(event), self._codec, self._find_parts))
        return True

    # Questions

    def states(self, kind: str, owner: str | None = None) -> Iterator[StateRecord]:
        for record in self:
            if isinstance(record, StateRecord) and record.kind == kind and owner in (None, record.owner):
                yield record

    def message(self, id: Id) -> MessageRecord | None:
        """Return a message of the transcript, if it has been read.

        A retry or a redaction can leave it in two events. The last redaction counts, and else the first event.
        """
        found = self._messages.get(id, [])
        if len(found) < 2:
            return found[0] if found else None
        return max(found, key=lambda record: (record.revision, -record.time))

    def versions(self, id: Id) -> list[Content]:
        """Return every record that has been read of a message: its edits from the newest, then what was said."""
        said = self._messages.get(id, [])
        if not (id in self._copies or self._format_1_edits):
            return [*said]
        edits = [edit for edit in self._format_1_edits if any(map(edit.is_of, said))]
        return [*sorted(self._copies.get(id, []), key=lambda copy: -copy.time), *edits, *said]

    def notices(self, key: str) -> set[str]:
        """Return all that the notices which have been read list under this key."""
        return {each for record in self.records if isinstance(record, NoticeRecord) for each in record.note[key]}

    @property
    def undeleted(self) -> set[str]:
        """The events that some redaction still has to delete."""
        return self.notices("delete") - self.notices("deleted") | set(self.leftovers)

    def is_whole(self) -> bool:
        """True if nothing has expired, which the session's marker shows by being its oldest event."""
        everything = list(self)
        return any(
            marker is everything[-1] or _created(marker) <= everything[-1].event["eventTimestamp"]
            for marker in self.states(SESSION)
        )

    # Pages

    def _read_more(self) -> bool:
        """Turn the next page into records. Returns False at the end."""
        if self._error:  # a failed read must never pass for the end of the events
            raise self._error
        if self._has_last_page and self._parsed == len(self._events):
            return False
        try:
            self._add_page()
            while self._parsed < len(self._events) and self._is_complete(self._parsed):
                self._parse(*self._events[self._parsed])
                self._parsed += 1
        except Exception as error:
            self._error = error
            raise
        return True

    def _add_page(self) -> None:
        if self._has_last_page:
            return
        events, self._has_last_page = next(self._pages)
        for event in events:
            blobs = read.blobs_of(event)
            self._events.append((event, blobs))
            self._replaced |= read.replaced_by(blobs) - {event["eventId"]}

    def _is_complete(self, index: int) -> bool:
        """True if all events of this one's time are here. A replacement has the time of what it replaces."""
        times = [self._events[each][0]["eventTimestamp"] for each in (index, -1)]
        return self._has_last_page or times[0] != times[1]

    def _parse(self, event: Json, blobs: list[Json]) -> None:
        if event["eventId"] in self._replaced:
            self.leftovers.append(event["eventId"])
            return
        records = read.records_of(event, blobs, self._codec, self._find_parts)
        if records and isinstance(records[0], ForeignRecord):
            self.foreign.append(event)
        else:
            self.records += reversed(records)
            self._index(records)

    def _index(self, records: list[Record]) -> None:
        for record in records:
            if isinstance(record, MessageRecord):
                self._messages[record.id].append(record)
            elif isinstance(record, Format1Edit):
                self._format_1_edits.append(record)
            elif isinstance(record, StateRecord):
                for copy in record.copies:
                    self._copies[copy.id].append(copy)

    def _find_parts(self, spill: Json) -> read.Parts | None:
        texts: dict[int, str] = {}
        event_ids = []
        index = 0
        while index < len(self._events) or not self._has_last_page:
            if index == len(self._events):
                self._add_page()
                continue
            event, blobs = self._events[index]
            index += 1
            if blobs and blobs[0].get("part") == spill["key"]:
                texts[blobs[0]["index"]] = blobs[0]["text"]
                event_ids.append(event["eventId"])
                if len(texts) == spill["count"]:
                    return read.Parts("".join(text for _, text in sorted(texts.items())), event_ids)
        return None


def _created(marker: StateRecord) -> datetime:
    """A marker that upstream moved over from its oldest format stands among later events, but keeps its date."""
    with suppress(*MALFORMED):
        return datetime.fromisoformat(marker.note["created_at"]).astimezone()
    return marker.event["eventTimestamp"]
