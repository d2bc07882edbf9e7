"""One session's audit: its findings, and for each agent its restores and its last good state."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from strands.types.exceptions import SessionException

from ..manager.format.codec import MALFORMED
from ..manager.restore import restore
from . import checks, messages, upstream
from .findings import Finding
from .log import BLANK, Log, Restore, id_of, saved_in
from .sources import Session
from .states import StateHistory

MAX_AGENTS = 10  # each restore is a pass over the log, and an app that makes up agent ids has thousands
UNMANAGED = "not a Strands session"


@dataclass
class AgentAudit:
    agent_id: str
    last_good_event_id: str | None
    ours: Restore = field(repr=False)
    upstream: Restore | None = field(repr=False)


@dataclass
class Audit:
    session: Session = field(repr=False)
    findings: list[Finding] = field(default_factory=list)  # oldest first
    agents: list[AgentAudit] = field(default_factory=list)
    unreadable: str | None = None  # why
    upstream_not_run: str | None = None  # why
    log: Log | None = field(default=None, repr=False)
    histories: dict[str, StateHistory] = field(default_factory=dict, repr=False)  # by agent

    @property
    def verdict(self) -> str:
        if self.unreadable:
            return "unreadable"
        if self.log and not self.log.records:
            return UNMANAGED
        if any(finding.needs_repair for finding in self.findings):
            return "damaged"
        return "repaired" if any(finding.is_repaired for finding in self.findings) else "healthy"


def audit(session: Session, converter: Any = None) -> Audit:
    """Examine a session. `converter` is needed only if the app has one of its own."""
    if session.problem:
        return Audit(session, unreadable=session.problem)
    try:
        with upstream.quiet():
            return _audit(session, Log(session.events, converter))
    except SessionException as error:
        return Audit(session, unreadable=f"{error} (--converter names a converter)")
    except (*MALFORMED, ArithmeticError, RuntimeError) as error:
        return Audit(session, unreadable=f"a manager's record in it is malformed ({type(error).__name__})")


def _audit(session: Session, log: Log) -> Audit:
    if log.has_damaged_snapshot:
        return Audit(session, unreadable="a state event in it is malformed, and a restore passes over it")
    result = Audit(session, log=log)
    if not log.records:
        return result
    unanswered = messages.unanswered(log)
    result.histories = {name: StateHistory(snapshots, unanswered) for name, snapshots in log.agents.items()}
    result.findings = checks.findings_in(log) + [f for history in result.histories.values() for f in history.findings]
    _add_restores(result, log)
    result.findings += _wrong_restores(result.agents, log)
    age = {event["eventId"]: index for index, event in enumerate(session.events)}
    result.findings.sort(key=lambda finding: -age[finding.event_id])
    # A false start does its harm through the agents, so it is repaired with them.
    repairs = [age[event_id] for history in result.histories.values() for event_id in history.repairs]
    for index, finding in enumerate(result.findings):
        if finding.kind == "false-session" and repairs and min(repairs) < age[finding.event_id]:
            result.findings[index] = replace(finding, is_repaired=True)
    return result


def _add_restores(result: Audit, log: Log) -> None:
    newest = sorted(log.agents, key=lambda name: log.agents[name][-1].record.event["eventTimestamp"], reverse=True)
    named = [record.agent_id for record in reversed(log.messages) if record.agent_id]
    agent_ids = list(dict.fromkeys(newest + named))[:MAX_AGENTS] or ["default"]
    try:
        upstreams = upstream.restores(log, agent_ids)
    except upstream.NotRun as reason:
        upstreams, result.upstream_not_run = {}, str(reason)
    for name in agent_ids:
        good = [f.good_event_id for f in result.findings if f.agent_id == name and f.needs_repair]
        good += [id_of(snapshot.record) for snapshot in log.agents.get(name, [])[-1:]]
        found = restore.Restore(log.scan, name)
        ours = Restore(
            [entry.message for entry in found.history], saved_in(found.snapshot) if found.snapshot else BLANK
        )
        result.agents.append(AgentAudit(name, next(iter(good), None), ours, upstreams.get(name)))


def _wrong_restores(agents: list[AgentAudit], log: Log) -> Iterator[Finding]:
    """Damage where upstream's manager reads next. Elsewhere it matters only to a rollback."""
    for agent in agents:
        ours, theirs = agent.ours, agent.upstream
        if theirs and (len(theirs.messages), theirs.saved) != (len(ours.messages), ours.saved):
            detail = f"upstream's manager would now restore {len(theirs.messages)} messages for {len(ours.messages)}"
            if theirs.saved != ours.saved:
                detail += ", and not the newest state"
            is_next = log.is_upstreams_next and bool(log.agents)
            yield Finding("wrong-restore", id_of(log.records[-1]), detail, is_next, agent.agent_id)
