"""The two remedies that the lost-history report proposes, as managers, to show what they leave broken."""

from typing import Any

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from strands.agent.conversation_manager import NullConversationManager
from strands.types.session import SessionAgent


class PatchedManager(AgentCoreMemorySessionManager):
    """Its patch sketch: an agent whose marker is missed exists, with blank state, if the session has messages."""

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        found = super().read_agent(session_id, agent_id, **kwargs)
        if found or not self.list_messages(session_id, agent_id, limit=1):
            return found
        return SessionAgent(agent_id, {}, NullConversationManager().get_state())


class WorkaroundManager(AgentCoreMemorySessionManager):
    """Its workaround: an agent that comes up empty is handed whatever an unfiltered read finds."""

    def initialize(self, agent: Any, **kwargs: Any) -> None:
        super().initialize(agent, **kwargs)
        agent.messages = agent.messages or [
            stored.to_message() for stored in self.list_messages(self.session_id, agent.agent_id)
        ]
