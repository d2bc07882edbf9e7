"""What an agent holds, from its checkpoints and its transcript.

The same restore serves a restart, a cached agent's catch-up, overlapping writers, a crash, upstream's turns and audit.
"""

from functools import cached_property
from itertools import takewhile

from strands.types.exceptions import SessionException

from ..compat import INTERNAL_STATE, NO_INTERRUPT, interrupted_request
from ..format import legacy
from ..format.checkpoint import PARTS, Checkpoint, Count, offset_in
from ..format.ids import Id, time_of
from ..format.messages import Json, is_pinned, is_same, with_pin
from ..format.records import Content, MessageRecord, StateRecord
from . import history_repair, membership, order, values
from .items import Item, Source, item_of, ref_of
from .knowledge import Knowledge
from .scan import Scan
from .transcript import Transcript, count, positions
from .values import Values

# A new agent's history starts so many records before the newest, among which another writer's may still turn up.
_NEW_AGENT_MARGIN = 20


class Restore:
    """The snapshot is read at once and the history on demand, each no further back than it needs."""

    def __init__(
        self, scan: Scan, agent_id: str, oldest_format: StateRecord | None = None, filters_tools: bool = False
    ) -> None:
        """`oldest_format` is the agent's snapshot from before SDK 1.3.0, which is not among the session's events."""
        self.scan, self.agent_id, self._filters_tools = scan, agent_id, filters_tools
        self.transcript = Transcript(scan, agent_id)
        self._is_oldest_format = oldest_format is not None
        # The base is the newest complete checkpoint. It is also the latest snapshot, unless upstream has saved since.
        self._base, self._latest = (None, oldest_format) if oldest_format else self._find_base()
        self._checkpoint = None
        if self._base and self._base.checkpoint:
            self._checkpoint = legacy.upgraded(self._base.checkpoint, iter(self.transcript))
            scan.read_to(self._checkpoint.since)
            scan.read_to(min(map(time_of, scan.notices("late")), default=self._checkpoint.since))
        self._snapshots = [oldest_format] if oldest_format else list(self.transcript.snapshots(scan.records))
        self._complete = [each for each in self._snapshots if self._is_complete(each)]

    def _find_base(self) -> tuple[StateRecord | None, StateRecord | None]:
        blank = upstreams = None
        for record in self.scan:
            if blank and blank.checkpoint and record.time < blank.checkpoint.since:
                break
            if not (snapshot := next(self.transcript.snapshots([record]), None)):
                continue
            if (checkpoint := snapshot.checkpoint) is None:
                upstreams = upstreams or snapshot
                if legacy.format_1_start(snapshot.note) is not None:  # no checkpoint is older
                    break
            elif checkpoint.is_blank:  # its writer found nothing, perhaps because it came too early
                blank = blank or snapshot
            else:
                if not self._is_complete(snapshot):
                    self.scan.read_to(checkpoint.since)
                if self._is_complete(snapshot):
                    return snapshot, upstreams or snapshot
        return blank, upstreams or blank

    def _is_complete(self, snapshot: StateRecord) -> bool:
        """False if a message that went out beside the checkpoint has not arrived. Then only its state counts."""
        awaited = snapshot.checkpoint and snapshot.checkpoint.awaits
        return not awaited or self.scan.message(awaited) is not None

    # The snapshot

    @cached_property
    def snapshot(self) -> Json | None:
        """The fields of Strands' `SessionAgent`; None if the agent has never been saved."""
        if (record := self._latest or next(iter(self._snapshots), None)) is None:
            return None
        snapshot = record.note | {part: dict(each.data) for part, each in self.values.items()}
        if conversation := snapshot.get("conversation_manager_state"):
            snapshot["conversation_manager_state"] = conversation | {"removed_message_count": self.offset}
        if interrupted_request(snapshot[INTERNAL_STATE]) and not self.awaits_answer:
            snapshot[INTERNAL_STATE]["interrupt_state"] = NO_INTERRUPT
        return snapshot

    @cached_property
    def values(self) -> dict[str, Values]:
        counted = legacy.still_to_merge(self._snapshots, self._complete)
        # An interrupt is nothing without the tool request that went out beside it.
        by_part = {"state": counted, INTERNAL_STATE: counted.intersection(self._complete)}
        return {part: values.merged(part, self._snapshots[::-1], by_part[part]) for part in PARTS}

    @property
    def offset(self) -> int:
        """Where upstream's manager would start the history."""
        note = self._latest.note if self._latest else {}
        start = None if self._filters_tools else legacy.format_1_start(note)
        return offset_in(note) if start is None else start

    @property
    def removed(self) -> int:
        """The conversation manager's own count of removed messages."""
        drift = self._checkpoint.removed - offset_in(self._base.note) if self._base and self._checkpoint else 0
        return max(offset_in(self._latest.note) + drift, 0) if self._latest else 0

    @cached_property
    def awaits_answer(self) -> bool:
        """True if a tool request is interrupted. A result shows that it was answered, and its writer then died."""
        request = interrupted_request(self.values[INTERNAL_STATE].data)
        return request is not None and not history_repair.is_answered(self._ordered, request)

    # The transcript

    @cached_property
    def said(self) -> Count:
        """The transcript's length, with what has expired."""
        if not self._checkpoint:
            return self._counted[0]
        furthest = membership.furthest_of(self._checkpoints)
        recent, newest = self.transcript.since(furthest.since), self._checkpoint.newest
        added = [record for record in recent if newest is None or record.id > newest]
        # The first counts what arrived late. The second counts what has expired, or is hidden for now.
        return max(furthest.before.plus(_has_text(recent)), self._checkpoint.said.plus(_has_text(added)))

    @property
    def is_counted(self) -> bool:
        """False if expiry has left no way to tell where the history starts."""
        return self._checkpoint is not None or self._counted[1]

    def listed(self, offset: int) -> list[Item]:
        """Return what was said from a position on, as it was said."""
        records = self._from_offset(offset)
        places = positions(records, self.said)
        return [item_of(record, record, places[record.id]) for record in _readable(records)]

    def copies(self) -> list[Item]:
        """Return every stored edit and private message of the agent, and each summary that only its snapshots hold."""
        snapshots = list(self.transcript.snapshots(self.scan))[::-1]
        items = [item_of(copy, copy, None) for snapshot in snapshots for copy in snapshot.copies if copy.decoded]
        for snapshot in snapshots:
            summary = snapshot.note.get("conversation_manager_state", {}).get("summary_message")
            if summary and not any(is_same(item.message, summary) for item in items):
                items.append(Item(summary, Source()))
        return items

    def _from_offset(self, offset: int) -> list[MessageRecord]:
        wanted = self.said.as_upstream(self._filters_tools) - offset if offset else None
        return self.transcript.last(wanted, self._filters_tools)

    @cached_property
    def _counted(self) -> tuple[Count, bool]:
        """The transcript's length where no checkpoint tells it, and whether expiry has left that certain."""
        note = self._latest.note if self._latest else {}
        start = legacy.format_1_start(note)
        before = Count(self.offset if start is None else start, self.offset)
        if found := legacy.count_from_landmark(iter(self.transcript), note, before, self._filters_tools):
            return found, True
        if self._is_oldest_format or self.scan.is_whole():
            return count(self.transcript), True
        return before.plus(_has_text(list(self.transcript))), legacy.names_its_start(note)

    # The history

    @cached_property
    def history(self) -> list[Item]:
        """The stored messages that the agent holds. `history_repair.repaired` makes a model accept them."""
        items = self._ordered
        if self.awaits_answer and (request := interrupted_request(self.values[INTERNAL_STATE].data)):
            items = history_repair.with_request_last(items, request)
        items = history_repair.with_gaps_marked(items, self._checkpoint.follows if self._checkpoint else {})
        if items and self.offset and not self.has_own_window:  # what stood before it was cut on purpose
            items[0] = items[0]._replace(follows_gap=False)
        return history_repair.without_tools(items, self.awaits_answer) if self._filters_tools else items

    @property
    def has_own_window(self) -> bool:
        """False if the history starts at an offset. A summary is then the conversation manager's to give back."""
        return self._has_window and self._base is not None and self.offset <= offset_in(self._base.note)

    @property
    def unreadable(self) -> list[str]:
        """The events of the history whose messages cannot be read."""
        return [each.event_id for each in self._current.values() if each.is_damaged]

    @property
    def unfinished_redactions(self) -> list[Content]:
        """The replacement of each message whose old content is still stored, as a writer that did not know can do."""
        found = map(self.transcript.versions, [*self._members.held, *self._members.dropped])
        return [each.unfinished_redaction for each in found if each and each.unfinished_redaction]

    @property
    def _has_window(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.window is not None

    @cached_property
    def _checkpoints(self) -> list[Checkpoint]:
        """The base, and the earlier checkpoints that may have dropped what its writer did not know of."""
        assert self._base and self._checkpoint
        if not self._has_window or self._checkpoint is not self._base.checkpoint:
            return [self._checkpoint]
        earlier = [each.checkpoint for each in self._complete[self._complete.index(self._base) + 1 :]]
        known = [each for each in earlier if each and not each.is_blank]
        return [self._checkpoint, *takewhile(lambda each: type(each) is Checkpoint and each.window is not None, known)]

    @cached_property
    def _members(self) -> membership.Members:
        if self._has_window:
            private = [copy for snapshot in self._complete for copy in snapshot.copies if copy.is_private]
            return membership.members(self.scan, self.transcript, self._checkpoints, private)
        held = {record.id: None for record in self._from_offset(self.offset)}
        dropped = [record.id for record in self.transcript.since(self._since) if record.id not in held]
        return membership.Members(list(held), dropped, {})

    @cached_property
    def _since(self) -> int:
        """The time before which the history has no message, but for those that a checkpoint names."""
        if self._has_window:
            return membership.furthest_of(self._checkpoints).since
        if self.said.all and not self.offset:
            return 0
        margin = self.scan.records[_NEW_AGENT_MARGIN : _NEW_AGENT_MARGIN + 1]
        start = self._checkpoint.since if self._checkpoint else max((each.time for each in margin), default=0)
        return min([start, *(record.time for record in self._from_offset(self.offset))])

    @cached_property
    def _positions(self) -> dict[Id, Count]:
        return positions(self.transcript.since(self._since), self.said)

    @cached_property
    def _current(self) -> dict[Id, Content]:
        return {id: found.current for id in self._members.held if (found := self.transcript.versions(id))}

    @cached_property
    def _pins(self) -> dict[Id, bool]:
        oldest_first = self._checkpoints[::-1] if self._checkpoint else []
        return {id: pinned for checkpoint in oldest_first for id, pinned in checkpoint.pins.items()}

    @cached_property
    def _ordered(self) -> list[Item]:
        _readable(list(self._current.values()))
        items = {id: self._item(id) for id in self._current}
        if not (self._checkpoint and self._checkpoint.window is not None):
            return history_repair.with_results_in_place(list(items.values()))
        listed, news = order.in_window_order(items, self._checkpoint.window)
        said = filter(None, map(self.scan.message, sorted(items)))
        ordered = order.with_news(listed, news, legacy.upstream_reply_keys(said) if news else None)
        if not self.has_own_window:  # upstream's manager has cut the front since. It does not know of pins
            cut = list(takewhile(self._is_cut, ordered))
            ordered = [item for item in cut if is_pinned(item.message)] + ordered[len(cut) :]
        return history_repair.with_results_in_place(ordered)

    def _item(self, id: Id) -> Item:
        current = self._current[id]
        item = item_of(self.scan.message(id) or current, current, self._positions.get(id))
        return item._replace(message=with_pin(item.message, self._pins[id])) if id in self._pins else item

    def _is_cut(self, item: Item) -> bool:
        position = item.refs[0].position
        return position is None or position.as_upstream(self._filters_tools) < self.offset

    # For a writer

    def knowledge(self, with_history: bool) -> Knowledge:
        """Sum up what has been read. A writer whose history starts at an offset needs no more than the counts."""
        since = self._since if with_history or not self._checkpoint else membership.furthest_of(self._checkpoints).since
        recent = self.transcript.since(since)
        if with_history:
            shown = {item.id for item in self._ordered}
            left_out = [*self._members.dropped, *(id for id in self._members.held if id not in shown)]
            found = filter(None, map(self.transcript.versions, left_out))
            dropped = [ref_of(each.first, self._positions.get(each.first.id)) for each in found]
        else:
            dropped = [ref_of(record, None) for record in recent]
        is_counted = self._checkpoint is not None and since == membership.furthest_of(self._checkpoints).since
        newest = [record.id for record in recent[-1:]] + [self._checkpoint.newest if self._checkpoint else None]
        return Knowledge(
            since,
            membership.furthest_of(self._checkpoints).before if is_counted else self.said.minus(count(recent)),
            self.said,
            max(filter(None, newest), default=None),
            dropped,
            self._members.missing if with_history else {},
            self._pins,
            self.values,
            self.snapshot.get("created_at", "") if self.snapshot else None,
            self._snapshots[0].event["eventTimestamp"] if self._snapshots else None,
            self._is_current(with_history),
        )

    def _is_current(self, with_history: bool) -> bool:
        base, checkpoint = self._base, self._checkpoint
        if not (base and checkpoint and base is self._snapshots[0] and checkpoint is base.checkpoint):
            return False
        for part, merged in self.values.items():
            keys = merged.data.keys() | base.note.get(part, {}).keys()
            if any(merged.set_at.get(key) != checkpoint.set_at[part].get(key) for key in keys):
                return False
        if not (with_history and self._has_window):
            return True
        far = {id: self._events_of(id) for id in checkpoint.far if id in self._current}
        has_moved = any(checkpoint.far[id] != event_ids for id, event_ids in far.items())
        is_all_dropped = all(id in checkpoint.dropped for id in self._members.dropped)
        return is_all_dropped and checkpoint.since == self._since and not has_moved

    def _events_of(self, id: Id) -> list[str]:
        current = self._current[id]
        return list(dict.fromkeys(each.event_id for each in (self.scan.message(id) or current, current)))


def _has_text(records: list[MessageRecord]) -> list[bool]:
    return [record.has_text for record in records]


def _readable(records: list[Content] | list[MessageRecord]) -> list[Content]:
    """Return the records that the converter can read. One odd event is passed over, but all of them are an error."""
    readable = [record for record in records if record.decoded]
    if not readable and len({record.event_id for record in records if record.is_damaged}) > 1:
        raise SessionException(f"The converter cannot read event {records[0].event_id}; another one wrote it")
    return readable
