import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from botocore.exceptions import ClientError
from strands.types.exceptions import SessionException


class UnfilteredSessionManager(AgentCoreMemorySessionManager):
    """Restores an agent from one unfiltered read, and raises if that read fails."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._read_lock = threading.RLock()
        super().__init__(*args, **kwargs)

    def initialize(self, agent: Any, **kwargs: Any) -> None:
        # Never with a filter, which could miss the newest state and give an older one.
        with self._one_unfiltered_read():
            super().initialize(agent, **kwargs)

    def initialize_bidi_agent(self, agent: Any, **kwargs: Any) -> None:  # for voice agents, up to Strands 1.55
        with self._one_unfiltered_read():
            super().initialize_bidi_agent(agent, **kwargs)  # type: ignore[misc]

    def read_session(self, session_id: str, **kwargs: Any) -> Any:
        with suppress(ClientError):  # after a miss the SDK tries another actor id, which the role may be denied
            if session := super().read_session(session_id, **kwargs):
                return session
        with self._one_unfiltered_read():
            return super().read_session(session_id, **kwargs)

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> Any:
        if agent := super().read_agent(session_id, agent_id, **kwargs):
            return agent
        with self._one_unfiltered_read():
            return super().read_agent(session_id, agent_id, **kwargs)

    @contextmanager
    def _one_unfiltered_read(self) -> Iterator[None]:
        """Read the session once, and answer the SDK's own reads of it from that."""
        where = {name: getattr(self.config, name) for name in ("memory_id", "actor_id", "session_id")}

        def list_read_events(*ids: str, event_metadata: Any = (), max_results: int = 100, **asked: Any) -> list[Any]:
            asked.update(zip(where, ids, strict=False))
            if asked != where:  # the actor ids under which releases before 1.3.0 kept their state
                return list_events(**asked, max_results=max_results)
            wanted = {rule["left"]["metadataKey"]: rule["right"]["metadataValue"] for rule in event_metadata}
            return [event for event in events if wanted.items() <= event.get("metadata", {}).items()][:max_results]

        with self._read_lock:
            client: Any = self.memory_client
            list_events = client.list_events
            try:
                events = list_events(**where, max_results=10_000)  # the SDK's own limit
            except Exception as error:  # the SDK would log this, and start with no history
                raise SessionException(f"Failed to read the session: {error}") from error
            client.list_events = list_read_events
            try:
                yield
            finally:
                client.list_events = list_events
