"""A run's hold on a real memory: a fresh actor, through which every request passes, and which it leaves empty."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from uuid import uuid4

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from .. import access
from ..errors import UsageError
from ..fake.faults import quota_of
from ..manager.format.messages import Json
from ..pacing import Pace, Quota

_NO_SUCH_EVENT = f"{0:019d}#{0:08x}"

_UNLISTED_QUOTA = 5  # requests a second, for an operation that has none of its own


class Stopped(Exception):
    """The run is ending, and sends nothing more but its clean-up."""


class SharedSession(boto3.Session):
    """One set of credentials for all threads. A plain session must not make two clients at once."""

    _lock = threading.Lock()

    def client(self, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return super().client(*args, **kwargs)


class Lease:
    """The rules are hooks on the boto3 session, so they bind the manager under test as well."""

    def __init__(self, aws: boto3.Session, memory_id: str, actor_id: str, rate: float) -> None:
        self.aws, self.memory_id, self.actor_id, self.region = aws, memory_id, actor_id, aws.region_name
        self.stopped = threading.Event()
        self.cause: BaseException | None = None  # of the stop
        self.requests = self.deleted = 0
        self.troubles: dict[str, str] = {}  # by session: a call that failed through no fault of its caller
        self._written: defaultdict[str, set[str]] = defaultdict(set)  # by session, from before the first attempt
        self._quotas: dict[tuple[Any, ...], Quota] = {}
        self._pace = Pace(rate)
        self._lock = threading.Lock()
        for event, hook in {
            "before-parameter-build": self._admit,
            "before-send": self._hold,
            "response-received": self._release,
            "after-call": self._note_reply,
            "after-call-error": self._note_failure,
        }.items():
            aws.events.register(f"{event}.bedrock-agentcore", hook)
        self._janitor = access.data_plane(aws)  # the only client that goes on after a stop
        aws.events.register_first("before-send.bedrock-agentcore", self._refuse_once_stopped)
        self.client = access.data_plane(aws)

    def new_session(self) -> Json:
        return {"memoryId": self.memory_id, "actorId": self.actor_id, "sessionId": f"live-{uuid4().hex}"}

    def check_access(self) -> None:
        """Write nothing unless it can be found and deleted again."""
        where = self.new_session()
        with access.explained(self.memory_id, self.region):
            self._janitor.list_events(**where)
            try:
                self._janitor.delete_event(**where, eventId=_NO_SUCH_EVENT)
            except ClientError as error:
                if access.status_of(error) not in (400, 404):
                    raise

    def stop(self, cause: BaseException) -> None:
        if self.cause is None:  # a second signal can strike while `set` holds its lock
            self.cause = cause
            self.stopped.set()

    def clean_up(self) -> None:
        """Delete all that was written, or raise a `UsageError` that says where the rest is."""
        failures: list[Exception] = []

        def empty(session_id: str) -> None:
            with suppress(Stopped):
                try:
                    self._empty(session_id, failures)
                except (BotoCoreError, ClientError) as error:
                    failures.append(error)

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(empty, list(self._written)))
        if failures:
            left, why = sum(map(len, self._written.values())), access.explain(failures[0], self.memory_id, self.region)
            raise UsageError(f"about {left} events stay under actor {self.actor_id} until they expire: {why}")

    def _empty(self, session_id: str, failures: list[Exception]) -> None:
        where = {"memoryId": self.memory_id, "actorId": self.actor_id, "sessionId": session_id}
        if len(failures) >= 3:  # the service or the credentials are gone, and each try takes seconds
            raise Stopped
        try:  # a write whose reply was lost shows only here
            listed = self._janitor.get_paginator("list_events").paginate(**where, includePayloads=False, maxResults=100)
            self._written[session_id].update(listed.search("events[].eventId"))
        finally:
            for event_id in sorted(self._written[session_id]):
                with suppress(self._janitor.exceptions.ResourceNotFoundException):
                    self._janitor.delete_event(**where, eventId=event_id)
                with self._lock:
                    self.deleted += 1

    # Hooks, in the order in which a call meets them

    def _admit(self, params: Json, model: Any, context: Json, **_: Any) -> None:
        session_id = params.get("sessionId")
        is_ours = (params.get("memoryId"), params.get("actorId")) == (self.memory_id, self.actor_id) and session_id
        if not (model.name.startswith(("List", "Get", "Retrieve")) or (is_ours and model.name.endswith("Event"))):
            raise PermissionError(f"a live run allows no {model.name} outside its own actor")
        if model.name == "CreateEvent" and "extractionMode" in model.input_shape.members:
            params["extractionMode"] = "SKIP"
        limit = quota_of(model.name, params) or _UNLISTED_QUOTA
        with self._lock:
            if model.name == "CreateEvent":
                self._written.setdefault(str(session_id), set())
            quota = self._quotas.setdefault((model.name, limit, params.get("actorId"), session_id), Quota(limit))
        context["live"] = {"params": params, "quota": quota, "is_held": False}

    def _refuse_once_stopped(self, **_: Any) -> None:
        if self.stopped.is_set():
            raise Stopped

    def _hold(self, request: Any, **_: Any) -> None:
        call = request.context["live"]
        call["quota"].acquire()
        call["is_held"] = True
        self._pace.wait()
        with self._lock:
            self.requests += 1

    def _release(self, context: Json, **_: Any) -> None:
        call = context["live"]
        if call["is_held"]:
            call["is_held"] = False
            call["quota"].release()

    def _note_reply(self, http_response: Any, parsed: Json, model: Any, context: Json, **_: Any) -> None:
        params, status = context["live"]["params"], http_response.status_code
        if status < 300 and model.name == "CreateEvent":
            self._written[params["sessionId"]].add(parsed["event"]["eventId"])
        elif status in (200, 404) and model.name == "DeleteEvent":
            self._written.get(params["sessionId"], set()).discard(params["eventId"])
        elif status in (401, 403):  # upstream's manager would swallow it, and look like the bug
            self.stop(UsageError(access.explain(ClientError(parsed, model.name), self.memory_id, self.region)))
        elif status in (402, 404, 409, 429) or status >= 500:
            self.troubles[params.get("sessionId")] = f"{model.name} failed with status {status}"

    def _note_failure(self, exception: Exception, context: Json, **_: Any) -> None:
        if isinstance(exception, BotoCoreError):
            self.troubles[context["live"]["params"].get("sessionId")] = f"a call failed with {type(exception).__name__}"
