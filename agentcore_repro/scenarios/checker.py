"""What differs between a restored agent and its twin, in words. Pure."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from .steps import UNSTORABLE

Json = dict[str, Any]

_OPENING, _CLOSING = "<user_context>", "</user_context>"


@dataclass(frozen=True)
class Snapshot:
    """All that a restart must preserve. A message is its role and content."""

    messages: list[Json]
    state: Json
    removed: int = 0
    summary: Json | None = None
    interrupts: tuple[str, ...] = ()


def comparable(messages: list[Json]) -> list[Json]:
    """Without what a manager may keep or drop: recalled context, and replies with no content."""
    return [without_context(message) for message in messages if not is_blank(message)]


def is_blank(message: Json) -> bool:
    return message["content"] in ([], [{"text": ""}], [{"text": "[blank text]"}])


def without_context(message: Json) -> Json:
    return message | {"content": [block for block in message["content"] if not _is_context(block)]}


def differences(restored: Snapshot, twin: Snapshot, *, offset: bool = True) -> list[str]:
    found = message_differences(restored.messages, twin.messages) + _other_differences(restored, twin)
    if offset and restored.removed != twin.removed:
        found.append(f"window offset is {restored.removed}, expected {twin.removed}")
    if restored.summary != twin.summary:
        found.append("the summary differs")
    return found


def message_differences(actual: list[Json], expected: list[Json]) -> list[str]:
    if len(actual) == len(expected) and all(map(_can_stand_for, actual, expected)):
        return []
    have, want = Counter(map(repr, actual)), Counter(map(repr, expected))
    missing, surplus = want - have, have - want
    groups = {
        "lost": [m for m in expected if repr(m) in missing],
        "doubled": [m for m in actual if repr(m) in surplus and repr(m) in want],
        "unexpected": [m for m in actual if repr(m) not in want],
    }
    named = [f"{word} {describe(group[0])}" + _more(group) for word, group in groups.items() if group]
    return [f"{len(actual)} messages, expected {len(expected)}: {', '.join(named) or 'out of order'}"]


def filtered_differences(restored: Snapshot, twin: Snapshot) -> list[str]:
    """With tool context filtered out, the text must all be there in a history that a model accepts."""
    found = message_differences(_texts(restored.messages), _texts(twin.messages)) + _other_differences(restored, twin)
    messages = restored.messages
    found += invalidities(messages, must_alternate=True)
    if bool(twin.interrupts) != bool(messages and _tool_ids(messages[-1], "toolUse")):
        found.append("the pending tool request is gone" if twin.interrupts else "tool context was not filtered")
    elif not twin.interrupts and any(_tool_ids(message, "toolUse") for message in messages):
        found.append("tool context was not filtered")
    return found


def unacknowledged_differences(restored: Snapshot, versions: dict[int, list[Json]], seen: list[Snapshot]) -> list[str]:
    """After a failed write and a crash: all that was acknowledged, `seen[0]`, and any beginning of what followed."""
    acknowledged, live = seen[0], seen[-1]
    end = restored.removed + len(restored.messages)
    found = []
    if end < acknowledged.removed + len(acknowledged.messages):
        found.append(f"lost acknowledged messages: the history ends at position {end}")
    if not acknowledged.removed <= restored.removed <= live.removed:
        found.append(f"window offset is {restored.removed}, expected {acknowledged.removed} to {live.removed}")
    for position, message in enumerate(restored.messages, restored.removed):
        if not any(_can_stand_for(message, version) for version in versions.get(position, [])):
            found.append(f"unexpected {describe(message)} at position {position}")
            break
    return found + _never_had(restored, seen)


def unacknowledged_edit_differences(restored: Snapshot, seen: list[Snapshot]) -> list[str]:
    """The same for a history in which positions mean nothing: all that was held throughout, and nothing never held."""
    held = [message for snapshot in seen for message in [*snapshot.messages, snapshot.summary] if message]
    throughout = [message for message in seen[0].messages if all(message in each.messages for each in seen)]
    lost = [message for message in throughout if not any(_can_stand_for(m, message) for m in restored.messages)]
    unexpected = [message for message in restored.messages if not any(_can_stand_for(message, m) for m in held)]
    found = [f"lost acknowledged messages: {describe(message)}" for message in lost[:1]]
    return found + [f"unexpected {describe(message)}" for message in unexpected[:1]] + _never_had(restored, seen)


def overlap_differences(restored: Snapshot, turns: list[list[Json]], window: int | None, alternated: bool) -> list[str]:
    """Each turn must be whole, unless a window has cut its front, in a history that a model accepts."""
    messages, found = restored.messages, invalidities(restored.messages, alternated)
    for turn in turns:
        is_whole = any(messages[index : index + len(turn)] == turn for index in range(len(messages)))
        if not is_whole and sum(map(len, turns)) < (window or 40):
            found.append(f"of two turns at once, that of {describe(turn[0])} is not whole")
    return found


def recent_differences(restored: Snapshot, twin: Snapshot) -> list[str]:
    """A history need not be the twin's, but must end with its last reply and have its state."""
    found = invalidities(restored.messages, must_alternate=False) + _other_differences(restored, twin)
    if twin.messages and twin.messages[-1]["role"] == "assistant" and twin.messages[-1] not in restored.messages:
        found.append(f"no {describe(twin.messages[-1])}")
    return found


def context_differences(sent: list[Json], records: list[str], must_recall: bool, may_repeat: bool) -> list[str]:
    """The model must get each record once, inside its tag.

    Later in a turn a window may have taken it out, and two turns at once may each have recalled it.
    """
    texts = [block["text"] for message in sent for block in message["content"] if _is_context(block)]
    counts = ["".join(texts).count(record.split("<")[0]) for record in records]
    found = [f"the model got a long-term record {count} times" for count in counts if count > 1 and not may_repeat][:1]
    if any(text.count(_CLOSING) != 1 for text in texts):
        found.append("a long-term record broke out of its tag")
    if must_recall and 0 in counts:
        found.append("a long-term record did not reach the model")
    return found


def alternates(messages: list[Json]) -> bool:
    return all(a["role"] != b["role"] for a, b in pairwise(messages))


def holds(events: list[Json], text: str, kind: str | None = None) -> bool:
    """Whether any item, or any of one kind, has this text, however often JSON has escaped it."""
    forms = {text, once := json.dumps(text)[1:-1], json.dumps(once)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    for item in (item for event in events for item in event["payload"] if kind is None or kind in item):
        if any(form in _text(item) for form in forms):
            return True
    return False


def message_count(event: Json) -> int:
    """Upstream's format has a message as a JSON object in a conversational item, or as a list in a blob."""
    return sum(_text(item).startswith("{" if "conversational" in item else "[") for item in event["payload"])


def state_type(event: Json) -> str | None:
    return event.get("metadata", {}).get("stateType", {}).get("stringValue")


def words(message: Json) -> list[str]:
    """The texts in a message, its tool results included."""
    parts = [part for block in message["content"] for part in block.get("toolResult", {}).get("content", [block])]
    return [text for part in parts if (text := part.get("text") or part.get("json", {}).get("found"))]


def describe(message: Json) -> str:
    kinds = "+".join(kind for block in message["content"] for kind in block if kind != "text")
    return " ".join(filter(None, [message["role"], kinds, _short(" ".join(words(message)))]))


def _other_differences(restored: Snapshot, twin: Snapshot) -> list[str]:
    found = []
    if restored.state != twin.state:
        found.append(f"state is {_short(restored.state)}, expected {_short(twin.state)}")
    if restored.interrupts != twin.interrupts:
        found.append("the pending interrupt is lost" if twin.interrupts else "an answered interrupt is pending again")
    return found


def _never_had(restored: Snapshot, seen: list[Snapshot]) -> list[str]:
    if restored.state in [snapshot.state for snapshot in seen]:
        return []
    return [f"state is {_short(restored.state)}, which the agent did not have since it was acknowledged"]


def invalidities(messages: list[Json], must_alternate: bool) -> list[str]:
    found = []
    if must_alternate and not alternates(messages):
        found.append("roles do not alternate")
    if any(_tool_ids(a, "toolUse") != _tool_ids(b, "toolResult") for a, b in pairwise(messages)):
        found.append("tool blocks are not paired")
    return found


def _can_stand_for(actual: Json, expected: Json) -> bool:
    if actual == expected:
        return True
    outlines = [(message["role"], _tool_ids(message, "toolResult")) for message in (actual, expected)]
    return outlines[0] == outlines[1] and any(UNSTORABLE in word for word in words(expected))


def _is_context(block: Json) -> bool:
    return block.get("text", "").startswith(_OPENING)


def _text(item: Json) -> str:
    return item["conversational"]["content"]["text"] if "conversational" in item else str(item.get("blob"))


def _texts(messages: list[Json]) -> list[Json]:
    return [{"role": m["role"], "content": [b]} for m in messages for b in m["content"] if b.get("text", "").strip()]


def _tool_ids(message: Json, kind: str) -> set[str]:
    return {block[kind]["toolUseId"] for block in message["content"] if kind in block}


def _more(group: list[Json]) -> str:
    return f" and {len(group) - 1} more" if len(group) > 1 else ""


def _short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
