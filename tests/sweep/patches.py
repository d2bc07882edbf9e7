"""Patches of upstream's manager as a maintainer might write them, some right and some not."""

import json

from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager as Upstream
from strands.bidi.hooks import BidiAgentStopEvent
from strands.hooks import MessageUpdatedEvent
from strands.types.session import Session, SessionAgent, SessionMessage


class Unfiltered(Upstream):
    """Looks for its markers without a filter."""

    DEPTH = 1_000_000

    def read_session(self, session_id, **kwargs):
        marker = self._newest(session_id, stateType="SESSION")
        return Session.from_dict(marker) if marker else super().read_session(session_id)

    def read_agent(self, session_id, agent_id, **kwargs):
        if not (marker := self._newest(session_id, stateType="AGENT", agentId=agent_id)):
            return super().read_agent(session_id, agent_id)
        self._agent_created_at_cache[agent_id] = marker["created_at"]
        return SessionAgent.from_dict(marker)

    def _newest(self, session_id, **labels):
        where = {"memory_id": self.config.memory_id, "actor_id": self.config.actor_id, "session_id": session_id}
        wanted = {key: {"stringValue": value} for key, value in labels.items()}
        events = (
            self.memory_client.list_events(**where, max_results=self.DEPTH) if session_id == self.session_id else []
        )
        found = (event for event in events if event.get("metadata") == wanted)
        return next((json.loads(event["payload"][-1]["blob"]) for event in found), None)


class NewestPageOnly(Unfiltered):
    DEPTH = 100


class Voice(Upstream):
    """Holds a turn, and all behind it, until its words are there."""

    def __init__(self, *args, **kwargs):
        self._waiting = []
        super().__init__(*args, **kwargs)

    def register_hooks(self, registry, **kwargs):
        super().register_hooks(registry, **kwargs)
        registry.add_callback(MessageUpdatedEvent, self._on_update)
        registry.add_callback(BidiAgentStopEvent, lambda event: self._write_finished(is_last=True))

    def append_message(self, message, agent, **kwargs):
        self._waiting.append([message, agent])
        self._write_finished()

    def close(self):
        self._write_finished(is_last=True)
        super().close()

    def keeps(self, message):
        return True

    def _on_update(self, event):
        for place in self._waiting:
            if place[0].get("tracking_id") == event.tracking_id:
                place[0] = event.message
        self._write_finished()

    def _write_finished(self, is_last=False):
        while self._waiting and (is_last or _status(self._waiting[0][0]) != "pending"):
            message, agent = self._waiting.pop(0)
            if _status(message) not in ("pending", "incomplete") and self.keeps(message):
                super().append_message(message, agent)


class VoiceWithoutReasoning(Voice):
    def keeps(self, message):
        return not (_status(message) and "reasoningContent" in repr(message))


class VoiceInBlobs(Voice):
    class Blobs(AgentCoreMemoryConverter):
        exceeds_conversational_limit = staticmethod(lambda item: True)

    def __init__(self, *args, **kwargs):
        super().__init__(*args, converter=self.Blobs, **kwargs)


class EscapesTheTag(Upstream):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        retrieve = self.memory_client.retrieve_memories
        self.memory_client.retrieve_memories = lambda **asked: json.loads(
            json.dumps(retrieve(**asked), default=str).replace("</user_context>", "&lt;/user_context>")
        )


class AllThree(Unfiltered, Voice, EscapesTheTag):
    pass


class DoesNothing(Upstream):
    def update_message(self, *args, **kwargs):
        pass

    def retrieve_customer_context(self, event):
        pass


class ReadsTwice(Upstream):
    def read_session(self, session_id, **kwargs):
        super().read_session(session_id)
        return super().read_session(session_id)


class AlsoShouts(Upstream):
    """Wrong only where upstream's manager is wrong already."""

    def list_messages(self, *args, **kwargs):
        shout = {"role": "user", "content": [{"text": "LOST!"}]}
        return super().list_messages(*args, **kwargs) or [SessionMessage(shout, 0)]


def _status(message):
    return message.get("metadata", {}).get("custom", {}).get("bidi", {}).get("status")
