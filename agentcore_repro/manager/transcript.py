"""What one agent said and was told, out of a scan. Pure."""

from collections.abc import Iterable, Iterator

from .checkpoint import Count
from .codec import Json
from .ids import Id, Seen
from .messages import has_text
from .records import AGENT, Content, EditRecord, MessageRecord, Record, StateRecord
from .scan import Scan


class Transcript:
    """Iterates newest first, as the log has it. Its lists are in the order of the ids."""

    def __init__(self, scan: Scan, agent_id: str) -> None:
        self._scan, self.agent_id = scan, agent_id
        self.outdated: list[MessageRecord] = []  # redacted, and then copied by a writer that did not know

    def __iter__(self) -> Iterator[MessageRecord]:
        return self._own(self._scan)

    def since(self, first: Id) -> list[MessageRecord]:
        return _in_order(record for record in self._own(self._scan.back_to(first)) if record.id >= first)

    def unseen(self, seen: Seen) -> list[MessageRecord]:
        recent = self._own(self._scan.after(seen.until))
        return _in_order(record for record in recent if not seen.has(record.id, record.time))

    def last(self, wanted: int | None, counts_text_only: bool) -> list[MessageRecord]:
        """So many of the newest; all for None."""
        if wanted is None:
            return _in_order(self)
        records: list[MessageRecord] = []
        newest_first = iter(self)
        while wanted > 0 and (record := next(newest_first, None)):
            records.append(record)
            wanted -= not counts_text_only or has_text(record.message)
        return _in_order(records)

    def states(self, records: Iterable[Record]) -> list[StateRecord]:
        """The agent's snapshots among these."""
        wanted = AGENT, self.agent_id
        return [each for each in records if isinstance(each, StateRecord) and (each.kind, each.owner) == wanted]

    def versions(self, first: Id) -> dict[Id, list[Content]]:
        """Of each message from this one on, its edits from the newest, and then the message as it was said."""
        records = list(self._scan.back_to(first))
        found: dict[Id, list[Content]] = {}
        for state in self.states(records):
            for copy in state.copies:
                found.setdefault(copy.id, []).append(copy)
        edits = [record for record in records if isinstance(record, EditRecord)]
        for message in self._own(records):
            copies = found.get(message.id, []) + [e for e in edits if e.note["edit"] == message.note.get("old_id")]
            current = [copy for copy in copies if copy.revision >= message.revision]
            if current != copies:
                self.outdated.append(message)
            found[message.id] = [*current, message]
        return found

    def measure(self, snapshot: Json, offset: int, filters_tools: bool) -> tuple[Count, bool]:
        """The length without a checkpoint to tell it, and whether expiry has left that certain.

        Format 1 names the last message that left the window, and numbers its messages. Upstream's must be counted.
        """
        before = Count(snapshot.get("start", offset), offset)
        read: list[MessageRecord] = []
        for record in self:
            if record.note.get("old_id", "") == snapshot.get("after"):
                return count(read, before), True
            read.append(record)
            position = record.note.get("position")
            if position is not None and offset and "after" not in snapshot and not filters_tools:
                return count(read, Count(position, position)), True
        if self._scan.is_whole():
            return count(read, Count()), True
        return count(read, before), "after" in snapshot

    def _own(self, newest_first: Iterable[Record]) -> Iterator[MessageRecord]:
        """Each once: a retry that outlives its client token can store a message twice."""
        ids = set()
        for record in _claimed(newest_first, self.agent_id):
            if record.id not in ids:
                ids.add(record.id)
                yield record


def count(records: Iterable[MessageRecord], start: Count) -> Count:
    for record in records:
        start = start.plus(has_text(record.message))
    return start


def places(tail: list[MessageRecord], total: Count) -> list[Count]:
    """How many messages came before each of the transcript's last ones."""
    size = count(tail, Count())
    place = Count(max(total.all - size.all, 0), max(total.with_text - size.with_text, 0))
    found = []
    for record in tail:
        found.append(place)
        place = place.plus(has_text(record.message))
    return found


def _in_order(records: Iterable[MessageRecord]) -> list[MessageRecord]:
    return sorted(records, key=lambda record: record.id)


def _claimed(newest_first: Iterable[Record], agent_id: str) -> Iterator[MessageRecord]:
    """Upstream's messages name no agent.

    A run of them belongs to the agents whose state upstream saved in that run, or to anyone if it saved none.
    """
    unclaimed: list[MessageRecord] = []
    owners: set[str] = set()
    for record in newest_first:
        if isinstance(record, MessageRecord) and record.agent_id is None:
            unclaimed.append(record)
        elif isinstance(record, StateRecord) and not record.is_ours:
            if record.kind == AGENT:
                owners.add(record.owner)
        else:
            if not owners:
                yield from unclaimed
            unclaimed, owners = [], set()
            if isinstance(record, MessageRecord) and record.agent_id == agent_id:
                yield record
        if agent_id in owners:
            yield from unclaimed
            unclaimed = []
    if not owners:
        yield from unclaimed
