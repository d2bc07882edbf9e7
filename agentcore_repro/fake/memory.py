"""The fake as its users hold it."""

import math
import threading
from contextlib import suppress
from copy import deepcopy
from typing import Self

import boto3
from botocore import xform_name

from . import clients, wire
from .clock import Clock
from .errors import ServiceError, Unsupported
from .faults import OPERATIONS, Fault
from .injector import Injector
from .models import SERVICES, service_model
from .store import REGION, FakeStore
from .validation import validated
from .wire import Json, Reply, Request


class FakeMemory:
    """An AgentCore Memory in this process, consistent until a fault is injected.

    Clients of `boto_session()` always reach it. Inside `with fake:`, so does every other AgentCore client in
    the process. The same seed and the same requests give the same outcome.
    """

    region = REGION

    def __init__(self, *faults: Fault, seed: int = 0) -> None:
        self.clock = Clock()
        self.requests: list[Request] = []
        self.recording = True
        self._lock = threading.Lock()
        self._faults = Injector(seed)
        self._store = FakeStore(self.clock, self._faults, seed)
        memory = self._store.create_memory({"name": "FakeMemory", "eventExpiryDuration": 3650})
        self.memory_id: str = memory["memory"]["id"]
        self.inject(*faults)

    def boto_session(self) -> boto3.Session:
        """A new session, with dummy credentials, whose AgentCore clients reach this fake."""
        return clients.bound_session(self)

    def __enter__(self) -> Self:
        clients.catch(self)
        return self

    def __exit__(self, *exception: object) -> None:
        clients.release(self)

    def inject(self, *faults: Fault) -> None:
        """Add faults. Their counts start now."""
        with self._lock:
            self._faults.inject(faults)

    def heal(self, *faults: Fault) -> None:
        """Remove the faults equal to these, or all if none is given. What has expired stays gone."""
        with self._lock:
            self._store.sessions()  # applies an Expiry that no request has met yet
            self._faults.heal(faults)

    def events(self, actor_id: str | None = None, session_id: str | None = None) -> list[Json]:
        """A copy of the stored events, oldest first. This is no request, and no fault hides anything from it."""
        with self._lock:
            stored = [
                event.wire
                for session in self._store.sessions(actor_id, session_id)
                for event in session.events.values()
            ]
        return deepcopy(sorted(stored, key=lambda event: event["eventId"]))

    def add_record(self, text: str, namespace: str, score: float = 1.0) -> str:
        """Seed a long-term record and return its id. Any query in its namespace finds it, with this score."""
        if not math.isfinite(score):
            raise ValueError(f"score must be finite, not {score!r}")
        record = {"content": {"text": text}, "namespaces": [namespace], "timestamp": round(self.clock.now(), 3)}
        params = {"memoryId": self.memory_id, "records": [record | {"requestIdentifier": "seed"}]}
        shape = service_model(SERVICES[0]).operation_model("BatchCreateMemoryRecords").input_shape
        try:
            with self._lock:
                created = self._store.add_records(validated(params, shape), score)
        except ServiceError as error:
            raise ValueError(str(error)) from None
        return str(created["successfulRecords"][0]["memoryRecordId"])

    # What a transport calls: it waits out `latency` in its own way, then takes the `answer`.

    def latency(self, method: str, target: str) -> float:
        """The seconds that a request to this path and query is to wait."""
        with suppress(ServiceError):
            return self._faults.latency(wire.route(method, target)[0].name)
        return 0

    def answer(self, method: str, target: str, body: bytes) -> Reply:
        """Apply one HTTP request and record it."""
        with self._lock:
            request = Request("Unknown", {}, 0, {}, self.clock.now(), sent_bytes=len(body), received_bytes=0)
            self._faults.effects.clear()
            try:
                self._apply(request, method, target, body)
                reply = wire.encode(request, None, lost=self._faults.loses_reply(request.operation))
            except ServiceError as error:
                request.status, request.response = error.status, {"message": str(error)} if error.code else {}
                reply = wire.encode(request, error.code, lost=False)
            request.received_bytes = 0 if reply.lost else len(reply.body)
            request.fault = "; ".join(self._faults.effects) or None
            if self.recording:
                self.requests.append(request)
        return reply

    def _apply(self, request: Request, method: str, target: str, body: bytes) -> None:
        operation, in_path = wire.route(method, target)
        request.operation, request.params = operation.name, dict(in_path)
        if operation.name not in OPERATIONS:
            raise Unsupported(operation.name)
        request.params = wire.decode(body) | in_path
        params = validated(request.params, operation.input_shape)
        self._faults.admit(operation.name, params, request.at)
        request.response = getattr(self._store, xform_name(operation.name))(params)
        request.status = operation.http["responseCode"]
