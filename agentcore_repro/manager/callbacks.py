"""A hook handler as a Strands callback, in either mode. A handler may return a future for the agent to wait on."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from . import voice

Handler = Callable[[Any], Future[None] | None]


def blocking(handler: Handler) -> Callable[[Any], None]:
    def callback(event: Any) -> None:
        if future := handler(event):
            future.result()

    return callback


def awaiting(handler: Handler) -> Callable[[Any], Awaitable[None]]:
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
