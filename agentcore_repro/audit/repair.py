"""Bringing back the state that damage took: one new event for each agent, and nothing deleted."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..errors import UsageError
from ..manager.format.codec import dumps
from ..manager.format.messages import Json
from ..manager.restore.restore import Restore
from ..manager.restore.values import changed_keys
from ..manager.service.events import TICK
from .log import REPAIR, Log
from .service import Service
from .sources import Session
from .verdict import Audit, audit

_SNAPSHOT = ("agent_id", "state", "conversation_manager_state", "_internal_state", "created_at")


class Change(NamedTuple):
    agent_id: str
    values: Json  # that come back
    event: Json  # CreateEvent's parameters


@dataclass
class Repair:
    before: Audit
    changes: list[Change] = field(default_factory=list)
    beyond: list[str] = field(default_factory=list)  # what it cannot mend
    is_applied: bool = False
    refusal: str | None = None
    verdict: str = ""  # the audit's, once it is applied

    def __repr__(self) -> str:
        """Without any value of the state."""
        keys = {change.agent_id: sorted(change.values) for change in self.changes}
        return f"Repair(keys={keys}, beyond={self.beyond}, is_applied={self.is_applied}, refusal={self.refusal!r})"


def plan(before: Audit) -> Repair:
    """Pure. It is tried on a copy of the events, and refused unless the restore gains just those values."""
    if not before.log or before.verdict != "damaged":
        return Repair(before, verdict=before.verdict)
    log, session = before.log, before.session
    damage = [finding for finding in before.findings if finding.needs_repair]
    agent_ids = [name for name, history in before.histories.items() if any(f.needs_repair for f in history.findings)]
    if not agent_ids and any(finding.kind == "false-session" for finding in damage):
        agent_ids = list(log.agents)[-1:]
    changes = [_change(log, name, before.histories[name].lost, number) for number, name in enumerate(agent_ids, 1)]
    added = [_as_listed(change.event) for change in reversed(changes)]
    after = audit(replace(session, events=added + session.events), log.converter) if changes else before
    beyond = [
        f"{kind}: {detail}" for kind, detail in {f.kind: f.detail for f in after.findings if f.needs_repair}.items()
    ]
    if any(before.histories[name].has_lost_interrupt for name in agent_ids):
        beyond.append("a lost interrupt: it was pending, and its tool never ran")
    if not _only_adds(changes, before, after):
        return Repair(before, [], beyond, refusal="a new state event would not be restored as it is meant")
    return Repair(before, changes, beyond, verdict=after.verdict)


def apply(repair: Repair, service: Service) -> Repair:
    """The service has no conditional write, so the session is read again before it, and after."""
    session = repair.before.session
    if not repair.changes:
        return repair
    try:
        if _ids(service.read(session.actor_id, session.session_id)) != _ids(session):
            return replace(repair, refusal="it changed while it was read; nothing was written. Run this again")
        for change in repair.changes:
            service.add(session, change.event)
        new = _ids(service.read(session.actor_id, session.session_id)) - _ids(session)
    except UsageError as error:
        return replace(repair, refusal=f"{error}. Run this again")
    if len(new) > len(repair.changes):
        return replace(repair, refusal="it changed during the write, and its newer events win. Run this again")
    return replace(repair, is_applied=True)


def _change(log: Log, agent_id: str, lost: Json, number: int) -> Change:
    """The event is dated just after the newest, so whatever another writer stores meanwhile stays the newer."""
    current = Restore(log.scan, agent_id).snapshot or {}
    values = {key: lost[key] for key in changed_keys(current["state"], current["state"] | lost)}
    snapshot = {key: current[key] for key in _SNAPSHOT if key in current}
    updated = max(datetime.now(UTC), log.agents[agent_id][-1].updated)  # this host's clock may be behind
    snapshot |= {"state": current["state"] | values, "updated_at": updated.isoformat(), REPAIR: 1}
    newest = log.events[0]
    event = {
        "eventTimestamp": newest["eventTimestamp"] + number * TICK,
        "payload": [{"blob": dumps(snapshot)}],
        "metadata": log.agents[agent_id][-1].record.event["metadata"],
        # So that a second run writes nothing, even while the list trails the first.
        "clientToken": hashlib.sha256(f"repair {newest['eventId']} {agent_id!a}".encode()).hexdigest(),
    }
    return Change(agent_id, values, event)


def _as_listed(event: Json) -> Json:
    return event | {"eventId": f"{round(event['eventTimestamp'].timestamp() * 1000):019d}#repair"}


def _only_adds(changes: list[Change], before: Audit, after: Audit) -> bool:
    def held(result: Audit, added: dict[str, Json]) -> dict[str, Any]:
        return {
            agent.agent_id: [agent.ours.messages, agent.ours.saved.state | added.get(agent.agent_id, {})]
            for agent in result.agents
        }

    wanted, got = held(before, {change.agent_id: change.values for change in changes}), held(after, {})
    return not after.unreadable and all(got[name] == wanted[name] for name in wanted.keys() & got.keys())


def _ids(session: Session) -> set[str]:
    return {event["eventId"] for event in session.events}
