"""What an event holds, read from the stored format (docs/stored-format.md). Pure."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage, decode_bytes_values

from .codec import Codec, Json

MARK, FORMAT = "agentcore_repro", 1
STATE_TYPE, AGENT_ID = "stateType", "agentId"
SESSION, AGENT, MULTI_AGENT = "SESSION", "AGENT", "MULTI_AGENT"
OWNER_KEY = {SESSION: "session_id", AGENT: "agent_id", MULTI_AGENT: "id"}


@dataclass
class Record:
    """Anything in the log. `event` is as boto3 returns it; `parts` are the ids of the events it spills into."""

    event: Json = field(repr=False)
    parts: list[str] = field(default_factory=list, kw_only=True)


@dataclass
class MessageRecord(Record):
    """A message. Upstream's carry neither an agent nor a position."""

    id: str
    stored: SessionMessage
    agent_id: str | None = None
    position: int | None = None


@dataclass
class EditRecord(Record):
    """New content for the message `id`, which was changed in place after it was stored."""

    id: str
    content: list[Any]


@dataclass
class StateRecord(Record):
    """The session's marker, or a snapshot of an agent or an orchestrator."""

    kind: str
    owner: str
    data: Json

    @property
    def is_ours(self) -> bool:
        return MARK in self.data

    @property
    def is_interrupted(self) -> bool:
        return bool(self.data.get("_internal_state", {}).get("interrupt_state", {}).get("activated"))


@dataclass
class ForeignRecord(Record):
    """An event that no session manager wrote."""


# The joined text of a spilled record and the ids of its events, or None once one of them has expired.
FindParts = Callable[[Json], tuple[str, list[str]] | None]


def note_of(event: Json) -> Json:
    """The JSON object in an event's last item: state, or our note on the items before it. Else empty."""
    blob = (event.get("payload") or [{}])[-1].get("blob")
    try:
        note = json.loads(blob) if isinstance(blob, str) and blob.lstrip().startswith("{") else {}
    except (ValueError, RecursionError):
        return {}
    if note.get(MARK, FORMAT) != FORMAT:
        raise SessionException(f"Event {event['eventId']} has format {note[MARK]}; upgrade agentcore-repro to read it")
    return note


def read(event: Json, note: Json, codec: Codec, find_parts: FindParts) -> list[Record]:
    """An event's records, oldest first."""
    kind = event.get("metadata", {}).get(STATE_TYPE, {}).get("stringValue")
    if kind in OWNER_KEY:
        return [read_state(event, note, kind, find_parts)]
    if MARK not in note:
        messages = codec.decode(event.get("payload", []), event)
        found: list[Record] = [
            MessageRecord(event, f"{event.get('eventId', id(event))}/{index}", message)
            for index, message in enumerate(messages)
        ]
        return found or [ForeignRecord(event)]
    if "edit" in note:
        whole, parts = _whole(note, find_parts)
        if "payload" not in whole:  # its parts have expired, and so has its message
            return []
        return [EditRecord(event, note["edit"], _decode(event, whole, codec).message["content"], parts=parts)]
    records: list[Record] = []
    items = iter(event["payload"])
    for entry in note.get("messages", []):
        whole, parts = _whole({"payload": list(islice(items, entry["items"])), **entry}, find_parts)
        stored = _decode(event, whole, codec)
        records.append(MessageRecord(event, entry["id"], stored, entry["agent"], entry["position"], parts=parts))
    return records


def _decode(event: Json, whole: Json, codec: Codec) -> SessionMessage:
    stored = codec.decode_one(whole["payload"], event)
    if stored is None:
        raise SessionException(f"The converter cannot read event {event['eventId']}; another one wrote it")
    stored.message.update(decode_bytes_values(whole.get("exact", {})))
    return stored


def read_state(event: Json, note: Json, kind: str, find_parts: FindParts = lambda _: None) -> Record:
    """The last snapshot in a state event: upstream packs a batch of them oldest first."""
    if OWNER_KEY[kind] not in note:
        return ForeignRecord(event)
    data, parts = _whole(note, find_parts)
    return StateRecord(event, kind, data[OWNER_KEY[kind]], data, parts=parts)


def _whole(note: Json, find_parts: FindParts) -> tuple[Json, list[str]]:
    """A note with what it spilled into other events put back."""
    found = find_parts(note["spill"]) if "spill" in note else None
    return (note | json.loads(found[0]), found[1]) if found else (note, [])
