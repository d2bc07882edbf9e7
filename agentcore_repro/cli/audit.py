"""`agentcore-repro audit`: check a stored session for damage."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from ..audit import Audit, Session, audit, read_file, read_service
from ..audit.restores import Restore, upstream_version
from ..errors import UsageError
from ..manager.codec import dumps
from ..scenarios.classes import load_class
from ..scenarios.rows import printable

SHOWN = 5  # findings of one kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 0 if healthy, 1 if damaged and 2 if unreadable."
    parser.add_argument("file", nargs="?", help="saved from `aws bedrock-agentcore list-events`; - is standard input")
    parser.add_argument("--memory-id", metavar="ID", help="read from this memory, in place of a file")
    parser.add_argument("--actor-id", metavar="ID", help="needed with --memory-id")
    parser.add_argument("--session-id", metavar="ID", help="default: each of the actor's sessions")
    parser.add_argument("--region", help="default: that of the AWS configuration")
    parser.add_argument("--converter", metavar="MODULE:CLASS", help="the app's own converter, if it has one")
    parser.add_argument("--show-text", action="store_true", help="print the restored messages and state values too")
    parser.add_argument("--json", action="store_true", help="print a line of JSON a session, with every finding")


def main(args: argparse.Namespace) -> int:
    converter = _converter(args.converter) if args.converter else None
    verdicts: Counter[str] = Counter()
    for session in _sessions(args):
        result = audit(session, converter)
        verdicts[result.verdict] += 1
        if args.json:
            print(json.dumps(_as_json(result, args.show_text)))
        else:
            _print(_lines(result, args.show_text))
    if verdicts.total() > 1 and not args.json:
        print(f"{verdicts.total()} sessions: " + ", ".join(f"{count} {name}" for name, count in verdicts.items()))
    return 1 if verdicts["damaged"] else 2 if verdicts["unreadable"] else 0


def _sessions(args: argparse.Namespace) -> Iterable[Session]:
    if bool(args.file) == bool(args.memory_id) or (args.memory_id and not args.actor_id):
        raise UsageError("give either a file, or --memory-id and --actor-id")
    if args.memory_id:
        return read_service(args.memory_id, args.actor_id, args.session_id, args.region)
    sessions = read_file(args.file)
    chosen = [s for s in sessions if args.actor_id in (None, s.actor_id) and args.session_id in (None, s.session_id)]
    if not chosen:
        raise UsageError(f"{args.file} has no events of that actor and session")
    return chosen


def _converter(name: str) -> Any:
    converter = load_class(name)
    if not hasattr(converter, "events_to_messages"):
        raise UsageError(f"{name} is no converter: it has no events_to_messages")
    return converter


def _lines(result: Audit, show_text: bool) -> Iterator[str]:
    session = result.session
    verdict = "healthy, with warnings" if result.verdict == "healthy" and result.findings else result.verdict
    yield f"Session {session.session_id} of actor {session.actor_id}, {len(session.events):,} events: {verdict}"
    if result.unreadable:
        yield f"  {result.unreadable}"
    times = {event["eventId"]: event["eventTimestamp"] for event in session.events}
    seen: Counter[tuple[str, str]] = Counter()
    for finding in result.findings:
        level = "damage" if finding.is_damage else "warning"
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


def _print(lines: Iterable[str]) -> None:
    """Ids and text are the users' own, and the terminal may not have all their characters."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))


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
