"""What an app does to an agent's history between two turns. Each leaves a history that a model accepts."""

from collections.abc import Callable
from typing import Any


def edit(agent: Any, kind: str, label: str, earlier: Any) -> None:
    """`earlier` is a snapshot of the agent for `rewind`, and `label` makes new text unique."""
    if kind == "rewind":
        if earlier:
            agent.load_snapshot(earlier)
    elif prompts := [index for index, message in enumerate(agent.messages) if _is_prompt(message)]:
        _EDITS[kind](agent.messages, prompts, label)
        _forget_a_removed_summary(agent)


def _forget_a_removed_summary(agent: Any) -> None:
    """Or Strands would go on counting it as one of the messages."""
    saved = agent.conversation_manager.get_state()
    summary = saved.get("summary_message")
    if summary and summary["content"] not in [message["content"] for message in agent.messages]:
        agent.conversation_manager.restore_from_session(saved | {"summary_message": None})


def _undo(messages: list[Any], prompts: list[int], label: str) -> None:
    del messages[prompts[-1] :]


def _clear(messages: list[Any], prompts: list[int], label: str) -> None:
    messages.clear()


def _insert(messages: list[Any], prompts: list[int], label: str) -> None:
    said = [("user", f"question of {label}."), ("assistant", f"answer of {label}.")]
    messages[prompts[-1] : prompts[-1]] = [{"role": role, "content": [{"text": text}]} for role, text in said]


def _swap(messages: list[Any], prompts: list[int], label: str) -> None:
    """The last turn goes before the first."""
    messages[prompts[0] :] = messages[prompts[-1] :] + messages[prompts[0] : prompts[-1]]


def _reword(messages: list[Any], prompts: list[int], label: str) -> None:
    if "a summary" not in repr(messages[prompts[-1]]):  # which is also the conversation manager's state
        messages[prompts[-1]]["content"] = [{"text": f"question reworded at {label}."}]


def _pin(messages: list[Any], prompts: list[int], label: str) -> None:
    """The first question and its answer, unless tools come between."""
    pair = messages[prompts[0] : prompts[0] + 2]
    if [message["role"] for message in pair] == ["user", "assistant"] and "toolUse" not in repr(pair):
        for message in pair:
            message["metadata"] = {**message.get("metadata", {}), "custom": {"pinned": True}}


def _is_prompt(message: Any) -> bool:
    return message["role"] == "user" and not any("toolResult" in block for block in message["content"])


_EDITS: dict[str, Callable[[list[Any], list[int], str], None]] = {
    "undo": _undo,
    "clear": _clear,
    "insert": _insert,
    "swap": _swap,
    "reword": _reword,
    "pin": _pin,
}
