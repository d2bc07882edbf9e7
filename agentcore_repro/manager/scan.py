"""One pass over a session's events, newest first, that goes only as far as its readers do. Pure."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby, islice, takewhile
from typing import Generic, TypeVar

from . import records
from .codec import Codec, Json
from .ids import Id, Seen
from .records import MARK, SESSION, ForeignRecord, MessageRecord, NoticeRecord, Record, StateRecord

T = TypeVar("T")


class Replay(Generic[T]):
    """An iterator that can be read many times, and is pulled only as far as the furthest reader goes."""

    def __init__(self, source: Iterator[T]) -> None:
        self._source = source
        self._error: Exception | None = None
        self.pulled: list[T] = []

    def __iter__(self) -> Iterator[T]:
        index = 0
        while index < len(self.pulled) or self._pull():
            yield self.pulled[index]
            index += 1

    def _pull(self) -> bool:
        if self._error:  # a failed read must never pass for the end of the log
            raise self._error
        try:
            self.pulled.append(next(self._source))
        except StopIteration:
            return False
        except Exception as error:
            self._error = error
            raise
        return True


class Scan:
    def __init__(self, events: Iterable[Json], codec: Codec) -> None:
        self.leftovers: list[str] = []  # events that were replaced, but not deleted
        self._events = Replay(self._current(events))
        self._records = Replay(
            record
            for event, notes in self._events
            for record in reversed(records.read(event, notes, codec, self._find_parts))
        )

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self._records if not isinstance(record, ForeignRecord))

    def back_to(self, first: Id) -> Iterator[Record]:
        """Every event that can hold or quote a message with this id or a later one, as records."""
        event, has_passed = None, False
        for record in self:
            # A turn that was sent late stands above later ones, so an earlier id alone is not the end.
            is_before = isinstance(record, MessageRecord) and record.id < first and record.time < first.began
            if has_passed and is_before and record.event is not event:
                return
            event = record.event
            has_passed = has_passed or any(each.id == first for each in (record, *getattr(record, "copies", [])))
            yield record

    def after(self, time: int) -> Iterator[Record]:
        return (record for record in self._newer_than(time) if not isinstance(record, ForeignRecord))

    def seen(self, margin: int, at_least: int = 0) -> Seen:
        """A reader's note of this scan, which spells out the records of so many of the newest events."""
        times = (time for time, _ in groupby(record.time for record in self._newer_than(at_least)))
        return self.seen_after(next(islice(times, margin, None), at_least))

    def seen_after(self, time: int) -> Seen:
        seen = Seen(time)
        for record in self.after(time):
            seen.add(record.id)
        return seen

    def states(self, kind: str, owner: str | None = None) -> Iterator[StateRecord]:
        for record in self:
            if isinstance(record, StateRecord) and record.kind == kind and owner in (None, record.owner):
                yield record

    def is_whole(self) -> bool:
        """Whether the session's start is still there: its marker is the oldest event."""
        everything = list(self)
        return any(
            marker is everything[-1] or _created(marker) <= everything[-1].event["eventTimestamp"]
            for marker in self.states(SESSION)
        )

    # Of what has been passed so far.

    @property
    def passed(self) -> list[Record]:
        return self._records.pulled

    @property
    def foreign(self) -> list[Json]:
        return [record.event for record in self.passed if isinstance(record, ForeignRecord)]

    @property
    def undeleted(self) -> set[str]:
        """The events that some redaction still has to delete."""
        notices = [record.note for record in self.passed if isinstance(record, NoticeRecord)]
        announced = {id for notice in notices for id in notice["delete"]}
        return announced - {id for notice in notices for id in notice["deleted"]} | set(self.leftovers)

    def _newer_than(self, time: int) -> Iterator[Record]:
        return takewhile(lambda record: record.time > time, self._records)

    def _current(self, events: Iterable[Json]) -> Iterator[tuple[Json, list[Json]]]:
        replaced: set[str] = set()
        # A replacement has the time of what it replaces, and the service lists such ties in any order.
        for _, tied in groupby(events, key=lambda event: event["eventTimestamp"]):
            noted = [(event, records.notes_of(event)) for event in tied]
            for event, notes in noted:
                replaced |= _replaced_by(notes) - {event["eventId"]}
            for event, notes in noted:
                if event["eventId"] in replaced:
                    self.leftovers.append(event["eventId"])
                else:
                    yield event, notes

    def _find_parts(self, spill: Json) -> tuple[str, list[str]] | None:
        parts: dict[int, str] = {}
        event_ids = []
        for event, notes in self._events:
            if notes and notes[0].get("part") == spill["key"]:
                parts[notes[0]["index"]] = notes[0]["text"]
                event_ids.append(event["eventId"])
                if len(parts) == spill["count"]:
                    return "".join(text for _, text in sorted(parts.items())), event_ids
        return None


def _replaced_by(notes: list[Json]) -> set[str]:
    lists = [note.get(key) for note in notes if MARK in note for key in ("replaces", "delete")]
    return {str(id) for ids in lists if isinstance(ids, list) for id in ids}


def _created(marker: StateRecord) -> datetime:
    # A marker that upstream moved over from its oldest format stands mid-log but keeps its date.
    created = marker.note.get("created_at")
    return datetime.fromisoformat(created).astimezone() if created else marker.event["eventTimestamp"]
