"""What is checked, and when. Each check is given what was seen, and gives the differences that it finds. Pure."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from . import differences, stored
from .differences import (
    CLOSING,
    OPENING,
    Difference,
    Holdings,
    Json,
    Kind,
    can_stand_for,
    comparable,
    describe,
    short,
    tool_ids,
)
from .model import REDACTED, SUMMARY
from .overrides import encrypted
from .steps import Scenario

Found = Iterable[Difference]


@dataclass(frozen=True)
class Invocation:
    sent: list[list[Json]]  # to the model, in each call
    twin_sent: list[list[Json]]
    prompt: object
    prompt_afterwards: object
    records: list[str]  # the actor's, in long-term memory
    must_recall: bool  # it has words to search with, and no fault struck
    may_repeat: bool  # two turns at once may each have recalled a record

    @property
    def contexts(self) -> list[list[str]]:
        """For each call of the model, the blocks of recalled context."""
        calls = [[block for message in sent for block in message["content"]] for sent in self.sent]
        return [[block["text"] for block in blocks if differences.is_context(block)] for blocks in calls]

    def counts(self, context: list[str]) -> list[int]:
        """How often the context has each record. One that is part of a longer record is not counted there."""
        text, found = "".join(context).replace(OPENING, "").replace(CLOSING, ""), {}
        starts = [record.split("<")[0] for record in self.records]  # a manager may escape from there on
        for start in sorted(set(starts), key=len, reverse=True):
            found[start] = math.ceil(text.count(start) / starts.count(start))
            text = text.replace(start, "")
        return [found[start] for start in starts]


def model_gets_the_twins_history(turn: Invocation) -> Found:
    for got, wanted in zip(turn.sent, turn.twin_sent, strict=False):
        if found := differences.between(comparable(got), comparable(wanted), "the model got "):
            return found
    return []


def model_gets_each_record(turn: Invocation) -> Found:
    """In its first call; later in a turn a window may have taken it out."""
    if turn.must_recall and any(0 in turn.counts(context) for context in turn.contexts[:1]):
        yield Difference(Kind.RECALL, "a long-term record did not reach the model")


def model_gets_no_record_twice(turn: Invocation) -> Found:
    most = max((count for context in turn.contexts for count in turn.counts(context)), default=0)
    if most > 1 and not turn.may_repeat:
        yield Difference(Kind.REPEAT, f"the model got a long-term record {most} times")


def records_stay_inside_their_tag(turn: Invocation) -> Found:
    if any(text.count(CLOSING) != 1 for context in turn.contexts for text in context):
        yield Difference(Kind.ESCAPE, "a long-term record broke out of its tag")


def callers_prompt_is_unchanged(turn: Invocation) -> Found:
    if turn.prompt_afterwards != turn.prompt:
        yield Difference(Kind.PROMPT, "the caller's prompt was changed")


AFTER_EACH_TURN: list[Callable[[Invocation], Found]] = [
    model_gets_the_twins_history,
    model_gets_each_record,
    model_gets_no_record_twice,
    records_stay_inside_their_tag,
    callers_prompt_is_unchanged,
]


@dataclass(frozen=True)
class Restoration:
    restored: Holdings
    twin: Holdings
    filters_tools: bool = False
    has_expired: bool = False


def history_is_the_twins(seen: Restoration) -> Found:
    """With tool context filtered out, its text."""
    histories = [seen.restored.messages, seen.twin.messages]
    restored, twin = map(_texts, histories) if seen.filters_tools else histories
    return differences.between(restored, twin)


def state_is_the_twins(seen: Restoration) -> Found:
    if seen.restored.state != seen.twin.state:
        yield Difference(Kind.STATE, f"state is {short(seen.restored.state)}, expected {short(seen.twin.state)}")


def interrupt_is_the_twins(seen: Restoration) -> Found:
    if seen.restored.interrupts != seen.twin.interrupts:
        words = "the pending interrupt is lost" if seen.twin.interrupts else "an answered interrupt is pending again"
        yield Difference(Kind.INTERRUPT, words)


def window_is_the_twins(seen: Restoration) -> Found:
    restored, twin = seen.restored, seen.twin
    if restored.removed != twin.removed and not (seen.filters_tools or seen.has_expired):
        yield Difference(Kind.WINDOW, f"window offset is {restored.removed}, expected {twin.removed}")
    if restored.summary != twin.summary and not seen.filters_tools:
        yield Difference(Kind.WINDOW, "the summary differs")


def filtered_history_is_valid(seen: Restoration) -> Found:
    """It has no tool blocks, other than the request on which an interrupt waits."""
    if not seen.filters_tools:
        return
    messages = seen.restored.messages
    yield from differences.invalidities(messages, must_alternate=True)
    if seen.twin.interrupts and not (messages and tool_ids(messages[-1], "toolUse")):
        yield Difference(Kind.INTERRUPT, "the pending tool request is gone")
    if not seen.twin.interrupts and any(tool_ids(message, "toolUse") for message in messages):
        yield Difference(Kind.UNEXPECTED, "tool context was not filtered")


AFTER_EACH_RESTORE: list[Callable[[Restoration], Found]] = [
    history_is_the_twins,
    state_is_the_twins,
    interrupt_is_the_twins,
    window_is_the_twins,
    filtered_history_is_valid,
]


@dataclass(frozen=True)
class Recovery:
    """A restore after a failed write and a crash, which may lose the end of what was not acknowledged."""

    restored: Holdings
    since: list[Holdings]  # the last that was acknowledged, and all that the agent held after
    said: dict[int, list[Json]] | None  # every version by its position; None where edits have moved them


def acknowledged_messages_are_kept(seen: Recovery) -> Found:
    restored, acknowledged = seen.restored, seen.since[0]
    if seen.said is None:
        throughout = [m for m in acknowledged.messages if all(m in each.messages for each in seen.since)]
        lost = [message for message in throughout if not any(can_stand_for(m, message) for m in restored.messages)]
        for message in lost[:1]:
            yield Difference(Kind.LOST, f"lost acknowledged messages: {describe(message)}")
    elif (end := restored.removed + len(restored.messages)) < acknowledged.removed + len(acknowledged.messages):
        yield Difference(Kind.LOST, f"lost acknowledged messages: the history ends at position {end}")


def each_message_was_held(seen: Recovery) -> Found:
    held = [message for each in seen.since for message in [*each.messages, each.summary] if message]
    for position, message in enumerate(seen.restored.messages, seen.restored.removed):
        versions = held if seen.said is None else seen.said.get(position, [])
        if not any(can_stand_for(message, version) for version in versions):
            return [Difference(Kind.UNEXPECTED, f"unexpected {describe(message)} at position {position}")]
    return []


def state_and_window_were_held(seen: Recovery) -> Found:
    restored, first, last = seen.restored, seen.since[0].removed, seen.since[-1].removed
    if restored.state not in [each.state for each in seen.since]:
        yield Difference(Kind.STATE, f"state is {short(restored.state)}, which is older than was acknowledged")
    if seen.said is not None and not first <= restored.removed <= last:
        yield Difference(Kind.WINDOW, f"window offset is {restored.removed}, expected {first} to {last}")


AFTER_A_FAILED_WRITE: list[Callable[[Recovery], Found]] = [
    acknowledged_messages_are_kept,
    each_message_was_held,
    state_and_window_were_held,
]


@dataclass(frozen=True)
class Ending:
    scenario: Scenario
    events: list[Json]
    records: list[str]
    said: list[Json]  # every message of the conversation, in each of its versions
    threads: list[threading.Thread]  # that the play has left running


def context_is_not_in_the_transcript(end: Ending) -> Found:
    transcript = [event for event in end.events if stored.message_count(event)]
    texts = [record.split("<")[0] for record in end.records]
    if any(stored.times_held(transcript, text) > len(stored.said_as(end.said, text)) for text in texts):
        yield Difference(Kind.EXTRACTION, "long-term context was stored as the user's words")


def nothing_gets_past_a_subclass_that_encrypts(end: Ending) -> Found:
    if end.scenario.subclass != "encrypts":
        return
    texts = [block.get("text") for message in end.said if message["role"] == "user" for block in message["content"]]
    # A guardrail's placeholder and a summary have the user's role, but come from the model.
    prompts = [text for text in texts if text and text != REDACTED and not text.startswith(SUMMARY)]
    # A cipher may leave digits and marks as they are.
    if any(stored.holds(end.events, text) for text in prompts if text not in encrypted(text)):
        yield Difference(Kind.LEAK, "a prompt was stored without passing the subclass that encrypts")


def messages_keep_their_own_metadata(end: Ending) -> Found:
    counts = [(stored.message_count(event), len(event.get("metadata", {}))) for event in end.events]
    if end.scenario.tagged and any(messages and (messages, keys) != (1, 1) for messages, keys in counts):
        yield Difference(Kind.METADATA, "messages do not keep their own metadata")


def session_has_one_marker(end: Ending) -> Found:
    if (markers := sum(stored.state_type(event) == "SESSION" for event in end.events)) > 1:
        yield Difference(Kind.MARKER, f"a false new session was written: {markers} SESSION markers")


def no_thread_is_left(end: Ending) -> Found:
    if any(isinstance(thread, threading.Timer) for thread in end.threads):
        yield Difference(Kind.TIMER, "a flush timer outlives its work")
    elif end.threads:
        yield Difference(Kind.THREAD, "a thread outlives its work")


AT_THE_END: list[Callable[[Ending], Found]] = [
    context_is_not_in_the_transcript,
    nothing_gets_past_a_subclass_that_encrypts,
    messages_keep_their_own_metadata,
    session_has_one_marker,
    no_thread_is_left,
]


# At moments of their own


def tool_request_is_stored(events: list[Json], call_id: str) -> Found:
    if not stored.holds(events, call_id):
        yield Difference(Kind.LATE, f"tool call {call_id} ran before its request was stored")


def redacted_text_is_gone(events: list[Json], secrets: list[str]) -> Found:
    leaked = [secret for secret in secrets if stored.holds(events, secret)]
    return [Difference(Kind.LEAK, f"redacted text stays stored: {secret!r}") for secret in leaked[:1]]


def extracted_as_said(text: str, said_as: list[str], found_as: list[str]) -> Found:
    """Both lists have a role for each message that quotes the text."""
    if sorted(found_as) != sorted(said_as):
        got, wanted = (f"as {' and '.join(roles)}" if roles else "never" for roles in (found_as, said_as))
        yield Difference(Kind.EXTRACTION, f"long-term memory gets {short(text)} {got}, expected {wanted}")


def _texts(messages: list[Json]) -> list[Json]:
    return [{"role": m["role"], "content": [b]} for m in messages for b in m["content"] if b.get("text", "").strip()]
