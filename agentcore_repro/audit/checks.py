"""The traces that each fault leaves in a log. Each check is one pass, and none puts message text in a finding."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

from ..manager.codec import Json, dumps
from ..manager.records import MessageRecord, Record
from .log import BLANK, Log, Saved, Snapshot, date_in, is_upstreams

_NO_RESULT = [{"text": "Tool was interrupted."}]  # what Strands puts after a tool request that it finds dangling


@dataclass(frozen=True)
class Finding:
    """Damage is proved by the log. A warning is a risk, or a trace that the app itself could have left."""

    kind: str
    event_id: str
    detail: str
    is_damage: bool = True
    agent_id: str | None = None
    good_event_id: str | None = None  # holds the state that was lost here


def findings_in(log: Log) -> list[Finding]:
    checks = (_false_sessions, _agent_states, _mixed_agents, _messages, _foreign, _leftovers, _gaps)
    return [finding for check in checks for finding in check(log)]


def id_of(record: Record) -> str:
    return str(record.event["eventId"])


def _false_sessions(log: Log) -> Iterator[Finding]:
    if not log.markers:
        return
    first, *later = log.markers
    began, oldest = date_in(first), log.records[0]
    # A lone marker can stand mid-log honestly: moved over from the oldest format, or dated by a clock that was ahead.
    time = first.event["eventTimestamp"]
    older = [each.created for each, *_ in log.agents.values() if each.record.event["eventTimestamp"] < time]
    if is_upstreams(first) and oldest is not first and began > min(older, default=oldest.event["eventTimestamp"]):
        yield Finding("false-session", id_of(first), "started anew over older events, whose marker had expired")
    for marker in later:
        if is_upstreams(marker) and date_in(marker) != began:
            yield Finding("false-session", id_of(marker), f"started anew although {id_of(first)} had started it")


def _agent_states(log: Log) -> Iterator[Finding]:
    unanswered = _unanswered(log)
    for agent_id, snapshots in log.agents.items():
        earlier: set[str] = set()
        batch_start = snapshots[0]
        for before, after in pairwise(snapshots):
            earlier.add(_key(before.saved))
            if after.record is before.record and after.created == before.created:
                continue
            if is_upstreams(after.record):
                for kind, detail, is_damage in _between(batch_start, before, after, earlier, unanswered):
                    yield Finding(kind, id_of(after.record), detail, is_damage, agent_id, id_of(before.record))
            if after.created != before.created:
                earlier.clear()  # a counter that starts again passes its old values
            batch_start = after
        if batch_start.saved != (last := snapshots[-1]).saved:
            detail = (
                "holds several snapshots; bedrock-agentcore up to 1.24.1 would restore the first, "
                f"and lose {_loss(last.saved, batch_start.saved)}"
            )
            yield Finding("batched-state", id_of(last.record), detail, False, agent_id)


def _between(
    batch_start: Snapshot, before: Snapshot, after: Snapshot, earlier: set[str], unanswered: set[str]
) -> Iterator[tuple[str, str, bool]]:
    """What went wrong from the last snapshot of one event to the first of the next.

    A restored agent saves itself before it changes, so that first snapshot shows what the restore gave it.
    """
    old, new, source = before.saved, after.saved, id_of(before.record)
    # An answered interrupt, too, leaves the agent as it was before it asked.
    kept = old if source in unanswered else old._replace(is_interrupted=new.is_interrupted)
    if after.created != before.created:
        yield "false-agent", f"created anew, with no history, although {source} holds it", True
        if old not in (new, BLANK):
            yield "reset-state", f"lost {_loss(old, new)}", True
    elif kept != new and batch_start.saved == new:
        yield (
            "batched-state",
            f"went on from the first snapshot in {source}, not the last, and lost {_loss(kept, new)}",
            True,
        )
    elif new.offset < old.offset:
        yield "reset-state", f"went back to an older snapshot, and lost {_loss(kept, new)}", True
    elif kept != new and _key(new) in earlier:
        yield (
            "reset-state",
            f"is as it once was, by a stale read or by the app's doing; it had {_loss(kept, new)}",
            False,
        )


def _unanswered(log: Log) -> set[str]:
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


def _mixed_agents(log: Log) -> Iterator[Finding]:
    firsts = [snapshots[0].record for snapshots in log.agents.values() if is_upstreams(snapshots[0].record)]
    if not any(map(is_upstreams, log.messages)):
        return
    for record in firsts[1:]:
        detail = f"agent {record.owner} shares one history with agent {firsts[0].owner}: upstream's messages name none"
        yield Finding("mixed-agents", id_of(record), detail)


def _messages(log: Log) -> Iterator[Finding]:
    """The same words said twice differ in their time; a write that was sent twice does not."""
    once: dict[str, MessageRecord] = {}
    for record in log.messages:
        if (original := once.setdefault(_identity(record, log), record)) is not record:
            yield Finding("duplicate-message", id_of(record), f"repeats a message of {id_of(original)}")
    for event_id, detail in dict(_out_of_order(list(once.values()), log)).items():
        yield Finding("misordered-message", event_id, detail)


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


def _foreign(log: Log) -> Iterator[Finding]:
    for event in reversed(log.scan.foreign):
        try:
            log.converter.events_to_messages([event])
        except Exception:
            detail = "no session manager wrote it, and upstream's restores no message while it is there"
            yield Finding("foreign-event", event["eventId"], detail)
        else:
            yield Finding("foreign-event", event["eventId"], "no session manager wrote it; both pass over it", False)


def _leftovers(log: Log) -> Iterator[Finding]:
    for event_id in log.scan.leftovers:
        yield Finding("unfinished-redaction", event_id, "was replaced by a redaction, but is still stored")


def _gaps(log: Log) -> Iterator[Finding]:
    if not log.records:
        return
    if not log.markers:
        detail = "the session's start is missing: it has expired, or the dump is cut short"
        if not log.agents:
            detail += ", or a release before 1.3.0 kept its state under other actor ids"
        yield Finding("no-marker", id_of(log.records[0]), detail, False)
    for agent_id, (*_, last) in log.agents.items():
        is_voice = not last.record.note.get("conversation_manager_state")
        if is_voice and is_upstreams(last.record) and not log.messages:
            detail = "a voice agent is stored but no word of its call, as upstream leaves it from Strands 1.57.1 on"
            yield Finding("no-transcript", id_of(last.record), detail, False, agent_id)


def _identity(record: MessageRecord, log: Log) -> str:
    if not is_upstreams(record):
        return str(record.id)
    when = record.stored.created_at if log.has_dates else (record.event["eventTimestamp"], record.id.number)
    return f"{when} {dumps(record.stored.message)}"


def _tool_ids(record: MessageRecord, kind: str) -> set[str]:
    return {block[kind]["toolUseId"] for block in _blocks(record) if kind in block}


def _blocks(record: MessageRecord) -> list[Json]:
    return cast(list[Json], record.stored.to_message()["content"])


def _key(saved: Saved) -> str:
    return json.dumps(saved, sort_keys=True)


def _loss(old: Saved, new: Saved) -> str:
    """Names keys and never values, which can hold what a user said."""
    keys = sorted(key for key in old.state | new.state if old.state.get(key, ...) != new.state.get(key, ...))
    parts = [
        keys and f"the state of {', '.join(map(repr, keys[:5]))}{' and more' * (len(keys) > 5)}",
        old.offset != new.offset and f"the window offset {old.offset}",
        old.is_interrupted != new.is_interrupted
        and f"the {'pending' if old.is_interrupted else 'answer to an'} interrupt",
    ]
    return " and ".join(part for part in parts if part)
