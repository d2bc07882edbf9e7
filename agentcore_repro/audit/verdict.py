"""One session's audit: its findings, and for each agent its restores and its last good state."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from strands.types.exceptions import SessionException

from .checks import Finding, findings_in, id_of
from .log import Log, is_upstreams
from .restores import NotRun, Restore, by_ours, by_upstream
from .sources import Session

MAX_AGENTS = 10  # each restore is a pass over the log, and an app that makes up agent ids has thousands


@dataclass
class AgentAudit:
    agent_id: str
    last_good_event_id: str | None
    ours: Restore
    upstream: Restore | None


@dataclass
class Audit:
    session: Session = field(repr=False)
    findings: list[Finding] = field(default_factory=list)  # oldest first
    agents: list[AgentAudit] = field(default_factory=list)
    unreadable: str | None = None  # why
    upstream_not_run: str | None = None  # why
    log: Log | None = field(default=None, repr=False)

    @property
    def verdict(self) -> str:
        if self.unreadable:
            return "unreadable"
        return "damaged" if any(finding.is_damage for finding in self.findings) else "healthy"


def audit(session: Session, converter: Any = None) -> Audit:
    """Examine a session. `converter` is needed only if the app has one of its own."""
    try:
        with _quiet():
            return _audit(session, Log(session.events, converter))
    except SessionException as error:
        return Audit(session, unreadable=f"{error} (--converter names a converter)")
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        return Audit(session, unreadable=f"a manager's record in it is malformed ({type(error).__name__})")


def _audit(session: Session, log: Log) -> Audit:
    result = Audit(session, findings_in(log), log=log)
    newest = sorted(log.agents, key=lambda name: log.agents[name][-1].record.event["eventTimestamp"], reverse=True)
    named = [record.agent_id for record in reversed(log.messages) if record.agent_id]
    agent_ids = list(dict.fromkeys(newest + named))[:MAX_AGENTS] or ["default"]
    try:
        upstream = by_upstream(log, agent_ids)
    except NotRun as reason:
        upstream, result.upstream_not_run = {}, str(reason)
    for name in agent_ids:
        good = [f.good_event_id for f in result.findings if f.agent_id == name and f.is_damage]
        good += [id_of(snapshot.record) for snapshot in log.agents.get(name, [])[-1:]]
        result.agents.append(AgentAudit(name, next(iter(good), None), by_ours(log, name), upstream.get(name)))
    result.findings += _wrong_restores(result.agents, log)
    age = {event["eventId"]: index for index, event in enumerate(session.events)}
    result.findings.sort(key=lambda finding: -age[finding.event_id])
    return result


def _wrong_restores(agents: list[AgentAudit], log: Log) -> Iterator[Finding]:
    """Damage where upstream's manager wrote last and so reads next. Elsewhere it matters only to a rollback."""
    for agent in agents:
        ours, upstream = agent.ours, agent.upstream
        if upstream and (len(upstream.messages), upstream.saved) != (len(ours.messages), ours.saved):
            is_next = is_upstreams(log.records[-1]) and bool(log.agents)
            what = f"{len(upstream.messages)} messages for {len(ours.messages)}"
            what += ", and not the newest state" * (upstream.saved != ours.saved)
            detail = f"upstream's manager would now restore {what}"
            yield Finding("wrong-restore", id_of(log.records[-1]), detail, is_next, agent.agent_id)


@contextmanager
def _quiet() -> Iterator[None]:
    """Upstream's converters log what they cannot parse, text and all."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(level)
