"""From an event to its records.

Users' text can look like a note of ours. So only a blob can name events to delete or ask for a newer format. A note
inside a message's text says no more than whose message that is, and where it belongs.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from strands.types.exceptions import SessionException

from ..compat import INTERNAL_STATE, NO_INTERRUPT, interrupted_request
from . import legacy
from .checkpoint import Checkpoint, expect, offset_in
from .codec import MALFORMED, Codec, as_conversational, conversational
from .ids import Id, time_of
from .messages import Json, is_well_formed
from .records import (
    AGENT,
    FORMAT,
    INLINE,
    MARK,
    MULTI_AGENT,
    NOTICES,
    OWNER_KEY,
    STATE_TYPE,
    CopyRecord,
    ForeignRecord,
    MessageRecord,
    NoticeRecord,
    Record,
    StateRecord,
)

_INLINE_KEYS = ("id", "agent", "after", "exact", "revision", "old_id", "position")
_FIELD_TYPES = {"agent": str, "after": str, "revision": int, "position": int, "key": str, "payload": list}
_UPSTREAMS_JSON = ('{"message": ', '{"role": ')  # how the text of upstream's two converters begins


class Parts(NamedTuple):
    """The events over which a record is spread that is too large for one."""

    text: str
    event_ids: list[str]


FindParts = Callable[[Json], Parts | None]  # from a note's `spill`; None once one of them has expired


def blobs_of(event: Json) -> list[Json]:
    """Return for each item the JSON object in its blob, or else an empty dict. Raises on a newer format."""
    blobs = [_object_in(item) for item in event.get("payload", [])]
    for blob in blobs:
        if isinstance(version := blob.get(MARK), int) and version > FORMAT:
            raise SessionException(f"Event {event['eventId']} has format {version}; upgrade agentcore-repro to read it")
    return blobs


def replaced_by(blobs: list[Json]) -> set[str]:
    """Return the ids of the events that an event with these blobs stands in for, or announces the deletion of."""
    lists = [blob.get(key) for blob in blobs if MARK in blob for key in ("replaces", "delete")]
    return {str(id) for ids in lists if isinstance(ids, list) for id in ids}


def records_of(event: Json, blobs: list[Json], codec: Codec, find_parts: FindParts = lambda _: None) -> list[Record]:
    """Return an event's records, oldest first."""
    try:
        return _records(event, blobs, codec, find_parts)
    except MALFORMED:
        return [ForeignRecord(event, {})]


def _records(event: Json, blobs: list[Json], codec: Codec, find_parts: FindParts) -> list[Record]:
    kind = event.get("metadata", {}).get(STATE_TYPE, {}).get("stringValue")
    last = blobs[-1]  # upstream packs a batch of snapshots oldest first
    is_ours = MARK in last
    if kind in OWNER_KEY or (is_ours and "edit" in last):
        note, parts = _with_parts(last, find_parts)
        if "spill" in last and not parts:
            return []
        if kind in OWNER_KEY:
            return [_state(event, note, kind, codec, parts)]
        return [legacy.Format1Edit(event, _checked(note), Id.of_event(event["eventId"]), codec, parts=parts)]
    if is_ours and "part" in last:
        return []
    if is_ours and last.keys() & set(NOTICES):
        return [_notice(event, last)]
    records: list[Record] = []
    for note in legacy.format_1_notes(event, last) if last.get(MARK) == 1 else _message_notes(event, blobs):
        whole, parts = _with_parts(note, find_parts)
        records.append(MessageRecord(event, _checked(whole), Id.parse(note["id"]), codec, parts=parts))
    return records or [*legacy.upstream_messages(event, codec)] or [ForeignRecord(event, {})]


def _state(event: Json, note: Json, kind: str, codec: Codec, parts: list[str]) -> StateRecord:
    record = StateRecord(event, note, kind, expect(note[OWNER_KEY[kind]], str), parts=parts)
    if kind in (AGENT, MULTI_AGENT):
        expect(note["state"], dict)
    if kind == MULTI_AGENT:
        _check_internal_state(note["state"])
    if kind == AGENT:
        _check_snapshot(note)
    if kind == AGENT and "checkpoint" in note:
        form = legacy.Format2Checkpoint if note.get(MARK) == 2 else Checkpoint
        record.checkpoint = form.from_json(note["checkpoint"])
        record.copies = [CopyRecord(event, _checked(copy), Id.parse(copy["id"]), codec) for copy in note["copies"]]
    return record


def _check_snapshot(note: Json) -> None:
    """Raise one of `MALFORMED` now if a restore or Strands would trip over the snapshot later."""
    offset_in(note)
    legacy.format_1_start(note)
    _check_internal_state(note)
    summary = note.get("conversation_manager_state", {}).get("summary_message")
    if not all(map(is_well_formed, filter(None, [summary, interrupted_request(note.get(INTERNAL_STATE, {}))]))):
        raise TypeError("it quotes what is no message")


def _check_internal_state(snapshot: Json) -> None:
    internal = expect(snapshot.get(INTERNAL_STATE, {}), dict)
    expect(internal.get("model_state", {}), dict)
    interrupt_state = internal.get("interrupt_state", NO_INTERRUPT)
    for key, blank in NO_INTERRUPT.items():
        expect(interrupt_state[key], type(blank))
    for interrupt in interrupt_state["interrupts"].values():
        expect(interrupt["id"], str)


def _checked(note: Json) -> Json:
    """Return a message's note, or raise one of `MALFORMED` if a field has the wrong type."""
    expect(note["payload"], list)
    for key in note.keys() & _FIELD_TYPES.keys():
        expect(note[key], _FIELD_TYPES[key])
    for id in note.get("of", []):
        Id.parse(id)
    return note


def _notice(event: Json, blob: Json) -> NoticeRecord:
    note = {key: [expect(each, str) for each in expect(blob.get(key, []), list)] for key in NOTICES}
    for event_id in note["late"]:
        time_of(event_id)
    return NoticeRecord(event, note)


def _message_notes(event: Json, blobs: list[Json]) -> list[Json]:
    """Return each message's note, with its items under `payload`. A note in a blob follows the items that it is of."""
    items, notes = event["payload"], []
    end = len(items)
    while end:
        end -= 1
        if MARK in blobs[end]:
            start = end - blobs[end]["items"] if "items" in blobs[end] else _start_of_items(items, blobs, end)
            if not 0 <= start <= end:
                raise ValueError("the note counts items that are not there")
            notes.append(blobs[end] | {"payload": items[start:end]})
            end = start
        elif inline := _inline_note(items[end]):
            notes.append(inline)
        elif not any(MARK in blob for blob in blobs):  # we leave no item without a note, so the event is not ours
            return []
    return notes[::-1]


def _start_of_items(items: list[Json], blobs: list[Json], end: int) -> int:
    """Find the first item of a message whose note does not count them. It has at least the one before its note."""
    start = end - 1
    while start > 0 and MARK not in blobs[start - 1] and not _inline_note(items[start - 1]):
        start -= 1
    return start


def _inline_note(item: Json) -> Json | None:
    """Return the note that ends a message's own JSON, if it has one."""
    try:
        if MARK not in item.get("blob", MARK):  # spares parsing an attachment
            return None
        said = as_conversational(item)["conversational"]
        text, found, tail = said["content"]["text"].rpartition(INLINE)
        if not (found and text.startswith(_UPSTREAMS_JSON)):
            return None
        fields = json.loads(tail.removesuffix("}"))
        Id.parse(fields["id"])
        note = {key: fields[key] for key in _INLINE_KEYS if key in fields}
        return note | {"inline": True, "payload": [conversational(text + "}", said["role"])]}
    except MALFORMED:
        return None


def _object_in(item: Json) -> Json:
    try:
        blob = item.get("blob", "")
        return json.loads(blob) if blob[:100].lstrip().startswith("{") else {}
    except MALFORMED:
        return {}


def _with_parts(note: Json, find_parts: FindParts) -> tuple[Json, list[str]]:
    """Return a note with what it has spilled into other events put back, and the ids of those events."""
    parts = find_parts(note["spill"]) if "spill" in note else None
    return (note | json.loads(parts.text), parts.event_ids) if parts else (note, [])
