"""The service's state, with one method for each operation. Takes validated parameters; knows no HTTP."""

import string
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import defaultdict
from dataclasses import dataclass, field
from random import Random
from uuid import UUID

from .clock import Clock
from .errors import ServiceError, Unsupported
from .events import Event, Session, as_stored
from .injector import Injector
from .wire import Json

REGION = "us-east-1"
_ARN = f"arn:aws:bedrock-agentcore:{REGION}:000000000000:memory/"
_PAGE = 20


@dataclass
class Memory:
    wire: Json
    actors: defaultdict[str, dict[str, Session]] = field(default_factory=lambda: defaultdict(dict))
    records: list[Json] = field(default_factory=list)


class FakeStore:
    def __init__(self, clock: Clock, faults: Injector, seed: int) -> None:
        self._clock = clock
        self._faults = faults
        self._random = Random(seed)
        self._memories: dict[str, Memory] = {}
        self._tokens: dict[tuple[str, ...], Json] = {}  # what the first request with a client token made

    # Events

    def create_event(self, params: Json) -> Json:
        memory = self._memory(params)
        token = ("event", memory.wire["id"], params.get("clientToken", ""))
        wire = self._tokens.get(token) or self._remember(token, self._add_event(memory, params))
        return {"event": self._as_seen([wire])[0]}

    def _add_event(self, memory: Memory, params: Json) -> Json:
        now = self._clock.now()
        session_id = params.get("sessionId") or self._uuid()
        session = self._session(params) or Session(now)
        # Through whole microseconds, since 1.001 * 1000 is just under 1001.
        millis = max(round((params["eventTimestamp"] + self._faults.skew()) * 1e6) // 1000, 0)
        while (event_id := f"{millis:019d}#{self._random.getrandbits(32):08x}") in session.events:
            pass
        wire = {
            "memoryId": memory.wire["id"],
            "actorId": params["actorId"],
            "sessionId": session_id,
            "eventId": event_id,
            "eventTimestamp": millis / 1000,
            "payload": [as_stored(item) for item in params["payload"]],
            "branch": params.get("branch", {"name": "main"}),
        }
        if params.get("metadata"):
            wire["metadata"] = params["metadata"]
        session.add(Event(wire, now, luck=self._random.random() or 0.5))
        memory.actors[params["actorId"]][session_id] = session
        return wire

    def get_event(self, params: Json) -> Json:
        return {"event": self._as_seen([self._session_with_event(params).events[params["eventId"]].wire])[0]}

    def delete_event(self, params: Json) -> Json:
        self._session_with_event(params).remove(params["eventId"])
        return {"eventId": params["eventId"]}

    def list_events(self, params: Json) -> Json:
        session = self._session(params) or Session(0)
        size, filters = params.get("maxResults", _PAGE), params.get("filter", {})
        ahead = session.newest(size + 1, _position(params), filters.get("branch"))
        page = ahead[:size]
        more = _next_token(params, page[-1].wire["eventId"]) if len(ahead) > size else {}
        # The filter runs after the page is cut, so a page can be empty and still have a successor.
        if expressions := filters.get("eventMetadata"):
            if any(e["operator"] == "EQUALS_TO" and "right" not in e for e in expressions):
                raise ServiceError(400, "An EQUALS_TO expression needs a right operand")
            matches = [event for event in page if event.matches(expressions)]
            page = self._faults.visible(matches, session, expressions, self._clock.now())
        events = self._as_seen([event.wire for event in page])
        if not params.get("includePayloads", True):
            events = [{key: value for key, value in event.items() if key != "payload"} for event in events]
        return {"events": events, **more}

    def list_actors(self, params: Json) -> Json:
        return _page("actorSummaries", {name: {"actorId": name} for name in self._memory(params).actors}, params)

    def list_sessions(self, params: Json) -> Json:
        memory, actor_id = self._memory(params), params["actorId"]
        summaries = {
            session_id: {"sessionId": session_id, "actorId": actor_id, "createdAt": round(session.created, 3)}
            for session_id, session in memory.actors.get(actor_id, {}).items()
            if self._unexpired(session, memory).events or not params.get("filter")
        }
        return _page("sessionSummaries", summaries, params)

    # Long-term records

    def batch_create_memory_records(self, params: Json) -> Json:
        token = ("records", self._memory(params).wire["id"], params.get("clientToken", ""))
        return self._tokens.get(token) or self._remember(token, self.add_records(params, score=1.0))

    def add_records(self, params: Json, score: float) -> Json:
        created = []
        for record in params["records"]:
            record_id, request_id = f"mem-{self._uuid()}", record.pop("requestIdentifier")
            defaults = {"memoryStrategyId": "seeded", "createdAt": round(self._clock.now(), 3)}
            self._memory(params).records.append({**defaults, **record, "memoryRecordId": record_id, "score": score})
            created.append({"memoryRecordId": record_id, "status": "SUCCEEDED", "requestIdentifier": request_id})
        return {"successfulRecords": created, "failedRecords": []}

    def retrieve_memory_records(self, params: Json) -> Json:
        records, criteria = self._memory(params).records, params["searchCriteria"]
        if "metadataFilters" in criteria:
            raise Unsupported("RetrieveMemoryRecords with metadataFilters")
        if ("namespace" in params) == ("namespacePath" in params):
            raise ServiceError(400, "Exactly one of namespace and namespacePath is required")
        found = [
            record
            for record in records
            if any(_in_scope(namespace, params) for namespace in record["namespaces"])
            and criteria.get("memoryStrategyId") in (None, record["memoryStrategyId"])
        ]
        best = sorted(found, key=lambda record: -record["score"])[: criteria.get("topK", 10)]
        return _page("memoryRecordSummaries", {f"{rank:03}": record for rank, record in enumerate(best)}, params)

    # Memories

    def create_memory(self, params: Json) -> Json:
        token = ("memory", params.get("clientToken", ""))
        return {"memory": self._tokens.get(token) or self._remember(token, self._add_memory(params))}

    def _add_memory(self, params: Json) -> Json:
        if any(memory.wire["name"] == params["name"] for memory in self._memories.values()):
            raise ServiceError(400, f"Memory with name {params['name']} already exists")
        memory_id, now = self._resource_id(params["name"]), round(self._clock.now(), 3)
        state = {"status": "ACTIVE", "createdAt": now, "updatedAt": now}
        wire = {key: value for key, value in params.items() if key not in ("clientToken", "memoryStrategies", "tags")}
        wire |= {"id": memory_id, "arn": _ARN + memory_id, **state}
        wire["strategies"] = [self._strategy(strategy) | state for strategy in params.get("memoryStrategies", [])]
        self._memories[memory_id] = Memory(wire)
        return wire

    def _strategy(self, strategy: Json) -> Json:
        """A strategy is kept to be listed. It extracts nothing."""
        ((kind, settings),) = strategy.items()
        kind = kind.removesuffix("MemoryStrategy")
        namespaces = settings.get("namespaceTemplates") or settings.get("namespaces", [])
        return {
            **{key: settings[key] for key in ("name", "description") if key in settings},
            "strategyId": self._resource_id(settings["name"]),
            "type": {"summary": "SUMMARIZATION", "userPreference": "USER_PREFERENCE"}.get(kind, kind.upper()),
            "namespaces": namespaces,
            "namespaceTemplates": namespaces,
        }

    def get_memory(self, params: Json) -> Json:
        return {"memory": self._memory(params).wire}

    def list_memories(self, params: Json) -> Json:
        keys = "arn", "id", "status", "createdAt", "updatedAt"
        summaries = {name: {key: memory.wire[key] for key in keys} for name, memory in self._memories.items()}
        return _page("memories", summaries, params)

    def delete_memory(self, params: Json) -> Json:
        token = ("delete", params["memoryId"], params.get("clientToken", ""))
        if token not in self._tokens:
            del self._memories[self._memory(params).wire["id"]]
        return self._remember(token, {"memoryId": params["memoryId"], "status": "DELETING"})

    # Look-ups. Events expire when their session is looked at.

    def sessions(self, actor_id: str | None = None, session_id: str | None = None) -> list[Session]:
        return [
            self._unexpired(session, memory)
            for memory in self._memories.values()
            for actor, sessions in memory.actors.items()
            if actor_id in (None, actor)
            for name, session in sessions.items()
            if session_id in (None, name)
        ]

    def _unexpired(self, session: Session, memory: Memory) -> Session:
        session.expire(self._clock.now() - 86_400 * self._faults.expiry_days(memory.wire["eventExpiryDuration"]))
        return session

    def _memory(self, params: Json) -> Memory:
        if memory := self._memories.get(params["memoryId"].removeprefix(_ARN)):
            return memory
        raise ServiceError(404, f"Memory not found: {params['memoryId']}")

    def _session(self, params: Json) -> Session | None:
        memory = self._memory(params)
        session = memory.actors.get(params["actorId"], {}).get(params.get("sessionId", ""))
        return session and self._unexpired(session, memory)

    def _session_with_event(self, params: Json) -> Session:
        session = self._session(params)
        if not session or params["eventId"] not in session.events:
            raise ServiceError(404, f"Event not found: {params['eventId']}")
        return session

    def _remember(self, token: tuple[str, ...], result: Json) -> Json:
        if token[-1]:
            self._tokens[token] = result
        return result

    def _as_seen(self, events: list[Json]) -> list[Json]:
        """Events with their times on the caller's clock."""
        if skew := self._faults.skew():
            return [event | {"eventTimestamp": round(event["eventTimestamp"] - skew, 6)} for event in events]
        return events

    def _uuid(self) -> str:
        return str(UUID(int=self._random.getrandbits(128), version=4))

    def _resource_id(self, name: str) -> str:
        return f"{name}-{''.join(self._random.choices(string.ascii_letters + string.digits, k=10))}"


def _in_scope(namespace: str, params: Json) -> bool:
    if "namespace" in params:
        return bool(namespace == params["namespace"])
    return f"{namespace}/".startswith(params["namespacePath"].rstrip("/") + "/")


def _page(name: str, items: dict[str, Json], params: Json) -> Json:
    """One page of items, in the order of their keys."""
    size, after = params.get("maxResults", _PAGE), _position(params) or ""
    keys = sorted(key for key in items if key > after)
    more = _next_token(params, keys[size - 1]) if len(keys) > size else {}
    return {name: [items[key] for key in keys[:size]], **more}


# A page token holds the last key that was read, so writes and deletes between pages shift nothing.


def _listing(params: Json) -> str:
    return "".join(params.get(key, "") + " " for key in ("memoryId", "actorId", "sessionId"))


def _next_token(params: Json, position: str) -> Json:
    return {"nextToken": urlsafe_b64encode((_listing(params) + position).encode()).decode()}


def _position(params: Json) -> str | None:
    if "nextToken" not in params:
        return None
    try:
        token = urlsafe_b64decode(params["nextToken"]).decode()
    except ValueError:
        token = ""
    if not token.startswith(_listing(params)):
        raise ServiceError(400, "The nextToken is not one that this listing returned")
    return token.removeprefix(_listing(params))
