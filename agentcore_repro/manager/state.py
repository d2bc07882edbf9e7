"""State that several writers share: each key keeps the value that was set last."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from strands.agent.state import AgentState

from . import ids
from .codec import MALFORMED, Json
from .records import StateRecord

_DELETIONS_KEPT = 50  # far more than two overlapping turns make, and few enough that a checkpoint stays small
_ABSENT = object()


@dataclass
class Values:
    """One part of a snapshot. A key that has a time but no value was deleted."""

    data: Json = field(default_factory=dict)
    set_at: dict[str, int] = field(default_factory=dict)

    def take(self, data: Json, set_at: dict[str, int]) -> None:
        """Take over those of another writer's keys that it set later."""
        for key, time in set_at.items():
            if time >= self.set_at.get(key, 0):
                self.set_at[key] = time
                if key in data:
                    self.data[key] = data[key]
                else:
                    self.data.pop(key, None)

    def updated(self, data: Json, touched: dict[str, int]) -> "Values":
        """After this writer's own changes, which outrank all that it knew, whatever its clock says."""
        times = dict.fromkeys(changed_keys(self.data, data), ids.now()) | touched
        set_at = self.set_at | {key: max(time, self.set_at.get(key, -1) + 1) for key, time in times.items()}
        for key in sorted(set_at.keys() - data.keys(), key=set_at.__getitem__)[:-_DELETIONS_KEPT]:
            del set_at[key]
        return Values(data, set_at)


def merged(part: str, oldest_first: list[StateRecord], unseen: list[StateRecord]) -> Values:
    """One part of these snapshots. Upstream's tell no times, so what differs from the one before was set by it."""
    values = Values()
    before: Json = {}
    for record in oldest_first:
        data = record.note.get(part, {})
        if record in unseen and record.checkpoint:
            values.take(data, record.checkpoint.set_at[part])
        elif record in unseen:
            keys = changed_keys(before, data)
            values.take(data, {key: max(_saved_at(record), values.set_at.get(key, 0)) for key in keys})
        before = data
    return values


def changed_keys(old: Json, new: Json) -> list[str]:
    """By type too, since Python takes 1 and True for equal."""
    return [key for key in old | new if _differ(old.get(key, _ABSENT), new.get(key, _ABSENT))]


class WatchedState(AgentState):
    """Notes when each key is set. Comparing values cannot see that one was set to what it had."""

    def set(self, key: str, value: Any) -> None:
        super().set(key, value)
        touched(self)[key] = ids.now()

    def delete(self, key: str) -> None:
        super().delete(key)
        touched(self)[key] = ids.now()


def watch(state: AgentState) -> None:
    """In place, since the app may hold the object. A class of the app's own stays, and is only compared."""
    if type(state) is AgentState:
        state.__class__ = WatchedState


def touched(state: AgentState) -> dict[str, int]:
    return vars(state).setdefault("_touched", {})


def _differ(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return True
    if isinstance(old, dict):
        return bool(changed_keys(old, new))
    if isinstance(old, list):
        return len(old) != len(new) or any(map(_differ, old, new))
    return old is not new and old != new


def _saved_at(record: StateRecord) -> int:
    with suppress(*MALFORMED):
        return int(datetime.fromisoformat(record.note["updated_at"]).timestamp() * 1e6)
    return record.time
