"""What an event holds, read from the stored format (docs/stored-format.md). Pure."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage, decode_bytes_values

from .checkpoint import Checkpoint
from .codec import MALFORMED, Codec, Json, as_conversational
from .ids import Id, time_of

MARK, FORMAT = "agentcore_repro", 2
INLINE = f', "{MARK}": '  # begins the note at the end of a message's own JSON
STATE_TYPE, AGENT_ID = "stateType", "agentId"
SESSION, AGENT, MULTI_AGENT = "SESSION", "AGENT", "MULTI_AGENT"
OWNER_KEY = {SESSION: "session_id", AGENT: "agent_id", MULTI_AGENT: "id"}


@dataclass(eq=False)
class Record:
    """Anything in the log. `event` is as boto3 returns it; `parts` are the ids of the events it spills into."""

    event: Json = field(repr=False)
    id: Id
    note: Json = field(repr=False)  # what we wrote about it
    parts: list[str] = field(default_factory=list, kw_only=True)

    @property
    def time(self) -> int:
        return time_of(self.event["eventId"])


@dataclass(eq=False)
class Content(Record):
    """A record that holds a message. Most of a page is never needed, so it is decoded on demand."""

    codec: Codec = field(repr=False)

    @cached_property
    def stored(self) -> SessionMessage:
        stored = self.codec.decode_one(self.note["payload"], self.event)
        if stored is None:
            raise SessionException(f"The converter cannot read event {self.event['eventId']}; another one wrote it")
        stored.message.update(decode_bytes_values(self.note.get("exact", {})))
        return stored

    @property
    def message(self) -> Message:
        return self.stored.to_message()

    @property
    def revision(self) -> int:
        return int(self.note.get("revision", 0))


class MessageRecord(Content):
    """A message of the transcript."""

    @property
    def agent_id(self) -> str | None:
        """Upstream's messages name none."""
        return self.note.get("agent")


class CopyRecord(Content):
    """An edit of the message with this id, or a message that is in no transcript. It lies in a checkpoint's event."""

    @property
    def origins(self) -> list[Id]:
        return [self.id, *map(Id.parse, self.note.get("of", []))]


class EditRecord(Content):
    """Format 1's edit, in an event of its own."""


@dataclass(eq=False)
class StateRecord(Record):
    """The session's marker, or a snapshot of an agent or an orchestrator."""

    kind: str
    owner: str
    checkpoint: Checkpoint | None = None
    copies: list[CopyRecord] = field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return MARK in self.note


class NoticeRecord(Record):
    """Names events that a redaction is about to `delete`, or has `deleted`."""


class ForeignRecord(Record):
    """An event that no session manager wrote."""


# The joined text of a spilled record and the ids of its events, or None once one of them has expired.
FindParts = Callable[[Json], tuple[str, list[str]] | None]


def notes_of(event: Json) -> list[Json]:
    """For each item, the JSON object that is its blob or the note that ends its text. Else empty."""
    notes = [_note_in(item) for item in event.get("payload", [])]
    for note in notes:
        if isinstance(version := note.get(MARK), int) and version > FORMAT:
            raise SessionException(f"Event {event['eventId']} has format {version}; upgrade agentcore-repro to read it")
    return notes


def read(event: Json, notes: list[Json], codec: Codec, find_parts: FindParts = lambda _: None) -> list[Record]:
    """An event's records, oldest first."""
    try:
        return _read(event, notes, codec, find_parts)
    except MALFORMED:
        return [ForeignRecord(event, _id_of(event), {})]


def _read(event: Json, notes: list[Json], codec: Codec, find_parts: FindParts) -> list[Record]:
    kind = event.get("metadata", {}).get(STATE_TYPE, {}).get("stringValue")
    note = notes[-1]  # upstream packs a batch of snapshots oldest first
    if MARK not in note and kind not in OWNER_KEY:
        return _upstreams_messages(event, codec)
    if kind in OWNER_KEY or "edit" in note:
        whole, parts = _whole(note, find_parts)
        if "spill" in note and not parts:  # they have expired
            return []
        if kind in OWNER_KEY:
            return [_state(event, whole, kind, codec, parts)]
        return [EditRecord(event, _id_of(event), whole, codec, parts=parts)]
    if "part" in note:
        return []
    if note.keys() & {"delete", "deleted"}:
        return [NoticeRecord(event, _id_of(event), {key: list(note.get(key, [])) for key in ("delete", "deleted")})]
    records: list[Record] = []
    for entry in _format_1_entries(event, note) if note[MARK] == 1 else _entries(event, notes):
        whole, parts = _whole(entry, find_parts)
        records.append(MessageRecord(event, Id.parse(entry["id"]), whole, codec, parts=parts))
    return records


def _state(event: Json, data: Json, kind: str, codec: Codec, parts: list[str]) -> StateRecord:
    record = StateRecord(event, _id_of(event), data, kind, data[OWNER_KEY[kind]], parts=parts)
    if "checkpoint" in data:
        record.checkpoint = Checkpoint.from_json(data["checkpoint"])
        record.id = record.checkpoint.id
        record.copies = [CopyRecord(event, Id.parse(note["id"]), note, codec) for note in data["copies"]]
    return record


def _upstreams_messages(event: Json, codec: Codec) -> list[Record]:
    records: list[Record] = []
    for number, stored in enumerate(codec.decode(event["payload"], event)):
        record = MessageRecord(event, _id_of(event, number), {"old_id": f"{event['eventId']}/{number}"}, codec)
        record.stored = stored
        records.append(record)
    return records or [ForeignRecord(event, _id_of(event), {})]


def _entries(event: Json, notes: list[Json]) -> list[Json]:
    """Each message's note, with its items. A note in a blob follows them."""
    entries: list[Json] = []
    items: list[Json] = []
    for item, note in zip(event["payload"], notes, strict=True):
        if "inline" in note:
            entries.append(note | {"payload": [note["inline"]]})
        elif MARK in note:
            entries.append(note | {"payload": items})
            items = []
        else:
            items.append(item)
    return entries


def _format_1_entries(event: Json, note: Json) -> list[Json]:
    """One note ends the event. Its ids do not sort, so they stay only for what refers to them."""
    items, first = iter(event["payload"]), _id_of(event)._replace(turn=note["messages"][0]["id"])
    return [
        entry
        | {
            "id": str(first._replace(number=number)),
            "old_id": entry["id"],
            "payload": list(islice(items, entry["items"])),
        }
        for number, entry in enumerate(note["messages"])
    ]


def _note_in(item: Json) -> Json:
    try:
        if item.get("blob", "").lstrip().startswith("{"):
            return dict(json.loads(item["blob"]))
        if MARK not in item.get("blob", MARK):  # spares parsing an attachment
            return {}
        said = as_conversational(item)["conversational"]
        text, found, note = said["content"]["text"].rpartition(INLINE)
        if not found:
            return {}
        original = {"conversational": said | {"content": {"text": text + "}"}}}
        fields = json.loads(note.removesuffix("}"))
        return {MARK: fields.pop("format"), **fields, "inline": original}
    except MALFORMED:
        return {}


def _id_of(event: Json, number: int = 0) -> Id:
    """For a record that carries no id."""
    return Id(time_of(event["eventId"]), event["eventId"].partition("#")[2], number)


def _whole(note: Json, find_parts: FindParts) -> tuple[Json, list[str]]:
    """A note with what it spilled into other events put back."""
    found = find_parts(note["spill"]) if "spill" in note else None
    return (note | json.loads(found[0]), found[1]) if found else (note, [])
