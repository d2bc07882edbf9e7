"""`agentcore-repro repair`: bring back the state that a damaged session has lost."""

import argparse
from collections.abc import Iterator
from functools import partial

from ..audit import audit
from ..audit.repair import Repair, apply, plan
from ..errors import UsageError
from ..manager.format.codec import dumps
from . import sessions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exits with 1 if damage is left, else with 2 if a session was refused or unreadable, and else with 0."
    )
    sessions.add_arguments(parser)
    parser.add_argument("--apply", action="store_true", help="write; without this, only say what would change")


def main(args: argparse.Namespace) -> int:
    if not args.memory_id:
        raise UsageError("a repair needs --memory-id")
    converter, service, tally = sessions.converter(args), sessions.service(args), sessions.Tally()
    chosen, are_several = sessions.peek(service.sessions(args.actor_id, args.session_id))
    repairs: Iterator[Repair] = (plan(audit(session, converter)) for session in chosen)
    if args.apply:
        repairs = service.side_by_side(partial(apply, service=service), repairs)
    try:
        for repair in repairs:
            is_shown = not are_several or repair.before.verdict in ("damaged", "unreadable")
            tally.add(_outcome(repair), _lines(repair, args.show_text) if is_shown else [])
    finally:
        if are_several:
            tally.print([str(tally)])
    if tally.counts["to repair"]:
        tally.print(["Nothing was written. To repair, add --apply."])
    if tally.counts["to repair"] or tally.counts["still damaged"]:
        return 1
    return 2 if tally.counts["refused"] or tally.counts["unreadable"] else 0


def _outcome(repair: Repair) -> str:
    if repair.refusal:
        return "refused"
    if repair.changes and not repair.is_applied:
        return "to repair"
    if repair.before.verdict == "repaired":
        return "already repaired"
    return "still damaged" if repair.verdict == "damaged" else repair.verdict


def _lines(repair: Repair, show_text: bool) -> Iterator[str]:
    session = repair.before.session
    yield f"Session {session.session_id} of actor {session.actor_id}: {_outcome(repair)}"
    if problem := repair.refusal or repair.before.unreadable:
        yield f"  {problem}"
        return
    for change in repair.changes:
        verb = "wrote" if repair.is_applied else "would write"
        what = f"that brings back {dumps(change.values if show_text else sorted(change.values))}"
        if not change.values:
            what = "that changes no value: none is still lost"
        yield f"  Agent {change.agent_id}: {verb} a state event {what}"
    for line in repair.beyond:
        yield f"  cannot mend {line}"
