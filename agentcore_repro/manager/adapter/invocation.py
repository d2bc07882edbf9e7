"""Catching up before an invocation, earlier than any hook can.

Strands resumes an interrupt, and answers a dangling tool request, before its first hook runs. Both need what other
writers have stored. So the agent's class is swapped for a subclass that wraps `stream_async`. A wrapper on the instance
would either keep the agent alive, or fail to while the app holds only the stream.
"""

import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from functools import cache, wraps
from typing import Any

from strands.types.exceptions import SessionException

from .. import compat

_ATTRIBUTE = "_agentcore_repro_invocations"
_CLASS_LOCK = threading.Lock()


class Invocations:
    """The calls of `stream_async` on one agent or orchestrator."""

    def __init__(self, catch_up: Callable[[Any], Awaitable[None]], on_end: Callable[[Any], None]) -> None:
        self._catch_up, self._on_end = catch_up, on_end
        self._streams = 0
        self._has_caught_up = self._has_begun = False
        self._cancels: list[tuple[tuple[Any, ...], dict[str, Any]]] = []

    def wrap(self, target: Any) -> None:
        vars(target)[_ATTRIBUTE] = self
        if not hasattr(type(target), _ATTRIBUTE):
            target.__class__ = _wrapping_subclass(target.__class__)

    @property
    def is_under_way(self) -> bool:
        return self._streams > 0

    def begin(self, target: Any) -> bool:
        """Note that Strands has begun the invocation. Returns True if the catch-up has been done."""
        cancels, self._cancels, self._has_begun = self._cancels, [], True
        for args, kwargs in cancels:
            target.cancel(*args, **kwargs)
        return self._has_caught_up

    def note_caught_up(self) -> None:
        self._has_caught_up = self.is_under_way

    def note_cancel(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Keep a `cancel()` that comes during the catch-up, because Strands ignores it until it has begun itself."""
        if self.is_under_way and not self._has_begun:
            self._cancels.append((args, kwargs))

    @staticmethod
    async def catch_up(agent: object) -> None:
        """Have an agent catch up before its next stream begins, if one of our managers keeps it."""
        invocations = getattr(agent, _ATTRIBUTE, None)
        if invocations and not invocations.is_under_way:
            await invocations._catch_up(agent)

    async def stream(self, target: object, events: Any) -> AsyncIterator[Any]:
        """Catch up, and then yield the events of Strands' own stream."""
        self._streams += 1
        failure = None
        try:
            async with aclosing(events):
                try:
                    if self._streams == 1:
                        await self._catch_up(target)
                        self.note_caught_up()
                except SessionException as error:
                    if compat.awaits_answer(target):  # Strands would take an answer that another worker has acted on
                        raise
                    failure = error  # an app's hook may yet renew the credentials, so ours tries again
                async for event in events:
                    yield event
        except (TypeError, ValueError, KeyError) as error:
            if failure and not self._has_caught_up:  # Strands refuses the prompt because the agent is behind
                raise failure from error
            raise
        finally:
            failure = None  # its traceback holds this frame, and so the agent
            self._streams -= 1
            if not self._streams:  # also if another hook's error kept the invocation from returning
                self._has_caught_up = self._has_begun = False
                self._cancels = []
                self._on_end(target)


@cache
def _wrapping_subclass(base: Any) -> type:
    """Return a subclass of the same name. An instance without `Invocations` behaves as one of the base."""

    @wraps(base.stream_async)
    async def stream_async(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        events, invocations = base.stream_async(self, *args, **kwargs), getattr(self, _ATTRIBUTE)
        async with aclosing(invocations.stream(self, events) if invocations else events) as wrapped:
            async for event in wrapped:
                yield event

    def cancel(self: Any, *args: Any, **kwargs: Any) -> None:
        if invocations := getattr(self, _ATTRIBUTE):
            invocations.note_cancel(args, kwargs)
        base.cancel(self, *args, **kwargs)

    members = {"stream_async": stream_async, _ATTRIBUTE: None, "__module__": base.__module__, "__doc__": base.__doc__}
    if hasattr(base, "cancel"):
        members["cancel"] = wraps(base.cancel)(cancel)
    with _without_init_subclass(base):
        return type(base)(base.__name__, (base,), members)


@contextmanager
def _without_init_subclass(base: Any) -> Iterator[None]:
    """Keep an app's `__init_subclass__` from running for our subclass, which it would without the app's keywords."""
    with _CLASS_LOCK:
        own = vars(base).get("__init_subclass__")
        base.__init_subclass__ = lambda: None
        try:
            yield
        finally:
            del base.__init_subclass__
            if own:
                base.__init_subclass__ = own
