"""What one agent said and was told, out of a scan of the whole session."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..format.checkpoint import Count
from ..format.ids import Id
from ..format.records import AGENT, Content, MessageRecord, Record, StateRecord
from .scan import Scan


class Versions(NamedTuple):
    """The records of one message that count."""

    first: Content  # as it was said; for a private message, its current version
    current: Content
    unfinished_redaction: Content | None  # the replacement, if some record still has what was there before it


class Transcript:
    """Iterating gives the agent's messages newest first, each once. The lists are in the order of the ids."""

    def __init__(self, scan: Scan, agent_id: str) -> None:
        self._scan, self.agent_id = scan, agent_id
        self._since: dict[int, list[MessageRecord]] = {}

    def __iter__(self) -> Iterator[MessageRecord]:
        return self._newest_first(0)

    def since(self, time: int) -> list[MessageRecord]:
        """Return the messages that are dated at this time or later."""
        if time not in self._since:
            self._since[time] = in_order(self._newest_first(time))
        return self._since[time]

    def last(self, wanted: int | None, counts_text_only: bool) -> list[MessageRecord]:
        """Return so many of the newest messages; all for None."""
        if wanted is None:
            return in_order(self)
        records: list[MessageRecord] = []
        newest_first = iter(self)
        while wanted > 0 and (record := next(newest_first, None)):
            records.append(record)
            wanted -= not counts_text_only or record.has_text
        return in_order(records)

    def snapshots(self, records: Iterable[Record]) -> Iterator[StateRecord]:
        """Yield the agent's snapshots among these records."""
        wanted = AGENT, self.agent_id
        return (each for each in records if isinstance(each, StateRecord) and (each.kind, each.owner) == wanted)

    def versions(self, id: Id) -> Versions | None:
        """Pick the current version of a message: the newest edit that was made after its last redaction."""
        records = self._scan.versions(id)
        if len(records) < 2:
            return Versions(records[0], records[0], None) if records else None
        revision = max(record.revision for record in records)
        redacted = [record for record in records if record.revision == revision]
        said, current = self._scan.message(id), redacted[0]
        if said and isinstance(current, MessageRecord):
            current = said
        proof = [each for each in redacted if not (isinstance(each, MessageRecord) and each.has_inline_note)]
        return Versions(said or current, current, proof[-1] if proof and len(redacted) < len(records) else None)

    def _newest_first(self, since: int) -> Iterator[MessageRecord]:
        ids = set()
        for record in self._claimed(since):
            if record.id not in ids and record.time >= since:
                ids.add(record.id)
                yield self._scan.message(record.id) or record

    def _claimed(self, since: int) -> Iterator[MessageRecord]:
        """Yield the agent's messages down to a time, and perhaps a few more.

        Upstream's messages name no agent. A stretch of them belongs to the agents whose state upstream saved in that
        stretch, or to any agent if it saved none.
        """
        unclaimed: list[MessageRecord] = []
        owners: set[str] = set()
        for record in self._scan:
            if record.time < since and not unclaimed:
                return
            if isinstance(record, MessageRecord) and record.agent_id is None:
                unclaimed.append(record)
            elif isinstance(record, StateRecord) and not record.is_ours:
                if record.kind == AGENT:
                    owners.add(record.owner)
            else:
                if not owners:
                    yield from unclaimed
                unclaimed, owners = [], set()
                if isinstance(record, MessageRecord) and record.agent_id == self.agent_id:
                    yield record
            if self.agent_id in owners:
                yield from unclaimed
                unclaimed = []
        if not owners:
            yield from unclaimed


def in_order(records: Iterable[MessageRecord]) -> list[MessageRecord]:
    return sorted(records, key=lambda record: record.id)


def count(records: Iterable[Content]) -> Count:
    return Count().plus(record.has_text for record in records)


def positions(tail: list[MessageRecord], total: Count) -> dict[Id, Count]:
    """Return for each of the transcript's last messages how many came before it."""
    position, found = total.minus(count(tail)), {}
    for record in tail:
        found[record.id] = position
        position = Count(position.all + 1, position.with_text + record.has_text)
    return found
