"""A real `BidiAgent` on a scripted voice model, in the event dialect of whichever Strands is installed."""

import asyncio
import inspect
from collections.abc import AsyncIterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .managers import Unsupported
from .steps import Turn


class Dialect:
    def __init__(self) -> None:
        root = next((name for name in ("strands.bidi", "strands.experimental.bidi") if find_spec(name)), None)
        try:
            import_module(str(root))  # a package that failed to import leaves modules behind that then do
            self._agent = import_module(f"{root}.agent.agent").BidiAgent
            self._model = import_module(f"{root}.models.model").BidiModel
            self._events = import_module(f"{root}.types.events")
        except ImportError as error:
            raise Unsupported("this release has no BidiAgent, or needs an audio extra for it") from error
        if "session_manager" not in inspect.signature(self._agent).parameters:
            raise Unsupported("BidiAgent takes no session manager in this release")

    def new_agent(self, manager: Any) -> Any:
        return self._agent(model=type("Voice", (_ScriptedVoice, self._model), {})(), session_manager=manager)

    def start(self, turn: Turn, id: str) -> list[Any]:
        """The newer releases take the words from deltas; without one, the live message is empty too."""
        if turn.role == "reasoning" and not hasattr(self._events, "BidiReasoningStartEvent"):
            raise Unsupported("BidiAgent has no reasoning in this release")
        kind = "Reasoning" if turn.role == "reasoning" else "Transcript"
        if not hasattr(self._events, f"Bidi{kind}StartEvent"):
            return []
        said = {"role": turn.role, "content_id": id, "delta": turn.text}
        return [self._event([f"Bidi{kind}StartEvent"], **said), self._event([f"Bidi{kind}DeltaEvent"], **said)]

    def finish(self, turn: Turn, id: str) -> Any:
        names = ["BidiTranscriptStopEvent", "BidiTranscriptCompleteEvent", "BidiTranscriptStreamEvent"]
        words = {"transcript": turn.text, "text": turn.text, "delta": {"text": turn.text}, "is_final": True}
        return self._event(
            ["BidiReasoningStopEvent"] if turn.role == "reasoning" else names, role=turn.role, content_id=id, **words
        )

    def audio(self) -> Any:
        sound = {"audio": "AAAA", "format": "pcm", "sample_rate": 16000, "channels": 1, "content_id": "audio"}
        return self._event(["BidiAudioDeltaEvent", "BidiAudioStreamEvent"], **sound)

    def _event(self, names: list[str], **values: Any) -> Any:
        """The first of these events that the release has, given the values that it takes."""
        event = next(getattr(self._events, name) for name in names if hasattr(self._events, name))
        return event(**{name: values[name] for name in inspect.signature(event).parameters if name in values})


class _ScriptedVoice:
    """Emits what is put in `outgoing`. An item is done once the agent has dealt with it and asks for the next."""

    def __init__(self) -> None:
        self.outgoing: asyncio.Queue[Any] = asyncio.Queue()
        self.config: dict[str, Any] = {}

    def get_config(self) -> dict[str, Any]:
        return {"model_id": "scripted"}

    def update_config(self, **config: Any) -> None:
        pass

    async def start(self, *args: Any, **kwargs: Any) -> None:
        pass

    async def stop(self) -> None:
        pass

    async def send(self, content: Any) -> None:
        pass

    async def receive(self) -> AsyncIterator[Any]:
        while True:
            yield await self.outgoing.get()
            self.outgoing.task_done()
