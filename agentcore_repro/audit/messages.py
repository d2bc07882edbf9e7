"""Messages that are stored twice, out of order, or from two turns at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import cast

from ..manager.format.codec import dumps
from ..manager.format.messages import Json
from ..manager.format.records import MessageRecord
from .findings import Finding
from .log import Log, id_of, is_upstreams

_NO_RESULT = [{"text": "Tool was interrupted."}]  # what Strands puts after a tool request that it finds dangling


def findings_in(log: Log) -> Iterator[Finding]:
    """The same words said twice differ in their time; a write that was sent twice does not."""
    once: dict[str, MessageRecord] = {}
    for record in log.messages:
        if (original := once.setdefault(_identity(record, log), record)) is not record:
            yield Finding("duplicate-message", id_of(record), f"repeats a message of {id_of(original)}")
    messages = list(once.values())
    misordered = dict(_out_of_order(messages, log))
    for event_id, detail in misordered.items():
        yield Finding("misordered-message", event_id, detail)
    if len(log.agents) == 1 and not misordered and not log.is_voice(*log.agents):
        yield from _interleaved([record for record in messages if is_upstreams(record)])
    yield from _kept_apart([record for record in messages if not is_upstreams(record)])


def unanswered(log: Log) -> set[str]:
    """The state events that follow a tool request to which no tool ever gave a result."""
    found: set[str] = set()
    waiting: list[str] | None = None
    for record in log.records:
        if isinstance(record, MessageRecord):
            results = [block["toolResult"] for block in _blocks(record) if "toolResult" in block]
            if all(result.get("content") == _NO_RESULT for result in results):
                found.update(waiting or ())
            waiting = [] if _tool_ids(record, "toolUse") else None
        elif waiting is not None:
            waiting.append(id_of(record))
    return found.union(waiting or ())


def _interleaved(messages: list[MessageRecord]) -> Iterator[Finding]:
    """A turn that goes on after a later turn's answer. Upstream's messages name no turn, so they stay mixed."""
    is_one_open = False
    for before, record in pairwise(messages):
        if _is_prompt(record):
            is_one_open = not _is_answer(before)
        elif is_one_open and _is_answer(before):
            is_one_open = False
            yield Finding("overlapping-turns", id_of(record), "continues a turn into which another one's messages fell")


def _kept_apart(messages: list[MessageRecord]) -> Iterator[Finding]:
    """One of our turns that is stored after a turn that began later. Format 1's are dated by their events."""
    latest: dict[str | None, MessageRecord] = {}  # by agent
    found: set[str] = set()
    for record in messages:
        later = latest.setdefault(record.agent_id, record)
        if record.id.began >= later.id.began:
            latest[record.agent_id] = record
        elif record.id.turn not in found:
            found.add(record.id.turn)
            detail = f"is of a turn that was still under way when that of {id_of(later)} began; both are kept whole"
            yield Finding("overlapping-turns", id_of(record), detail, False, record.agent_id)


def _is_prompt(record: MessageRecord) -> bool:
    return record.message["role"] == "user" and not _tool_ids(record, "toolResult")


def _is_answer(record: MessageRecord) -> bool:
    return record.message["role"] == "assistant" and not _tool_ids(record, "toolUse")


def _out_of_order(messages: list[MessageRecord], log: Log) -> Iterator[tuple[str, str]]:
    asked: set[str] = set()
    early: dict[str, MessageRecord] = {}
    latest: dict[str | None, MessageRecord] = {}  # of each of our turns, and of all that upstream wrote
    for record in messages:
        for tool_id in _tool_ids(record, "toolUse") - asked:
            asked.add(tool_id)
            if tool_id in early:
                yield id_of(record), f"asks for a tool whose result stands before it, in {id_of(early[tool_id])}"
        early |= dict.fromkeys(_tool_ids(record, "toolResult") - asked, record)
        turn = None if is_upstreams(record) else record.id.turn
        before, latest[turn] = latest.get(turn, record), record
        if is_upstreams(record):
            is_early = log.has_dates and record.stored.created_at < before.stored.created_at
        else:
            is_early = record.id < before.id
        if is_early:
            yield id_of(record), f"was said before a message that precedes it, in {id_of(before)}"
    # A clock that is behind dates a message wrongly too, but the agent then claims to be saved before it was created.
    for snapshot in (snapshot for snapshots in log.agents.values() for snapshot in snapshots):
        if is_upstreams(snapshot.record) and snapshot.updated < snapshot.created:
            yield id_of(snapshot.record), "is dated before the agent was created: a host's clock was behind"


def _identity(record: MessageRecord, log: Log) -> str:
    if not is_upstreams(record):
        return str(record.id)
    when = record.stored.created_at if log.has_dates else (record.event["eventTimestamp"], record.id.number)
    return f"{when} {dumps(record.stored.message)}"


def _tool_ids(record: MessageRecord, kind: str) -> set[str]:
    return {block[kind]["toolUseId"] for block in _blocks(record) if kind in block}


def _blocks(record: MessageRecord) -> list[Json]:
    return cast(list[Json], record.stored.to_message()["content"])
