"""The steps that go beyond turns and restarts: seeding, other writers, the reading API, orchestrators, voice."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import singledispatch
from typing import Any

from strands.types.session import Session, SessionAgent, SessionMessage, SessionType

from . import agents, checker, model, voice, writers
from .managers import NAMESPACE, Unsupported
from .player import Player
from .stage import Refused
from .steps import (
    Call,
    DeleteSession,
    Extractable,
    Foreign,
    Orchestrate,
    Overlap,
    ReadBack,
    Remember,
    Step,
    Stored,
    UpstreamSays,
    text_of,
)


@singledispatch
def perform(step: Step, player: Player) -> None:
    raise TypeError(f"{step!r} is not a step")


@perform.register
def _call(step: Call, player: Player) -> None:
    voice.play_call(step, player)


perform.register(Overlap, writers.overlap)
perform.register(UpstreamSays, writers.upstream_says)


@perform.register
def _stored(step: Stored, player: Player) -> None:
    pair = player.pair("default")
    events = list(_upstream_events(pair.twin, player.stage.session_id, step))
    start = time.time() - 60
    for index, event in enumerate(events):
        player.stage.create_event(**event, eventTimestamp=start + index / 1000)
    player.restart()


def _upstream_events(twin: Any, session_id: str, step: Stored) -> Iterator[dict[str, Any]]:
    """Bring the twin through the turns, without a model, and give what upstream stores for them at batch size 1."""

    def state(kind: str, owner: str, data: dict[str, Any], **metadata: str) -> dict[str, Any]:
        labels = {key: {"stringValue": value} for key, value in {"stateType": kind, **metadata}.items()}
        where = {"actorId": f"{kind.lower()}_{owner}"} if step.oldest_format else {"metadata": labels}
        return {"payload": [{"blob": json.dumps(data)}], **where}

    session = Session(session_id, SessionType.AGENT)
    born = {"created_at": session.created_at}
    yield state("SESSION", session_id, session.to_dict())
    for turn in range(step.turns):
        for role in ("user", "assistant"):
            twin.messages.append({"role": role, "content": [{"text": f"earlier {role} {turn}."}]})
            text = json.dumps(vars(SessionMessage(twin.messages[-1], 0)))
            yield {"payload": [{"conversational": {"content": {"text": text}, "role": role.upper()}}]}
        twin.state.set("model_calls", turn + 1)
        twin.conversation_manager.apply_management(twin)
        yield state("AGENT", "default", vars(SessionAgent.from_agent(twin)) | born, agentId="default")


@perform.register
def _foreign(step: Foreign, player: Player) -> None:
    player.has_foreign_events = True
    payload = [{"conversational": {"content": {"text": step.text}, "role": "USER"}}]
    with suppress(Refused):  # an outage hits other programs too
        player.stage.create_event(payload=payload, eventTimestamp=time.time())


@perform.register
def _remember(step: Remember, player: Player) -> None:
    player.fake.add_record(step.text, NAMESPACE.format(actorId=player.stage.actor_id))
    player.records.append(step.text)


@perform.register
def _extractable(step: Extractable, player: Player) -> None:
    if not checker.holds(player.stage.events(), text_of(step.text), "conversational"):
        player.report("text that fits a conversational item is in none, so it is never extracted")


@perform.register
def _read_back(step: ReadBack, player: Player) -> None:
    said = [versions[-1] for _, versions in sorted(player.pair("default").said.items())]
    manager, session_id = player.open_manager(), player.stage.session_id
    reads = {
        f"list_messages(limit={step.limit}, offset={step.offset})": (
            lambda: manager.list_messages(session_id, "default", limit=step.limit, offset=step.offset),
            said[step.offset :][: step.limit],
        ),
        f"read_message({step.offset})": (
            lambda: filter(None, [manager.read_message(session_id, "default", step.offset)]),
            said[step.offset :][:1],
        ),
    }
    for name, (read, expected) in reads.items():
        try:
            found = agents.view([stored.to_message() for stored in read()])
        except Exception as error:
            player.report(f"{name} raised {type(error).__name__}")
        else:
            player.report(*(f"{name} gave {text}" for text in checker.message_differences(found, expected)))


@perform.register
def _delete_session(step: DeleteSession, player: Player) -> None:
    try:
        player.open_manager().delete_session(player.stage.session_id)
    except Exception as error:
        player.judge(error)
    player.close_manager()
    if left := player.stage.events():
        player.report(f"delete_session left {len(left)} events")
    player.pairs.clear()


@perform.register
def _orchestrate(step: Orchestrate, player: Player) -> None:
    twin, _ = _orchestrator(step.kind, player, None)
    if not hasattr(twin, "_interrupt_state"):
        raise Unsupported("this release cannot interrupt an orchestrator")
    answers = agents.approvals(tuple(interrupt.id for interrupt in twin("the task").interrupts))
    expected = _summary(twin(answers))
    try:
        _orchestrator(step.kind, player, player.open_manager())[0]("the task")
        player.close_manager()
        resumed, first = _orchestrator(step.kind, player, player.open_manager(), is_resumed=True)
        found = _summary(resumed(answers))
    except Exception as error:
        player.judge(error)
        return
    if found != expected or first.model.sent:
        player.report(f"the {step.kind} did not resume: it ended with {found}, expected {expected}")


def _orchestrator(kind: str, player: Player, manager: Any, is_resumed: bool = False) -> tuple[Any, Any]:
    from strands.multiagent import GraphBuilder, Swarm

    first, second = (agents.new_agent(replace(player.scenario, count=False), name) for name in ("first", "second"))
    handoff = model.Reply(calls=(("handoff_to_agent", "handoff"),), input={"agent_name": "second", "message": "yours"})
    first.model.script.extend([handoff] if kind == "swarm" else [])
    second.model.script.extend(model.script("second", () if is_resumed else ("approve",), "done"))
    if kind == "swarm":
        return Swarm([first, second], **({"session_manager": manager} if manager else {})), first
    builder = GraphBuilder()
    builder.add_edge(builder.add_node(first, "first"), builder.add_node(second, "second"))
    if manager:
        builder.set_session_manager(manager)
    return builder.build(), first


def _summary(result: Any) -> str:
    answers = {name: str(node.result).strip() for name, node in sorted(result.results.items())}
    return f"{result.status.value} {answers}"
