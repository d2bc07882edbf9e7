"""What differs between a restored agent and its twin, in words. Pure."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Snapshot:
    """All that a restart must preserve. A message is its role and content."""

    messages: list[Json]
    state: Json
    removed: int = 0
    summary: Json | None = None
    interrupts: tuple[str, ...] = ()


def differences(restored: Snapshot, twin: Snapshot, *, offset: bool = True) -> list[str]:
    found = message_differences(restored.messages, twin.messages) + _other_differences(restored, twin)
    if offset and restored.removed != twin.removed:
        found.append(f"window offset is {restored.removed}, expected {twin.removed}")
    if restored.summary != twin.summary:
        found.append("the summary differs")
    return found


def message_differences(actual: list[Json], expected: list[Json]) -> list[str]:
    if actual == expected:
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
    if any(a["role"] == b["role"] for a, b in pairwise(messages)):
        found.append("roles do not alternate")
    if any(_tool_ids(a, "toolUse") != _tool_ids(b, "toolResult") for a, b in pairwise(messages)):
        found.append("tool blocks are not paired")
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
        if message not in versions.get(position, []):
            found.append(f"unexpected {describe(message)} at position {position}")
            break
    if restored.state not in [snapshot.state for snapshot in seen]:
        found.append(f"state is {_short(restored.state)}, which the agent did not have since it was acknowledged")
    return found


def context_differences(sent: list[Json], twin_sent: list[Json], records: list[str], tag: str) -> list[str]:
    """The model must get the twin's messages, plus the records inside one tag in this turn's prompt."""
    holders = [(i, b) for i, m in enumerate(sent) for b in m["content"] if b.get("text", "").startswith(f"<{tag}>")]
    blocks = [block for _, block in holders]
    own = [{**message, "content": [b for b in message["content"] if b not in blocks]} for message in sent]
    found = [f"the model got {text}" for text in message_differences(own, twin_sent)]
    prompt = max(i for i, m in enumerate(sent) if m["role"] == "user" and not _tool_ids(m, "toolResult"))
    if [index for index, _ in holders] != [prompt]:
        return [*found, f"the model got long-term context {len(holders)} times, expected once, in this turn's prompt"]
    text = blocks[0]["text"]
    if text.count(f"</{tag}>") != 1:
        found.append("a long-term record broke out of its tag")
    if any(record.split("<")[0] not in text for record in records):
        found.append("a long-term record did not reach the model")
    return found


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
