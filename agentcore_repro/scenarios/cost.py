"""What a manager adds to one request: a new manager, a restore, a turn that changes the state, and `close()`."""

import asyncio
import gc
import time
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from statistics import median
from typing import Any

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from strands import Agent

from ..fake import FakeMemory, Latency
from ..fake.loopback import on_loopback
from . import agents, model
from .managers import load
from .steps import Image

ROUND_TRIP, MODEL_CALL = 0.03, 0.1  # seconds


@dataclass(frozen=True)
class Workload:
    tool_calls: int = 0
    batch_size: int = 1
    async_mode: bool = False
    shares_session: bool = True  # one boto3 session for all requests
    attachment: int = 0  # bytes, in the request's prompt
    is_cached: bool = False  # the agent is kept from its last turn, so the request is only the turn
    catch_up: bool = True  # for the fixed manager


class StoredSession:
    """A session of some length that the manager itself has written, on a fake."""

    def __init__(self, fake: FakeMemory, manager: str, length: int, session_id: str = "session") -> None:
        self.fake, self._class, self._boto = fake, load(manager), fake.boto_session()
        self._where: dict[str, Any] = {"memory_id": fake.memory_id, "actor_id": "actor", "session_id": session_id}
        with self.new_manager(Workload()) as writer:
            agent = Agent(model=model.ScriptedModel(), session_manager=writer)
            for index in range(length):  # the calls that Strands' hooks make, without the model's time
                text = f"Message {index}, of about the length of a short question or answer."
                agent.messages.append({"role": "assistant" if index % 2 else "user", "content": [{"text": text}]})
                writer.append_message(agent.messages[-1], agent)
                if index % 2:
                    _change_state(agent)
                    agent.conversation_manager.apply_management(agent)
                    writer.sync_agent(agent)
        self._window = agent.messages
        self._uncounted = 0  # the requests that came before the one that is timed

    def new_manager(self, workload: Workload) -> Any:
        config = AgentCoreMemoryConfig(**self._where, batch_size=workload.batch_size, async_mode=workload.async_mode)
        options = {} if workload.catch_up else {"catch_up": False}
        return self._class(config, self.fake.region, self._boto if workload.shares_session else None, **options)

    def new_agent(self, manager: Any) -> Any:
        """Without a manager, it is handed the window that one would restore."""
        messages = None if manager else deepcopy(self._window)
        scripted = model.ScriptedModel(MODEL_CALL)
        return Agent(scripted, messages, list(model.tools()), callback_handler=None, session_manager=manager)

    def time_request(self, workload: Workload, with_manager: bool) -> float:
        gc.collect()
        start = time.perf_counter()
        manager = self.new_manager(workload) if with_manager else None
        agent = self.new_agent(manager)
        if workload.is_cached:
            _take_turn(agent, workload)
            self._uncounted = len(self.fake.requests)
            start = time.perf_counter()
        _take_turn(agent, workload)
        if manager:
            manager.close()
        return time.perf_counter() - start

    def cost(self, workload: Workload) -> dict[str, float]:
        """Of one request, whose events are then deleted so that the next finds the same session."""
        bare = self.time_request(workload, with_manager=False)
        self.fake.requests.clear()
        self._uncounted = 0
        self.fake.inject(latency := Latency(ROUND_TRIP))
        added = self.time_request(workload, with_manager=True) - bare
        self.fake.heal(latency)
        requests = self.fake.requests[self._uncounted :]
        client = self._boto.client("bedrock-agentcore")
        for event in [
            request.response["event"] for request in self.fake.requests if request.operation == "CreateEvent"
        ]:
            client.delete_event(**{key: event[key] for key in ("memoryId", "actorId", "sessionId", "eventId")})
        return {
            "added_seconds": added,
            "reads": sum(request.operation != "CreateEvent" for request in requests),
            "writes": sum(request.operation == "CreateEvent" for request in requests),
            "events_returned": sum(len(request.response.get("events", [])) for request in requests),
            "bytes": sum(request.sent_bytes + request.received_bytes for request in requests),
        }


def _take_turn(agent: Any, workload: Workload) -> None:
    prompt = agents.prompt_of(("A question.", Image(workload.attachment)) if workload.attachment else "A question.")
    name = f"turn{agent.state.get('turns')}"
    agent.model.script.extend(model.script(name, ("lookup",) * workload.tool_calls, "An answer."))
    _change_state(agent)
    if workload.async_mode:
        asyncio.run(agent.invoke_async(prompt))
    else:
        agent(prompt)


def _change_state(agent: Any) -> None:
    agent.state.set("turns", (agent.state.get("turns") or 0) + 1)


def measure(
    lengths: Iterable[int] = (10, 100, 1000),
    managers: Iterable[str] = ("upstream", "fixed"),
    repeats: int = 3,
    **workload: Any,
) -> list[dict[str, Any]]:
    """One row for each manager and number of stored messages: medians, the managers taking turns."""
    request, names, rows = Workload(**workload), list(managers), []
    for length in lengths:
        fake = FakeMemory()
        # An entered fake makes new boto3 sessions cheap, which would hide what they cost a manager.
        with fake if request.shares_session else on_loopback(fake):
            sessions = {name: StoredSession(fake, name, length, f"session-{i}") for i, name in enumerate(names)}
            runs = [{name: session.cost(request) for name, session in sessions.items()} for _ in range(repeats)]
        for name in names:
            figures = {key: median(run[name][key] for run in runs) for key in runs[0][name]}
            rows.append({"manager": name, "stored_messages": length, **vars(request), **figures})
    return rows
