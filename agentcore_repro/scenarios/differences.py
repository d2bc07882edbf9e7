"""A difference as a value, and the differences between two lists of messages. Pure."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import Any

from .steps import UNSTORABLE

Json = dict[str, Any]

OPENING, CLOSING = "<user_context>", "</user_context>"


class Kind(StrEnum):
    LOST = "lost"
    DOUBLED = "doubled"
    UNEXPECTED = "unexpected"
    ORDER = "order"
    INVALID = "invalid"  # a model would refuse the history
    STATE = "state"
    WINDOW = "window"
    INTERRUPT = "interrupt"
    RAISED = "raised"
    LEAK = "leak"
    LATE = "late"  # stored after something acted on it, or made audio wait
    EXTRACTION = "extraction"
    RECALL = "recall"  # a long-term record does not reach the model
    ESCAPE = "escape"  # one breaks out of its tag
    METADATA = "metadata"
    TIMER = "timer"
    CONTRACT = "contract"  # a method does not do what its docs say
    REPEAT = "repeat"  # the model gets a long-term record again
    PROMPT = "prompt"  # the caller's own object is changed
    MARKER = "marker"
    THREAD = "thread"
    REASONING = "reasoning"


# A right manager of another design may show these, so they count only in a case that has them for its symptom.
PROMISED = (Kind.REPEAT, Kind.PROMPT, Kind.MARKER, Kind.THREAD, Kind.REASONING)


@dataclass(frozen=True)
class Difference:
    kind: Kind
    words: str
    step: str = ""
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.step}: {self.words}"


@dataclass(frozen=True)
class Holdings:
    """All that a restart must preserve. A message is its role and content."""

    messages: list[Json]
    state: Json
    removed: int = 0
    summary: Json | None = None
    interrupts: tuple[str, ...] = ()


def between(actual: list[Json], expected: list[Json], subject: str = "") -> list[Difference]:
    if len(actual) == len(expected) and all(map(can_stand_for, actual, expected, strict=True)):
        return []
    have, want = Counter(map(repr, actual)), Counter(map(repr, expected))
    missing, surplus = want - have, have - want
    groups = {
        Kind.LOST: [m for m in expected if repr(m) in missing],
        Kind.DOUBLED: [m for m in actual if repr(m) in surplus and repr(m) in want],
        Kind.UNEXPECTED: [m for m in actual if repr(m) not in want],
    }
    counts = f"{subject}{len(actual)} messages, expected {len(expected)}"
    found = [Difference(kind, f"{counts}: {kind} {_first_of(group)}") for kind, group in groups.items() if group]
    return found or [Difference(Kind.ORDER, f"{counts}: out of order")]


def invalidities(messages: list[Json], must_alternate: bool) -> list[Difference]:
    found = []
    if must_alternate and not alternates(messages):
        found.append(Difference(Kind.INVALID, "roles do not alternate"))
    if any(tool_ids(a, "toolUse") != tool_ids(b, "toolResult") for a, b in pairwise(messages)):
        found.append(Difference(Kind.INVALID, "tool blocks are not paired"))
    return found


def alternates(messages: list[Json]) -> bool:
    return all(a["role"] != b["role"] for a, b in pairwise(messages))


def can_stand_for(actual: Json, expected: Json) -> bool:
    if actual == expected:
        return True
    outlines = [(message["role"], tool_ids(message, "toolResult")) for message in (actual, expected)]
    return outlines[0] == outlines[1] and any(UNSTORABLE in word for word in words(actual) + words(expected))


def comparable(messages: list[Json]) -> list[Json]:
    """Without what a manager may keep or drop: recalled context, and replies with no content."""
    return [message for message in map(without_context, messages) if not is_blank(message)]


def is_blank(message: Json) -> bool:
    return message["content"] in ([], [{"text": ""}], [{"text": "[blank text]"}])


def is_context(block: Json) -> bool:
    return block.get("text", "").startswith(OPENING)


def without_context(message: Json) -> Json:
    return message | {"content": [block for block in message["content"] if not is_context(block)]}


def tool_ids(message: Json, kind: str) -> set[str]:
    return {block[kind]["toolUseId"] for block in message["content"] if kind in block}


def words(message: Json) -> list[str]:
    """The texts in a message, its tool results included."""
    parts = [part for block in message["content"] for part in block.get("toolResult", {}).get("content", [block])]
    return [text for part in parts if (text := part.get("text") or part.get("json", {}).get("found"))]


def describe(message: Json) -> str:
    kinds = "+".join(kind for block in message["content"] for kind in block if kind != "text")
    text = " ".join(words(message))
    return " ".join(filter(None, [message["role"], kinds, short(text) if text or not kinds else ""]))


def short(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _first_of(group: list[Json]) -> str:
    return describe(group[0]) + (f" and {len(group) - 1} more" if len(group) > 1 else "")
