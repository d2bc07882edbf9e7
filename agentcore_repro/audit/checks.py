"""The traces that faults leave in a session as a whole. Each check is one pass, and none quotes a message."""

from collections.abc import Iterator

from . import messages
from .findings import Finding
from .log import Log, date_in, id_of, is_upstreams


def findings_in(log: Log) -> list[Finding]:
    checks = (_false_sessions, _mixed_agents, messages.findings_in, _foreign, _leftovers, _gaps)
    return [finding for check in checks for finding in check(log)]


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


def _mixed_agents(log: Log) -> Iterator[Finding]:
    firsts = [snapshots[0].record for snapshots in log.agents.values() if is_upstreams(snapshots[0].record)]
    if not any(map(is_upstreams, log.messages)):
        return
    for record in firsts[1:]:
        detail = f"agent {record.owner} shares one history with agent {firsts[0].owner}: upstream's messages name none"
        yield Finding("mixed-agents", id_of(record), detail)


def _foreign(log: Log) -> Iterator[Finding]:
    for event in reversed(log.scan.foreign):
        try:
            log.converter.events_to_messages([event])
        except Exception:
            detail = "no session manager wrote it, and upstream's restores no message while it is there"
            yield Finding("foreign-event", event["eventId"], detail, log.is_upstreams_next)
        else:
            yield Finding("foreign-event", event["eventId"], "no session manager wrote it; both pass over it", False)


def _leftovers(log: Log) -> Iterator[Finding]:
    for event_id in log.scan.leftovers:
        yield Finding("unfinished-redaction", event_id, "was replaced by a redaction, but is still stored")


def _gaps(log: Log) -> Iterator[Finding]:
    if not log.markers:
        detail = "the session's start is missing: it has expired, or the dump is cut short"
        if not log.agents:
            detail += ", or a release before 1.3.0 kept its state under other actor ids"
        yield Finding("no-marker", id_of(log.records[0]), detail, False)
    for agent_id, (*_, last) in log.agents.items():
        if log.is_voice(agent_id) and is_upstreams(last.record) and not log.messages:
            detail = "a voice agent is stored but no word of its call, as upstream leaves it from Strands 1.57.1 on"
            yield Finding("no-transcript", id_of(last.record), detail, False, agent_id)
