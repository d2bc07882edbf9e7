"""Making a history that a model accepts out of turns that overlapped, broke off or expired in part.

No function changes its arguments. A stored message that is left out passes its refs to a neighbour, so that no
checkpoint takes it for dropped.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from strands.types.content import Message

from ..format.ids import Id
from ..format.messages import has_text, is_blank, is_prompt, no_result, real_results, tool_ids
from .items import Item, Ref

_FILLERS = {"user": "[earlier messages are missing]", "assistant": "[no reply]"}
_TIED_TO_TOOLS = {"toolUse", "toolResult", "reasoningContent"}


class _Shown:
    """A list of items under construction, which keeps the refs of those that are left out."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self._waiting: tuple[Ref, ...] = ()

    def show(self, item: Item) -> None:
        if self._waiting and item.source:
            item, self._waiting = item._replace(refs=self._waiting + item.refs), ()
        self.items.append(item)

    def leave_out(self, item: Item) -> None:
        for index in reversed(range(len(self.items))):
            if self.items[index].refs:
                self.items[index] = self.items[index]._replace(refs=self.items[index].refs + item.refs)
                return
        self._waiting += item.refs


def with_results_in_place(items: list[Item]) -> list[Item]:
    """Move each tool result, with the rest of its turn, up to its request."""
    ordered: list[Item] = []
    unanswered: dict[str, Item] = {}
    at = 0
    for item in items:
        requests = [unanswered.pop(id) for id in real_results(item.message) if id in unanswered]
        if requests and not (at and ordered[at - 1] is requests[0]):
            at = 1 + next(index for index in reversed(range(len(ordered))) if ordered[index] is requests[0])
        elif not requests and item.message["role"] == "user":
            at = len(ordered)
        ordered.insert(at, item)
        at += 1
        unanswered.update(dict.fromkeys(tool_ids(item.message, "toolUse"), item))
    return ordered


def is_answered(items: list[Item], request: Message) -> bool:
    later = [id for item in items[_index_of(request, items) + 1 :] for id in real_results(item.message)]
    return bool(set(tool_ids(request, "toolUse")) & set(later))


def with_request_last(items: list[Item], request: Message) -> list[Item]:
    """Move an interrupted turn to the end, where Strands can resume it."""
    end = _index_of(request, items) + 1
    start = max((index for index in range(end) if is_prompt(items[index].message)), default=0)
    return items[:start] + items[end:] + items[start:end]


def follows_gap(after: str | None, previous: Sequence[Ref]) -> bool:
    """True if a message that was stored after this id now stands behind something else, or behind nothing."""
    if after is None or any(ref.is_private for ref in previous):
        return False
    return all(str(ref.id) != after for ref in previous) if previous else after != ""


def with_gaps_marked(items: list[Item], follows: Mapping[Id, str]) -> list[Item]:
    """Leave out messages with no content, and mark each that no longer follows what it followed when it was stored.

    `follows` overrules that for the messages which the app has put behind another one.
    """
    shown = _Shown()
    is_gap = False
    for item in items:
        is_gap = is_gap or item.follows_gap
        if is_blank(item.message):
            shown.leave_out(item)
            continue
        previous = shown.items[-1].refs if shown.items else ()
        after = follows.get(item.source.id, item.source.after) if item.source and item.source.id else None
        shown.show(item._replace(follows_gap=is_gap or follows_gap(after, previous), after=after))
        is_gap = False
    return shown.items


def without_tools(items: list[Item], keep_last_turn: bool) -> list[Item]:
    """Return the history with all its text, no tool blocks, and roles that alternate.

    A turn that waits on an interrupt is not history yet: resuming it needs its tool request.
    """
    prompts = [index for index, item in enumerate(items) if is_prompt(item.message)]
    end = (prompts[-1] + 1 if prompts else 0) if keep_last_turn else len(items)
    shown = _Shown()
    for item in items[:end]:
        message = item.message
        joins = has_text(message) and bool(shown.items) and shown.items[-1].message["role"] == message["role"]
        if joins:
            item = _joined(shown.items.pop(), item)
        if joins or tool_ids(message, "toolUse") or tool_ids(message, "toolResult"):
            # Reasoning is signed together with the rest of its message; a model refuses it in a changed one.
            item = _with_content(
                item, [block for block in item.message["content"] if not block.keys() & _TIED_TO_TOOLS]
            )
        if item.message["content"]:
            shown.show(item)
        else:
            shown.leave_out(item)
    return shown.items + items[end:]


def repaired(items: list[Item]) -> list[Item]:
    """Give each tool request but the last one result, leave out results without a request, and fill gaps."""
    shown = _Shown()
    is_gap = False
    for item in items:
        is_gap = is_gap or item.follows_gap
        requested = tool_ids(shown.items[-1].message, "toolUse") if shown.items else []
        answered = tool_ids(item.message, "toolResult")
        if sorted(requested) != sorted(answered):
            results, rest = _split(item.message, requested)
            if set(requested) & set(answered):
                rest = results + rest
            elif results:
                shown.show(Item({"role": "user", "content": results}))
            if not rest:
                shown.leave_out(item)
                is_gap = True
                continue
            item = _with_content(item, rest)
        previous = shown.items[-1].message["role"] if shown.items else "assistant"
        is_where_it_was = item.after == (str(shown.items[-1].id) if shown.items else "")
        if is_gap and previous == item.message["role"] and not is_where_it_was:
            role: Any = "user" if previous == "assistant" else "assistant"
            shown.show(Item({"role": role, "content": [{"text": _FILLERS[role]}]}))
        shown.show(item)
        is_gap = False
    return shown.items


def _joined(earlier: Item, later: Item) -> Item:
    assert earlier.source and later.source
    source = replace(later.source, origins=earlier.source.origins + later.source.origins, is_joined=True)
    message: Message = {**later.message, "content": earlier.message["content"] + later.message["content"]}
    return Item(message, source, earlier.refs + later.refs, earlier.follows_gap, earlier.after)


def _with_content(item: Item, content: list[Any]) -> Item:
    is_same = content == item.message["content"]
    return item if is_same else item._replace(message={**item.message, "content": content})


def _split(message: Message, requested: list[str]) -> tuple[list[Any], list[Any]]:
    """Return a result for each of these requests, and the message's blocks that are no results."""
    given = {block["toolResult"]["toolUseId"]: block for block in message["content"] if "toolResult" in block}
    rest = [block for block in message["content"] if "toolResult" not in block]
    return [given.get(id) or no_result(id) for id in requested], rest


def _index_of(request: Message, items: list[Item]) -> int:
    """Return where a tool request was last made; -1 if nowhere."""
    wanted = set(tool_ids(request, "toolUse"))
    found = [index for index, item in enumerate(items) if wanted & set(tool_ids(item.message, "toolUse"))]
    return max(found, default=-1)
