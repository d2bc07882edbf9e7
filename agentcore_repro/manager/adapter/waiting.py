"""Turning a handler into a callback that waits in the way that the manager's mode asks for."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from .. import compat

Handler = Callable[[Any], Future[Any] | None]  # a future makes the agent wait


# A future's error holds the frames that it passed, and so the agent. Those frames must not hold the future in turn.


def blocking(handler: Handler) -> Callable[[Any], None]:
    def callback(event: Any) -> None:
        future = handler(event)
        try:
            if future:
                future.result()
        finally:
            del future

    return callback


def awaiting(handler: Handler) -> Callable[[Any], Awaitable[None]]:
    """Run the handler off the event loop, since it may retrieve or call an override, and wait without a thread."""

    async def callback(event: Any) -> None:
        if compat.is_voice(getattr(event, "agent", None)):  # it only queues, and audio must not wait for a thread
            await _wait(handler(event))
        else:
            await _wait(await _on_a_thread(handler, event))

    return callback


async def _on_a_thread(handler: Handler, event: Any) -> Future[Any] | None:
    running = asyncio.ensure_future(asyncio.to_thread(handler, event))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])  # or the hooks that follow the cancellation would overtake it
        raise
    finally:
        del running


async def _wait(future: Future[Any] | None) -> None:
    try:
        if future:
            await asyncio.wrap_future(future)
    finally:
        del future


def by_mode(handler: Handler, is_async: bool) -> Callable[..., Awaitable[None] | None]:
    return awaiting(handler) if is_async else blocking(handler)


def as_coroutine(handler: Handler, is_async: bool) -> Callable[[Any], Awaitable[None]]:
    """As `by_mode`, for a caller that awaits in either mode."""

    async def callback(event: Any) -> None:
        blocking(handler)(event)

    return awaiting(handler) if is_async else callback
