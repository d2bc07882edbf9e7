"""From messages and state to drafts: payloads that are ready to be stored, and cut to fit into events."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from .codec import MAX_TEXT, Encoded, conversational, dumps
from .ids import Id, new_key, time_of
from .messages import Json
from .records import AGENT, AGENT_ID, FORMAT, INLINE, MARK, OWNER_KEY, SESSION, STATE_TYPE

MAX_ITEMS = 100
MAX_BYTES = 9_000_000  # the service takes 10 MB
MAX_METADATA_KEYS = 15
NOBODY = ""  # the owner of an event that changes no agent
_METADATA_TEXT = re.compile(r"[a-zA-Z0-9\s._:/=+@-]{0,256}", re.ASCII)


class Receipt:
    """Tells which event holds a message, once that is stored."""

    def __init__(self, event_id: str | None = None) -> None:
        self.event_id = event_id
        self.reply: Json = {}  # the service's, for a write of this manager

    def fill(self, reply: Json) -> None:
        self.event_id, self.reply = reply["eventId"], reply

    @property
    def time(self) -> int | None:
        return None if self.event_id is None else time_of(self.event_id)


@dataclass(frozen=True, eq=False)
class Draft:
    """A record as payload items, frozen at the time of drafting."""

    items: list[Json]
    metadata: Json = field(default_factory=dict)
    owner: str | None = None  # the `label` of the agent that it concerns; None if it may concern any
    spill: list[Json] = field(default_factory=list)  # items that go first, one to an event
    size: int = 0
    id: Id | None = None  # a message's
    note: Json = field(default_factory=dict)  # a message's
    time: datetime | None = None
    is_extracted: bool = True  # long-term memory may learn from it
    is_alone: bool = False  # shares no event
    fallback: Callable[[], Draft] | None = None  # what to store if the service refuses this for good
    pieces: Callable[[], list[Draft]] | None = None  # or what to try one by one
    receipts: tuple[Receipt, ...] = ()
    token: str = field(default_factory=lambda: secrets.token_hex(16))


def message(encoded: Encoded, note: Json, metadata: Json, abridge: Callable[[], list[Json]]) -> Draft:
    """Draft a message of the transcript. `abridge` gives what upstream's manager is to see if it is too large."""
    items, rest, _ = encoded
    spill: list[Json] = []
    items = _with_inline_note(encoded, note) or [*items, _note(note | rest | {"items": len(items)})]
    size = _wire_size(items)
    if size > MAX_BYTES or len(items) > MAX_ITEMS:
        pointer, spill = _spill({"payload": encoded.items, **rest})
        short = abridge()[: MAX_ITEMS - 1]
        items = [*short, _note(note | pointer | {"items": len(short)})]
        size = _wire_size(items)
    owner = label(note["agent"]) if "agent" in note else None
    return Draft(items, metadata, owner, spill, size, Id.parse(note["id"]), note)


def copy(encoded: Encoded, note: Json) -> Json:
    """Draft a message for a checkpoint, where neither upstream's manager nor long-term memory takes it as said."""
    return {**note, "payload": encoded.items, **json.loads(dumps(encoded.rest))}


def state(kind: str, data: Json) -> Draft:
    """Draft the session's marker, or a snapshot of an agent or an orchestrator."""
    metadata = {STATE_TYPE: {"stringValue": kind}}
    owner = NOBODY if kind == SESSION else label(data[OWNER_KEY[kind]])
    if kind != SESSION:
        metadata[AGENT_ID] = {"stringValue": owner}
    item = _note(data)
    if _wire_size([item]) <= MAX_BYTES:
        return Draft([item], metadata, owner)
    # Upstream's manager reads no parts, so it gets as much as fits.
    outline = {key: value for key, value in data.items() if key != "copies" and len(dumps(value)) < MAX_TEXT * 2}
    pointer, spill = _spill(data)
    return Draft([_note(({"state": {}} if kind == AGENT else {}) | outline | pointer)], metadata, owner, spill)


def notice(**lists: list[str]) -> Draft:
    """Draft a notice. The keywords are from `records.NOTICES`."""
    return Draft([_note(lists)])


def label(owner: str) -> str:
    """Return an agent's id in a form that metadata can hold."""
    return owner if _METADATA_TEXT.fullmatch(owner) else "sha256:" + hashlib.sha256(owner.encode()).hexdigest()


def take_batch(drafts: Iterable[Draft]) -> list[Draft]:
    """Return the longest run at the front that one event can hold, each message keeping its settings and its order."""
    batch: list[Draft] = []
    items = size = 0
    for draft in drafts:
        items, size = items + len(draft.items), size + draft.size
        if batch and not (_shares_event(batch[0], draft) and items <= MAX_ITEMS and size <= MAX_BYTES):
            break
        batch.append(draft)
    return batch


def check_metadata(metadata: Json) -> None:
    """Raise `ValueError` now for metadata that the service would refuse later."""
    if reserved := metadata.keys() & {STATE_TYPE, AGENT_ID}:
        raise ValueError(f"Metadata keys {sorted(reserved)} are reserved for the session manager")
    if len(metadata) > MAX_METADATA_KEYS:
        raise ValueError(f"Metadata has {len(metadata)} keys, exceeding the maximum of {MAX_METADATA_KEYS}")
    for key, value in metadata.items():
        text = value.get("stringValue") if isinstance(value, dict) and len(value) == 1 else None
        is_text = all(isinstance(part, str) and _METADATA_TEXT.fullmatch(part) for part in (key, text))
        if not (is_text and 0 < len(key) <= 128):
            raise ValueError(
                f"Metadata {key!r} cannot be stored: a key takes 1 to 128 and a value up to 256 "
                "ASCII letters, digits, spaces and ._:/=+@-"
            )


def _shares_event(first: Draft, other: Draft) -> bool:
    are_alike = (first.metadata, first.is_extracted) == (other.metadata, other.is_extracted)
    return are_alike and all(draft.id and not draft.is_alone for draft in (first, other))


def _with_inline_note(encoded: Encoded, note: Json) -> list[Json] | None:
    """Put the note into the message's own JSON, so that a plain message is one item, as upstream's is.

    Returns None if the note needs a blob: after a redaction, for content of its own, or if the text is not upstream's.
    """
    if not encoded.is_upstreams_json or note.keys() & {"revision", "replaces"}:
        return None
    said = encoded.items[0].get("conversational")
    if said is None or "content" in encoded.rest.get("exact", {}):
        return None
    text = said["content"]["text"].removesuffix("}") + INLINE + dumps({"format": FORMAT, **note, **encoded.rest}) + "}"
    return [conversational(text, said["role"])] if len(text) <= MAX_TEXT else None


def _spill(body: Json) -> tuple[Json, list[Json]]:
    """Cut JSON into items that fit into an event each. Returns the note's pointer to them, and the items."""
    key = new_key()
    parts = [_note({"part": key, "index": index, "text": text}) for index, text in enumerate(_cut(dumps(body)))]
    return {"spill": {"key": key, "count": len(parts)}}, parts


def _cut(text: str) -> list[str]:
    if len(text) <= MAX_BYTES and _wire_size([_note({"text": text})]) <= MAX_BYTES:
        return [text]
    return _cut(text[: len(text) // 2]) + _cut(text[len(text) // 2 :])


def _note(fields: Json) -> Json:
    """Return a blob with a note. A note that is written again keeps its format."""
    return {"blob": dumps({**fields, MARK: fields.get(MARK, FORMAT)})}


def _wire_size(items: list[Json]) -> int:
    """Return the bytes that botocore sends. Counting the escapes of an ASCII blob is far quicker than making them."""
    return sum(
        len(blob) + blob.count('"') + blob.count("\\") + 16
        if (blob := item.get("blob", "")) and blob.isascii() and "\x7f" not in blob
        else len(json.dumps(item))
        for item in items
    )
