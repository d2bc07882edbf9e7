import json
from typing import Any

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from botocore.exceptions import ClientError
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent


class UnfilteredSessionManager(AgentCoreMemorySessionManager):
    """Finds a session's markers with unfiltered reads."""

    def read_session(self, session_id: str, **kwargs: Any) -> Session | None:
        failure = None
        try:
            if session := super().read_session(session_id, **kwargs):  # it never changes, so a hit is right
                return session
        except ClientError as error:  # after a miss the SDK tries another actor id, which the role may be denied
            failure = error
        if marker := self._newest_marker(session_id, stateType="SESSION"):
            return Session.from_dict(marker)
        if failure:
            raise failure
        return None

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        # Unfiltered first: a filtered read could miss the newest state and give an older one.
        if marker := self._newest_marker(session_id, stateType="AGENT", agentId=agent_id):
            if hasattr(self, "_agent_created_at_cache"):  # from 1.4.2 on
                self._agent_created_at_cache[agent_id] = marker["created_at"]
            return SessionAgent.from_dict(marker)
        return super().read_agent(session_id, agent_id, **kwargs)  # it also knows the format before 1.3.0

    def _newest_marker(self, session_id: str, **labels: str) -> dict[str, Any] | None:
        if session_id != self.config.session_id:
            return None
        where = {"memoryId": self.config.memory_id, "actorId": self.config.actor_id, "sessionId": session_id}
        pages = self.memory_client.gmdp_client.get_paginator("list_events")
        try:
            for event in pages.paginate(**where, includePayloads=True, maxResults=100).search("events"):
                if all(event.get("metadata", {}).get(key) == {"stringValue": value} for key, value in labels.items()):
                    batch = [json.loads(item["blob"]) for item in event["payload"]]
                    return sorted(batch, key=lambda marker: marker["updated_at"])[-1]
        except Exception as error:  # a failed read must not look like a new session either
            raise SessionException(f"Failed to read the session: {error}") from error
        return None
