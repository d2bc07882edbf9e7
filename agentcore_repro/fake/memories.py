"""The control plane: memories and their strategies."""

import string
from collections import defaultdict
from dataclasses import dataclass, field
from random import Random

from .clock import Clock
from .errors import ServiceError
from .events import Session
from .paging import page_of
from .wire import Json

REGION = "us-east-1"
_ARN = f"arn:aws:bedrock-agentcore:{REGION}:000000000000:memory/"
_DEFAULT_NAMESPACE = "/strategies/{memoryStrategyId}/actors/{actorId}/"


@dataclass
class Memory:
    wire: Json  # replaced and never altered, since the log of requests holds it too
    actors: defaultdict[str, dict[str, Session]] = field(default_factory=lambda: defaultdict(dict))
    records: dict[str, Json] = field(default_factory=dict)
    tokens: dict[tuple[str, str], Json] = field(default_factory=dict)  # what the first request with each made


class Memories:
    def __init__(self, clock: Clock, random: Random) -> None:
        self._clock, self._random = clock, random
        self.by_id: dict[str, Memory] = {}
        self._created: dict[str, Json] = {}  # by client token
        self._deleted: set[tuple[str, str]] = set()  # ids, with the client token

    def of(self, params: Json) -> Memory:
        if memory := self.by_id.get(params["memoryId"].removeprefix(_ARN)):
            return memory
        raise ServiceError(404, f"Memory not found: {params['memoryId']}")

    def create_memory(self, params: Json) -> Json:
        if (token := params.get("clientToken")) in self._created:
            return {"memory": self._created[token]}
        if any(memory.wire["name"] == params["name"] for memory in self.by_id.values()):
            raise ServiceError(400, f"Memory with name {params['name']} already exists")
        wire = _settings(params) | self._active() | {"id": (memory_id := self._id(params)), "arn": _ARN + memory_id}
        wire["strategies"] = list(map(self._strategy, params.get("memoryStrategies", [])))
        self.by_id[memory_id] = Memory(wire)
        if token:
            self._created[token] = wire
        return {"memory": wire}

    def update_memory(self, params: Json) -> Json:
        memory, token = self.of(params), ("update", params.get("clientToken", ""))
        if token not in memory.tokens:
            strategies = self._changed(memory.wire["strategies"], params.get("memoryStrategies", {}))
            keys = [*memory.wire.get("indexedKeys", []), *params.get("addIndexedKeys", [])]
            memory.wire = memory.wire | _settings(params) | ({"indexedKeys": keys} if keys else {})
            memory.wire |= {"strategies": strategies, "updatedAt": self._active()["updatedAt"]}
            if token[1]:
                memory.tokens[token] = {}
        return {"memory": memory.wire}

    def get_memory(self, params: Json) -> Json:
        return {"memory": self.of(params).wire}

    def list_memories(self, params: Json) -> Json:
        keys = "arn", "id", "status", "createdAt", "updatedAt"
        summaries = {name: {key: memory.wire[key] for key in keys} for name, memory in self.by_id.items()}
        return page_of("memories", summaries, params)

    def delete_memory(self, params: Json) -> Json:
        request = params["memoryId"], params.get("clientToken", "")
        if request not in self._deleted:
            del self.by_id[self.of(params).wire["id"]]
        if request[1]:
            self._deleted.add(request)
        return {"memoryId": params["memoryId"], "status": "DELETING"}

    def _changed(self, strategies: list[Json], changes: Json) -> list[Json]:
        by_id = {strategy["strategyId"]: strategy for strategy in strategies}
        modified, deleted = (changes.get(f"{verb}MemoryStrategies", []) for verb in ("modify", "delete"))
        for change in [*modified, *deleted]:
            if (strategy_id := change["memoryStrategyId"]) not in by_id:
                raise ServiceError(404, f"Strategy not found: {strategy_id}")
            if change in modified:
                by_id[strategy_id] = by_id[strategy_id] | _strategy_settings(change)
            else:
                del by_id[strategy_id]
        return [*by_id.values(), *map(self._strategy, changes.get("addMemoryStrategies", []))]

    def _strategy(self, strategy: Json) -> Json:
        ((kind, settings),) = strategy.items()
        kind = kind.removesuffix("MemoryStrategy")
        return {
            **_strategy_settings({"namespaces": [_DEFAULT_NAMESPACE]} | settings),
            **self._active(),
            "strategyId": self._id(settings),
            "type": {"summary": "SUMMARIZATION", "userPreference": "USER_PREFERENCE"}.get(kind, kind.upper()),
        }

    def _active(self) -> Json:
        now = round(self._clock.now(), 3)
        return {"status": "ACTIVE", "createdAt": now, "updatedAt": now}

    def _id(self, named: Json) -> str:
        return f"{named['name']}-{''.join(self._random.choices(string.ascii_letters + string.digits, k=10))}"


def _settings(params: Json) -> Json:
    others = "clientToken", "memoryId", "memoryStrategies", "addIndexedKeys", "tags"
    return {key: value for key, value in params.items() if key not in others}


def _strategy_settings(settings: Json) -> Json:
    kept: Json = {key: settings[key] for key in ("name", "description") if key in settings}
    if namespaces := settings.get("namespaceTemplates") or settings.get("namespaces"):
        kept |= {"namespaces": namespaces, "namespaceTemplates": namespaces}
    return kept
