import json
from typing import Any

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from strands.types.session import SessionAgent


class NewestStateSessionManager(AgentCoreMemorySessionManager):
    """Restores the newest state of a batch, not the first."""

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        first = super().read_agent(session_id, agent_id, **kwargs)
        if not first or not hasattr(self.config, "batch_size"):  # releases before 1.3.0 have no batches
            return first
        wanted: list[Any] = [
            {"left": {"metadataKey": key}, "operator": "EQUALS_TO", "right": {"metadataValue": {"stringValue": value}}}
            for key, value in [("stateType", "AGENT"), ("agentId", agent_id)]
        ]
        where = self.config.memory_id, self.config.actor_id, session_id
        events = self.memory_client.list_events(*where, event_metadata=wanted, max_results=1)
        saved = [SessionAgent.from_dict(json.loads(item["blob"])) for event in events for item in event["payload"]]
        # By time, since up to 1.24.1 a failed flush puts its states back behind newer ones.
        return max([*reversed(saved), first], key=lambda state: state.updated_at)
