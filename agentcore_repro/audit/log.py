"""A session's events as what they record, oldest first."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.converters import OpenAIConverseConverter

from ..manager.compat import is_interrupted
from ..manager.format.checkpoint import offset_in
from ..manager.format.codec import Codec
from ..manager.format.messages import Json
from ..manager.format.read import blobs_of
from ..manager.format.records import AGENT, AGENT_ID, SESSION, MessageRecord, Record, StateRecord
from ..manager.restore.scan import Scan


class Saved(NamedTuple):
    """What an agent gets back from a snapshot."""

    state: Json
    offset: int
    is_interrupted: bool


BLANK = Saved({}, 0, False)
REPAIR = "agentcore_repro_repair"  # a key of the snapshot that a repair writes, which both managers pass over


@dataclass(frozen=True)
class Restore:
    """The stored messages in the agent's window, before tool calls are repaired."""

    messages: list[Any]
    saved: Saved


@dataclass
class Snapshot:
    """One saved agent. Upstream packs several into one event when it batches."""

    record: StateRecord
    created: datetime
    updated: datetime
    saved: Saved

    @property
    def is_repair(self) -> bool:
        return REPAIR in self.record.note


class Log:
    def __init__(self, events: list[Json], converter: Any = None) -> None:
        self.events = events  # newest first
        self.converter = converter or _converter_of(events)
        self.scan = Scan.of(events, Codec(self.converter))
        self.records = list(self.scan)[::-1]
        self.messages = [record for record in self.records if isinstance(record, MessageRecord)]
        self.markers = list(self.scan.states(SESSION))[::-1]
        self.agents: dict[str, list[Snapshot]] = {}
        for record in list(self.scan.states(AGENT))[::-1]:
            batch = [] if record.is_ours else [json.loads(item["blob"]) for item in record.event["payload"][:-1]]
            self.agents.setdefault(record.owner, []).extend(_snapshot(record, data) for data in [*batch, record.note])

    @property
    def has_dates(self) -> bool:
        """Whether messages keep the time at which they were said. Other converters make one up as they read."""
        return self.converter is AgentCoreMemoryConverter

    @property
    def is_upstreams_next(self) -> bool:
        """Whether upstream's manager wrote last, and so presumably reads next."""
        written = (record for record in reversed(self.records) if REPAIR not in record.note)
        return any(map(is_upstreams, islice(written, 1)))

    @property
    def has_damaged_snapshot(self) -> bool:
        """Whether an event that names an agent and is labelled as its state had to be passed over."""
        labelled = [event for event in self.scan.foreign if AGENT_ID in event.get("metadata", {})]
        return any("agent_id" in blob for event in labelled for blob in blobs_of(event))

    def is_voice(self, agent_id: str) -> bool:
        return not self.agents[agent_id][-1].record.note.get("conversation_manager_state")


def id_of(record: Record) -> str:
    return str(record.event["eventId"])


def is_upstreams(record: Record) -> bool:
    if isinstance(record, StateRecord):
        return not record.is_ours
    return isinstance(record, MessageRecord) and record.agent_id is None


def saved_in(data: Json) -> Saved:
    return Saved(data["state"], offset_in(data), is_interrupted(data.get("_internal_state", {})))


def date_in(record: StateRecord, key: str = "created_at", data: Json | None = None) -> datetime:
    text = (data or record.note).get(key)
    return datetime.fromisoformat(text).astimezone(UTC) if text else record.event["eventTimestamp"]


def _snapshot(record: StateRecord, data: Json) -> Snapshot:
    created, updated = (date_in(record, key, data) for key in ("created_at", "updated_at"))
    return Snapshot(record, created, updated, saved_in(data))


def _converter_of(events: list[Json]) -> Any:
    """Of upstream's two converters, the one that reads more of the newest messages."""
    sample = [event["payload"][:1] for event in events[:200]]
    converters: list[Any] = [AgentCoreMemoryConverter, OpenAIConverseConverter]
    return max(converters, key=lambda converter: sum(bool(Codec(converter).decode(items)) for items in sample))
