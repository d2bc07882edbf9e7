"""The hooks of one agent, in sync, async or voice. It waits only to catch up, before a tool, and before it returns."""

import asyncio
import logging
from concurrent.futures import Future
from typing import Any

from strands import Agent, hooks
from strands.types.content import Message
from strands.types.exceptions import SessionException

from .. import compat
from ..context import ManagerContext
from ..format.messages import no_result, tool_ids
from ..service.outbox import WRITES
from .invocation import Invocations
from .waiting import as_coroutine, awaiting, by_mode

logger = logging.getLogger(__name__)


class AgentHooks:
    """It holds no agent, so that a finished one is freed at once."""

    def __init__(self, context: ManagerContext) -> None:
        self._context, self._manager = context, context.manager
        self._is_async = self._manager.config.async_mode
        self._invocations = Invocations(as_coroutine(self._catch_up, self._is_async), self._on_stream_end)
        self._was_invoked = False
        self._failure: SessionException | None = None  # of a hook in this invocation

    def register(self, registry: hooks.HookRegistry) -> None:
        table: list[tuple[Any, Any]] = [
            (hooks.AgentInitializedEvent, self._on_built),
            (hooks.MessageAddedEvent, by_mode(self._on_message, self._is_async)),
            (hooks.BeforeToolCallEvent, self._on_tool_call),
            (hooks.AfterInvocationEvent, by_mode(self._on_return, self._is_async)),
            (compat.VOICE_INITIALIZED, self._on_voice_built),
            (compat.VOICE_MESSAGE_ADDED, self._on_message),
            (compat.VOICE_MESSAGE_UPDATED, self._on_voice_turn_end),
            (compat.VOICE_STOPPED, self._on_hang_up),
        ]
        for event_type, callback in table:
            if event_type:
                registry.add_callback(event_type, callback)
        # After the app's own hooks too, since those also run on every restore.
        registry.add_callback(hooks.AgentInitializedEvent, self._on_restored, **compat.run_last(registry))

    # Building the agent

    def _on_built(self, event: hooks.AgentInitializedEvent) -> None:
        self._context.note_hooks(event.agent.agent_id)
        self._manager.initialize(event.agent)

    def _on_voice_built(self, event: Any) -> None:
        self._context.note_hooks(event.agent.agent_id)
        self._manager.initialize_bidi_agent(event.agent)
        self._on_restored(event)

    def _on_restored(self, event: Any) -> None:
        agent = event.agent
        self._context.session_of(agent).accept_history()
        if isinstance(agent, Agent):
            self._invocations.wrap(agent)
            # Added only now, so that they run after an app's hooks that change the config's ids or cut the history.
            agent.hooks.add_callback(hooks.BeforeModelCallEvent, self._on_model_call, **compat.run_last(agent.hooks))
            agent.hooks.add_callback(hooks.BeforeInvocationEvent, by_mode(self._on_invocation, self._is_async))

    # An invocation

    def _catch_up(self, agent: Agent) -> None:
        self._context.catch_up(agent, unless_fresh=not self._was_invoked)
        self._was_invoked = True

    def _on_invocation(self, event: hooks.BeforeInvocationEvent) -> None:
        agent, context = event.agent, self._context
        is_same_session = context.session(agent.agent_id) is not None
        if not (self._invocations.begin(agent) and is_same_session):
            self._was_invoked &= is_same_session
            self._catch_up(agent)
            self._invocations.note_caught_up()
            _check_as_strands_would(agent, event.messages)
        self._failure = None
        context.session_of(agent).begin_invocation()
        if event.messages and (self._manager.config.retrieval_config or self._overrides_recall):
            # Recalled context goes into the prompt, which may be the caller's own object.
            event.messages = [{**message, "content": list(message["content"])} for message in event.messages]

    def _on_message(self, event: Any) -> None:
        agent, message, manager = event.agent, event.message, self._manager
        session = self._context.session_of(agent, message)
        if compat.voice_status(message) == "pending":
            session.open_turn(message["tracking_id"])
            return
        try:
            session.append(message)
            # Within an invocation a checkpoint is made when it is needed, unless a timer or an override wants one now.
            is_wanted = manager.config.flush_interval_seconds or self._context.overrides.has_any("sync_agent")
            if is_wanted or not session.is_invoking:
                manager.sync_agent(agent)
        except SessionException as error:
            self._failure = error if session.is_invoking else None
            raise
        if session.is_invoking and self._overrides_recall:
            with session.recalling():
                manager.retrieve_customer_context(event)
        elif session.is_invoking:
            manager.retrieve_customer_context(event)

    def _on_model_call(self, event: hooks.BeforeModelCallEvent) -> None:
        if session := self._context.session(event.agent.agent_id):
            session.tell_again(self._manager.config.context_tag)

    async def _on_tool_call(self, event: hooks.BeforeToolCallEvent) -> None:
        is_voice = compat.is_voice(event.agent)
        try:
            if compat.awaits_answer(event.agent):
                # Strands hands the answer on to an agent that serves as a tool only if that one knows the interrupt.
                await Invocations.catch_up(compat.agent_of_tool(event.selected_tool))
            if self._is_async or is_voice:
                await awaiting(self._store_request)(event)
            elif stored := self._store_request(event):
                await asyncio.wrap_future(stored)
        except SessionException as error:
            if is_voice:  # the call goes on, without the tool
                event.cancel_tool = "The tool did not run, because its request could not be stored."
                return
            self._failure = error if self._invocations.is_under_way else None
            raise

    def _store_request(self, event: Any) -> Future[Any] | None:
        if not self._invocations.is_under_way:  # a direct call of a tool
            self._context.catch_up(event.agent, unless_fresh=True)
        if self._context.batch_size > 1:
            return None
        self._manager.sync_agent(event.agent)
        return self._context.store.outbox.flush(WRITES)

    def _on_return(self, event: hooks.AfterInvocationEvent) -> Future[Any]:
        session = self._context.session_of(event.agent)
        try:
            with session.returning():
                self._manager.sync_agent(event.agent)
        finally:
            stored = self._context.store.outbox.flush()
        if self._failure:  # Strands has wrapped it in an exception of its own
            stored.exception()  # waits
            try:
                raise self._failure
            finally:
                self._failure = None
        return stored

    def _on_stream_end(self, agent: Agent) -> None:
        self._failure = None
        if session := self._context.session(agent.agent_id):
            session.end_invocation()

    @property
    def _overrides_recall(self) -> bool:
        return self._context.overrides.has_any("retrieve_customer_context")

    # A voice call

    def _on_voice_turn_end(self, event: Any) -> None:
        session, status = self._context.session_of(event.agent), compat.voice_status(event.message)
        if session.is_open(event.tracking_id) and status in ("complete", "incomplete"):
            if status == "complete":
                self._on_message(event)
            session.close_turn(event.tracking_id)

    async def _on_hang_up(self, event: Any) -> None:
        self._manager.sync_agent(event.agent)
        self._context.session_of(event.agent).end_call()
        try:
            await asyncio.wrap_future(self._context.store.outbox.flush())
        except SessionException:
            logger.warning("Session %s: the call is not stored yet; close() will try again", self._manager.session_id)


def _check_as_strands_would(agent: Agent, prompt: list[Message] | None) -> None:
    """Repeat Strands' checks of a prompt, after a catch-up that came too late for them."""
    if not prompt:
        return
    compat.refuse_prompt_if_interrupted(agent)
    if agent.messages and (dangling := tool_ids(agent.messages[-1], "toolUse")):
        agent.messages.append({"role": "user", "content": list(map(no_result, dangling))})
