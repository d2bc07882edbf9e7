"""Replacing a stored message so that no event holds the old one. Events cannot change, so they are swapped."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from . import drafts
from .codec import Codec, Json
from .drafts import Draft
from .event_log import TICK, EventLog, writes_of
from .ids import Id
from .messages import tool_ids
from .records import AGENT, Content, CopyRecord, EditRecord, MessageRecord, Record, StateRecord
from .scan import Scan
from .transcript import Transcript

_KEPT = ("agent", "after", "old_id", "position", "revision", "of", "key")  # of a note that is written again


@dataclass(frozen=True)
class Redaction:
    agent_id: str
    ids: frozenset[Id]
    replacement: Message
    revision: int  # what has this revision or a later one is done
    event_id: str | None = None  # known to hold it, whatever the list says


def redact(log: EventLog, codec: Codec, redaction: Redaction) -> None:
    """Works from what is stored, so it can be run again from any point of failure, and loses nothing at any."""
    scan = Scan(log.newest_first(expected=filter(None, [redaction.event_id])), codec)
    records = list(scan.back_to(_earliest(scan, redaction.ids)))
    if log.is_unsure:
        raise SessionException("The list trails a write, and the role may not fetch it: it needs GetEvent")
    messages = [record for record in records if isinstance(record, MessageRecord)]
    own = [record for record in messages if record.agent_id in (None, redaction.agent_id)]
    states = Transcript(scan, redaction.agent_id).states(records)
    rewriter = _Rewriter(redaction, _holders(own, [copy for state in states for copy in state.copies], redaction.ids))
    old_ids = {record.note.get("old_id") for record in rewriter.stale}
    edits = [record for record in records if isinstance(record, EditRecord) and record.note["edit"] in old_ids]
    doomed = {*scan.undeleted, *events_of(edits)}
    for state in states:  # first, since the old messages tell which snapshots quote them
        if draft := rewriter.snapshot(state):
            doomed |= _swap(log, [state], [draft])
    for event_id in {record.event["eventId"] for record in rewriter.stale if isinstance(record, MessageRecord)}:
        sharing = [record for record in reversed(messages) if record.event["eventId"] == event_id]
        doomed |= _swap(log, sharing, rewriter.messages(sharing))
    discard(log, doomed)


def discard(log: EventLog, event_ids: set[str]) -> None:
    """Delete events between two notices. The first has a later request finish the job; either alerts cached agents."""
    if event_ids:
        log.create(*writes_of([drafts.notice(delete=sorted(event_ids))], log.next_time()))
        for event_id in sorted(event_ids):
            log.delete(event_id)
        log.create(*writes_of([drafts.notice(deleted=sorted(event_ids))], log.next_time()))


def events_of(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(id for record in records for id in (*record.parts, record.event["eventId"])))


def _earliest(scan: Scan, ids: frozenset[Id]) -> Id:
    """An interrupt can quote a tool result long before it is a message, but not before its request."""
    first = min(ids)
    named = [record for record in scan.back_to(first) if isinstance(record, MessageRecord) and record.id in ids]
    results = {id for record in named for id in tool_ids(record.message, "toolResult")}
    if not results:
        return first
    earlier = (record for record in scan if isinstance(record, MessageRecord) and record.id < first)
    return next((record.id for record in earlier if results.intersection(tool_ids(record.message, "toolUse"))), first)


def _holders(messages: list[MessageRecord], copies: list[CopyRecord], ids: frozenset[Id]) -> list[Content]:
    """The message wherever it stands: said again, edited, or put back into the history after it had left."""
    named: list[Content] = [record for record in messages if record.id in ids]
    named += [copy for copy in copies if ids.intersection(copy.origins)]
    tracking_ids = {record.message.get("tracking_id") for record in named} - {None}
    untracked = [record.message["content"] for record in named if "tracking_id" not in record.message]
    same = [record for record in (*messages, *copies) if record.message.get("tracking_id") in tracking_ids]
    said = {record.id for record in messages}  # an edit of another message is not this one, whatever it reads
    return named + same + [copy for copy in copies if copy.id not in said and copy.message["content"] in untracked]


class _Rewriter:
    """Drafts events anew, with the replacement wherever the message was."""

    def __init__(self, redaction: Redaction, holders: list[Content]) -> None:
        self._redaction = redaction
        self._requests = {id for record in holders for id in tool_ids(record.message, "toolUse")}
        self._results = {id for record in holders for id in tool_ids(record.message, "toolResult")}
        self.stale = {record for record in holders if record.revision < redaction.revision}

    def messages(self, sharing: list[MessageRecord]) -> list[Draft]:
        rewritten = []
        for record in sharing:
            stored, note = self._current(record)
            if record is sharing[-1]:  # so that the old event counts until all of it is written again
                note["replaces"] = events_of(sharing)
            rewritten.append(drafts.message(record.codec, stored, note, record.event.get("metadata", {})))
        return rewritten

    def snapshot(self, state: StateRecord) -> Draft | None:
        """None if it holds no copy of the message, and no interrupt that quotes it."""
        internal = state.note.get("_internal_state", {})
        data = state.note | {"_internal_state": self._unquoted(internal), "replaces": events_of([state])}
        older = str(state.event["payload"][:-1])  # of a batch of upstream's, of which only the last counts
        is_quoted = data["_internal_state"] != internal or any(id in older for id in self._requests | self._results)
        if not is_quoted and self.stale.isdisjoint(state.copies):
            return None
        data.pop("spill", None)
        if state.copies:
            data["copies"] = [drafts.copy(copy.codec, *self._current(copy)) for copy in state.copies]
        return drafts.state(AGENT, data)

    def _current(self, record: Content) -> tuple[SessionMessage, Json]:
        note = {"id": str(record.id)} | {key: record.note[key] for key in _KEPT if key in record.note}
        message = record.message
        if record in self.stale:
            message, note["revision"] = self._redaction.replacement, self._redaction.revision
        return replace(record.stored, message=message, redact_message=None), note

    def _unquoted(self, value: Any) -> Any:
        """An interrupt holds the tool request that waits, and the results that are in so far."""
        if isinstance(value, list):
            return list(map(self._unquoted, value))
        if not isinstance(value, dict):
            return value
        if value.get("role") == "assistant" and self._requests.intersection(tool_ids(value, "toolUse")):
            return self._redaction.replacement
        if "content" in value and value.get("toolUseId") in self._results:
            results = (block["toolResult"] for block in self._redaction.replacement["content"] if "toolResult" in block)
            content = (result["content"] for result in results if result["toolUseId"] == value["toolUseId"])
            return value | {"content": next(content, [{"text": "[redacted]"}])}
        return {key: self._unquoted(each) for key, each in value.items()}


def _swap(log: EventLog, old: Sequence[Record], waiting: list[Draft]) -> set[str]:
    """Write these in the place of some records' event, and give the events that are then left to delete."""
    time = old[0].event["eventTimestamp"]
    for draft in waiting:
        draft.is_extracted = False  # long-term memory has had its chance
    while waiting:  # once, unless the event was full
        batch = drafts.take_batch(waiting)
        waiting = waiting[len(batch) :]
        for write in writes_of(batch, time):
            log.create(write)
        time += TICK
    return set(events_of(old))
