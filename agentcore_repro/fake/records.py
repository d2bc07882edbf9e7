"""Long-term records, and the one rule by which events become records."""

import re
from random import Random
from uuid import UUID

from .clock import Clock
from .errors import ServiceError, Unsupported
from .memories import Memories, Memory
from .paging import page_of
from .wire import Json


class Records:
    def __init__(self, memories: Memories, clock: Clock, random: Random) -> None:
        self._memories, self._clock, self._random = memories, clock, random

    def extract(self, memory: Memory, event: Json) -> None:
        """Each strategy makes one record of each conversational item, at once and word for word."""
        for strategy in memory.wire["strategies"]:
            ids = {key: event[key] for key in ("actorId", "sessionId")} | {"memoryStrategyId": strategy["strategyId"]}
            namespace = _filled(strategy["namespaces"][0], ids)
            for item in event["payload"]:
                if said := item.get("conversational"):
                    record = {"content": said["content"], "namespaces": [namespace]}
                    self.add(memory, record | {"memoryStrategyId": strategy["strategyId"]})

    def add(self, memory: Memory, record: Json, score: float = 1.0) -> str:
        record_id = f"mem-{new_uuid(self._random)}"
        defaults = {"memoryStrategyId": "seeded", "createdAt": round(self._clock.now(), 3)}
        memory.records[record_id] = {**defaults, **record, "memoryRecordId": record_id, "score": score}
        return record_id

    def batch_create_memory_records(self, params: Json, score: float = 1.0) -> Json:
        memory, token = self._memories.of(params), ("records", params.get("clientToken", ""))
        if token in memory.tokens:
            return memory.tokens[token]
        created = []
        for record in params["records"]:
            outcome = {"status": "SUCCEEDED", "requestIdentifier": record.pop("requestIdentifier")}
            created.append(outcome | {"memoryRecordId": self.add(memory, record, score)})
        reply = {"successfulRecords": created, "failedRecords": []}
        if token[1]:
            memory.tokens[token] = reply
        return reply

    def retrieve_memory_records(self, params: Json) -> Json:
        criteria = params["searchCriteria"]
        best = sorted(self._in_scope(params | criteria), key=lambda record: -record["score"])[
            : criteria.get("topK", 10)
        ]
        return page_of("memoryRecordSummaries", {f"{rank:03}": record for rank, record in enumerate(best)}, params)

    def list_memory_records(self, params: Json) -> Json:
        found = {record["memoryRecordId"]: unscored(record) for record in self._in_scope(params)}
        return page_of("memoryRecordSummaries", found, params)

    def get_memory_record(self, params: Json) -> Json:
        if record := self._memories.of(params).records.get(params["memoryRecordId"]):
            return {"memoryRecord": unscored(record)}
        raise ServiceError(404, f"Memory record not found: {params['memoryRecordId']}")

    def delete_memory_record(self, params: Json) -> Json:
        self.get_memory_record(params)
        del self._memories.of(params).records[params["memoryRecordId"]]
        return {"memoryRecordId": params["memoryRecordId"]}

    def batch_delete_memory_records(self, params: Json) -> Json:
        records, deleted, failed = self._memories.of(params).records, [], []
        for record_id in (each["memoryRecordId"] for each in params["records"]):
            if records.pop(record_id, None):
                deleted.append({"memoryRecordId": record_id, "status": "SUCCEEDED"})
            else:
                failed.append({"memoryRecordId": record_id, "status": "FAILED", "errorCode": 404})
        return {"successfulRecords": deleted, "failedRecords": failed}

    def _in_scope(self, params: Json) -> list[Json]:
        records = self._memories.of(params).records.values()
        if "metadataFilters" in params:
            raise Unsupported("Finding memory records with metadataFilters")
        if ("namespace" in params) == ("namespacePath" in params):
            raise ServiceError(400, "Exactly one of namespace and namespacePath is required")
        return [
            record
            for record in records
            if any(_is_within(namespace, params) for namespace in record["namespaces"])
            and params.get("memoryStrategyId") in (None, record["memoryStrategyId"])
        ]


def new_uuid(random: Random) -> str:
    return str(UUID(int=random.getrandbits(128), version=4))


def unscored(record: Json) -> Json:
    return {key: value for key, value in record.items() if key != "score"}


def _filled(template: str, ids: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: ids.get(match[1], match[0]), template)


def _is_within(namespace: str, params: Json) -> bool:
    if "namespace" in params:
        return bool(namespace == params["namespace"])
    return f"{namespace}/".startswith(params["namespacePath"].rstrip("/") + "/")
