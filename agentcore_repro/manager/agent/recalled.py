"""Keeping recalled context out of the store, whatever the app does to the message that has it.

A live message says in its own metadata what a retrieval has added, so that this travels with copies and snapshots.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any, cast

from strands.types.content import Message

from ..format.messages import Json, copied, is_prompt, text_of, with_custom, with_text

_KEY = "agentcore_repro_recalled"


def marks_of(message: Any) -> list[Json]:
    """Return a record of each retrieval that has changed the message."""
    return message.get("metadata", {}).get("custom", {}).get(_KEY, [])


def marks_in(message: Message, known: Iterable[Json]) -> list[Json]:
    """Return the message's own marks, or else one of the known ones whose block stands in it beside other content."""
    content = message["content"]
    found = (each for each in known if any(block in content for block in each["added"]))
    return marks_of(message) or [each for each in found if each["replaced"] or len(content) > len(each["added"])][:1]


def marks_within(message: Message, known: Sequence[Json]) -> list[Json]:
    """As `marks_in`, for a message that the app has made and nobody has said. It may have joined the blocks."""
    marks = marks_in(message, known)
    if marks or not is_prompt(message):
        return marks
    texts = list(map(text_of, message["content"]))
    for each in known:
        contexts = filter(None, map(text_of, each["added"]))
        if any(context in text for context in contexts for text in texts):
            return [each]
    return []


def set_marks(message: Any, marks: list[Json]) -> None:
    message["metadata"] = with_custom(message, _KEY, marks)["metadata"]


def mark(message: Message, before: list[Any]) -> None:
    """Note how a retrieval has changed a message's content. An override may add blocks, or rewrite the prompt's."""
    added, replaced = [], list(before)
    for block in message["content"]:  # one for one, since the same block may be added again
        if block in replaced:
            replaced.remove(block)
        else:
            added.append(copied(block))
    own = [block["text"] for block in before if block.get("text")]
    set_marks(message, [*marks_of(message), {"added": added, "replaced": replaced, "own": own}])


def without_context(message: Message) -> Message:
    """Return the message as it would be without its retrievals. It has no content if a retrieval has made all of it."""
    marks = marks_of(message)
    if not marks:
        return message
    content: list[Any] = message["content"]
    for each in reversed(marks):
        for block in each["added"]:
            content = _without(content, block, each["replaced"] if block is each["added"][-1] else [], each["own"])
        content = content or [{"text": text} for text in each["own"]]
    return cast(Message, {**with_custom(message, _KEY, None), "content": content})


def _without(content: list[Json], added: Json, replaced: list[Json], own: list[str]) -> list[Json]:
    """Put what was replaced in the place of an added block, or of what an edit has left of it."""
    if added in content:
        index = content.index(added)
        return content[:index] + replaced + content[index + 1 :]
    context = added.get("text", "")
    for index, block in enumerate(content if context else []):
        text = text_of(block)
        if text in own:
            continue
        if context in text:  # a hook has joined it with other text
            rest = text.replace(context, "".join(each.get("text", "") for each in replaced), 1)
            return content[:index] + ([with_text(block, rest)] if rest.strip() else []) + content[index + 1 :]
        if _stems_from(text, context, own):
            return content[:index] + replaced + content[index + 1 :]
    return content


def _stems_from(text: str, context: str, own: list[str]) -> bool:
    """True if half of the text's words are the context's, or it has half of those, as after a cut or a masking."""
    words, recalled = _words(text), _words(context) - _words(" ".join(own))
    shared = len(words & recalled)
    return shared > 0 and 2 * shared >= min(len(words), len(recalled))


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
