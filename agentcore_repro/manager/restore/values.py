"""State that several writers share: each key keeps the value that was set last."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..format import ids
from ..format.messages import Json
from ..format.records import StateRecord

# A restore that reads a key's old value has also read the later checkpoint that deleted it. These few deletions are
# carried on all the same, for a writer that has not read for long and stores the old value again.
_DELETIONS_KEPT = 50
_ABSENT = object()


@dataclass(frozen=True)
class Values:
    """One part of a snapshot. A key that has a time but no value was deleted."""

    data: Json = field(default_factory=dict)
    set_at: dict[str, int] = field(default_factory=dict)

    def updated(self, data: Json, touched: dict[str, int]) -> Values:
        """Apply this writer's own changes, which outrank all that it knew, whatever its clock says."""
        times = dict.fromkeys(changed_keys(self.data, data), ids.now()) | touched
        return Values(data, self.set_at | {key: max(time, self.set_at.get(key, -1) + 1) for key, time in times.items()})

    def without_old_deletions(self, needed: Collection[str] = ()) -> Values:
        deleted = sorted(self.set_at.keys() - self.data.keys(), key=self.set_at.__getitem__)
        old = {key for key in deleted[:-_DELETIONS_KEPT] if key not in needed}
        return Values(self.data, {key: time for key, time in self.set_at.items() if key not in old})


def merged(part: str, oldest_first: list[StateRecord], counted: Collection[StateRecord]) -> Values:
    """Merge one part of those snapshots that count, key by key. Merging a snapshot twice changes nothing."""
    data: Json = {}
    set_at: dict[str, int] = {}
    ever_set: set[str] = set()
    before = None
    for snapshot in oldest_first:
        theirs = snapshot.note.get(part, {})
        if snapshot in counted:
            ever_set.update(theirs)
            for key, time in _times(part, snapshot, before, set_at).items():
                if time >= set_at.get(key, 0):
                    set_at[key] = time
                    if key in theirs:
                        data[key] = theirs[key]
                    else:
                        data.pop(key, None)
        before = theirs
    return Values(data, set_at).without_old_deletions(needed=ever_set)


def _times(part: str, snapshot: StateRecord, before: Json | None, known: dict[str, int]) -> dict[str, int]:
    """Return when a snapshot's writer set or deleted each key."""
    theirs = snapshot.note.get(part, {})
    if snapshot.checkpoint:
        times = snapshot.checkpoint.set_at[part]
        return times | {key: known.get(key, 0) for key in theirs if key not in times}  # added by hand
    # Upstream's tell no times, so what differs from the snapshot before was set by this one.
    if before is None:
        return dict.fromkeys(theirs, 1)  # later than a new agent's defaults, and earlier than all else
    return {key: max(snapshot.time, known.get(key, 0)) for key in changed_keys(before, theirs)}


def changed_keys(old: Json, new: Json) -> list[str]:
    """Return the keys that differ, by type too, since Python takes 1 and True for equal."""
    return [key for key in old | new if _differ(old.get(key, _ABSENT), new.get(key, _ABSENT))]


def _differ(old: Any, new: Any) -> bool:
    if old is new:
        return False
    if type(old) is not type(new):
        return True
    if isinstance(old, dict):
        return old.keys() != new.keys() or any(_differ(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) != len(new) or any(map(_differ, old, new, strict=True))
    return old != new and not (old != old and new != new)  # NaN differs from itself
