"""The fake as its users hold it."""

import math
import threading
from contextlib import suppress
from copy import deepcopy
from random import Random
from typing import Self

import boto3
from botocore import xform_name

from . import clients, wire
from .clock import Clock
from .errors import ServiceError, Unsupported
from .faults import OPERATIONS, Fault
from .injector import Injector
from .memories import REGION, Memories
from .models import SERVICES, service_model
from .records import Records, unscored
from .store import EventStore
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
        random = Random(seed)
        self._memories = Memories(self.clock, random)
        self._records = Records(self._memories, self.clock, random)
        self._store = EventStore(self._memories, self._records, self.clock, self._faults, random)
        self._operations = {
            name: getattr(part, xform_name(name))
            for part in (self._memories, self._records, self._store)
            for name in OPERATIONS
            if hasattr(part, xform_name(name))
        }
        memory = self._memories.create_memory({"name": "FakeMemory", "eventExpiryDuration": 3650})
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
        created = self._directly("BatchCreateMemoryRecords", params, score)
        return str(created["successfulRecords"][0]["memoryRecordId"])

    def add_strategy(self, namespace: str) -> None:
        """From now on each conversational item becomes a record in this namespace, which may hold `{actorId}`."""
        strategy = {"semanticMemoryStrategy": {"name": "Strategy", "namespaces": [namespace]}}
        changes = {"addMemoryStrategies": [strategy]}
        self._directly("UpdateMemory", {"memoryId": self.memory_id, "memoryStrategies": changes})

    def records(self) -> list[Json]:
        """A copy of the long-term records, oldest first. This is no request."""
        with self._lock:
            stored = [record for memory in self._memories.by_id.values() for record in memory.records.values()]
        return deepcopy(list(map(unscored, stored)))

    def _directly(self, operation: str, params: Json, *more: object) -> Json:
        """Held to the service's rules, but no request: no fault strikes it."""
        model = next(model for model in map(service_model, SERVICES) if operation in model.operation_names)
        shape = model.operation_model(operation).input_shape
        try:
            with self._lock:
                return dict(self._operations[operation](validated(params, shape), *more))
        except ServiceError as error:
            raise ValueError(str(error)) from None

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
        request.response = self._operations[operation.name](params)
        request.status = operation.http["responseCode"]
