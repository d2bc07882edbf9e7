"""Making a history that a model accepts out of turns that overlapped, broke off or expired in part. Pure."""

from dataclasses import replace
from typing import Any

from strands.types.content import Message

from .entry import Entry, Ref
from .messages import has_text, is_empty, is_prompt, no_result, real_results, tool_ids

_FILLERS = {"user": "[earlier messages are missing]", "assistant": "[no reply]"}
_TIED_TO_TOOLS = {"toolUse", "toolResult", "reasoningContent"}


def add_to_its_turn(entries: list[Entry], new: Entry) -> None:
    """A message that begins a turn goes to the end."""
    id, at = new.refs[-1].id, len(entries)
    if new.is_upstreams and new.message["role"] == "assistant":  # upstream's name no turn
        index = next((index for index in reversed(range(at)) if entries[index].is_upstreams), None)
        if index is not None and entries[index].message["role"] == "user":
            at = index + 1
    elif not new.is_upstreams and (id.number or new.after is None):
        for index in reversed(range(at)):
            if (other := entries[index].id) and other.turn == id.turn:
                at = index + (other < id)
                if other < id:
                    break
    entries.insert(at, new)


def with_results_in_place(entries: list[Entry]) -> list[Entry]:
    """Move each tool result, with the rest of its turn, up to its request."""
    ordered: list[Entry] = []
    unanswered: dict[str, Entry] = {}
    at = 0
    for entry in entries:
        requests = [unanswered.pop(id) for id in real_results(entry.message) if id in unanswered]
        if requests and not (at and ordered[at - 1] is requests[0]):
            at = ordered.index(requests[0]) + 1
        elif not requests and entry.message["role"] == "user":
            at = len(ordered)
        ordered.insert(at, entry)
        at += 1
        unanswered.update(dict.fromkeys(tool_ids(entry.message, "toolUse"), entry))
    return ordered


def is_answered(entries: list[Entry], request: Message) -> bool:
    index = _index_of(request, entries)
    later = [id for entry in entries[index + 1 :] for id in real_results(entry.message)]
    return bool(set(tool_ids(request, "toolUse")) & set(later))


def with_request_last(entries: list[Entry], request: Message) -> list[Entry]:
    """Move an interrupted turn to the end, where Strands can resume it."""
    end = _index_of(request, entries) + 1
    start = max((index for index in range(end) if is_prompt(entries[index].message)), default=0)
    for entry in entries[end : end + 1]:
        entry.is_doubtful = True
    return entries[:start] + entries[end:] + entries[start:end]


def with_gaps_marked(entries: list[Entry]) -> list[Entry]:
    """From the first doubtful message on, mark each that does not follow what it followed when it was said.

    Messages with no content are left out, so the next one may have followed them or what came before.
    """
    kept: list[Entry] = []
    behind = [""]
    is_doubtful = False
    for entry in entries:
        is_doubtful = is_doubtful or entry.is_doubtful
        if is_empty(entry.message):
            behind.append(str(entry.id))
            continue
        if is_doubtful and entry.after is not None and (not kept or kept[-1].is_in_transcript):
            entry.follows_gap |= entry.after not in behind
        kept.append(entry)
        behind = [str(entry.id)]
    return kept


def without_tools(entries: list[Entry], keep_last_turn: bool) -> list[Entry]:
    """The history with all its text, no tool blocks, and roles that alternate.

    A turn that waits on an interrupt is not history yet: resuming it needs its tool request.
    """
    prompts = [index for index, entry in enumerate(entries) if is_prompt(entry.message)]
    end = (prompts[-1] + 1 if prompts else 0) if keep_last_turn else len(entries)
    kept: list[Entry] = []
    refs: list[Ref] = []  # of what is filtered out, which stays in the window for a reader without the filter
    for entry in entries[:end]:
        message, origins = entry.message, entry.origins
        refs += entry.refs
        if not has_text(message):
            continue
        joins = bool(kept) and kept[-1].message["role"] == message["role"]
        if joins or tool_ids(message, "toolUse") or tool_ids(message, "toolResult"):
            content = message["content"]
            if joins:
                earlier = kept.pop()
                content = earlier.message["content"] + content
                refs, origins = earlier.refs + refs, earlier.origins + origins
            # Reasoning is signed together with the rest of its message; a model refuses it in a changed one.
            message = {**message, "content": [block for block in content if not block.keys() & _TIED_TO_TOOLS]}
        if message["content"]:
            kept.append(replace(entry, message=message, refs=refs, origins=origins))
            refs = []
    return kept + entries[end:]


def mended(entries: list[Entry]) -> list[Entry]:
    """Give each tool request but the last one result, drop results without a request, and fill gaps."""
    whole: list[Entry] = []
    is_gap = False
    for entry in entries:
        is_gap, entry.follows_gap = is_gap or entry.follows_gap, False
        requested = tool_ids(whole[-1].message, "toolUse") if whole else []
        answered = tool_ids(entry.message, "toolResult")
        if sorted(requested) != sorted(answered):
            results, rest = _split(entry.message, requested)
            if set(requested) & set(answered):
                entry.message["content"] = results + rest
            else:
                if results:
                    whole.append(Entry({"role": "user", "content": results}))
                if not rest:
                    is_gap = True
                    continue
                entry.message["content"] = rest
        previous = whole[-1].message["role"] if whole else "assistant"
        if is_gap and previous == entry.message["role"]:
            role: Any = "user" if previous == "assistant" else "assistant"
            whole.append(Entry({"role": role, "content": [{"text": _FILLERS[role]}]}, is_filler=True))
        whole.append(entry)
        is_gap = False
    return whole


def _split(message: Message, requested: list[str]) -> tuple[list[Any], list[Any]]:
    """A result for each of these requests, and the blocks that are no results."""
    given = {block["toolResult"]["toolUseId"]: block for block in message["content"] if "toolResult" in block}
    rest = [block for block in message["content"] if "toolResult" not in block]
    return [given.get(id) or no_result(id) for id in requested], rest


def _index_of(request: Message, entries: list[Entry]) -> int:
    """Where a tool request was last made; -1 if nowhere."""
    wanted = set(tool_ids(request, "toolUse"))
    found = [index for index, entry in enumerate(entries) if wanted & set(tool_ids(entry.message, "toolUse"))]
    return max(found, default=-1)
