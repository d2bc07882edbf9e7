"""The remedies that upstream's threads propose, written as managers from their descriptions, to see what each does."""

import time
from collections.abc import Callable
from typing import Any

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from strands.agent.conversation_manager import NullConversationManager
from strands.types.session import SessionAgent

from ..fixes.voice_transcripts import VoiceSessionManager


class PatchedManager(AgentCoreMemorySessionManager):
    """Issue 564's sketch: an agent whose marker is missed exists, with blank state, if the session has messages."""

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        found = super().read_agent(session_id, agent_id, **kwargs)
        if found or not self.list_messages(session_id, agent_id, limit=1):
            return found
        return SessionAgent(agent_id, {}, NullConversationManager().get_state())


class WorkaroundManager(AgentCoreMemorySessionManager):
    """Issue 564's workaround: an agent that comes up empty is handed whatever an unfiltered read finds."""

    def initialize(self, agent: Any, **kwargs: Any) -> None:
        super().initialize(agent, **kwargs)
        agent.messages = agent.messages or [
            stored.to_message() for stored in self.list_messages(self.session_id, agent.agent_id)
        ]


class RetryingManager(AgentCoreMemorySessionManager):
    """Issue 564's retry: a read that finds nothing is tried again after 1, 2 and 4 seconds."""

    def read_session(self, *args: Any, **kwargs: Any) -> Any:
        return _retried(super().read_session, *args, **kwargs)

    def read_agent(self, *args: Any, **kwargs: Any) -> Any:
        return _retried(super().read_agent, *args, **kwargs)


def _retried(read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    for seconds in (1, 2, 4):
        if found := read(*args, **kwargs):
            return found
        time.sleep(seconds)
    return read(*args, **kwargs)


class WaitingListManager(VoiceSessionManager):
    """The design proposed for issue 716. Unlike the small fix it stores reasoning, and leaves `__exit__` as it is."""

    left_out = ()

    def __exit__(self, *error: Any) -> None:
        AgentCoreMemorySessionManager.__exit__(self, *error)
