"""Events -> an agent's state and window, reading no further back than it must. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby, islice
from typing import Generic, TypeVar

from . import records
from .codec import Codec, Json
from .records import AGENT, MARK, SESSION, EditRecord, ForeignRecord, MessageRecord, Record, StateRecord
from .tool_context import survives_filter

T = TypeVar("T")


class _Replay(Generic[T]):
    """An iterator that can be read many times, and is pulled only as far as the furthest reader goes."""

    def __init__(self, source: Iterator[T]) -> None:
        self._source = source
        self._error: Exception | None = None
        self.seen: list[T] = []

    def __iter__(self) -> Iterator[T]:
        index = 0
        while index < len(self.seen) or self._pull():
            yield self.seen[index]
            index += 1

    def _pull(self) -> bool:
        if self._error:  # a failed read must never pass for the end of the log
            raise self._error
        try:
            self.seen.append(next(self._source))
        except StopIteration:
            return False
        except Exception as error:
            self._error = error
            raise
        return True


class Scan:
    """One pass over a session's events, newest first, as records."""

    def __init__(self, events: Iterable[Json], codec: Codec) -> None:
        self.leftovers: list[str] = []  # events that a redaction replaced but did not live to delete
        self._events = _Replay(self._current(events))
        self._records = _Replay(
            record
            for event, note in self._events
            for record in reversed(records.read(event, note, codec, self._find_parts))
        )

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self._records if not isinstance(record, ForeignRecord))

    @property
    def foreign(self) -> list[Json]:
        """The foreign events passed so far."""
        return [record.event for record in self._records.seen if isinstance(record, ForeignRecord)]

    def states(self, kind: str, owner: str | None = None) -> Iterator[StateRecord]:
        for record in self:
            if isinstance(record, StateRecord) and record.kind == kind and owner in (None, record.owner):
                yield record

    def is_whole(self) -> bool:
        """Whether the session's start is still there. Events expire oldest first, and its marker is the oldest."""
        *_, oldest = None, *self
        return oldest is not None and any(
            marker is oldest or _created(marker) <= oldest.event["eventTimestamp"] for marker in self.states(SESSION)
        )

    def _current(self, events: Iterable[Json]) -> Iterator[tuple[Json, Json]]:
        replaced: set[str] = set()
        # A replacement has the time of what it replaces, and the service lists such ties in any order.
        for _, tied in groupby(events, key=lambda event: event["eventTimestamp"]):
            noted = [(event, records.note_of(event)) for event in tied]
            for event, note in noted:
                replaced |= set(note.get("replaces", []) if MARK in note else []) - {event.get("eventId")}
            for event, note in noted:
                if event.get("eventId") in replaced:
                    self.leftovers.append(event["eventId"])
                else:
                    yield event, note

    def _find_parts(self, spill: Json) -> tuple[str, list[str]] | None:
        parts: dict[int, str] = {}
        event_ids = []
        for event, note in self._events:
            if note.get("part") == spill["key"]:
                parts[note["index"]] = note["text"]
                event_ids.append(event["eventId"])
                if len(parts) == spill["count"]:
                    return "".join(text for _, text in sorted(parts.items())), event_ids
        return None


def _created(marker: StateRecord) -> datetime:
    # A marker that upstream moved over from its oldest format stands mid-log but keeps its date.
    created = marker.data.get("created_at")
    return datetime.fromisoformat(created).astimezone() if created else marker.event["eventTimestamp"]


class History:
    """One agent's newest state and its messages. Positions count from the session's first message."""

    def __init__(
        self, scan: Scan, agent_id: str, legacy_state: StateRecord | None = None, filters_tools: bool = False
    ) -> None:
        self._scan = scan
        self._messages = _Replay(_edited(_owned(scan, agent_id)))
        self.is_legacy = legacy_state is not None
        self.state = legacy_state or next(scan.states(AGENT, agent_id), None)
        data = self.state.data if self.state else {}
        self.removed: int = data.get("conversation_manager_state", {}).get("removed_message_count", 0)
        self.start: int = data.get("start", self.removed)
        if filters_tools and self.removed and "start" not in data:  # upstream counted only what its filter keeps
            oldest_first = reversed(list(self._messages))
            kept = [n for n, record in enumerate(oldest_first, 1) if survives_filter(record.stored.to_message())]
            self.start = kept[: self.removed][-1] if kept else 0
        self.is_counted = True  # false if expiry has left no way to tell where the window starts
        self.total = self._count(data)

    def since(self, offset: int) -> list[MessageRecord]:
        """The stored messages from a position on, oldest first, each with its position as `message_id`."""
        newest_first = list(islice(self._messages, max(self.total - offset, 0) if offset else None))
        total = max(self.total, len(newest_first))  # two writers at once each count only their own
        return [
            replace(record, stored=replace(record.stored, message_id=total - depth))
            for depth, record in enumerate(newest_first, 1)
        ][::-1]

    def last_removed(self) -> str | None:
        """The id of the message just before the window."""
        depth = self.total - self.start
        return next((record.id for record in islice(self._messages, depth, depth + 1)), None) if self.start else None

    def awaits_answer(self) -> bool:
        """Whether an interrupt is pending. A tool result newer than the state shows that it was answered."""
        if not (self.state and self.state.is_interrupted):
            return False
        for record in self._messages:
            if record.event["eventTimestamp"] <= self.state.event["eventTimestamp"]:
                break
            if any("toolResult" in block for block in record.stored.message["content"]):
                return False
        return True

    def _count(self, state: Json) -> int:
        """How many messages the agent has had. Our state names the last one removed; upstream's only counts."""
        by_position = None
        depth = 0
        for depth, record in enumerate(self._messages, 1):
            if record.id == state.get("after"):
                return self.start + depth - 1
            if by_position is None and record.position is not None:
                by_position = record.position + depth
                if self.start and "after" not in state:
                    return max(by_position, self.start)
        if self.is_legacy or self._scan.is_whole():
            return max(depth, self.start)
        self.is_counted = by_position is not None or not self.start
        return max(self.start + depth, by_position or 0)


def _owned(scan: Scan, agent_id: str) -> Iterator[MessageRecord | EditRecord]:
    """An agent's messages, and all edits.

    Upstream's messages name no agent. A run of them belongs to the agents whose state upstream saved in that run,
    or to anyone if it saved none.
    """
    unclaimed: list[MessageRecord] = []
    owners: set[str] = set()
    for record in scan:
        if isinstance(record, MessageRecord) and record.agent_id is None:
            unclaimed.append(record)
        elif isinstance(record, StateRecord) and not record.is_ours:
            owners.update([record.owner] if record.kind == AGENT else [])
        else:
            yield from () if owners else unclaimed
            unclaimed, owners = [], set()
            if isinstance(record, EditRecord) or (isinstance(record, MessageRecord) and record.agent_id == agent_id):
                yield record
        if agent_id in owners:
            yield from unclaimed
            unclaimed = []
    yield from () if owners else unclaimed


def _edited(newest_first: Iterable[MessageRecord | EditRecord]) -> Iterator[MessageRecord]:
    """Each message once, as last edited. A retry that outlives its client token can store one twice."""
    edits: dict[str, list] = {}
    seen: set[str] = set()
    for record in newest_first:
        if isinstance(record, EditRecord):
            edits.setdefault(record.id, record.content)
        elif record.id not in seen:
            seen.add(record.id)
            if record.id in edits:
                record.stored.to_message()["content"] = edits[record.id]
            yield record
