"""What the installed release of upstream's manager would restore: its own code, reading a session's events."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any
from unittest import mock

from bedrock_agentcore.memory.client import MemoryClient
from bedrock_agentcore.memory.integrations.strands import session_manager
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig

from ..fake.events import Event
from ..manager.format.messages import Json
from .log import BLANK, Log, Restore, saved_in


class NotRun(Exception):
    """Upstream's manager could not be asked."""


class _Listing:
    """Stands for the boto3 session and for its clients. It lists these events, and stores nothing."""

    region_name = "nowhere"

    def __init__(self, newest_first: list[Json]) -> None:
        self._events = newest_first

    def client(self, *args: Any, **options: Any) -> _Listing:
        return self

    def create_event(self, **params: Any) -> Json:
        return {}

    def list_events(self, actorId: str, **params: Any) -> Json:
        wanted = params.get("filter", {}).get("eventMetadata", [])
        return {"events": [each for each in self._events if actorId == "actor" and Event(each, 0, 0).matches(wanted)]}


def upstream_version() -> str:
    return version("bedrock-agentcore")


def restores(log: Log, agent_ids: Iterable[str]) -> dict[str, Restore]:
    """The calls that Strands makes on a restore, with no filtered read missing."""
    config = AgentCoreMemoryConfig(memory_id="memory", actor_id="actor", session_id="session")
    try:
        # Its MemoryClient would build real clients and look for credentials, only to be given the session's.
        with mock.patch.object(session_manager, "MemoryClient", lambda **_: object.__new__(MemoryClient)):
            make = session_manager.AgentCoreMemorySessionManager
            manager = make(config, boto_session=_Listing(log.events), converter=log.converter)
        return {agent_id: _restore(manager, agent_id) for agent_id in agent_ids}
    except Exception as error:  # its text can quote a message
        raise NotRun(f"it raises {type(error).__name__}") from None


@contextmanager
def quiet() -> Iterator[None]:
    """Upstream's converters log what they cannot parse, text and all."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(level)


def _restore(manager: Any, agent_id: str) -> Restore:
    agent = None if manager._is_new_session else manager.read_agent("session", agent_id)
    if agent is None:
        return Restore([], BLANK)
    saved = saved_in(agent.to_dict())
    listed = manager.list_messages("session", agent_id, offset=saved.offset)
    return Restore([stored.to_message() for stored in listed], saved)
