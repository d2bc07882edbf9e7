import asyncio
import threading
from typing import Any

from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from strands import hooks


class VoiceSessionManager(AgentCoreMemorySessionManager):
    """Holds a spoken turn, and all that comes after it, until its words are there."""

    left_out: tuple[str, ...] = ("reasoning",)  # long-term memory would take it for the assistant's words

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._waiting: list[tuple[Any, Any]] = []  # messages with their agents, in the history's order
        self._waiting_lock = threading.RLock()
        super().__init__(*args, **kwargs)

    def register_hooks(self, registry: hooks.HookRegistry, **kwargs: Any) -> None:
        async def store(event: Any) -> None:
            if getattr(self.config, "async_mode", False):
                await asyncio.to_thread(self._on_event, event)
            else:
                self._on_event(event)

        super().register_hooks(registry, **kwargs)
        if hasattr(hooks, "MessageUpdatedEvent"):  # before Strands 1.57.1 a turn is added with its words
            from strands.experimental.bidi.hooks import BidiAgentStopEvent

            registry.add_callback(hooks.MessageUpdatedEvent, store)
            registry.add_callback(BidiAgentStopEvent, store)

    def append_message(self, message: Any, agent: Any, **kwargs: Any) -> None:
        with self._waiting_lock:
            self._waiting.append((message, agent))
            self._store()

    def close(self) -> None:
        self._store(is_over=True)
        if hasattr(super(), "close"):  # from bedrock-agentcore 1.3.0 on
            super().close()

    def __exit__(self, *error: Any) -> None:
        try:
            self._store(is_over=True)
        finally:
            super().__exit__(*error)  # which does not call close()

    def _on_event(self, event: Any) -> None:
        is_update = isinstance(event, hooks.MessageUpdatedEvent)  # or else the agent has stopped
        with self._waiting_lock:
            for index, (message, agent) in enumerate(self._waiting):
                if is_update and message.get("tracking_id") == event.tracking_id:
                    self._waiting[index] = event.message, agent
            self._store(is_over=not is_update)

    def _store(self, is_over: bool = False) -> None:
        with self._waiting_lock:
            while self._waiting:
                message, agent = self._waiting[0]
                spoken = message.get("metadata", {}).get("custom", {}).get("bidi", {})
                if spoken.get("status") == "pending" and not is_over:
                    return
                del self._waiting[0]
                is_finished = spoken.get("status") not in ("pending", "incomplete")
                if is_finished and spoken.get("kind") not in self.left_out:
                    super().append_message(message, agent)
