"""Replacing a stored message so that no event holds the old one. Events cannot change, so they are swapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from ..compat import INTERNAL_STATE
from ..format import write
from ..format.codec import Codec, Encoded
from ..format.ids import Id
from ..format.legacy import Format1Edit
from ..format.messages import Json, is_pinned, tool_ids, with_pin
from ..format.read import blobs_of
from ..format.records import AGENT, Content, CopyRecord, MessageRecord, Record, StateRecord
from ..format.write import Draft
from ..restore.scan import Scan
from ..restore.transcript import Transcript
from .events import TICK, EventLog, writes_of

_KEPT = ("agent", "after", "old_id", "position", "revision", "of", "key", "kind")  # of a note that is written again
_QUOTING = (INTERNAL_STATE, "conversation_manager_state")  # the parts of a snapshot that can quote a message


@dataclass(frozen=True)
class Redaction:
    agent_id: str
    ids: frozenset[Id]
    replacement: Message
    revision: int  # what has this revision or a later one is done
    event_id: str | None = None  # known to hold it, whatever the list says
    summary: Message | None = None  # what to replace, if it is stored only in snapshots and so has no id


def redact(log: EventLog, codec: Codec, redaction: Redaction) -> None:
    """Rewrite every event that holds the message, and delete the old ones.

    It works from what is stored, so it can be run again from any point of failure, and loses nothing at any.
    """
    scan = _scan_for(log, codec, redaction)
    if log.is_unsure or not all(map(scan.versions, redaction.ids)):  # it has expired, or is not listed yet
        if not log.wait_for_list():
            raise SessionException("The service's list does not show the message yet; with GetEvent it need not")
        scan = _scan_for(log, codec, redaction)
    messages = [record for record in scan.records if isinstance(record, MessageRecord)]
    own = [record for record in messages if record.agent_id in (None, redaction.agent_id)]
    snapshots = list(Transcript(scan, redaction.agent_id).snapshots(scan.records))
    copies = [copy for snapshot in snapshots for copy in snapshot.copies]
    rewriter = _Rewriter(redaction, _holders(own, copies, redaction.ids))
    edits = [each for each in scan.records if isinstance(each, Format1Edit) and any(map(each.is_of, rewriter.stale))]
    doomed = {*scan.undeleted, *events_of(edits)}
    for snapshot in snapshots:  # first, since the old messages tell which snapshots quote them
        if draft := rewriter.snapshot(snapshot):
            doomed |= _swap(log, [snapshot], [draft])
    for event_id in {record.event_id for record in rewriter.stale if isinstance(record, MessageRecord)}:
        sharing = [record for record in reversed(messages) if record.event_id == event_id]
        doomed |= _swap(log, sharing, rewriter.messages(sharing))
    discard(log, doomed)


def discard(log: EventLog, event_ids: set[str]) -> None:
    """Delete events between two notices. The first has a later request finish the job; either alerts cached agents."""
    if event_ids:
        log.add(write.notice(delete=sorted(event_ids)))
        for event_id in sorted(event_ids):
            log.delete(event_id)
        log.add(write.notice(deleted=sorted(event_ids)))


def events_of(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(id for record in records for id in (*record.parts, record.event_id)))


def _scan_for(log: EventLog, codec: Codec, redaction: Redaction) -> Scan:
    """Read every event that can hold or quote the message."""
    scan = Scan(log.pages(expected=filter(None, [redaction.event_id])), codec)
    # A private message may be a copy of a much older one, so for one of those this reads to the end.
    scan.read_until(lambda: redaction.ids and all(map(scan.message, redaction.ids)))
    named = _readable(filter(None, map(scan.message, redaction.ids)))
    # An interrupt can quote a tool result long before it is a message, but not before its request.
    results = {id for record in named for id in tool_ids(record.message, "toolResult")}
    for record in scan if results else ():
        if isinstance(record, MessageRecord) and record.decoded and results & set(tool_ids(record.message, "toolUse")):
            break
    return scan


def _holders(messages: list[MessageRecord], copies: list[CopyRecord], ids: frozenset[Id]) -> list[Content]:
    """Return the message wherever it stands: said again, edited, or put back into the history after it had left."""
    named: list[Content] = [record for record in messages if record.id in ids]
    named += [copy for copy in copies if ids.intersection(copy.origins)]
    known = [record.message for record in _readable(named)]
    tracking_ids = {message.get("tracking_id") for message in known} - {None}
    same = [each for each in _readable([*messages, *copies]) if each.message.get("tracking_id") in tracking_ids]
    said = {record.id for record in messages}  # an edit of another message is not this one, whatever it reads
    private = [copy for copy in copies if copy.id not in said and not copy.is_edit]
    # An app that rebuilds its history makes copies with new tracking ids, which only their content gives away.
    others = {record.message.get("tracking_id") for record in _readable(messages)} - {None}
    unclaimed = [copy for copy in _readable(private) if copy.message.get("tracking_id") not in others]
    contents = [(message["role"], message["content"]) for message in known]
    return named + same + [copy for copy in unclaimed if (copy.message["role"], copy.message["content"]) in contents]


def _readable(records: Iterable[Content]) -> list[Content]:
    return [record for record in records if record.decoded]


class _Rewriter:
    """Drafts events anew, with the replacement wherever the message was."""

    def __init__(self, redaction: Redaction, holders: list[Content]) -> None:
        self._redaction, self._replacement = redaction, redaction.replacement
        self.stale = {record for record in holders if record.revision < redaction.revision}
        old = [record.message for record in _readable(holders)]
        self._requests = {id for message in old for id in tool_ids(message, "toolUse")}
        self._results = {id for message in old for id in tool_ids(message, "toolResult")}
        self._private = [each.message for each in _readable(self.stale) if isinstance(each, CopyRecord)]
        self._private += filter(None, [redaction.summary])

    def messages(self, sharing: list[MessageRecord]) -> list[Draft]:
        rewritten = []
        for record in sharing:
            encoded, note = self._current(record)
            if record is sharing[-1]:  # so that the old event counts until all of it is written again
                note["replaces"] = events_of(sharing)
            metadata = record.event.get("metadata", {})
            rewritten.append(write.message(encoded, note, metadata, partial(self._abridged, record)))
        return rewritten

    def snapshot(self, snapshot: StateRecord) -> Draft | None:
        """Return None if it holds no copy of the message, and no interrupt or summary that quotes it."""
        quoting = {key: snapshot.note[key] for key in _QUOTING if key in snapshot.note}
        unquoted = self._unquoted(quoting)
        older = blobs_of(snapshot.event)[:-1]  # of a batch of upstream's, of which only the last counts
        is_quoted = unquoted != quoting or self._unquoted(older) != older
        if not is_quoted and self.stale.isdisjoint(snapshot.copies):
            return None
        data = snapshot.note | unquoted | {"replaces": events_of([snapshot])}
        data.pop("spill", None)
        if snapshot.copies:
            data["copies"] = [write.copy(*self._current(copy)) for copy in snapshot.copies]
        return write.state(AGENT, data)

    def _current(self, record: Content) -> tuple[Encoded, Json]:
        """Return what is to be stored for a record now, and its note."""
        note = {"id": str(record.id)} | {key: record.note[key] for key in _KEPT if key in record.note}
        if record not in self.stale:
            return record.encoded, note
        note["revision"] = self._redaction.revision
        return record.codec.encode(self._replacement_for(record)), note

    def _replacement_for(self, record: Content) -> SessionMessage:
        """It keeps the old message's time of creation, and its pin."""
        if not record.decoded:
            return SessionMessage(self._replacement, 0)
        message = with_pin(self._replacement, is_pinned(record.message) or is_pinned(self._replacement))
        return replace(record.stored, message=message, redact_message=None)

    def _abridged(self, record: Content) -> list[Json]:
        return record.codec.abridge(self._replacement_for(record) if record in self.stale else record.stored)

    def _unquoted(self, value: Any) -> Any:
        """Replace what a snapshot quotes: a summary, or an interrupt's tool request and results so far."""
        if isinstance(value, list):
            return list(map(self._unquoted, value))
        if not isinstance(value, dict):
            return value
        if "role" in value and isinstance(value.get("content"), list) and self._is_redacted(value):
            return self._replacement
        if "content" in value and value.get("toolUseId") in self._results:
            results = (block["toolResult"] for block in self._replacement["content"] if "toolResult" in block)
            content = (result["content"] for result in results if result["toolUseId"] == value["toolUseId"])
            return value | {"content": next(content, [{"text": "[redacted]"}])}
        return {key: self._unquoted(each) for key, each in value.items()}

    def _is_redacted(self, quoted: Json | Message) -> bool:
        tracking_id = quoted.get("tracking_id", False)
        return bool(self._requests.intersection(tool_ids(quoted, "toolUse"))) or any(
            each["content"] == quoted["content"] or each.get("tracking_id") == tracking_id for each in self._private
        )


def _swap(log: EventLog, old: Sequence[Record], drafts: list[Draft]) -> set[str]:
    """Write drafts in the place of some records' event, and return the events that are then left to delete."""
    time = old[0].event["eventTimestamp"]
    waiting = [replace(draft, is_extracted=False) for draft in drafts]  # long-term memory has had its chance
    while waiting:  # once, unless the event was full
        batch = write.take_batch(waiting)
        waiting = waiting[len(batch) :]
        for each in writes_of(batch, time):
            log.create(each)
        time += TICK
    return set(events_of(old))
