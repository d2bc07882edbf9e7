"""Questions about one Strands message, and changed copies of it."""

from typing import Any, cast

from strands.types.content import Message

Json = dict[str, Any]

_NO_RESULT = "Tool was interrupted."  # what Strands answers a tool request that it finds without a result


def is_well_formed(message: Any) -> bool:
    """True if the manager and Strands can handle this value as a message."""
    if not (isinstance(message, dict) and message.get("role") in ("user", "assistant")):
        return False
    content, metadata = message.get("content"), message.get("metadata", {})
    return (
        isinstance(content, list)
        and all(map(_is_block, content))
        and isinstance(message.get("tracking_id", ""), str)
        and isinstance(metadata, dict)
        and isinstance(metadata.get("custom", {}), dict)
    )


def _is_block(block: Any) -> bool:
    try:
        if not isinstance(text_of(block), str):
            return False
    except AttributeError:  # it is no dict, or holds none where it should
        return False
    tools = [block[kind] for kind in ("toolUse", "toolResult") if kind in block]
    return all(map(_is_tool_block, tools))


def _is_tool_block(tool: Any) -> bool:
    if not (isinstance(tool, dict) and isinstance(tool.get("toolUseId"), str)):
        return False
    content = tool.get("content", [])
    return isinstance(tool.get("name", ""), str) and isinstance(content, list) and all(map(_is_block, content))


def tool_ids(message: Any, kind: str) -> list[str]:
    """Return the ids of the message's blocks of this kind, `toolUse` or `toolResult`."""
    return [block[kind]["toolUseId"] for block in message["content"] if kind in block]


def is_prompt(message: Message) -> bool:
    return message["role"] == "user" and not tool_ids(message, "toolResult")


def has_text(message: Message) -> bool:
    """True if upstream's tool filter keeps any of the message."""
    return any("toolUse" not in block and "toolResult" not in block for block in message["content"])


def is_blank(message: Any) -> bool:
    return all("text" in block and not (block["text"] or "").strip() for block in message["content"])


def text_of(block: Any) -> str:
    """Return a block's text, also if it is marked for a guardrail; else an empty string."""
    return block.get("text") or block.get("guardContent", {}).get("text", {}).get("text") or ""


def with_text(block: Json, text: str) -> Json:
    """Return a block with another text in the place of the one that `text_of` gives."""
    if "guardContent" in block:
        return {"guardContent": {"text": block["guardContent"]["text"] | {"text": text}}}
    return block | {"text": text}


def no_result(tool_id: str) -> Any:
    """Return the block that answers a tool request whose result is missing."""
    return {"toolResult": {"toolUseId": tool_id, "status": "error", "content": [{"text": _NO_RESULT}]}}


def real_results(message: Any) -> list[str]:
    """Return the ids of the results that a tool gave, as opposed to those that stand for a missing one."""
    results = [block["toolResult"] for block in message["content"] if "toolResult" in block]
    return [result["toolUseId"] for result in results if result.get("content") != [{"text": _NO_RESULT}]]


def is_pinned(message: Any) -> bool:
    return message.get("metadata", {}).get("custom", {}).get("pinned") is True


def with_pin(message: Any, pinned: bool) -> Message:
    """Return the message with Strands' pin set or taken off."""
    return message if is_pinned(message) == pinned else cast(Message, with_custom(message, "pinned", pinned or None))


def with_custom(message: Any, key: str, value: Any) -> Json:
    """Return the message with a key of its custom metadata set, or for None removed. The content is shared."""
    metadata = dict(message.get("metadata", {}))
    custom = {name: each for name, each in metadata.pop("custom", {}).items() if name != key}
    if value is not None:
        custom[key] = value
    if custom:
        metadata["custom"] = custom
    rest = {name: each for name, each in message.items() if name != "metadata"}
    return rest | {"metadata": metadata} if metadata else rest


def without_cache_points(message: Message) -> Message:
    """Return the message without cache points. Hooks add them anew for each request, and a model takes only a few."""
    for block in message["content"]:
        if "cachePoint" in block:
            return {**message, "content": [each for each in message["content"] if "cachePoint" not in each]}
    return message


def bookkeeping(message: Any) -> Json:
    """Return the keys of a message that Strands itself sets and that hold nobody's words."""
    kept = {"tracking_id": message["tracking_id"]} if "tracking_id" in message else {}
    if counts := {key: value for key, value in message.get("metadata", {}).items() if key in ("usage", "metrics")}:
        kept["metadata"] = counts
    return dict(with_pin(kept, is_pinned(message)))


def substance(message: Message) -> Json:
    """Return what counts when two versions are compared: not the tracking id, cache points or a pin."""
    plain = dict(with_pin(without_cache_points(message), False))
    plain.pop("tracking_id", None)
    return plain


def is_same(one: Message, other: Message) -> bool:
    """True if these are one message, perhaps copied or edited."""
    if "tracking_id" in one and "tracking_id" in other:
        return one["tracking_id"] == other["tracking_id"]
    return one is other or substance(one) == substance(other)


def copied(value: Any) -> Any:
    """Copy the dicts and lists in a value. For JSON this is `deepcopy`, at a third of the time."""
    if isinstance(value, dict):
        return {key: copied(each) for key, each in value.items()}
    if isinstance(value, list):
        return [copied(each) for each in value]
    return value
