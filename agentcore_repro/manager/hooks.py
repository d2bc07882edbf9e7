"""One hook table for sync, async and voice. The agent waits only to catch up, before a tool and before it returns."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import aclosing
from functools import wraps
from typing import Any

from strands import hooks
from strands.types.exceptions import SessionException

from . import loading, orchestrators, saving, voice
from .messages import no_result, tool_ids
from .outbox import WRITES
from .workings import Workings

logger = logging.getLogger(__name__)

Handler = Callable[[Any], Future[Any] | None]  # a future makes the agent wait


class Hooks:
    """For one agent or orchestrator."""

    def __init__(self, workings: Workings) -> None:
        self._workings, self._manager = workings, workings.manager
        self._by_mode: Callable[..., Any] = _awaiting if self._manager.config.async_mode else _blocking
        self._streams = 0  # calls of `stream_async` that are under way
        self._has_caught_up = self._was_invoked = False

    def register(self, registry: hooks.HookRegistry) -> None:
        manager, by_mode = self._manager, self._by_mode
        table = [
            (hooks.AgentInitializedEvent, lambda event: manager.initialize(event.agent)),
            (hooks.MessageAddedEvent, by_mode(self._on_message)),
            (hooks.BeforeToolCallEvent, self._on_tool_call),
            (hooks.AfterInvocationEvent, by_mode(self._on_return)),
            (hooks.MultiAgentInitializedEvent, by_mode(lambda event: manager.initialize_multi_agent(event.source))),
            (hooks.BeforeMultiAgentInvocationEvent, lambda event: orchestrators.watch(event.source)),
            (hooks.AfterNodeCallEvent, by_mode(self._on_orchestrator_step)),
            (hooks.AfterMultiAgentInvocationEvent, by_mode(self._on_orchestrator_step)),
            (voice.INITIALIZED, lambda event: manager.initialize_bidi_agent(event.agent)),
            (voice.INITIALIZED, self._on_restored),
            (voice.ADDED, self._on_message),
            (voice.UPDATED, self._on_turn_end),
            (voice.STOPPED, self._on_hang_up),
        ]
        for event_type, callback in table:
            if event_type:
                registry.add_callback(event_type, callback)
        # After the app's own hooks too, where Strands can order them: those also run on every restore.
        can_order = "order" in inspect.signature(registry.add_callback).parameters
        last = {"order": hooks.HookOrder.SDK_LAST} if can_order else {}
        registry.add_callback(hooks.AgentInitializedEvent, self._on_restored, **last)

    def _on_restored(self, event: Any) -> None:
        agent = event.agent
        follower = loading.follower_of(self._workings, agent)
        loading.accept_history(follower, follower.messages)
        if not follower.is_voice:
            agent.stream_async = self._catching_up(agent, agent.stream_async)
            # Added only now, so that it runs after an app's hook that rebinds the config.
            agent.hooks.add_callback(hooks.BeforeInvocationEvent, self._by_mode(self._on_invocation))

    def _catching_up(self, agent: Any, stream: Callable[..., Any]) -> Callable[..., AsyncIterator[Any]]:
        """Strands resumes an interrupt and answers a dangling tool request before any hook runs. Both need the news."""

        @wraps(stream)
        async def stream_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            self._streams += 1
            failure = None
            try:
                try:
                    if self._streams == 1 and (waiting := self._by_mode(self._catch_up)(agent)):
                        await waiting
                except SessionException as error:  # an app's hook may yet renew the credentials, so we try after it
                    failure = error
                async with aclosing(stream(*args, **kwargs)) as events:
                    async for event in events:
                        yield event
            except (TypeError, ValueError, KeyError) as error:
                if failure and not self._has_caught_up:  # Strands refuses the prompt because the agent is behind
                    raise failure from error
                raise
            finally:
                self._streams -= 1
                if not self._streams:  # also if another hook's error kept the invocation from returning
                    self._has_caught_up = self._workings.followers[agent.agent_id].is_invoking = False

        return stream_async

    def _catch_up(self, agent: Any) -> None:
        loading.catch_up(self._workings, agent, unless_fresh=not self._was_invoked)
        self._has_caught_up, self._was_invoked = self._streams > 0, True

    def _on_invocation(self, event: Any) -> None:
        agent, workings = event.agent, self._workings
        if not (self._has_caught_up and workings.following(agent.agent_id)):
            self._was_invoked &= workings.following(agent.agent_id) is not None
            self._catch_up(agent)
            _do_as_strands_would(agent, event.messages)
        loading.follower_of(workings, agent).begin()
        if event.messages and (
            self._manager.config.retrieval_config or workings.is_overridden("retrieve_customer_context")
        ):
            # Recalled context goes into the prompt, which may be the caller's own object.
            event.messages = [{**message, "content": list(message["content"])} for message in event.messages]

    def _on_message(self, event: Any) -> None:
        agent, message, manager = event.agent, event.message, self._manager
        follower = loading.follower_of(self._workings, agent, message)
        if voice.status(message) == "pending":
            follower.keep_place(message["tracking_id"])
            return
        try:
            saving.add(self._workings, follower, message)
            # Within an invocation a checkpoint is made when it is needed, unless a timer or an override wants one now.
            is_wanted = manager.config.flush_interval_seconds or self._workings.is_overridden("sync_agent")
            if is_wanted or not follower.is_invoking:
                manager.sync_agent(agent)
        except SessionException as error:
            follower.failure = error
            raise
        if follower.is_invoking:
            manager.retrieve_customer_context(event)

    async def _on_tool_call(self, event: Any) -> None:
        is_voice = voice.is_voice(event.agent)
        try:
            if self._manager.config.async_mode or is_voice:
                await _awaiting(self._store_request)(event)
            elif stored := self._store_request(event):
                await asyncio.wrap_future(stored)
        except SessionException as error:
            if is_voice:  # the call goes on, without the tool
                event.cancel_tool = "The tool did not run, because its request could not be stored."
                return
            self._workings.followers[event.agent.agent_id].failure = error
            raise

    def _store_request(self, event: Any) -> Future[Any] | None:
        if not self._streams:  # a direct call of a tool
            loading.catch_up(self._workings, event.agent, unless_fresh=True)
        if self._manager.config.batch_size > 1:
            return None
        self._manager.sync_agent(event.agent)
        return self._workings.store.outbox.flush(WRITES)

    def _on_return(self, event: Any) -> Future[Any]:
        follower = loading.follower_of(self._workings, event.agent)
        follower.is_invoking = True  # also if a hook has cancelled it before it began
        try:
            self._manager.sync_agent(event.agent)
        finally:
            follower.is_invoking = False
            stored = self._workings.store.outbox.flush()
        if failure := follower.failure:  # Strands has wrapped it in an exception of its own
            follower.failure = None
            stored.exception()  # waits
            raise failure
        return stored

    def _on_orchestrator_step(self, event: Any) -> Future[Any]:
        self._manager.sync_multi_agent(event.source)
        return self._workings.store.outbox.flush()

    def _on_turn_end(self, event: Any) -> None:
        open_turns = loading.follower_of(self._workings, event.agent).open_turns
        status = voice.status(event.message)
        if event.tracking_id in open_turns and status in ("complete", "incomplete"):
            if status == "complete":
                self._on_message(event)
            open_turns.pop(event.tracking_id, None)

    async def _on_hang_up(self, event: Any) -> None:
        self._manager.sync_agent(event.agent)
        loading.follower_of(self._workings, event.agent).checkpointer.begin_turn()
        try:
            await asyncio.wrap_future(self._workings.store.outbox.flush())
        except SessionException as error:
            logger.warning("%s; close() will try again", error)


def _do_as_strands_would(agent: Any, prompt: list[Any] | None) -> None:
    """After a catch-up that came too late for Strands' own checks."""
    if not prompt:
        return
    agent._interrupt_state.resume("a prompt")  # raises if an interrupt awaits its answer
    if agent.messages and (dangling := tool_ids(agent.messages[-1], "toolUse")):
        agent.messages.append({"role": "user", "content": list(map(no_result, dangling))})


def _blocking(handler: Handler) -> Callable[[Any], None]:
    def callback(event: Any) -> None:
        if future := handler(event):
            future.result()

    return callback


def _awaiting(handler: Handler) -> Callable[[Any], Awaitable[None]]:
    """Runs the handler off the loop, since it may retrieve or call an override, and waits without a thread."""

    async def callback(event: Any) -> None:
        if hasattr(event, "agent") and voice.is_voice(event.agent):  # only queues; audio must not wait for a thread
            future = handler(event)
        else:
            running = asyncio.ensure_future(asyncio.to_thread(handler, event))
            try:
                future = await asyncio.shield(running)
            except asyncio.CancelledError:
                await asyncio.wait([running])  # or the hooks that follow the cancellation would overtake it
                raise
        if future:
            await asyncio.wrap_future(future)

    return callback
