"""The steps that go beyond turns and restarts: seeding, extraction, the reading API and orchestrators."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from strands.types.session import Session, SessionAgent, SessionMessage, SessionType

from . import agents, checks, differences, model, stored
from .differences import Difference, Kind
from .managers import NAMESPACE, Unsupported
from .player import Player, raised
from .stage import Refused, requests_of
from .steps import DeleteSession, Extractable, Foreign, Orchestrate, ReadBack, Remember, Stored, text_of


def seed(step: Stored, player: Player) -> None:
    if version("bedrock-agentcore").startswith(("0.", "1.0.", "1.1.", "1.2.")) and not step.oldest_format:
        raise Unsupported("this release cannot read the format of 1.3.0")
    player.close_manager()
    twins = player.twins_of("default")
    events = list(_upstream_events(twins.twin, player.stage.session_id, step))
    start = time.time() - 60
    for index, event in enumerate(events):
        player.stage.create_event(**event, eventTimestamp=start + index / 1000)
    twins.acknowledge()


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


def write_foreign_event(step: Foreign, player: Player) -> None:
    player.has_foreign_events = True
    item = {"blob": step.text} if step.as_blob else {"conversational": {"content": {"text": step.text}, "role": "USER"}}
    with suppress(Refused):  # an outage hits other programs too
        player.stage.create_event(payload=[item], eventTimestamp=time.time())


def remember(step: Remember, player: Player) -> None:
    player.fake.add_record(step.text, NAMESPACE.format(actorId=player.stage.actor_id))
    player.records.append(step.text)


def look_for_extraction(step: Extractable, player: Player) -> None:
    text = text_of(step.text)
    found_as = stored.extracted_as(player.stage.events(), requests_of(player.stage), text)
    said_as = stored.said_as(player.said(), text)
    player.report(checks.extracted_as_said(text, said_as if step.role in said_as else [step.role], found_as))


def read_back(step: ReadBack, player: Player) -> None:
    said = [versions[-1] for _, versions in sorted(player.twins_of("default").said.items())]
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
            found = agents.view([each.to_message() for each in read()])
        except Exception as error:
            player.report([replace(raised(error), words=f"{name} raised {type(error).__name__}")])
        else:
            player.report(differences.between(found, expected, f"{name} gave "))


def delete_session(step: DeleteSession, player: Player) -> None:
    try:
        player.open_manager().delete_session(player.stage.session_id)
    except Exception as error:
        player.judge(error)
    player.close_manager()
    if left := player.stage.events():
        player.report([Difference(Kind.CONTRACT, f"delete_session left {len(left)} events")])
    player.twins.clear()


def orchestrate(step: Orchestrate, player: Player) -> None:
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
        words = f"the {step.kind} did not resume: it ended with {found}, expected {expected}"
        player.report([Difference(Kind.STATE, words)])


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
