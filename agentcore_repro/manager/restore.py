"""What an agent holds: its newest complete checkpoint, then the turns that this had not seen. Pure.

The same restore serves a restart, a cached agent's catch-up, overlapping writers, a crash, upstream's turns and audit.
"""

from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import dropwhile

from strands.types.content import Message

from . import mending, state, transcript
from .checkpoint import PARTS, Count, Run, offset_in
from .codec import Json
from .entry import Entry, Ref
from .ids import Id, Seen
from .messages import is_interrupted, request_in, without_cache_points
from .records import Content, MessageRecord, StateRecord
from .scan import Scan
from .state import Values
from .transcript import Transcript

_NO_INTERRUPT = {"interrupts": {}, "context": {}, "activated": False}


class Restore:
    """Each part is worked out on demand, and reads the log no further back than it needs."""

    def __init__(
        self, scan: Scan, agent_id: str, legacy: StateRecord | None = None, filters_tools: bool = False
    ) -> None:
        self.scan, self.filters_tools = scan, filters_tools
        self.transcript = Transcript(scan, agent_id)
        self._legacy = legacy
        self._passed: list[StateRecord] = []  # snapshots, from the newest to the base
        self._base, self._latest = self._find_base()  # the same, unless upstream's manager has saved since
        self._checkpoint = self._base.checkpoint if self._base else None
        self.newest = next(iter(self._passed), None)

    def _find_base(self) -> tuple[StateRecord | None, StateRecord | None]:
        blank = upstreams = None
        for record in [self._legacy] if self._legacy else self.scan:
            if blank and blank.checkpoint and record.time <= blank.checkpoint.seen.until:
                break
            if not (isinstance(record, StateRecord) and self.transcript.states([record])):
                continue
            self._passed.append(record)
            if record.checkpoint is None:
                upstreams = upstreams or record
                if "start" in record.note:  # format 1, so no checkpoint is older
                    break
            elif not (record.checkpoint.said.all or record.checkpoint.window):
                blank = blank or record  # its writer found nothing, perhaps because it came too early
            elif self._is_complete(record):
                return record, upstreams or record
        return blank, upstreams or blank

    def _is_complete(self, record: StateRecord) -> bool:
        last = record.checkpoint.last if record.checkpoint else None
        return last is None or any(other.id == last for other in self.scan.back_to(last))

    # The snapshot

    @cached_property
    def snapshot(self) -> Json | None:
        """The fields of Strands' `SessionAgent`."""
        if (record := self._latest or self.newest) is None:
            return None
        snapshot = record.note | {part: dict(values.data) for part, values in self.values.items()}
        if conversation := snapshot.get("conversation_manager_state"):
            snapshot["conversation_manager_state"] = conversation | {"removed_message_count": self.offset}
        if self._request and not self.awaits_answer:
            snapshot["_internal_state"]["interrupt_state"] = _NO_INTERRUPT
        return snapshot

    @cached_property
    def values(self) -> dict[str, Values]:
        recent, unseen = self._recent_states
        # An interrupt is nothing without the tool request that went out beside it.
        complete = [record for record in unseen if self._is_complete(record)]
        return {part: state.merged(part, recent, unseen if part == "state" else complete) for part in PARTS}

    @cached_property
    def _recent_states(self) -> tuple[list[StateRecord], list[StateRecord]]:
        """Oldest first. The second list has the base, and those that it had not taken in."""
        if not (self._base and self._checkpoint):
            end = self._passed.index(self._latest) + 1 if self._latest else None
            return self._passed[:end][::-1], self._passed[:end][::-1]
        seen = self._checkpoint.seen
        recent = self.transcript.states(self.scan.after(min(seen.until, self._base.time - 1)))[::-1]
        return recent, [record for record in recent if record is self._base or not seen.has(record.id, record.time)]

    @property
    def offset(self) -> int:
        """Where upstream's manager would start the window."""
        note = self._latest.note if self._latest else {}
        return offset_in(note) if self.filters_tools else note.get("start", offset_in(note))

    @property
    def removed(self) -> int:
        """The conversation manager's own count."""
        drift = self._checkpoint.removed - offset_in(self._base.note) if self._base and self._checkpoint else 0
        return max(offset_in(self._latest.note) + drift, 0) if self._latest else 0

    @cached_property
    def awaits_answer(self) -> bool:
        """Whether a tool request is interrupted. A result shows that it was answered, and its writer then died."""
        return self._request is not None and not mending.is_answered(self._ordered, self._request)

    @cached_property
    def _request(self) -> Message | None:
        internal = self.values["_internal_state"].data
        return request_in(internal["interrupt_state"]) if is_interrupted(internal) else None

    # The history

    @cached_property
    def window(self) -> list[Entry]:
        """The stored messages that the agent holds. `mending.mended` makes a model accept them."""
        entries = self._ordered
        if self._request and self.awaits_answer:
            entries = mending.with_request_last(entries, self._request)
        entries = mending.with_gaps_marked(entries)
        return mending.without_tools(entries, self.awaits_answer) if self.filters_tools else entries

    @property
    def has_own_window(self) -> bool:
        """If not, the window starts at an offset, and a summary is the conversation manager's to give back."""
        if not (self._base and self._checkpoint) or self._checkpoint.window is None:
            return False
        return self.offset <= offset_in(self._base.note)

    @property
    def is_current(self) -> bool:
        """Whether the checkpoint is the only snapshot that counts, so that a turn can be added without another."""
        return self._base is not None and self._recent_states[1] == [self._base]

    @property
    def is_counted(self) -> bool:
        """False if expiry has left no way to tell where the window starts."""
        return self._checkpoint is not None or self._legacy is not None or self._counted[1]

    @cached_property
    def said(self) -> Count:
        """The transcript's length, with what has expired."""
        if self._legacy:
            return transcript.count(self.transcript, Count())
        if not self._checkpoint:
            return self._counted[0]
        in_runs = {record.id for records in self._runs.values() for record in records}
        late = [record for run, records in self._runs.items() for record in records[run.length :]]
        return transcript.count(late + [each for each in self._unseen if each.id not in in_runs], self._checkpoint.said)

    def listed(self, offset: int) -> list[tuple[MessageRecord, Count]]:
        """What was said from an offset on, each with its place."""
        wanted = self.said.as_upstream(self.filters_tools) - offset if offset else None
        records = self.transcript.last(wanted, self.filters_tools)
        return list(zip(records, transcript.places(records, self.said), strict=True))

    @cached_property
    def _counted(self) -> tuple[Count, bool]:
        return self.transcript.measure(self._latest.note if self._latest else {}, self.offset, self.filters_tools)

    @cached_property
    def _unseen(self) -> list[MessageRecord]:
        seen = self._checkpoint.seen if self._checkpoint else Seen()
        return self.transcript.unseen(seen)

    @cached_property
    def _runs(self) -> dict[Run, list[MessageRecord]]:
        """What each run holds now. A turn that reached the service late has its place among them."""
        pieces = self._checkpoint.window if self._checkpoint else None
        runs = [piece for piece in pieces or [] if isinstance(piece, Run)]
        records = self.transcript.since(min(run.first for run in runs)) if runs else []
        ids = [record.id for record in records]
        return {run: records[bisect_left(ids, run.first) : bisect_right(ids, run.last)] for run in runs}

    @cached_property
    def _ordered(self) -> list[Entry]:
        if self._checkpoint is None or self._checkpoint.window is None:
            entries = self._entries([record for record, _ in self.listed(self.offset)])
            for entry in entries[1:] if self.offset else entries:
                entry.is_doubtful = True
            return mending.with_results_in_place(entries)
        entries = self._from_checkpoint(self._checkpoint.window)
        if not self.has_own_window:  # upstream's manager has cut the front since
            entries = list(dropwhile(self._is_cut, entries))
        return mending.with_results_in_place(entries)

    def _from_checkpoint(self, pieces: list[Run | Id | str]) -> list[Entry]:
        unseen = self._unseen_turns()
        records = {record.id: record for found in [unseen, *self._runs.values()] for record in found}
        by_id = {entry.id: entry for entry in self._entries(list(records.values()))}
        entries: list[Entry] = []
        is_gap = False
        for piece in pieces:
            if isinstance(piece, Run):
                found = [by_id.pop(record.id) for record in self._runs[piece] if record.id in by_id]
                for entry in found:
                    entry.is_doubtful = len(found) != piece.length
            else:
                found = self._private(piece) if isinstance(piece, Id) else []
            if found:
                found[0].follows_gap = is_gap
            is_gap = not found or (isinstance(piece, Run) and found[-1].id != piece.last)
            entries += found
        for record in unseen:
            if record.id in by_id:
                by_id[record.id].is_doubtful = True
                mending.add_to_its_turn(entries, by_id[record.id])
        return entries

    def _unseen_turns(self) -> list[MessageRecord]:
        """A turn that went on after the checkpoint's writer had dropped its beginning comes back whole."""
        in_window = {record.id.turn for records in self._runs.values() for record in records}
        resumed = [r.id for r in self._unseen if r.id.number and "after" in r.note and r.id.turn not in in_window]
        if not resumed:
            return self._unseen
        turns, unseen = {id.turn for id in resumed}, set(self._unseen)
        earliest = min(resumed[0]._replace(number=0), self._unseen[0].id)
        return [record for record in self.transcript.since(earliest) if record.id.turn in turns or record in unseen]

    def _entries(self, records: list[MessageRecord]) -> list[Entry]:
        if not records:
            return []
        first = min(record.id for record in records)
        tail, versions = self.transcript.since(first), self.transcript.versions(first)
        place = dict(zip((record.id for record in tail), transcript.places(tail, self.said), strict=True))
        return [_entry(versions[record.id][0], Ref(record.id, place[record.id]), record) for record in records]

    def _private(self, id: Id) -> list[Entry]:
        for record in self.scan.back_to(id):
            if isinstance(record, StateRecord) and record.checkpoint:
                for copy in record.copies:
                    if copy.id == id:
                        return [_entry(copy, Ref(id, record.checkpoint.said, is_private=True), copy)]
        return []

    def _is_cut(self, entry: Entry) -> bool:
        return not entry.is_in_transcript or entry.refs[-1].before.as_upstream(self.filters_tools) < self.offset


def _entry(version: Content, ref: Ref, original: Content) -> Entry:
    return Entry(
        without_cache_points(version.message),
        [ref],
        [ref.id, *map(Id.parse, version.note.get("of", []))],
        version.revision,
        version.note.get("key", ""),
        created_at=original.stored.created_at,
        after=original.note.get("after"),
        is_upstreams=isinstance(original, MessageRecord) and original.agent_id is None,
    )
