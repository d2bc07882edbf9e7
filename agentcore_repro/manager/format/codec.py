"""One message to payload items and back, through the app's converter."""

import json
from dataclasses import fields, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol, cast

from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.converters import OpenAIConverseConverter
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage, decode_bytes_values, encode_bytes_values

from .messages import Json, bookkeeping, is_well_formed

MAX_TEXT = 100_000  # characters in a conversational item
TOO_LARGE, NOT_STORED = "[too large for one event]", "[could not be stored]"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # what reading odd data raises

_BLANK = "[blank text]"  # what Strands itself shows a model in place of an empty reply
_FIELDS = [field.name for field in fields(SessionMessage)]


class Unstorable(SessionException):
    """No attempt to store this can succeed."""


class Converter(Protocol):
    """Upstream's `MemoryConverter`."""

    def message_to_payload(self, session_message: SessionMessage, /) -> list[tuple[str, str]]: ...

    def events_to_messages(self, events: list[Json], /) -> list[SessionMessage]: ...

    def exceeds_conversational_limit(self, message: tuple[str, str], /) -> bool: ...


class Encoded(NamedTuple):
    """A message as it is stored."""

    items: list[Json]  # the converter's; none if it skips the message
    rest: Json  # for the message's note: `exact` or `kept`, with keys of the message that the items may lack
    is_upstreams_json: bool = True  # one JSON object, whose reader passes over keys that it does not know


class Codec:
    """Wraps a converter.

    With upstream's two converters every message comes back whole, and is exactly one message to upstream's manager.
    An app's own converter may mask, skip or encrypt, so it is called once and has the last word on what is stored.
    """

    def __init__(self, converter: Converter | None = None) -> None:
        self._converter: Any = converter or AgentCoreMemoryConverter
        self._name = getattr(self._converter, "__name__", type(self._converter).__name__)
        self.is_custom = self._converter not in (AgentCoreMemoryConverter, OpenAIConverseConverter)

    def encode(self, stored: SessionMessage) -> Encoded:
        message = stored.message
        items = self._items(stored, extract=any("reasoningContent" not in block for block in message["content"]))
        if self.is_custom:
            kept = bookkeeping(message)
            return Encoded(items, {"kept": kept} if kept else {}, is_upstreams_json=False)
        if self._converter is AgentCoreMemoryConverter and items and all(map(_is_plain, message["content"])):
            return Encoded(items, {})  # reading an attachment back takes long
        decoded = self.decode_one(items) if items else None
        if decoded is None and items and self._converter is AgentCoreMemoryConverter:
            raise Unstorable(f"{self._name} cannot read this message back")
        if decoded is None:
            blank = self._items(_with_content(stored, [{"text": _BLANK}]), extract=False)
            return Encoded(blank, {"exact": dict(message)})
        exact = {key: value for key, value in message.items() if decoded.message.get(key) != value}
        return Encoded(items, {"exact": exact} if exact else {})

    def abridge(self, stored: SessionMessage) -> list[Json]:
        """Return items that stand in for a message too large for an event: its short blocks and its tool ids."""
        blocks = cast(list[Json], stored.message["content"])
        room = MAX_TEXT // len(blocks)
        short = [block if len(dumps(block)) <= room else _outline(block, TOO_LARGE) for block in blocks]
        return self._items(_with_content(stored, short))

    def decode(self, items: list[Json], event: Json | None = None) -> list[SessionMessage]:
        """Return the messages in these items of an event; none if they are not in the converter's format."""
        return self._decode(items, event) or []

    def skips(self, items: list[Json], event: Json) -> bool:
        """True if the app's own converter leaves these items out on purpose, as opposed to failing on them."""
        return self.is_custom and self._decode(items, event) == []

    def _decode(self, items: list[Json], event: Json | None) -> list[SessionMessage] | None:
        event = event or {"eventId": "0#0", "eventTimestamp": datetime.now(UTC), "metadata": {}}
        try:
            payload = list(map(as_conversational, items))
            found = list(self._converter.events_to_messages([event | {"payload": payload}]))
            return [stored for stored in found if is_well_formed(stored.to_message())] or (None if found else [])
        except MALFORMED:
            return None
        except Exception as error:  # it could not do its work, which must not look like an empty history
            raise SessionException(f"{self._name} failed to read a message: {error!r}") from error

    def decode_one(self, items: list[Json], event: Json | None = None) -> SessionMessage | None:
        """Return the one message that we stored in these items. A converter may hand it back in pieces."""
        if self._converter is AgentCoreMemoryConverter:
            return _parsed(items)
        pieces = self.decode(items, event)
        if len(pieces) > 1:
            return _with_content(pieces[0], [block for piece in pieces for block in piece.message["content"]])
        return pieces[0] if pieces else None

    def _items(self, stored: SessionMessage, extract: bool = True) -> list[Json]:
        """Call the converter. Long-term memory learns from conversational items, and never from blobs."""
        try:
            texts = self._converter.message_to_payload(stored)
        except Exception as error:  # a key service that is down is no fault of the message
            kind = Unstorable if isinstance(error, MALFORMED) else SessionException
            raise kind(f"{self._name} cannot store this message: {error}") from error
        items = []
        for text, role in texts or []:
            if not self.is_custom and "\\u" in text:
                text = dumps(json.loads(text))
            fits = 0 < len(text) <= MAX_TEXT and not self._converter.exceeds_conversational_limit((text, role))
            items.append(conversational(text, role) if extract and fits else _blob(text, role))
        return items


def dumps(value: Any) -> str:
    """Return JSON with every character as itself, since escapes make CJK text six times as long."""
    text = json.dumps(value, ensure_ascii=False, default=_encode_bytes)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()  # lone surrogates


def placeholder(message: Any) -> Message:
    """Return what stands for a message that cannot be stored. It keeps the tool ids, so the history stays valid."""
    blocks = [_outline(block, NOT_STORED) for block in message["content"] if block.keys() & {"toolUse", "toolResult"}]
    role: Any = "assistant" if message["role"] == "assistant" else "user"
    return {"role": role, "content": cast(Any, blocks) or [{"text": NOT_STORED}]}


def without_long_text(items: list[Json]) -> list[Json]:
    """Return the same items, with text that is over the limit when counted in bytes moved into blobs."""
    return [
        _blob(said["content"]["text"], said["role"].lower())
        if (said := item.get("conversational")) and len(said["content"]["text"].encode()) > MAX_TEXT
        else item
        for item in items
    ]


def conversational(text: str, role: str) -> Json:
    return {"conversational": {"content": {"text": text}, "role": role.upper()}}


def as_conversational(item: Json) -> Json:
    """Return a message's item as the converter wrote it; an empty dict for a blob that holds no message."""
    if "blob" not in item:
        return item
    match json.loads(item["blob"]):
        case [str(text), str(role)]:
            return conversational(text, role)
    return {}


def _blob(text: str, role: str) -> Json:
    return {"blob": dumps([text, role])}


def _parsed(items: list[Json]) -> SessionMessage | None:
    """Read the default converter's JSON. The converter takes ten times as long, which was most of a restore's work."""
    try:
        (item,) = items
        text = as_conversational(item)["conversational"]["content"]["text"]
        data = json.loads(text)
        if "__bytes_encoded__" in text:
            data = decode_bytes_values(data)
        stored = SessionMessage(**{name: data[name] for name in _FIELDS if name in data})
    except MALFORMED:
        return None
    return stored if is_well_formed(stored.to_message()) else None


def _encode_bytes(value: Any) -> Any:
    if not isinstance(value, bytes):
        raise Unstorable(f"Cannot store a value of type {type(value).__name__}: it is not JSON")
    return encode_bytes_values(value)


def _with_content(stored: SessionMessage, content: list[Any]) -> SessionMessage:
    return replace(stored, message={**stored.message, "content": content})


def _is_plain(block: Any) -> bool:
    """True if the default converter is sure to give the block back."""
    return bool(block["text"].strip()) if "text" in block else bool(block.keys() & {"image", "document", "video"})


def _outline(block: Json, text: str) -> Json:
    """Return a block of the same kind and with the same tool id, which holds only this text."""
    if use := block.get("toolUse"):
        return {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"], "input": {}}}
    if result := block.get("toolResult"):
        status = result.get("status", "success")
        return {"toolResult": {"toolUseId": result["toolUseId"], "status": status, "content": [{"text": text}]}}
    return {"text": text}
