"""What each manager would give an agent now. Upstream's answer comes from its installed code, on a copy."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig

from ..fake import FakeMemory
from ..manager.codec import Json
from ..manager.records import AGENT_ID, STATE_TYPE
from ..manager.restore import Restore as Restored
from ..scenarios import managers
from .log import BLANK, Log, Saved, saved_in


@dataclass(frozen=True)
class Restore:
    """The stored messages in the agent's window, before tool calls are repaired."""

    messages: list[Any]
    saved: Saved


class NotRun(Exception):
    """Upstream's manager could not be asked."""


def upstream_version() -> str:
    return version("bedrock-agentcore")


def by_ours(log: Log, agent_id: str) -> Restore:
    restored = Restored(log.scan, agent_id)
    saved = saved_in(restored.snapshot) if restored.snapshot else BLANK
    return Restore([entry.message for entry in restored.window], saved)


def by_upstream(log: Log, agent_ids: Iterable[str]) -> dict[str, Restore]:
    """The calls that Strands makes on a restore, with no filtered read missing."""
    fake = _copy(log.events)
    config = AgentCoreMemoryConfig(memory_id=fake.memory_id, actor_id="actor", session_id="session")
    try:
        with fake:  # up to 1.24.1 it builds clients of its own, which would go looking for credentials
            manager = managers.load("upstream")(config, fake.region, fake.boto_session(), converter=log.converter)
            return {agent_id: _restore(manager, agent_id) for agent_id in agent_ids}
    except Exception as error:  # its text can quote a message
        raise NotRun(f"it raises {type(error).__name__}") from None


def _restore(manager: Any, agent_id: str) -> Restore:
    agent = None if manager._is_new_session else manager.read_agent("session", agent_id)
    if agent is None:
        return Restore([], BLANK)
    saved = saved_in(agent.to_dict())
    listed = manager.list_messages("session", agent_id, offset=saved.offset)
    return Restore([stored.to_message() for stored in listed], saved)


def _copy(newest_first: list[Json]) -> FakeMemory:
    """Each event gets a time of its own, so that ties keep their order. Upstream reads no times."""
    fake = FakeMemory()
    fake.recording = False
    for time, event in enumerate(reversed(newest_first)):
        metadata = {key: value for key, value in event.get("metadata", {}).items() if key in (STATE_TYPE, AGENT_ID)}
        params = {"actorId": "actor", "sessionId": "session", "eventTimestamp": time, "metadata": metadata}
        body = json.dumps(params | {"payload": [item for item in event["payload"] if item]}).encode()
        if fake.answer("POST", f"/memories/{fake.memory_id}/events", body).status != 201:
            raise NotRun(f"event {event['eventId']} breaks the service's limits")
    return fake
