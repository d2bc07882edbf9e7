"""Questions about stored events, whichever manager wrote them. Pure."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..fake import Request
from .differences import Json, words

# Keys whose values are a manager's bookkeeping, and not what anybody said.
_BOOKKEEPING = {"role", "agent", "agent_id", "session_id", "session_type", "status", "kind", "type"}
_DISTINCTIVE = 20  # characters from which a text is no part of another word by chance


def holds(events: Iterable[Json], text: str) -> bool:
    return times_held(events, text) > 0


def times_held(events: Iterable[Json], text: str) -> int:
    """Count the payload items that quote the text."""
    return sum(_has(item, text) for event in events for item in event["payload"])


def said_as(messages: Iterable[Json], text: str) -> list[str]:
    """Return the role of each message that quotes the text: what a store of these messages would hold of it."""
    return [message["role"] for message in messages if any(_quotes(said, text) for said in words(message))]


def extracted_as(events: list[Json], requests: list[Request], text: str) -> list[str]:
    """The role of each item with this text from which long-term memory learns."""
    skipped = [r.response.get("event", {}).get("eventId") for r in requests if r.params.get("extractionMode") == "SKIP"]
    items = [item for event in events if event["eventId"] not in skipped for item in event["payload"]]
    return [item["conversational"]["role"].lower() for item in items if "conversational" in item and _has(item, text)]


def message_count(event: Json) -> int:
    """Upstream's format has a message as a JSON object in a conversational item, or as a list in a blob."""
    return sum(text_in(item).startswith("{" if "conversational" in item else "[") for item in event["payload"])


def metadata_of(event: Json) -> dict[str, str]:
    return {key: value.get("stringValue") for key, value in event.get("metadata", {}).items()}


def state_type(event: Json) -> str | None:
    return metadata_of(event).get("stateType")


def text_in(item: Json) -> str:
    return item["conversational"]["content"]["text"] if "conversational" in item else str(item.get("blob"))


def _has(item: Json, text: str) -> bool:
    content = item["conversational"]["content"]["text"] if "conversational" in item else item.get("blob")
    return any(_quotes(said, text) for said in _texts_in(content))


def _texts_in(value: object, key: str = "") -> Iterator[str]:
    """Yield the strings in a value, however often JSON has wrapped them."""
    if isinstance(value, str) and key != "text" and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        for name in value.keys() - _BOOKKEEPING:
            yield from _texts_in(value[name], name)
    elif isinstance(value, list):
        for each in value:
            yield from _texts_in(each)
    elif isinstance(value, str):
        yield value


def _quotes(said: str, text: str) -> bool:
    """A short text counts only as whole words: "73" is not in "1973", nor in an id or a time like "0.73"."""
    if text not in said:
        return False
    as_words = rf"(?<!\w)(?<!\w[.:#+-]){re.escape(text)}(?![.:#+-]?\w)"
    return len(text) >= _DISTINCTIVE or re.search(as_words, said) is not None
