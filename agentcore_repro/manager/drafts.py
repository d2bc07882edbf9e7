"""What is about to be stored, written in the stored format (docs/stored-format.md) and cut to fit. Pure."""

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from strands.types.session import SessionMessage

from .codec import MAX_TEXT, Codec, Json, dumps
from .ids import Id, new_key
from .records import AGENT, AGENT_ID, FORMAT, INLINE, MARK, OWNER_KEY, SESSION, STATE_TYPE

MAX_ITEMS = 100
MAX_BYTES = 9_000_000  # the service takes 10 MB
MAX_METADATA_KEYS = 15
_METADATA_TEXT = re.compile(r"[a-zA-Z0-9\s._:/=+@-]{0,256}", re.ASCII)


@dataclass(eq=False)
class Draft:
    """A record as payload items, frozen at the time of drafting. `spill` items go first, one to an event."""

    items: list[Json]
    metadata: Json = field(default_factory=dict)
    spill: list[Json] = field(default_factory=list)
    size: int = 0
    id: Id | None = None  # a message's
    note: Json = field(default_factory=dict)
    time: datetime | None = None
    is_extracted: bool = True
    is_alone: bool = False  # shares no event
    awaits_verdict: bool = False  # a guardrail may still redact it
    went_unjudged: bool = False  # it had to go before the verdict, and so was kept from extraction
    stand_in: Callable[[], "Draft"] | None = None  # what to store if the service refuses this for good
    pieces: Callable[[], list["Draft"]] | None = None  # or what to try one by one
    token: str = field(default_factory=lambda: secrets.token_hex(16))
    stored: Json = field(default_factory=dict)  # the event, once it is written


def message(codec: Codec, stored: SessionMessage, note: Json, metadata: Json) -> Draft:
    """A plain message is one conversational item, as upstream's, so its note goes inside if it can."""
    items, exact = codec.encode(stored)
    rest: Json = {"exact": exact} if exact else {}
    spill: list[Json] = []
    if not codec.is_custom and "content" not in exact and (inlined := _inlined(items, note | rest)):
        items = inlined
    else:
        items = [*items, _note(note | rest)]
    size = _wire_size(items)
    if size > MAX_BYTES or len(items) > MAX_ITEMS:
        pointer, spill = _spill({"payload": items[:-1], **rest})
        items = [*codec.abridge(stored)[: MAX_ITEMS - 1], _note(note | pointer)]
        size = _wire_size(items)
    return Draft(items, metadata, spill, size, Id.parse(note["id"]), note)


def copy(codec: Codec, stored: SessionMessage, note: Json) -> Json:
    """A message inside a checkpoint, where neither upstream's manager nor long-term memory takes it for a new one."""
    items, exact = codec.encode(stored)
    return {**note, "payload": items, "exact": json.loads(dumps(exact))}


def state(kind: str, data: Json) -> Draft:
    owner = data[OWNER_KEY[kind]]
    metadata = {STATE_TYPE: {"stringValue": kind}}
    if kind != SESSION:
        label = owner if _METADATA_TEXT.fullmatch(owner) else "sha256:" + hashlib.sha256(owner.encode()).hexdigest()
        metadata[AGENT_ID] = {"stringValue": label}
    item = _note(data)
    if _wire_size([item]) <= MAX_BYTES:
        return Draft([item], metadata)
    # Upstream's manager reads no parts, so it gets as much as fits.
    outline = {key: value for key, value in data.items() if key != "copies" and len(dumps(value)) < MAX_TEXT * 2}
    pointer, spill = _spill(data)
    return Draft([_note(({"state": {}} if kind == AGENT else {}) | outline | pointer)], metadata, spill)


def notice(**event_ids: list[str]) -> Draft:
    return Draft([_note(event_ids)])


def take_batch(drafts: Iterable[Draft]) -> list[Draft]:
    """The longest run at the front that one event can hold, each message keeping its settings and its order."""
    batch: list[Draft] = []
    items = size = 0
    for draft in drafts:
        items, size = items + len(draft.items), size + draft.size
        if batch and not (_shares_event(batch[0], draft) and items <= MAX_ITEMS and size <= MAX_BYTES):
            break
        batch.append(draft)
    return batch


def check_metadata(metadata: Json) -> None:
    """Refuse now what the service would refuse later."""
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
    are_alike = (first.metadata, first.is_extracted) == (other.metadata, other.is_extracted)
    return are_alike and all(draft.id and not draft.is_alone for draft in (first, other))


def _inlined(items: list[Json], note: Json) -> list[Json] | None:
    """Upstream's converters write one JSON object, and pass over keys that they do not know."""
    if said := items[0].get("conversational"):
        text = said["content"]["text"].removesuffix("}") + INLINE + dumps({"format": FORMAT, **note}) + "}"
        if len(text) <= MAX_TEXT:
            return [{"conversational": said | {"content": {"text": text}}}]
    return None


def _spill(body: Json) -> tuple[Json, list[Json]]:
    key = new_key()
    parts = [_note({"part": key, "index": index, "text": text}) for index, text in enumerate(_cut(dumps(body)))]
    return {"spill": {"key": key, "count": len(parts)}}, parts


def _cut(text: str) -> list[str]:
    if len(text) <= MAX_BYTES and _wire_size([_note({"text": text})]) <= MAX_BYTES:
        return [text]
    return _cut(text[: len(text) // 2]) + _cut(text[len(text) // 2 :])


def _note(fields: Json) -> Json:
    return {"blob": dumps({**fields, MARK: FORMAT})}


def _wire_size(items: list[Json]) -> int:
    """The bytes that botocore sends. Counting the escapes of an ASCII blob is far quicker than making them."""
    return sum(
        len(blob) + blob.count('"') + blob.count("\\") + 16
        if (blob := item.get("blob", "")) and blob.isascii() and "\x7f" not in blob
        else len(json.dumps(item))
        for item in items
    )
