"""The class that users deploy and subclass. Its workings are in other objects, where a subclass cannot clash."""

from functools import cached_property
from typing import Any, Self

import boto3
from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from botocore.config import Config
from strands.hooks import HookRegistry
from strands.session.repository_session_manager import RepositorySessionManager
from strands.types.content import Message
from strands.types.session import Session, SessionType

from .clients import LazyMemoryClient
from .follower import Follower
from .hooks import Hooks
from .recall import recall
from .repository import EventRepository
from .store import Store
from .transcript import Transcript
from .voice import is_voice


class FixedSessionManager(EventRepository, RepositorySessionManager):
    """A drop-in replacement for `AgentCoreMemorySessionManager`; docs/manager.md has its guarantees."""

    def __init__(
        self,
        agentcore_memory_config: AgentCoreMemoryConfig,
        region_name: str | None = None,
        boto_session: boto3.Session | None = None,
        boto_client_config: Config | None = None,
        *,
        converter: Any = None,
        **kwargs: Any,
    ) -> None:
        self.config = agentcore_memory_config
        self.converter = converter or AgentCoreMemoryConverter
        self.persistence_mode = self.config.persistence_mode
        self.memory_client = LazyMemoryClient(region_name, boto_session, boto_client_config)
        self.has_existing_agent = False
        # What Strands' constructor would set. It also reads the session, and one read at `initialize` serves for both.
        self.session_id, self.session_repository = self.config.session_id, self
        self._is_new_session = False
        self._latest_agent_message, self._held_records, self._last_synced_internal_state = {}, {}, {}
        self._event_store = Store(self)
        self._agent_follower = Follower(self, self._event_store)

    @cached_property
    def session(self) -> Session:  # type: ignore[override]
        return self.read_session(self.session_id) or Session(self.session_id, SessionType.AGENT)

    def register_hooks(self, registry: HookRegistry, **kwargs: Any) -> None:
        Hooks(self, self._agent_follower, self._event_store).register(registry)

    def initialize(self, agent: Any, **kwargs: Any) -> None:
        """Restore the agent, or store it if the session does not know it. Writes nothing if a read fails."""
        self._agent_follower.start(agent)
        self.has_existing_agent = True

    def append_message(self, message: Message, agent: Any, **kwargs: Any) -> None:
        self._agent_follower.append(agent, message)

    def sync_agent(self, agent: Any, **kwargs: Any) -> None:
        """Save the agent's state and window if they have changed."""
        self._agent_follower.sync(agent)

    def sync_multi_agent(self, source: Any, **kwargs: Any) -> None:
        self.update_multi_agent(self.session_id, source, **kwargs)

    def redact_latest_message(self, redact_message: Message, agent: Any, **kwargs: Any) -> None:
        """Replace the message in every event that holds it."""
        self._agent_follower.redact(agent, redact_message)

    def retrieve_customer_context(self, event: Any) -> None:
        """Put long-term records in front of the prompt, for this turn only."""
        agent = event.agent
        if not self.config.retrieval_config or is_voice(agent) or not agent.messages:
            return
        prompt = agent.messages[-1]
        query = "\n".join(block["text"] for block in prompt["content"] if "text" in block).strip()
        is_prompt = prompt["role"] == "user" and not any("toolResult" in block for block in prompt["content"])
        if is_prompt and query and (context := recall(self.memory_client, self.config, query)):
            with self._agent_follower.transcripts.get(agent.agent_id, Transcript(agent)).lending(prompt):
                prompt["content"].insert(0, {"text": context})

    def delete_session(self, session_id: str, **kwargs: Any) -> None:
        """Delete every event of the session. Long-term records made from them stay."""
        self._event_store.check(session_id)
        if self._event_store.persists:
            self._event_store.delete_everything()
            for transcript in self._agent_follower.transcripts.values():
                transcript.forget()

    def pending_message_count(self) -> int:
        return self._event_store.outbox.pending_messages()

    def pending_agent_state_count(self) -> int:
        return self._event_store.outbox.pending_states()

    def flush(self) -> None:
        """Return once everything so far is stored, or raise a `SessionException`; what failed stays queued."""
        self._event_store.flush()

    _flush_messages = flush  # private by its name, but upstream's docs tell users to call it

    def close(self) -> None:
        """Return once everything is stored, or raise. After a failure it can be called again."""
        self._event_store.outbox.stop_timer()
        try:
            for transcript in list(self._agent_follower.transcripts.values()) if self._event_store.is_open else []:
                # An idle agent writes nothing: another request may have saved newer state since.
                self._agent_follower.catch_up(transcript, only_if_changed=True)
        finally:
            self._event_store.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, error: Any, traceback: Any) -> None:
        try:
            self.close()
        except Exception as failure:
            if error is None:
                raise
            error.add_note(f"The session manager also failed to close: {failure}")

    # Strands up to 1.55 has separate methods for a BidiAgent.

    def initialize_bidi_agent(self, agent: Any, **kwargs: Any) -> None:
        self.initialize(agent, **kwargs)

    def append_bidi_message(self, message: Message, agent: Any, **kwargs: Any) -> None:
        self.append_message(message, agent, **kwargs)

    def sync_bidi_agent(self, agent: Any, **kwargs: Any) -> None:
        self.sync_agent(agent, **kwargs)
