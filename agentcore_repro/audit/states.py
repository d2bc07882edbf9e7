"""One agent's saved states, from the oldest: where they went wrong, and which values are still lost."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..manager.format.messages import Json
from ..manager.restore.values import changed_keys
from .findings import Finding
from .log import BLANK, Saved, Snapshot, id_of, is_upstreams

_MOST_KEYS = 5  # that a finding names


class StateHistory:
    def __init__(self, snapshots: list[Snapshot], unanswered: set[str]) -> None:
        """`unanswered` are the state events that follow a tool request to which no tool gave a result."""
        self.findings: list[Finding] = []
        self.lost: Json = {}  # what damage took, and nobody has set since
        self.has_lost_interrupt = False
        self.repairs: list[str] = []  # their events
        self._unanswered = unanswered
        self._batch_start = self._before = self._before_that = snapshots[0]
        self._earlier: set[str] = set()  # whole snapshots, since the agent was last created
        self._values: set[str] = set()  # each key with each value that it has had
        self._creations = {snapshots[0].created}
        self._good: list[Snapshot] = []  # the last before each damage
        for snapshot in snapshots[1:]:
            self._follow(snapshot)
        self._note_misreadable_batch()

    def _follow(self, after: Snapshot) -> None:
        before = self._before
        self._earlier.add(_text(before.saved))
        self._values.update(map(_text, before.saved.state.items()))
        starts_batch = after.record is not before.record or after.created != before.created
        faults = []
        if after.is_repair or self._is_copy_of_a_good_one(after):
            self.findings = [replace(each, is_repaired=each.is_damage) for each in self.findings]
            self.has_lost_interrupt = False
            self.repairs.append(id_of(after.record))
        elif starts_batch:
            faults = list(self._faults(after))
        for kind, detail, is_damage in faults:
            owner = after.record.owner
            self.findings.append(Finding(kind, id_of(after.record), detail, is_damage, owner, id_of(before.record)))
        self._note_values(after, is_damage=any(is_damage for *_, is_damage in faults))
        if after.created != before.created:
            self._earlier.clear()  # a counter that starts again passes its old values
        if starts_batch:
            self._batch_start = after
        self._creations.add(after.created)
        self._before_that, self._before = before, after

    def _faults(self, after: Snapshot) -> Iterator[tuple[str, str, bool]]:
        """What went wrong from the last snapshot of one event to the first of the next.

        A restored agent saves itself before it changes, so that first snapshot shows what the restore gave it.
        """
        before = self._before
        old, new, source = before.saved, after.saved, id_of(before.record)
        # An answered interrupt, too, leaves the agent as it was before it asked.
        kept = old if source in self._unanswered else old._replace(is_interrupted=new.is_interrupted)
        if after.record.checkpoint:
            return  # a checkpoint takes nothing from another's, since a restore merges them
        if after.created != before.created:
            yield "false-agent", f"created anew, with no history, although {source} holds it", True
            if old not in (new, BLANK):
                yield "reset-state", f"lost {_loss(old, new)}", True
        elif not is_upstreams(after.record):
            return
        elif before.is_repair and self._has_undone_repair(new):
            yield "reset-state", f"overwrote the repair in {source}, and lost {_loss(kept, new)}", True
        elif kept != new and self._batch_start.saved == new:
            what = f"went on from the first snapshot in {source}, not the last, and lost {_loss(kept, new)}"
            yield "batched-state", what, True
        elif new.offset < old.offset and not before.record.checkpoint:
            yield "reset-state", f"went back to an older snapshot, and lost {_loss(kept, new)}", True
        elif kept != new and _text(new) in self._earlier:
            what = f"is as it once was, by a stale read or by the app's doing; it had {_loss(kept, new)}"
            yield "reset-state", what, False

    def _has_undone_repair(self, new: Saved) -> bool:
        """As an agent does that was already running, and never read it."""
        unrepaired = self._before_that.saved.state
        brought_back = set(changed_keys(unrepaired, self._before.saved.state))
        return bool(brought_back) and brought_back.isdisjoint(changed_keys(unrepaired, new.state))

    def _is_copy_of_a_good_one(self, after: Snapshot) -> bool:
        """A repair by hand, if no key is missing from it."""
        wanted = self._before.saved.state.keys() | self.lost.keys()
        if after.created == self._before.created or not wanted <= after.saved.state.keys():
            return False
        return any((good.created, good.saved) == (after.created, after.saved) for good in self._good)

    def _note_values(self, after: Snapshot, is_damage: bool) -> None:
        old, new = self._before.saved, after.saved
        is_new_agent = after.created not in self._creations
        for key in changed_keys(old.state, new.state):
            # Even in a damaged snapshot, a value that the key never had was set, unless a new agent began with it.
            was_set = key in new.state and not is_new_agent and _text((key, new.state[key])) not in self._values
            if not is_damage or was_set:
                self.lost.pop(key, None)
            elif key in old.state:
                self.lost.setdefault(key, old.state[key])
        if is_damage:
            self._good.append(self._before)
            self.has_lost_interrupt |= old.is_interrupted and id_of(self._before.record) in self._unanswered

    def _note_misreadable_batch(self) -> None:
        first, last = self._batch_start, self._before
        if first.saved != last.saved:
            detail = (
                "holds several snapshots; bedrock-agentcore up to 1.24.1 would restore the first, "
                f"and lose {_loss(last.saved, first.saved)}"
            )
            self.findings.append(Finding("batched-state", id_of(last.record), detail, False, last.record.owner))


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _loss(old: Saved, new: Saved) -> str:
    """Names keys and never values, which can hold what a user said."""
    parts = []
    if keys := sorted(changed_keys(old.state, new.state)):
        more = " and more" if len(keys) > _MOST_KEYS else ""
        parts.append(f"the state of {', '.join(map(repr, keys[:_MOST_KEYS]))}{more}")
    if old.offset != new.offset:
        parts.append(f"the window offset {old.offset}")
    if old.is_interrupted != new.is_interrupted:
        parts.append(f"the {'pending' if old.is_interrupted else 'answer to an'} interrupt")
    return " and ".join(parts)
