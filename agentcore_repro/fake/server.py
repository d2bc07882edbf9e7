"""The same fake over HTTP on loopback, for other processes and other languages."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from .memory import FakeMemory
from .wire import MAX_REQUEST_BYTES


@contextmanager
def serving(fake: FakeMemory, port: int = 0) -> Iterator[str]:
    """Serve on 127.0.0.1 from a thread, and yield the URL for `AWS_ENDPOINT_URL`. Port 0 takes a free one."""
    config = uvicorn.Config(
        partial(_app, fake),
        interface="asgi3",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        access_log=False,
        log_config=None,
        timeout_keep_alive=3600,  # closing an idle connection can race with its next request: a fault nobody injected
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    # The socket listens before the thread starts, so clients can connect at once, and a busy port raises here.
    with socket.create_server(("127.0.0.1", port), backlog=config.backlog) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each body waits 40 ms behind its headers
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="FakeMemory server", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


async def _app(fake: FakeMemory, scope: Scope, receive: Receive, send: Send) -> None:
    target = (scope["raw_path"] + b"?" + scope["query_string"]).decode("latin-1")
    with suppress(ClientDisconnect):
        body = await _read(Request(scope, receive))
        if seconds := fake.latency(scope["method"], target):
            await asyncio.sleep(seconds)
        reply = fake.answer(scope["method"], target, body)
        headers = [(name.encode(), value.encode()) for name, value in reply.headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        if not reply.lost:  # uvicorn drops the connection of a reply that is left unfinished
            await send({"type": "http.response.body", "body": reply.body})


async def _read(request: Request) -> bytes:
    """Read to the end, since a client takes no reply until it has sent all, but keep little past the limit."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body) <= MAX_REQUEST_BYTES:
            body += chunk
    return bytes(body)


# A lost reply is no error of the server's.
logging.getLogger("uvicorn.error").addFilter(
    lambda record: record.threadName != "FakeMemory server" or "without completing response" not in str(record.msg)
)
