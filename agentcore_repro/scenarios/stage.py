"""Where a scenario is played: one session on a service."""

import gc
import json
import threading
import time
from contextlib import ExitStack
from functools import partial
from typing import Any, Protocol, Self
from unittest import mock

import boto3

from ..fake import ClockSkew, FakeMemory, Latency, Request
from ..fake.models import QuickSession
from . import hosts
from .differences import Json


class Refused(Exception):
    """The service did not take an event."""


class Stage(Protocol):
    """The fake, or the real service. Steps that inject faults or seed records need `fake`."""

    memory_id: str
    actor_id: str
    session_id: str
    region: str
    fake: FakeMemory | None

    def boto_session(self) -> boto3.Session: ...

    def wait(self, seconds: float) -> None: ...

    def events(self) -> list[Json]:
        """What an unfiltered read of the session holds, oldest first."""

    def create_event(self, **params: Any) -> None:
        """Write an event as another program would; `eventTimestamp` is in epoch seconds."""

    def settle(self) -> list[threading.Thread]:
        """Let background work finish, and give the threads that do not."""


class FakeStage:
    """A session on a new fake. While it is entered, `time.sleep` moves the fake's clock, so backoff costs no time."""

    actor_id, session_id = "actor", "session"

    def __init__(self, seed: int = 0) -> None:
        # No real write takes less than the millisecond by which events are ordered.
        self._fake = FakeMemory(Latency(0.001, "CreateEvent"), seed=seed)
        self.fake: FakeMemory | None = self._fake
        self.memory_id, self.region = self._fake.memory_id, self._fake.region
        self._session = self._fake.boto_session()
        self._threads = set(threading.enumerate())
        self._stuck: set[threading.Thread] = set()
        self._clients: dict[tuple[str, str, float], Any] = {}
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as patches:
            patches.enter_context(self._fake)
            patches.enter_context(mock.patch("time.sleep", self._fake.clock.advance))
            patches.enter_context(hosts.skewed_time_ns())
            patches.callback(hosts.skew.set, 0)
            # Upstream makes four clients a manager, which is most of what a play would cost. Here they are made once.
            client = staticmethod(partial(self._client, self._session.client))
            patches.enter_context(mock.patch("boto3.Session.client", client))
            patches.enter_context(mock.patch("botocore.session.get_session", QuickSession))
            if gc.isenabled():  # a collection after a large play pauses long enough to decide a race with a slow write
                gc.disable()
                patches.callback(gc.enable)
            self._exit = patches.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit.close()

    def _client(self, make: Any, service_name: str, *args: Any, config: Any = None, **options: Any) -> Any:
        key = service_name, repr(config and config.retries), hosts.skew.get()
        if key not in self._clients:
            self._clients[key] = make(service_name, *args, config=config, **options)
            if seconds := hosts.skew.get():
                hosts.skew_events(self._clients[key].meta.events, seconds)
        return self._clients[key]

    def boto_session(self) -> boto3.Session:
        return self._session

    def wait(self, seconds: float) -> None:
        self._fake.clock.advance(seconds)
        self._fake.inject(ClockSkew(seconds))  # the host has waited too, so to it the stored events look older

    def events(self) -> list[Json]:
        return self._fake.events(self.actor_id, self.session_id)

    def create_event(self, **params: Any) -> None:
        body = {"actorId": self.actor_id, "sessionId": self.session_id} | params
        self._fake.recording = False
        reply = self._fake.answer("POST", f"/memories/{self.memory_id}/events", json.dumps(body).encode())
        self._fake.recording = True
        if reply.status != 201:
            raise Refused(f"could not seed an event: {reply.body!r}")

    def settle(self, seconds: float = 2) -> list[threading.Thread]:
        """It waits neither for a timer that is set, nor again for a thread that did not end last time."""
        deadline = time.monotonic() + seconds
        while True:
            started = set(threading.enumerate()) - self._threads - {threading.current_thread()}
            busy = {thread for thread in started - self._stuck if not _is_set_timer(thread)}
            if not busy or time.monotonic() > deadline:
                self._stuck |= busy
                return list(started)
            if (thread := busy.pop()).is_alive():
                thread.join(0.05)


def _is_set_timer(thread: threading.Thread) -> bool:
    return isinstance(thread, threading.Timer) and not thread.finished.is_set()


def requests_of(stage: Stage) -> list[Request]:
    return stage.fake.requests if stage.fake else []
