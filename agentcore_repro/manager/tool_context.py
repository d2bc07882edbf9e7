"""Tool blocks in a restored history. Pure."""

from dataclasses import replace
from typing import Any

from strands.types.content import Message
from strands.types.session import SessionMessage


def without_tools(history: list[SessionMessage], keep_last_turn: bool) -> list[SessionMessage]:
    """The history with all its text, no tool blocks, and roles that alternate.

    A turn that waits on an interrupt is not history yet: resuming it needs its tool request.
    """
    prompts = [index for index, record in enumerate(history) if _is_prompt(record.to_message())]
    end = (prompts[-1] + 1 if prompts else 0) if keep_last_turn else len(history)
    kept: list[SessionMessage] = []
    for record in history[:end]:
        message = record.to_message()
        content = message["content"]
        if not survives_filter(message):
            continue
        joins = bool(kept) and kept[-1].message["role"] == message["role"]
        if joins or _ids(message, "toolUse") or _ids(message, "toolResult"):
            # Reasoning is signed together with the rest of its message; a model refuses it in a changed one.
            earlier = kept.pop().message["content"] if joins else []
            content = [block for block in earlier + content if not block.keys() & _TIED_TO_TOOLS]
        if content:
            kept.append(replace(record, message={**message, "content": content}, redact_message=None))
    return kept + history[end:]


def survives_filter(message: Message) -> bool:
    """Whether upstream's filter keeps any of a message. It applies the window's offset to what it keeps."""
    return any(not block.keys() & {"toolUse", "toolResult"} for block in message["content"])


def with_pairs_together(messages: list[Message]) -> list[Message]:
    """Move each tool result up to its request. Two writers at once can put other messages between them."""
    ordered: list[Message] = []
    unanswered: dict[str, Message] = {}
    for message in messages:
        requests = [unanswered.pop(id) for id in _ids(message, "toolResult") if id in unanswered]
        if requests and requests[0] is not ordered[-1]:
            ordered.insert(next(i for i, other in enumerate(ordered, 1) if other is requests[0]), message)
        else:
            ordered.append(message)
        unanswered.update(dict.fromkeys(_ids(message, "toolUse"), message))
    return ordered


_TIED_TO_TOOLS = {"toolUse", "toolResult", "reasoningContent"}


def _ids(message: Any, kind: str) -> list[str]:
    return [block[kind]["toolUseId"] for block in message["content"] if kind in block]


def _is_prompt(message: Message) -> bool:
    return message["role"] == "user" and not _ids(message, "toolResult")
