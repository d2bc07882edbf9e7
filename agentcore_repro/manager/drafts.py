"""What is about to be stored, written in the stored format (docs/stored-format.md) and cut to fit. Pure."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from strands.types.content import Message
from strands.types.session import SessionMessage

from .codec import Codec, Json, dumps
from .records import AGENT, AGENT_ID, FORMAT, MARK, OWNER_KEY, SESSION, STATE_TYPE

MAX_ITEMS = 99  # the service takes 100, and the last is our note
MAX_BYTES = 9_000_000  # it takes 10 MB
MAX_METADATA_KEYS = 15
_METADATA_TEXT = re.compile(r"[a-zA-Z0-9\s._:/=+@-]{0,256}", re.ASCII)


@dataclass(eq=False)
class Place:
    """A spot in the log, kept for a voice turn that is still being spoken. The outbox gives it its time."""

    position: int
    time: datetime | None = None


@dataclass(eq=False)
class Draft:
    """A record as payload items, frozen at the time of drafting. `spill` items go first, one to an event."""

    items: list[Json]
    metadata: Json = field(default_factory=dict)
    spill: list[Json] = field(default_factory=list)
    entry: Json | None = None  # a message's line in its event's note
    size: int = 0
    place: Place | None = None
    stored: Json = field(default_factory=dict)  # the event, once it is written


def new_id() -> str:
    return secrets.token_hex(8)


def message(
    codec: Codec, stored: SessionMessage, id: str, agent_id: str | None, position: int | None, metadata: Json
) -> Draft:
    items, exact = codec.encode(stored)
    rest: Json = {"exact": json.loads(dumps(exact))} if exact else {}
    spill: list[Json] = []
    size = _wire_size([*items, _blob(rest)])
    if size > MAX_BYTES or len(items) > MAX_ITEMS:
        rest, spill = _spill({"payload": items, **rest})
        items = codec.abridge(stored)[:MAX_ITEMS]
        size = _wire_size(items)
    entry = {"id": id, "agent": agent_id, "position": position, "items": len(items), **rest}
    return Draft(items, metadata, spill, entry, size + 1000)


def edit(codec: Codec, id: str, changed: Message) -> Draft:
    """All in one blob, so that neither upstream's manager nor long-term memory takes it for a new message."""
    items, exact = codec.encode(SessionMessage(changed, 0))
    return _single({"edit": id}, {"payload": items, "exact": exact}, {})


def state(kind: str, data: Json) -> Draft:
    owner = data[OWNER_KEY[kind]]
    metadata = {STATE_TYPE: {"stringValue": kind}}
    if kind != SESSION:
        label = owner if _METADATA_TEXT.fullmatch(owner) else "sha256:" + hashlib.sha256(owner.encode()).hexdigest()
        metadata[AGENT_ID] = {"stringValue": label}
    # Should the snapshot spill, upstream's manager still finds an agent and its window.
    outline = {"state": {}, "conversation_manager_state": data["conversation_manager_state"]} if kind == AGENT else {}
    return _single({OWNER_KEY[kind]: owner, **outline}, data, metadata)


def take_batch(drafts: Iterable[Draft | Place]) -> list[Draft]:
    """The longest run at the front that one event can hold, each message keeping its metadata and its order."""
    batch: list[Draft] = []
    items = size = 0
    for draft in drafts:
        if isinstance(draft, Place):
            break
        items, size = items + len(draft.items), size + draft.size
        if batch and not (_shares_event(batch[0], draft) and items <= MAX_ITEMS and size <= MAX_BYTES):
            break
        batch.append(draft)
    return batch


def payloads(batch: list[Draft], **note: object) -> list[tuple[list[Json], Json]]:
    """The payload and metadata of each event of a batch; the batch's own event is the last."""
    items = [item for draft in batch for item in draft.items]
    if batch[0].entry:
        items.append(_blob({MARK: FORMAT, "messages": [draft.entry for draft in batch], **note}))
    return [*(([part], {}) for draft in batch for part in draft.spill), (items, batch[0].metadata)]


def check_metadata(metadata: Json) -> None:
    """Refuse now what the service would refuse later, when it would hold up every write behind it."""
    if reserved := metadata.keys() & {STATE_TYPE, AGENT_ID}:
        raise ValueError(f"Metadata keys {sorted(reserved)} are reserved for the session manager")
    if len(metadata) > MAX_METADATA_KEYS:
        raise ValueError(f"Metadata has {len(metadata)} keys, exceeding the maximum of {MAX_METADATA_KEYS}")
    for key, value in metadata.items():
        text = value.get("stringValue") if isinstance(value, dict) and len(value) == 1 else None
        if not all(isinstance(part, str) and _METADATA_TEXT.fullmatch(part) for part in (key, text)) or not (
            0 < len(key) <= 128
        ):
            raise ValueError(
                f"Metadata {key!r} cannot be stored: a key takes 1 to 128 and a value up to 256 "
                "ASCII letters, digits, spaces and ._:/=+@-"
            )


def _shares_event(first: Draft, other: Draft) -> bool:
    return bool(first.entry and other.entry) and first.metadata == other.metadata and not (first.place or other.place)


def _single(outline: Json, body: Json, metadata: Json) -> Draft:
    item = _blob({MARK: FORMAT, **outline, **body})
    if _wire_size([item]) <= MAX_BYTES:
        return Draft([item], metadata)
    pointer, spill = _spill(body)
    return Draft([_blob({MARK: FORMAT, **outline, **pointer})], metadata, spill)


def _spill(body: Json) -> tuple[Json, list[Json]]:
    key = new_id()
    pieces = _cut(dumps(body))
    parts = [_blob({MARK: FORMAT, "part": key, "index": index, "text": text}) for index, text in enumerate(pieces)]
    return {"spill": {"key": key, "count": len(parts)}}, parts


def _cut(text: str) -> list[str]:
    if len(text) <= MAX_BYTES and _wire_size([_blob({"text": text})]) <= MAX_BYTES:
        return [text]
    return _cut(text[: len(text) // 2]) + _cut(text[len(text) // 2 :])


def _blob(note: Json) -> Json:
    return {"blob": dumps(note)}


def _wire_size(items: list[Json]) -> int:
    """The bytes that botocore sends. A blob is JSON already, so if it is ASCII only two characters need escaping."""
    return sum(
        len(blob) + blob.count('"') + blob.count("\\") + 16
        if (blob := item.get("blob", "")) and blob.isascii()
        else len(json.dumps(item))
        for item in items
    )
