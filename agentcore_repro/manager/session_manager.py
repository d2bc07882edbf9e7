"""The class that users deploy and subclass."""

import logging
from functools import cached_property
from typing import Any, Self

import boto3
from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from botocore.config import Config
from strands import Agent
from strands.hooks import HookRegistry
from strands.multiagent import MultiAgentBase
from strands.session import SessionManager
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionMessage, SessionType

from . import compat
from .adapter import orchestrators
from .adapter.hooks import AgentHooks
from .adapter.orchestrator_hooks import OrchestratorHooks
from .agent import recall
from .compat import AnyAgent
from .context import ManagerContext
from .format.messages import is_prompt
from .repository import EventRepository, ExtractionMode, checked_mode, warn_of_unknown
from .restore import history_repair
from .restore.items import Item, Source
from .service.calls import summary_of
from .service.clients import LazyMemoryClient

logger = logging.getLogger(__name__)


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
        warn_of_unknown(kwargs)
        self.config = agentcore_memory_config
        self.converter = converter or AgentCoreMemoryConverter
        self.persistence_mode = self.config.persistence_mode
        self.extraction_mode = extraction_mode if callable(extraction_mode) else checked_mode(extraction_mode)
        self.memory_client = LazyMemoryClient(region_name, boto_session, boto_client_config)
        self.session_repository = self
        self.has_existing_agent = False
        self._manager_context = ManagerContext(self, FixedSessionManager, catch_up)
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
        AgentHooks(self._manager_context).register(registry)
        OrchestratorHooks(self._manager_context).register(registry)

    def initialize(self, agent: AnyAgent, **kwargs: Any) -> None:
        """Restore the agent, or store it if the session does not know it. Writes nothing if a read fails."""
        self._manager_context.start_session(agent)
        self.has_existing_agent = True

    def refresh(self, agent: AnyAgent | MultiAgentBase) -> None:
        """Bring a cached agent, Graph or Swarm up to date with what others have stored, or raise a `SessionException`.

        An invocation does this by itself. Call it before the app inspects or edits the history between invocations.
        """
        context = self._manager_context
        if isinstance(agent, MultiAgentBase):
            if context.persists:
                orchestrators.reload(context, agent)
            return
        session = context.session_of(agent)
        if session.is_invoking or session.is_in_call:
            raise SessionException("An agent cannot be refreshed during an invocation or a voice call.")
        if context.persists:
            session.catch_up(looks_for_news=True, must_succeed=True)

    def append_message(self, message: Message, agent: AnyAgent, **kwargs: Any) -> None:
        """Add a message to the transcript. Takes `extraction_mode`, as `create_message` does."""
        warn_of_unknown(kwargs, known=("extraction_mode", "metadata"))
        is_agent = isinstance(agent, Agent) or compat.is_voice(agent)  # upstream takes anything with an `agent_id`
        position = self._manager_context.session_of(agent, message).next_position if is_agent else 0
        options = {key: kwargs[key] for key in kwargs.keys() & {"extraction_mode"}}
        self.create_message(self.session_id, agent.agent_id, SessionMessage(message, position), **options)

    def sync_agent(self, agent: AnyAgent, **kwargs: Any) -> None:
        """Save the agent's state and history if they have changed."""
        context = self._manager_context
        session = context.session_of(agent)
        if session.is_between_turns and not context.overrides.call_for(agent.agent_id) and session.has_changes:
            context.catch_up(agent, unless_fresh=True)  # so that the checkpoint is not one of a writer that is behind
        session.save()
        context.wait_for_writes(agent.agent_id, is_apps_call=not session.is_invoking)

    def redact_latest_message(self, redact_message: Message, agent: AnyAgent, **kwargs: Any) -> None:
        """Replace the message in every event that holds it."""
        self._manager_context.session_of(agent).redact(redact_message)

    def retrieve_customer_context(self, event: Any) -> None:
        """Put long-term records in front of the prompt, unless the model has them already. They are never stored."""
        agent, config = event.agent, self.config
        if not config.retrieval_config or compat.is_voice(agent) or not agent.messages:
            return
        prompt = agent.messages[-1]
        query = "\n".join(block["text"] for block in prompt["content"] if "text" in block).strip()
        if not (is_prompt(prompt) and query):
            return
        session = self._manager_context.session(agent.agent_id) if isinstance(agent, Agent) else None
        found = recall.search(self.memory_client, config, query)
        if session:
            session.tell(prompt, found, config.context_tag)
        elif new := recall.missing_from(agent.messages, found, config.context_tag):
            recall.add_context(prompt, new, config.context_tag)

    def initialize_multi_agent(self, source: MultiAgentBase, **kwargs: Any) -> None:
        if (state := self.read_multi_agent(self.session_id, source.id)) is None:
            self.create_multi_agent(self.session_id, source)
        else:
            source.deserialize_state(state)

    def sync_multi_agent(self, source: MultiAgentBase, **kwargs: Any) -> None:
        self.update_multi_agent(self.session_id, source)

    def pending_message_count(self) -> int:
        return self._manager_context.store.outbox.pending_messages()

    def pending_agent_state_count(self) -> int:
        return self._manager_context.store.outbox.pending_states()

    def flush(self) -> None:
        """Return once everything so far is stored, or raise a `SessionException`; what failed stays queued."""
        _flush(self._manager_context)

    def _flush_messages(self) -> list[dict[str, Any]]:
        """`flush`, giving the replies. Private by its name, but upstream's docs tell users to call it."""
        return [{"event": event} for event in _flush(self._manager_context)]

    def _fix_broken_tool_use(self, messages: list[Message]) -> list[Message]:
        """For subclasses that restore an agent themselves, as Strands' repository managers do."""
        return [item.message for item in history_repair.repaired([Item(message, Source()) for message in messages])]

    def close(self) -> None:
        """Return once everything is stored, or raise. After a failure it can be called again."""
        context = self._manager_context
        for store in context.stores:
            store.outbox.stop_timer()
        try:
            for session in context.sessions:
                session.pass_verdict(may_extract=False)
                if context.session(session.agent_id) and session.has_changes:
                    self.sync_agent(session.agent)
        finally:
            _flush(context)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, error: Any, traceback: Any) -> None:
        try:
            self.close()
        except Exception as failure:
            if error is None:
                raise
            logger.warning("Session %s: the manager failed to close: %s", self.session_id, summary_of(failure))
            error.add_note(f"The session manager also failed to close: {failure}")

    # Strands up to 1.55 has separate methods for a BidiAgent.

    def initialize_bidi_agent(self, agent: AnyAgent, **kwargs: Any) -> None:
        self.initialize(agent, **kwargs)

    def append_bidi_message(self, message: Message, agent: AnyAgent, **kwargs: Any) -> None:
        self.append_message(message, agent, **kwargs)

    def sync_bidi_agent(self, agent: AnyAgent, **kwargs: Any) -> None:
        self.sync_agent(agent, **kwargs)


def _flush(context: ManagerContext) -> list[dict[str, Any]]:
    flushes = [store.outbox.flush() for store in context.stores]
    return [event for flush in flushes for event in flush.result()]
