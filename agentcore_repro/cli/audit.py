"""`agentcore-repro audit`: check a stored session for damage."""

import argparse
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from ..audit import Audit, Session, audit, read_file
from ..audit.log import Restore
from ..audit.upstream import upstream_version
from ..errors import UsageError
from ..manager.format.codec import dumps
from . import sessions

SHOWN = 5  # findings of one kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 if a session is damaged, else with 2 if one is unreadable, and else with 0."
    parser.add_argument("file", nargs="?", help="saved from `aws bedrock-agentcore list-events`; - is standard input")
    sessions.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print a line of JSON for every session, with all findings")


def main(args: argparse.Namespace) -> int:
    converter, tally = sessions.converter(args), sessions.Tally()
    chosen, are_several = sessions.peek(_sessions(args))
    try:
        for session in chosen:
            result, lines = audit(session, converter), []
            if args.json:
                lines = [json.dumps(_as_json(result, args.show_text))]
            elif not are_several or result.verdict in ("damaged", "unreadable"):
                lines = list(_lines(result, args.show_text))
            tally.add(_verdict(result), lines)
    finally:  # what was found stands, also after Ctrl-C
        if are_several and not args.json:
            tally.print([str(tally)])
    return 1 if tally.counts["damaged"] else 2 if tally.counts["unreadable"] else 0


def _sessions(args: argparse.Namespace) -> Iterable[Session]:
    if bool(args.file) == bool(args.memory_id):
        raise UsageError("give either a file or --memory-id")
    if args.memory_id:
        return sessions.service(args).sessions(args.actor_id, args.session_id)
    found = read_file(args.file)
    chosen = [s for s in found if args.actor_id in (None, s.actor_id) and args.session_id in (None, s.session_id)]
    if not chosen:
        raise UsageError(f"{args.file} has no events of that actor and session")
    return chosen


def _verdict(result: Audit) -> str:
    return "healthy with warnings" if result.verdict == "healthy" and result.findings else result.verdict


def _lines(result: Audit, show_text: bool) -> Iterator[str]:
    session = result.session
    size = "" if session.problem else f", {len(session.events):,} events"
    yield f"Session {session.session_id} of actor {session.actor_id}{size}: {_verdict(result)}"
    if result.unreadable:
        yield f"  {result.unreadable}"
    times = {event["eventId"]: event["eventTimestamp"] for event in session.events}
    seen: Counter[tuple[str, str]] = Counter()
    for finding in result.findings:
        level = finding.level
        seen[level, finding.kind] += 1
        if seen[level, finding.kind] <= SHOWN:
            agent = f", agent {finding.agent_id}" if finding.agent_id else ""
            yield f"  {level}: {finding.kind} at {times[finding.event_id]:%F %T} UTC, event {finding.event_id}{agent}"
            yield f"    {finding.detail}"
    for (level, kind), count in seen.items():
        if count > SHOWN:
            yield f"  {level}: {count - SHOWN:,} more {kind}; --json lists all"
    for each in result.agents:
        yield f"  Agent {each.agent_id}"
        yield f"    last good state: event {each.last_good_event_id}" if each.last_good_event_id else "    no state"
        for name, restore in ((f"upstream {upstream_version()}", each.upstream), ("FixedSessionManager", each.ours)):
            if restore is None:
                yield f"    {name} could not be asked: {result.upstream_not_run}"
                continue
            state, offset, is_interrupted = restore.saved
            yield (
                f"    {name} would restore {len(restore.messages)} messages, window offset {offset}, "
                + (f"state {dumps(state)}" if show_text else f"state keys {dumps(sorted(state))}")
                + (", a pending interrupt" if is_interrupted else "")
            )
            if show_text:
                for message in restore.messages:
                    yield f"      {message['role']}: {' '.join(map(_block, message['content']))}"
    yield ""


def _block(block: dict[str, Any]) -> str:
    return str(block["text"]) if "text" in block else f"[{', '.join(block)}]"


def _as_json(result: Audit, show_text: bool) -> dict[str, Any]:
    def restored(restore: Restore | None) -> dict[str, Any] | None:
        if restore is None:
            return None
        state, offset, is_interrupted = restore.saved
        text = json.loads(dumps({"state": state, "messages": restore.messages})) if show_text else {}
        counts = {"message_count": len(restore.messages), "offset": offset, "is_interrupted": is_interrupted}
        return {**counts, "state_keys": sorted(state), **text}

    return {
        "actor_id": result.session.actor_id,
        "session_id": result.session.session_id,
        "events": len(result.session.events),
        "verdict": result.verdict,
        "unreadable": result.unreadable,
        "upstream_version": upstream_version(),
        "findings": [asdict(finding) for finding in result.findings],
        "agents": [
            {**vars(agent), "ours": restored(agent.ours), "upstream": restored(agent.upstream)}
            for agent in result.agents
        ],
    }
