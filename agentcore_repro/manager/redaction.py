"""Replacing a stored message so that no event holds the old one. Events cannot change, so they are swapped."""

from dataclasses import replace

from strands.types.content import Message

from . import drafts
from .codec import Codec
from .event_log import EventLog, Write
from .outbox import TICK
from .records import AGENT, EditRecord, MessageRecord, Record, StateRecord
from .restore import Scan


def redact(log: EventLog, codec: Codec, agent_id: str, message_id: str, replacement: Message) -> None:
    """Works from what is stored, so it can be run again from any point of failure, and loses nothing at any."""
    scan = Scan(log.newest_first(), codec)
    target, copies = _find(scan, agent_id, message_id)
    for copy in copies:
        for event_id in (*copy.parts, copy.event["eventId"]):
            log.delete(event_id)
    if target and target[1].stored.to_message() != replacement:
        _swap(log, codec, *target, replacement)
    for event_id in scan.leftovers:
        log.delete(event_id)


def _find(
    scan: Scan, agent_id: str, message_id: str
) -> tuple[tuple[list[MessageRecord], MessageRecord] | None, list[Record]]:
    """The message with those that share its event, and the other records that hold its content.

    Those are its edits, doubles of its event, and superseded snapshots of an interrupt, which carry the tool
    request and the results that were in so far.
    """
    messages: list[MessageRecord] = []
    copies: list[Record] = []
    snapshots: list[StateRecord] = []
    target = None
    for record in scan:
        if isinstance(record, EditRecord) and record.id == message_id:
            copies.append(record)
        elif isinstance(record, StateRecord) and (record.kind, record.owner) == (AGENT, agent_id):
            snapshots.append(record)
        elif isinstance(record, MessageRecord):
            if record.id == message_id and target:
                copies.append(record)
            elif record.id == message_id:
                target = record
            elif target and _precedes(record, target, messages):
                break
            messages.append(record)
    if target is None:  # expired
        return None, copies
    if any("toolUse" in block or "toolResult" in block for block in target.stored.message["content"]):
        copies += [snapshot for snapshot in snapshots[1:] if snapshot.is_interrupted]
    return ([record for record in reversed(messages) if record.event is target.event], target), copies


def _precedes(record: MessageRecord, target: MessageRecord, newer: list[MessageRecord]) -> bool:
    is_double = any(other.id == record.id for other in newer)
    return record.agent_id in (None, target.agent_id) and record.event is not target.event and not is_double


def _swap(log: EventLog, codec: Codec, sharing: list[MessageRecord], target: MessageRecord, new: Message) -> None:
    event = target.event
    old = [*(part for record in sharing for part in record.parts), event["eventId"]]
    waiting = [
        drafts.message(
            codec,
            replace(
                record.stored, message=new if record is target else record.stored.to_message(), redact_message=None
            ),
            record.id,
            record.agent_id,
            record.position,
            event.get("metadata", {}),
        )
        for record in sharing
    ]
    time = event["eventTimestamp"]
    while waiting:  # once, unless the event was full
        batch = drafts.take_batch(waiting)
        waiting = waiting[len(batch) :]
        for payload, metadata in drafts.payloads(batch, replaces=[] if waiting else old):
            log.create(Write(payload, metadata, time))
        time += TICK
    for event_id in old:
        log.delete(event_id)
