"""One hook table for sync, async and voice. The agent waits only before a tool runs and before it returns."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from strands import hooks
from strands.types.exceptions import SessionException

from . import voice
from .follower import Follower
from .store import Store

logger = logging.getLogger(__name__)

Handler = Callable[[Any], Future[None] | None]  # a future makes the agent wait


class Hooks:
    def __init__(self, manager: Any, follower: Follower, store: Store) -> None:
        self._manager = manager
        self._follower = follower
        self._store = store

    def register(self, registry: hooks.HookRegistry) -> None:
        manager = self._manager
        by_mode: Callable[..., Any] = _awaiting if manager.config.async_mode else _blocking
        table = [
            (hooks.AgentInitializedEvent, lambda event: manager.initialize(event.agent)),
            (hooks.BeforeInvocationEvent, self._on_invocation),
            (hooks.MessageAddedEvent, by_mode(self._on_message)),
            (hooks.BeforeToolCallEvent, self._on_tool_call),
            (hooks.AfterInvocationEvent, by_mode(self._on_return)),
            (hooks.MultiAgentInitializedEvent, by_mode(lambda event: manager.initialize_multi_agent(event.source))),
            (hooks.AfterNodeCallEvent, by_mode(self._on_orchestrator_step)),
            (hooks.AfterMultiAgentInvocationEvent, by_mode(self._on_orchestrator_step)),
            (voice.INITIALIZED, lambda event: manager.initialize_bidi_agent(event.agent)),
            (voice.ADDED, self._on_message),
            (voice.UPDATED, self._on_turn_end),
            (voice.STOPPED, self._on_hang_up),
        ]
        for event_type, callback in table:
            if event_type:
                registry.add_callback(event_type, callback)

    def _on_invocation(self, event: Any) -> None:
        transcript = self._follower.transcript(event.agent)
        transcript.take_back()  # in case another hook's error kept the last invocation from returning
        transcript.is_invoking, transcript.failure = True, None

    def _on_message(self, event: Any) -> None:
        agent, message = event.agent, event.message
        transcript = self._follower.transcript(agent)
        if voice.status(message) == "pending":
            transcript.open_turns[message["tracking_id"]] = self._store.keep_place(agent.agent_id)
            return
        try:
            self._follower.follow(agent, message)
        except SessionException as error:
            transcript.failure = error
            raise
        self._manager.sync_agent(agent)
        if transcript.is_invoking:
            with transcript.lending(message):
                self._manager.retrieve_customer_context(event)

    async def _on_tool_call(self, event: Any) -> None:
        if self._manager.config.batch_size > 1:
            return
        try:
            await asyncio.wrap_future(self._store.outbox.flush(messages_only=True))
        except SessionException as error:
            if voice.is_voice(event.agent):  # the call goes on, without the tool
                event.cancel_tool = "The tool did not run, because its request could not be stored."
                return
            self._follower.transcript(event.agent).failure = error
            raise

    def _on_return(self, event: Any) -> Future[None]:
        transcript = self._follower.transcript(event.agent)
        try:
            transcript.take_back()
            self._follower.catch_up(transcript)
        finally:
            transcript.is_invoking = False
            stored = self._store.outbox.flush()
        if transcript.failure:  # Strands has wrapped it in an exception of its own
            raise transcript.failure
        return stored

    def _on_orchestrator_step(self, event: Any) -> Future[None]:
        self._manager.sync_multi_agent(event.source, wait=False)
        return self._store.outbox.flush()

    def _on_turn_end(self, event: Any) -> None:
        open_turns, status = self._follower.transcript(event.agent).open_turns, voice.status(event.message)
        if event.tracking_id in open_turns and status in ("complete", "incomplete"):
            if status == "complete":
                self._on_message(event)
            del open_turns[event.tracking_id]

    async def _on_hang_up(self, event: Any) -> None:
        self._follower.catch_up(self._follower.transcript(event.agent))
        try:
            await asyncio.wrap_future(self._store.outbox.flush())
        except SessionException as error:
            logger.warning("%s; close() will try again", error)


def _blocking(handler: Handler) -> Callable[[Any], None]:
    def callback(event: Any) -> None:
        if future := handler(event):
            future.result()

    return callback


def _awaiting(handler: Handler) -> Callable[[Any], Awaitable[None]]:
    """Runs the handler off the loop, since it may retrieve or call an override, and waits without a thread."""

    async def callback(event: Any) -> None:
        if hasattr(event, "agent") and voice.is_voice(event.agent):  # only queues; audio must not wait for a thread
            handler(event)
            return
        running = asyncio.ensure_future(asyncio.to_thread(handler, event))
        try:
            future = await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.wait([running])  # or the hooks that follow the cancellation would overtake it
            raise
        if future:
            await asyncio.wrap_future(future)

    return callback
