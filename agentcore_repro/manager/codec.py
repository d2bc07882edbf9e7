"""One message <-> payload items, through the user's converter, with nothing dropped on the way."""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.converters import OpenAIConverseConverter
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage, encode_bytes_values

Json = dict[str, Any]

MAX_TEXT = 100_000
_BLANK = "[blank text]"  # what Strands itself shows a model in place of an empty reply
TOO_LARGE, NOT_STORED = "[too large for one event]", "[could not be stored]"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Unstorable(SessionException):
    """No attempt to store this can succeed."""


def dumps(value: Any) -> str:
    """JSON with every character as itself, since escapes make CJK text six times as long."""
    text = json.dumps(value, ensure_ascii=False, default=_encode_bytes)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()  # lone surrogates


def _encode_bytes(value: Any) -> Any:
    if not isinstance(value, bytes):
        raise Unstorable(f"Cannot store a value of type {type(value).__name__}: it is not JSON")
    return encode_bytes_values(value)


def placeholder(message: Any) -> Message:
    """Stands for a message that cannot be stored. It keeps the tool ids, so that the history stays valid."""
    blocks = [_outline(block, NOT_STORED) for block in message["content"] if block.keys() & {"toolUse", "toolResult"}]
    role: Any = "assistant" if message["role"] == "assistant" else "user"
    return {"role": role, "content": cast(Any, blocks) or [{"text": NOT_STORED}]}


def without_long_text(items: list[Json]) -> list[Json]:
    """The same items, with text that is over the limit when counted in bytes moved into blobs."""
    return [
        _blob(said["content"]["text"], said["role"].lower())
        if (said := item.get("conversational")) and len(said["content"]["text"].encode()) > MAX_TEXT
        else item
        for item in items
    ]


class Codec:
    """Wraps a converter. Each message becomes exactly one that upstream's manager sees, so both count alike."""

    def __init__(self, converter: Any = None) -> None:
        self._converter = converter or AgentCoreMemoryConverter
        # A custom converter may scrub or encrypt, so content is never stored behind its back.
        self.is_custom = self._converter not in (AgentCoreMemoryConverter, OpenAIConverseConverter)

    def encode(self, record: SessionMessage) -> tuple[list[Json], Json]:
        """The payload items, and those keys of the message that decoding the items would not give back."""
        message = record.message
        items = self._items(record, extract=any("reasoningContent" not in block for block in message["content"]))
        if self._converter is AgentCoreMemoryConverter and items and all(map(_is_plain, message["content"])):
            return items, {}  # reading an attachment back takes long
        decoded = self.decode_one(items)
        read_back = decoded.message if decoded else None
        is_unreadable = decoded is None and items and self._converter is AgentCoreMemoryConverter
        if (self.is_custom or is_unreadable) and (lost := _kinds(message) - _kinds(read_back)):
            raise Unstorable(f"{self._converter.__name__} cannot read back this message's {', '.join(lost)} content")
        if decoded is None:
            return self._items(_with_content(record, [{"text": _BLANK}]), extract=False), dict(message)
        return items, {
            key: value
            for key, value in message.items()
            if decoded.message.get(key) != value and not (self.is_custom and key == "content")
        }

    def abridge(self, record: SessionMessage) -> list[Json]:
        """Items that stand in for a message too large for an event: its short text and its tool ids."""
        blocks = cast(list[Json], record.message["content"])
        return self._items(_with_content(record, [_abridged(block, MAX_TEXT // len(blocks)) for block in blocks]))

    def decode(self, items: list[Json], event: Json | None = None) -> list[SessionMessage]:
        """The messages in these items of an event; none if they are not in the converter's format."""
        event = event or {"eventId": "0#0", "eventTimestamp": datetime.now(UTC), "metadata": {}}
        try:
            payload = list(map(as_conversational, items))
            return list(self._converter.events_to_messages([event | {"payload": payload}]))
        except MALFORMED:
            return []
        except Exception as error:  # it could not do its work, which must not look like an empty history
            raise SessionException(f"{self._converter.__name__} failed to read a message: {error!r}") from error

    def decode_one(self, items: list[Json], event: Json | None = None) -> SessionMessage | None:
        """The one message in these items, which a converter may hand back in pieces."""
        pieces = self.decode(items, event)
        if len(pieces) > 1:
            return _with_content(pieces[0], [block for piece in pieces for block in piece.message["content"]])
        return pieces[0] if pieces else None

    def _items(self, record: SessionMessage, extract: bool = True) -> list[Json]:
        """Long-term memory learns from conversational items and never from blobs."""
        try:
            texts = self._converter.message_to_payload(record)
        except Exception as error:  # a key service that is down is no fault of the message
            kind = Unstorable if isinstance(error, MALFORMED) else SessionException
            raise kind(f"{self._converter.__name__} cannot store this message: {error}") from error
        items = []
        for text, role in texts:
            if not self.is_custom and "\\u" in text:
                text = dumps(json.loads(text))
            fits = 0 < len(text) <= MAX_TEXT and not self._converter.exceeds_conversational_limit((text, role))
            items.append(_conversational(text, role) if extract and fits else _blob(text, role))
        return items


def _conversational(text: str, role: str) -> Json:
    return {"conversational": {"content": {"text": text}, "role": role.upper()}}


def _blob(text: str, role: str) -> Json:
    return {"blob": dumps([text, role])}


def as_conversational(item: Json) -> Json:
    """A message's item as a converter wrote it; empty for a blob that holds no message."""
    if "blob" not in item:
        return item
    match json.loads(item["blob"]):
        case [str(text), str(role)]:
            return _conversational(text, role)
    return {}


def _with_content(record: SessionMessage, content: list[Any]) -> SessionMessage:
    return replace(record, message={**record.message, "content": content})


def _is_plain(block: Any) -> bool:
    """Whether upstream's own converter is sure to give it back."""
    return bool(block["text"].strip()) if "text" in block else bool(block.keys() & {"image", "document", "video"})


def _kinds(message: Message | None) -> Counter[str]:
    """What a message holds. A converter may reword and join text, so text counts once."""
    blocks = cast(list[Json], message["content"] if message else [])
    kinds = Counter(kind for block in blocks for kind in block if kind not in ("text", "cachePoint"))
    results = [part for block in blocks for part in block.get("toolResult", {}).get("content", [])]
    kinds.update(kind for part in results for kind in part if kind != "text")
    return kinds + Counter(text=any(block.get("text", "").strip() for block in blocks))


def _abridged(block: Json, room: int) -> Json:
    return block if len(dumps(block)) <= room else _outline(block, TOO_LARGE)


def _outline(block: Json, text: str) -> Json:
    if use := block.get("toolUse"):
        return {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"], "input": {}}}
    if result := block.get("toolResult"):
        status = result.get("status", "success")
        return {"toolResult": {"toolUseId": result["toolUseId"], "status": status, "content": [{"text": text}]}}
    return {"text": text}
