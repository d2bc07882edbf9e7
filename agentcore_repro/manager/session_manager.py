"""The Strands adapter: restores an agent, follows it through its hooks, and makes it wait only where it must."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from copy import deepcopy
from functools import cached_property
from typing import Any, Self

import boto3
from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from botocore.config import Config
from strands import hooks
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.agent.state import AgentState
from strands.session.repository_session_manager import RepositorySessionManager
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType

from . import drafts, voice
from .callbacks import awaiting, blocking
from .clients import LazyMemoryClient
from .recall import recall
from .repository import Append, EventRepository
from .restore import History
from .tool_context import with_pairs_together
from .transcript import Slot, Transcript

logger = logging.getLogger(__name__)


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
        # Strands' constructor is passed over: it reads the session, and one read at `initialize` serves for both.
        client = LazyMemoryClient(region_name, boto_session, boto_client_config)
        EventRepository.__init__(self, agentcore_memory_config, client, converter or AgentCoreMemoryConverter)
        self.session_repository = self
        self._is_new_session = False
        self._latest_agent_message, self._held_records = {}, {}
        self._transcripts: dict[str, Transcript] = {}

    @cached_property
    def session(self) -> Session:  # type: ignore[override]
        return self.read_session(self.session_id) or Session(self.session_id, SessionType.AGENT)

    @property
    def has_existing_agent(self) -> bool:
        return bool(self._transcripts)

    def initialize(self, agent: Any, **kwargs: Any) -> None:
        """Restore the agent, or store it if the session does not know it. Writes nothing if a read fails."""
        if agent.agent_id in self._transcripts:
            raise SessionException("The `agent_id` of an agent must be unique in a session.")
        transcript = Transcript(agent)
        with self._reading():
            history = self._history(agent.agent_id)
            saved = self.read_agent(self.session_id, agent.agent_id)
            is_known = bool(saved or history.total)
            if is_known:
                self._restore(transcript, saved, history)
            self._totals[agent.agent_id] = history.total
            self._transcripts[agent.agent_id] = transcript
            if saved is None:
                self.create_agent(self.session_id, self._snapshot(transcript), after=None, wait=False)
        if not is_known and agent.messages:
            try:
                for message in agent.messages:
                    self._append(transcript, message, wait=False)
                self._store(wait=True)
            except Exception:
                del self._transcripts[agent.agent_id]  # no agent came of it, so its id is free for another try
                raise

    def append_message(self, message: Message, agent: Any, **kwargs: Any) -> None:
        transcript = self._transcript(agent)
        # An override of `create_message` is owed the stored event, as upstream gives it, unless audio would wait.
        is_overridden = getattr(self.create_message, "__func__", None) is not EventRepository.create_message
        wait = not voice.is_voice(agent) and (is_overridden or not transcript.is_invoking)
        self._append(transcript, message, wait)

    def sync_agent(self, agent: Any, **kwargs: Any) -> None:
        """Save the agent's state and window if they have changed."""
        transcript = self._transcript(agent)
        is_behind = transcript.is_invoking or voice.is_voice(agent)
        if transcript.has_moved() or not is_behind:
            snapshot = self._snapshot(transcript)
            self.update_agent(self.session_id, snapshot, after=transcript.last_removed, wait=not is_behind)

    def redact_latest_message(self, redact_message: Message, agent: Any, **kwargs: Any) -> None:
        """Replace the message in every event that holds it."""
        transcript = self._transcript(agent)
        slots = transcript.holding(redact_message)
        if not slots:
            raise SessionException("No message to redact.")
        for slot in slots:
            is_live = slot.content is not None and slot.message is redact_message
            slot.content = deepcopy(redact_message["content"]) if is_live else None
            if slot.id and self._persists:
                self._redact(agent.agent_id, slot.id, redact_message)
        if not transcript.is_invoking:
            self.flush()

    def retrieve_customer_context(self, event: Any) -> None:
        """Put long-term records in front of the prompt, for this turn only."""
        agent = event.agent
        if not self.config.retrieval_config or voice.is_voice(agent) or not agent.messages:
            return
        prompt = agent.messages[-1]
        query = "\n".join(block["text"] for block in prompt["content"] if "text" in block).strip()
        is_prompt = prompt["role"] == "user" and not any("toolResult" in block for block in prompt["content"])
        if is_prompt and query and (context := recall(self.memory_client, self.config, query)):
            with self._transcripts.get(agent.agent_id, Transcript(agent)).lending(prompt):
                prompt["content"].insert(0, {"text": context})

    def delete_session(self, session_id: str, **kwargs: Any) -> None:
        super().delete_session(session_id, **kwargs)
        for transcript in self._transcripts.values():
            transcript.forget()

    def close(self) -> None:
        """Return once everything is stored, or raise a `SessionException`. After a failure it can be called again."""
        self._outbox.stop_timer()
        try:
            for transcript in list(self._transcripts.values()) if self._is_open else []:
                if not transcript.is_invoking:
                    self._catch_up(transcript)
        finally:
            self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: Any, error: Any, traceback: Any) -> None:
        try:
            self.close()
        except SessionException as failure:
            if error is None:
                raise
            logger.error("%s", failure)
            error.add_note(f"The session manager also failed to close: {failure}")

    def _flush_messages(self) -> None:
        """Private by its name, but upstream's docs tell users to call it."""
        self.flush()

    # Strands up to 1.55 has separate methods for a BidiAgent.

    def initialize_bidi_agent(self, agent: Any, **kwargs: Any) -> None:
        self.initialize(agent, **kwargs)

    def append_bidi_message(self, message: Message, agent: Any, **kwargs: Any) -> None:
        self.append_message(message, agent, **kwargs)

    def sync_bidi_agent(self, agent: Any, **kwargs: Any) -> None:
        self.sync_agent(agent, **kwargs)

    # Hooks. A handler that returns a future makes the agent wait for it.

    def register_hooks(self, registry: hooks.HookRegistry, **kwargs: Any) -> None:
        by_mode: Callable[..., Any] = awaiting if self.config.async_mode else blocking
        table = [
            (hooks.AgentInitializedEvent, lambda event: self.initialize(event.agent)),
            (hooks.BeforeInvocationEvent, self._on_invocation),
            (hooks.MessageAddedEvent, by_mode(self._on_message)),
            (hooks.BeforeToolCallEvent, self._on_tool_call),
            (hooks.AfterInvocationEvent, by_mode(self._on_return)),
            (hooks.MultiAgentInitializedEvent, by_mode(lambda event: self.initialize_multi_agent(event.source))),
            (hooks.AfterNodeCallEvent, by_mode(self._on_orchestrator_step)),
            (hooks.AfterMultiAgentInvocationEvent, by_mode(self._on_orchestrator_step)),
            (voice.INITIALIZED, lambda event: self.initialize_bidi_agent(event.agent)),
            (voice.ADDED, self._on_message),
            (voice.UPDATED, self._on_turn_end),
            (voice.STOPPED, self._on_hang_up),
        ]
        for event_type, callback in table:
            if event_type:
                registry.add_callback(event_type, callback)

    def sync_multi_agent(self, source: Any, **kwargs: Any) -> None:
        self.update_multi_agent(self.session_id, source, **kwargs)

    def _on_invocation(self, event: Any) -> None:
        transcript = self._transcript(event.agent)
        transcript.take_back()  # in case another hook's error kept the last invocation from returning
        transcript.slide()
        transcript.is_invoking, transcript.failure = True, None

    def _on_message(self, event: Any) -> None:
        agent, message = event.agent, event.message
        transcript = self._transcript(agent)
        if voice.status(message) == "pending":
            transcript.open_turns[message["tracking_id"]] = self._keep_place(agent.agent_id)
            return
        last = transcript.slots[-1] if transcript.slots else None
        try:
            self.append_message(message, agent)
        except SessionException as error:
            transcript.failure = error
            raise
        finally:
            if (transcript.slots[-1] if transcript.slots else None) is last:  # a subclass left it out
                transcript.slots.append(Slot(message))
        self.sync_agent(agent)
        if transcript.is_invoking:
            with transcript.lending(message):
                self.retrieve_customer_context(event)

    async def _on_tool_call(self, event: Any) -> None:
        if self.config.batch_size > 1:
            return
        try:
            await asyncio.wrap_future(self._outbox.flush(messages_only=True))
        except SessionException as error:
            if voice.is_voice(event.agent):  # the call goes on, without the tool
                event.cancel_tool = "The tool did not run, because its request could not be stored."
                return
            self._transcript(event.agent).failure = error
            raise

    def _on_return(self, event: Any) -> Future[None]:
        transcript = self._transcript(event.agent)
        try:
            transcript.take_back()
            self._catch_up(transcript)
        finally:
            transcript.is_invoking = False
        stored = self._outbox.flush()
        if transcript.failure:  # Strands has wrapped it in an exception of its own
            raise transcript.failure
        return stored

    def _on_orchestrator_step(self, event: Any) -> Future[None]:
        self.sync_multi_agent(event.source, wait=False)
        return self._outbox.flush()

    def _on_turn_end(self, event: Any) -> None:
        transcript = self._transcript(event.agent)
        if event.tracking_id in transcript.open_turns:
            if voice.status(event.message) == "complete":
                self._on_message(event)
            if voice.status(event.message) in ("complete", "incomplete"):
                del transcript.open_turns[event.tracking_id]

    async def _on_hang_up(self, event: Any) -> None:
        self._catch_up(self._transcript(event.agent))
        try:
            await asyncio.wrap_future(self._outbox.flush())
        except SessionException as error:
            logger.warning("%s; close() will try again", error)

    # The agent and its transcript

    def _transcript(self, agent: Any) -> Transcript:
        if agent.agent_id not in self._transcripts:  # a subclass's `initialize` did not call ours
            self._transcripts[agent.agent_id] = transcript = Transcript(agent)
            with self._reading():
                history = self._history(agent.agent_id)
                if not voice.is_voice(agent):
                    transcript.begin(
                        history.start, history.last_removed(), agent.conversation_manager.removed_message_count
                    )
                for record in history.since(history.start):
                    transcript.slots.append(Slot(record.stored.to_message(), record.id, record.stored.message_id))
                if self.read_agent(self.session_id, agent.agent_id) is None:
                    self.create_agent(self.session_id, self._snapshot(transcript), wait=False)
        return self._transcripts[agent.agent_id]

    def _restore(self, transcript: Transcript, saved: SessionAgent | None, history: History) -> None:
        agent = transcript.agent
        manager = getattr(agent, "conversation_manager", None)
        summary: list[Message] = []
        if saved:
            agent.state = AgentState(saved.state)
        if saved and manager is None:
            transcript.carried = saved
        elif saved and manager and saved.conversation_manager_state:
            try:
                summary = manager.restore_from_session(saved.conversation_manager_state) or []
            except ValueError as error:
                theirs = saved.conversation_manager_state.get("__name__")
                raise SessionException(f"{type(manager).__name__} cannot restore what {theirs} saved") from error
            saved.initialize_internal_state(agent)
        offset = manager.removed_message_count if manager else 0
        transcript.begin(history.start, history.last_removed(), offset)
        if manager and agent.model.stateful:  # the provider keeps the conversation
            return
        listed = self.list_messages(session_id=self.session_id, agent_id=agent.agent_id, offset=offset)
        positions = {id(record.to_message()): record.message_id for record in listed}
        stored = {record.stored.message_id: record for record in history.since(offset)}
        messages = self._fix_broken_tool_use(with_pairs_together([record.to_message() for record in listed]))
        agent.messages = summary + messages
        for message in messages:
            slot = Slot(message)
            if record := stored.get(positions.get(id(message), -1)):
                slot.link(record.id, record.stored.message_id, record.stored.to_message())
            transcript.slots.append(slot)
        if not history.is_counted and isinstance(manager, SlidingWindowConversationManager):
            manager.apply_management(agent)

    def _append(self, transcript: Transcript, message: Message, wait: bool) -> None:
        agent_id = transcript.agent.agent_id
        slot = Slot(message)
        transcript.slots.append(slot)
        append = self._context.append = Append(wait, transcript.open_turns.get(message.get("tracking_id", "")))
        try:
            self.create_message(self.session_id, agent_id, SessionMessage(message, self._total(agent_id)))
        finally:
            self._context.append = None
            if append.id:
                slot.link(append.id, append.position, append.message)

    def _snapshot(self, transcript: Transcript) -> SessionAgent:
        agent = transcript.agent
        if voice.is_voice(agent):
            kept = transcript.carried or SessionAgent(agent.agent_id, {}, {})
            return SessionAgent(
                agent.agent_id, agent.state.get(), kept.conversation_manager_state, kept._internal_state
            )
        transcript.slide()
        snapshot = SessionAgent.from_agent(agent)
        snapshot.conversation_manager_state = snapshot.conversation_manager_state | {
            "removed_message_count": transcript.start
        }
        return snapshot

    def _catch_up(self, transcript: Transcript) -> None:
        """Queue whatever has changed without a hook to tell of it."""
        for message_id, changed in transcript.edits():
            self._put(drafts.edit(self._codec, message_id, changed))
        transcript.versions = None
        self.sync_agent(transcript.agent)
