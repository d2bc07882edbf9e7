"""A model that follows a script, and the tools that it calls."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from strands import tool
from strands.models.model import Model
from strands.types.exceptions import ContextWindowOverflowException

from .steps import UNSTORABLE

REDACTED = "[redacted]"
SUMMARY = "a summary of"  # how each summary begins


class ModelFailure(Exception):
    """The scripted model's own error."""


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    calls: tuple[tuple[str, str], ...] = ()  # tool and id
    reasoning: str | None = None
    redact: bool = False
    input: dict[str, str] | None = None  # for each call; its id if None


class ScriptedModel(Model):
    """Gives the replies in `script`, raising those that are exceptions, and keeps what it was sent."""

    def __init__(self, seconds: float = 0) -> None:
        self.script: deque[Reply | Exception] = deque()
        self.sent: list[list[Any]] = []
        self.redacted: list[Any] = []
        self.seconds = seconds
        self.on_call: Callable[[], None] = lambda: None  # told of each call before it answers
        self.on_tool: Callable[[str], None] = lambda id: None  # told of each call as it runs

    def load(self, script: list[Reply | Exception]) -> None:
        """Begin a turn."""
        self.script, self.sent, self.redacted = deque(script), [], []

    def update_config(self, **config: Any) -> None:
        pass

    def get_config(self) -> dict[str, Any]:
        return {}

    def structured_output(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    async def stream(
        self, messages: Any, tool_specs: Any = None, system_prompt: str | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if system_prompt:  # only a summarizing conversation manager sets one
            reply: Reply | Exception = Reply(f"{SUMMARY} {len(messages)} messages")
        else:
            self.sent.append(deepcopy(messages))
            reply = self.script.popleft() if self.script else Reply("ok")
        self.on_call()
        await asyncio.sleep(self.seconds)
        if isinstance(reply, Exception):
            raise reply
        if reply.redact:
            self.redacted.append(self.sent[-1][-1])
        for chunk in _chunks(reply):
            yield chunk


def script(name: str, tools: tuple[str, ...], reply: str, **flags: bool) -> list[Reply | Exception]:
    """The model's part in one turn."""
    aside, reasoning = (f"one moment, {name}", f"thinking about {name}") if flags.get("thinks") else (None, None)
    replies: list[Reply | Exception] = [
        Reply(aside, tuple((t, f"{name}-{round}{'abcdef'[i]}") for i, t in enumerate(calls.split("+"))), reasoning)
        for round, calls in enumerate(tools, 1)
    ]
    if flags.get("overflow"):
        replies.append(ContextWindowOverflowException("scripted overflow"))
    last = ModelFailure() if flags.get("fails") else Reply(reply, (), reasoning, flags.get("redact", False))
    return [*replies, last]


@cache
def tools() -> list[Any]:
    """The scripted tools. They are async, so that parallel calls finish in a fixed order."""

    def make(name: str, content: Callable[[str], Any]) -> Any:
        @tool(name=name, description=name)
        async def run(id: str, agent: Any = None) -> dict[str, Any]:
            agent.model.on_tool(id)
            if name == "remember":
                agent.state.set("remembered", id)
            return {"status": "success", "content": [content(f"result of {id}.")]}

        return run

    return [
        *(make(name, lambda text: {"text": text}) for name in ("lookup", "remember", "approve")),
        make("long", lambda text: {"text": text + " and more" * 200}),
        make("json", lambda text: {"json": {"found": text}}),
        make("odd", lambda text: {"json": {"found": f"{UNSTORABLE} {text}", "price": Decimal(1)}}),
        make("image", lambda text: {"image": {"format": "png", "source": {"bytes": text.encode()}}}),
    ]


def _chunks(reply: Reply) -> Iterator[dict[str, Any]]:
    def block(start: dict[str, Any], *deltas: dict[str, Any]) -> list[dict[str, Any]]:
        middle = [{"contentBlockDelta": {"delta": delta}} for delta in deltas]
        return [{"contentBlockStart": {"start": start}}, *middle, {"contentBlockStop": {}}]

    yield {"messageStart": {"role": "assistant"}}
    if reply.redact:
        yield {"redactContent": {"redactUserContentMessage": REDACTED}}
    if reply.reasoning:
        yield from block({}, {"reasoningContent": {"text": reply.reasoning}}, {"reasoningContent": {"signature": "s"}})
    if reply.text is not None:
        yield from block({}, {"text": reply.text})
    for name, id in reply.calls:
        arguments = json.dumps(reply.input or {"id": id})
        yield from block({"toolUse": {"name": name, "toolUseId": id}}, {"toolUse": {"input": arguments}})
    yield {"messageStop": {"stopReason": "tool_use" if reply.calls else "end_turn"}}
