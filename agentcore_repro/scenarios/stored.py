"""Questions about stored events, whichever manager wrote them. Pure."""

import json
from collections.abc import Iterable

from ..fake import Request
from .differences import Json


def holds(events: Iterable[Json], text: str) -> bool:
    return any(_has(item, text) for event in events for item in event["payload"])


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
    """However often JSON has escaped it."""
    once = json.dumps(text)[1:-1]
    forms = {text, once, json.dumps(once)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    return any(form in text_in(item) for form in forms)
