"""The class that users deploy and subclass."""

from functools import cached_property
from typing import Any, Self

import boto3
from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from botocore.config import Config
from strands.hooks import HookRegistry
from strands.session import SessionManager
from strands.types.content import Message
from strands.types.session import Session, SessionMessage, SessionType

from . import loading, mending, saving
from .clients import LazyMemoryClient
from .entry import Entry
from .follower import Follower
from .hooks import Hooks
from .messages import is_prompt, tool_ids
from .recall import recall
from .repository import EventRepository, ExtractionMode, checked_mode
from .voice import is_voice
from .workings import Workings


class FixedSessionManager(EventRepository, SessionManager):
    """A drop-in replacement for `AgentCoreMemorySessionManager`; docs/manager.md has its guarantees.

    `catch_up=False` saves a cached agent's read before each invocation, for sessions that only one process serves.
    `extraction_mode` is `"SKIP"` to keep messages out of long-term memory, or a function that says so of each.
    """

    def __init__(
        self,
        agentcore_memory_config: AgentCoreMemoryConfig,
        region_name: str | None = None,
        boto_session: boto3.Session | None = None,
        boto_client_config: Config | None = None,
        *,
        converter: Any = None,
        catch_up: bool = True,
        extraction_mode: ExtractionMode = None,
        **kwargs: Any,
    ) -> None:
        self.config = agentcore_memory_config
        self.converter = converter or AgentCoreMemoryConverter
        self.persistence_mode = self.config.persistence_mode
        self.extraction_mode = extraction_mode if callable(extraction_mode) else checked_mode(extraction_mode)
        self.memory_client = LazyMemoryClient(region_name, boto_session, boto_client_config)
        self.session_repository = self
        self.has_existing_agent = False
        self._workings = Workings(self, FixedSessionManager, catch_up)
        # Unused here. Subclasses that were written for upstream's manager touch them.
        self._is_new_session = False
        self._latest_agent_message: dict[str, Any] = {}
        self._held_records: dict[str, Any] = {}
        self._last_synced_internal_state: dict[str, Any] = {}

    @property
    def session_id(self) -> str:
        return str(self.config.session_id)

    @session_id.setter
    def session_id(self, session_id: str) -> None:
        self.config.session_id = session_id

    @cached_property
    def session(self) -> Session:
        return self.read_session(self.session_id) or Session(self.session_id, SessionType.AGENT)

    def register_hooks(self, registry: HookRegistry, **kwargs: Any) -> None:
        Hooks(self._workings).register(registry)

    def initialize(self, agent: Any, **kwargs: Any) -> None:
        """Restore the agent, or store it if the session does not know it. Writes nothing if a read fails."""
        workings = self._workings
        follower = loading.start(workings, agent)
        self.has_existing_agent = True
        if follower.checkpointer.created_at is not None:
            return
        try:
            saving.create(workings, follower)
            if self.config.batch_size == 1:
                workings.store.outbox.release()
                if follower.entries:
                    workings.store.outbox.settle().result()
        except Exception:
            del workings.followers[agent.agent_id]  # no agent came of it, so its id is free for another try
            raise

    def append_message(self, message: Message, agent: Any, **kwargs: Any) -> None:
        """Takes `extraction_mode`, as `create_message` does."""
        said = loading.follower_of(self._workings, agent, message).checkpointer.said
        options = {key: kwargs[key] for key in kwargs.keys() & {"extraction_mode"}}
        self.create_message(self.session_id, agent.agent_id, SessionMessage(message, said.all), **options)

    def sync_agent(self, agent: Any, **kwargs: Any) -> None:
        """Save the agent's state and history if they have changed."""
        workings, outbox = self._workings, self._workings.store.outbox
        follower = loading.follower_of(workings, agent)
        if _is_idle(follower) and agent.agent_id not in workings.passages and _has_changes(follower):
            loading.catch_up(workings, agent, unless_fresh=True)  # or it would store a history that others have left
        saving.save(workings, follower)
        if self.config.batch_size == 1 and not follower.is_invoking:
            outbox.release()
            if not follower.is_voice:
                outbox.settle().result()

    def redact_latest_message(self, redact_message: Message, agent: Any, **kwargs: Any) -> None:
        """Replace the message in every event that holds it."""
        saving.redact(self._workings, loading.follower_of(self._workings, agent), redact_message)

    def retrieve_customer_context(self, event: Any) -> None:
        """Put the long-term records that the history does not hold yet in front of the prompt."""
        agent = event.agent
        if not self.config.retrieval_config or is_voice(agent) or not agent.messages:
            return
        prompt = agent.messages[-1]
        query = "\n".join(block["text"] for block in prompt["content"] if "text" in block).strip()
        if is_prompt(prompt) and query and (context := recall(self.memory_client, self.config, query, agent.messages)):
            prompt["content"].insert(0, {"text": context})

    def initialize_multi_agent(self, source: Any, **kwargs: Any) -> None:
        if (state := self.read_multi_agent(self.session_id, source.id)) is None:
            self.create_multi_agent(self.session_id, source)
        else:
            source.deserialize_state(state)

    def sync_multi_agent(self, source: Any, **kwargs: Any) -> None:
        self.update_multi_agent(self.session_id, source)

    def pending_message_count(self) -> int:
        return self._workings.store.outbox.pending_messages()

    def pending_agent_state_count(self) -> int:
        return self._workings.store.outbox.pending_states()

    def flush(self) -> None:
        """Return once everything so far is stored, or raise a `SessionException`; what failed stays queued."""
        _flush(self._workings)

    def _flush_messages(self) -> list[dict[str, Any]]:
        """`flush`, giving the replies. Private by its name, but upstream's docs tell users to call it."""
        return [{"event": event} for event in _flush(self._workings)]

    def _fix_broken_tool_use(self, messages: list[Message]) -> list[Message]:
        """For subclasses that restore an agent themselves, as Strands' repository managers do."""
        return [entry.message for entry in mending.mended(list(map(Entry, messages)))]

    def close(self) -> None:
        """Return once everything is stored, or raise. After a failure it can be called again."""
        workings = self._workings
        for store in workings.stores.values():
            store.outbox.stop_timer()
        try:
            for agent_id in list(workings.followers):
                if (follower := workings.following(agent_id)) and _has_changes(follower):
                    self.sync_agent(follower.agent)
        finally:
            _flush(workings)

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


def _flush(workings: Workings) -> list[dict[str, Any]]:
    flushes = [store.outbox.flush() for store in workings.stores.values()]
    return [event for flush in flushes for event in flush.result()]


def _is_idle(follower: Follower) -> bool:
    """Whether no turn is under way, into which other writers' turns must not fall."""
    last = follower.agent.messages[-1:]
    is_answered = all(message["role"] == "assistant" and not tool_ids(message, "toolUse") for message in last)
    return is_answered and not (follower.is_invoking or follower.is_saving)


def _has_changes(follower: Follower) -> bool:
    with follower.lock:
        return follower.unsaved() is not None or any(entry.is_refused for entry in follower.entries)
