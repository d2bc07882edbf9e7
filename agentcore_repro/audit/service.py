"""Sessions from a real memory: one, an actor's, or all. Several are read at once, within the quotas."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Annotated, Any

import boto3
from pydantic import Field

from .. import access
from ..errors import NUMBER, UsageError, checked
from ..fake.faults import ACCOUNT_QUOTAS, quota_of
from ..manager.format.messages import Json
from ..pacing import Pace, Quota
from .sources import LIMIT, MAX_BYTES, MAX_EVENTS, Session, sessions_in

WORKERS = 16
RATE = ACCOUNT_QUOTAS["ListEvents"] / 2  # requests a second; production needs the rest

_Workers = Annotated[int, Field(ge=1, le=64), NUMBER]
_Rate = Annotated[float, Field(ge=1, le=ACCOUNT_QUOTAS["ListEvents"]), NUMBER]


class Service:
    def __init__(self, memory_id: str, region: str | None = None, workers: int = WORKERS, rate: float = RATE) -> None:
        self.workers: int = checked("the number of workers", workers, _Workers)
        pace = Pace(checked("the rate", rate, _Rate))
        with access.explained(memory_id, region):
            aws = boto3.Session(region_name=region)
        self._memory_id, self._region = memory_id, access.region_of(aws, memory_id)
        with access.explained(memory_id, self._region):
            self._client = access.data_plane(aws, connections=2 * self.workers)
        self._client.meta.events.register("before-send", lambda **_: pace.wait())  # retries too

    def sessions(self, actor_id: str | None = None, session_id: str | None = None) -> Iterator[Session]:
        """Among several, a session or an actor that cannot be read comes with its `problem`, and the rest follow."""
        is_empty = True
        for session in (
            [self.read(actor_id, session_id)] if actor_id and session_id else self._all(actor_id, session_id)
        ):
            if session.events or session.problem:
                is_empty = False
                yield session
        if is_empty:
            whose = f"actor {actor_id}" if actor_id else f"memory {self._memory_id}"
            raise UsageError(f"{whose} has no events{f' in session {session_id}' if session_id else ''}; check the ids")

    def read(self, actor_id: str, session_id: str) -> Session:
        events: list[Json] = []
        size = 0
        for page in self._pages("list_events", actorId=actor_id, sessionId=session_id, includePayloads=True):
            events += page["events"]
            size += len(json.dumps(page["events"], default=str))
            if len(events) > MAX_EVENTS or size > MAX_BYTES:
                raise UsageError(f"session {session_id} is too large: {LIMIT}")
        return sessions_in(events)[0] if events else Session(actor_id, session_id, [])

    def add(self, session: Session, event: Json) -> None:
        where = {"memoryId": self._memory_id, "actorId": session.actor_id, "sessionId": session.session_id}
        with access.explained(self._memory_id, self._region):
            self._client.create_event(**where, **event)

    def side_by_side[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """In order. Only a few are done ahead of the caller, so memory does not grow with their number."""
        pool = ThreadPoolExecutor(self.workers)
        started: deque[Future[Result]] = deque()
        try:
            for item in items:
                started.append(pool.submit(work, item))
                if len(started) >= self.workers:
                    yield started.popleft().result()
            while started:
                yield started.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _all(self, actor_id: str | None, session_id: str | None) -> Iterator[Session]:
        def sessions_of(actor: str) -> list[Session]:
            try:
                return [Session(actor, session_id, [])] if session_id else list(self._unread(actor))
            except UsageError as error:
                return [Session(actor, "*", [], problem=str(error))]

        def read(session: Session) -> Session:
            try:
                return session if session.problem else self.read(session.actor_id, session.session_id)
            except UsageError as error:
                return Session(session.actor_id, session.session_id, [], problem=str(error))

        if actor_id:
            return self.side_by_side(read, self._unread(actor_id))
        actors = (actor["actorId"] for page in self._pages("list_actors") for actor in page["actorSummaries"])
        return self.side_by_side(read, chain.from_iterable(self.side_by_side(sessions_of, actors)))

    def _unread(self, actor_id: str) -> Iterator[Session]:
        for page in self._pages("list_sessions", actorId=actor_id):
            yield from (Session(actor_id, each["sessionId"], []) for each in page["sessionSummaries"])

    def _pages(self, operation: str, **params: Any) -> Iterator[Json]:
        """No faster than one session may be listed."""
        quota, call = Quota(quota_of("ListEvents", {}) or 1), getattr(self._client, operation)
        cursor: Json = {}
        while True:
            quota.acquire()
            with access.explained(self._memory_id, self._region):
                page = call(memoryId=self._memory_id, maxResults=100, **params, **cursor)
            quota.release()
            yield page
            if not page.get("nextToken"):
                return
            cursor = {"nextToken": page["nextToken"]}


def read_service(
    memory_id: str, actor_id: str | None = None, session_id: str | None = None, region: str | None = None
) -> Iterator[Session]:
    """One session, or each of an actor's, or each of the memory's. Only lists."""
    return Service(memory_id, region).sessions(actor_id, session_id)
