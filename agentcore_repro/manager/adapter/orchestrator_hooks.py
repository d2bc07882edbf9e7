"""The hooks of one Graph or Swarm. It is saved after each node, and catches up before each run as an agent does."""

import logging
from concurrent.futures import Future
from typing import Any

from strands import hooks
from strands.multiagent import MultiAgentBase

from ..context import ManagerContext
from ..service.news import Version
from ..service.store import Store
from . import orchestrators
from .invocation import Invocations
from .waiting import as_coroutine, by_mode

logger = logging.getLogger(__name__)


class OrchestratorHooks:
    def __init__(self, context: ManagerContext) -> None:
        self._context, self._manager = context, context.manager
        self._is_async = self._manager.config.async_mode
        self._invocations = Invocations(as_coroutine(self._catch_up, self._is_async), on_end=lambda _: None)
        self._read: tuple[Store, Version] | None = None  # where it was last read, and the news at that time
        self._was_invoked = False

    def register(self, registry: hooks.HookRegistry) -> None:
        table: list[tuple[Any, Any]] = [
            (hooks.MultiAgentInitializedEvent, self._on_built),
            (hooks.BeforeMultiAgentInvocationEvent, self._on_run),
            (hooks.AfterNodeCallEvent, self._on_step),
            (hooks.AfterMultiAgentInvocationEvent, self._on_step),
        ]
        for event_type, handler in table:
            registry.add_callback(event_type, by_mode(handler, self._is_async))

    def _on_built(self, event: hooks.MultiAgentInitializedEvent) -> None:
        self._read = self._position(event.source)
        self._manager.initialize_multi_agent(event.source)
        self._invocations.wrap(event.source)
        logger.info("Session %s: restored orchestrator %r", self._manager.session_id, event.source.id)

    def _on_run(self, event: hooks.BeforeMultiAgentInvocationEvent) -> None:
        if not self._invocations.begin(event.source):
            self._catch_up(event.source)
        orchestrators.watch(event.source)

    def _on_step(self, event: Any) -> Future[Any]:
        self._manager.sync_multi_agent(event.source)
        return self._context.store.outbox.flush()

    def _catch_up(self, source: MultiAgentBase) -> None:
        context = self._context
        if context.persists and context.looks_for_news(unless_fresh=not self._was_invoked):
            context.store.outbox.flush().result()
            context.store.log.poll()
        self._was_invoked = True
        if context.persists and (position := self._position(source)) != self._read:
            if not orchestrators.reload(context, source):
                return
            self._read = position

    def _position(self, source: MultiAgentBase) -> tuple[Store, Version]:
        return self._context.store, self._context.store.log.news.version(source.id)
