"""Patches of upstream's manager as a maintainer might write them, some right and some not."""

import json

from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager as Upstream
from strands.types.session import Session, SessionMessage

from agentcore_repro.fixes.lost_history import UnfilteredSessionManager as Unfiltered
from agentcore_repro.fixes.stale_state import NewestStateSessionManager as NewestState
from agentcore_repro.fixes.voice_transcripts import VoiceSessionManager as Voice


class NewestPageOnly(Unfiltered):
    def read_session(self, session_id, **kwargs):
        for event in self.memory_client.list_events(self.config.memory_id, self.config.actor_id, session_id):
            if event.get("metadata") == {"stateType": {"stringValue": "SESSION"}}:
                return Session.from_dict(json.loads(event["payload"][0]["blob"]))
        return Upstream.read_session(self, session_id)


class VoiceWithReasoning(Voice):
    def _store(self, is_over=False):
        for message, _ in self._waiting:
            message.get("metadata", {}).get("custom", {}).get("bidi", {}).pop("kind", None)
        super()._store(is_over)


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


class AllAtOnce(NewestState, Unfiltered, Voice, EscapesTheTag):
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
