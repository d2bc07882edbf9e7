"""One session of a live run, as the player, the probe and the behaviour checks see it."""

from collections.abc import Callable
from threading import Thread
from typing import Any

import boto3

from ..fake import FakeMemory
from ..manager.format.messages import Json
from .lease import Lease, Stopped


class LiveStage:
    fake: FakeMemory | None = None

    def __init__(self, lease: Lease, on_idle: Callable[[], None] = lambda: None) -> None:
        self._lease, self._on_idle = lease, on_idle
        self._where = lease.new_session()
        self.memory_id, self.actor_id, self.session_id = self._where.values()
        self.region: str = lease.region

    @property
    def trouble(self) -> str | None:
        """A failure of the service in this session, after which no verdict on a manager is fair."""
        return self._lease.troubles.get(self.session_id)

    def boto_session(self) -> boto3.Session:
        return self._lease.aws

    def wait(self, seconds: float) -> None:
        if seconds > 0:
            self._on_idle()
            if self._lease.stopped.wait(seconds):
                raise Stopped

    def call(self, operation: str, **params: Any) -> Json:
        return dict(getattr(self._lease.client, operation)(**self._where | params))

    def events(self) -> list[Json]:
        pages = self._lease.client.get_paginator("list_events").paginate(
            **self._where, includePayloads=True, maxResults=100
        )
        return list(pages.search("events[]"))[::-1]

    def create_event(self, **params: Any) -> None:
        self.call("create_event", **params)

    def settle(self) -> list[Thread]:
        """Other sessions' threads cannot be told from this one's, so no case that turns on it is run."""
        return []
