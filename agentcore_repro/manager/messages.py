"""Questions about one Strands message. Pure."""

from typing import Any

from strands.types.content import Message

from .codec import Json

_NO_RESULT = [{"text": "Tool was interrupted."}]  # what Strands gives a tool request that it finds dangling


def tool_ids(message: Any, kind: str) -> list[str]:
    return [block[kind]["toolUseId"] for block in message["content"] if kind in block]


def is_prompt(message: Message) -> bool:
    return message["role"] == "user" and not tool_ids(message, "toolResult")


def has_text(message: Message) -> bool:
    """Whether upstream's tool filter keeps any of it."""
    return any(not block.keys() & {"toolUse", "toolResult"} for block in message["content"])


def is_empty(message: Any) -> bool:
    return all("text" in block and not (block["text"] or "").strip() for block in message["content"])


def without_cache_points(message: Message) -> Message:
    """Hooks add them anew for each request, and a model takes only a few."""
    content = [block for block in message["content"] if "cachePoint" not in block]
    return message if len(content) == len(message["content"]) else {**message, "content": content}


def substance(message: Message) -> Json:
    """What counts when two versions are compared. Strands hands out tracking ids as it goes."""
    return {key: value for key, value in without_cache_points(message).items() if key != "tracking_id"}


def is_same(one: Message, other: Message) -> bool:
    """Whether these are one message, perhaps copied or edited."""
    if "tracking_id" in one and "tracking_id" in other:
        return one["tracking_id"] == other["tracking_id"]
    return one is other or substance(one) == substance(other)


def no_result(tool_id: str) -> Any:
    return {"toolResult": {"toolUseId": tool_id, "status": "error", "content": [dict(*_NO_RESULT)]}}


def real_results(message: Any) -> list[str]:
    results = [block["toolResult"] for block in message["content"] if "toolResult" in block]
    return [result["toolUseId"] for result in results if result.get("content") != _NO_RESULT]


def is_interrupted(internal_state: Json) -> bool:
    return bool(internal_state.get("interrupt_state", {}).get("activated"))


def request_in(interrupt_state: Json) -> Message | None:
    """The tool request on which an interrupt waits. Older releases of Strands keep it in the context."""
    pending = interrupt_state.get("pending_tool_execution") or {}
    return pending.get("assistant_message") or interrupt_state.get("context", {}).get("tool_use_message")
