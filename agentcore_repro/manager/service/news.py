"""Finding out whether others have written to a session, and for which agent, from lists without payloads."""

import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any
from weakref import WeakValueDictionary

from ..format import write
from ..format.messages import Json
from ..format.records import AGENT_ID
from ..restore.scan import PAGE
from .calls import Address, Calls

# The caller dates an event, so a late one lands beneath newer ones. A poll looks beneath so many that it has seen.
MARGIN = 10
FRESH = 1.0  # seconds for which a look for news is as good as a new one
_REMEMBERED = 10 * PAGE  # events

Owner = str | None  # an agent's or orchestrator's label; None if an event may concern any
Version = tuple[int, int]


class _Traffic:
    """What all managers in the process know of one session."""

    def __init__(self) -> None:
        self.changes = 0
        self.owners: dict[str, Owner] = {}  # of the newest events that they have written
        self.polled: list[Json] = []  # the newest events as their polls have listed them, which spares listing again


_traffic: WeakValueDictionary[Address, _Traffic] = WeakValueDictionary()


class News:
    def __init__(self, calls: Calls) -> None:
        self._calls, self._traffic = calls, _traffic.setdefault(calls.address, _Traffic())
        self._lock = threading.Lock()
        self._counts: Counter[Owner] = Counter()
        self._known: set[str] | None = None  # listed events that are no news; None until the next read tells
        self._oldest = self._newest = ""  # listed events: none is followed beneath the first
        self._own_changes = self._others_changes = 0
        self.checked_at = -FRESH

    def version(self, owner: str) -> Version:
        """Return a value that changes whenever others are found to have written what may concern this agent."""
        return self._counts[None], self._counts[write.label(owner)]

    @property
    def changes_by_others(self) -> int:
        """How many writes and deletions other managers in this process have made."""
        return self._traffic.changes - self._own_changes

    @property
    def is_fresh(self) -> bool:
        """True if news was looked for a moment ago, and no other manager in this process has written since."""
        return self.changes_by_others == self._others_changes and time.monotonic() - self.checked_at < FRESH

    def poll(self, own: Collection[str]) -> tuple[list[Json], bool]:
        """Count the news. `own` are this manager's writes that no list has shown yet.

        Returns the events that were listed, and whether they are all.
        """
        others_changes = self.changes_by_others
        events, is_last = self._list(own)
        with self._lock:
            owners = self._owners(events, own)
            if self._known is None or absent(self._known, events, is_last):
                owners.add(None)
            self._counts.update(owners)
            if None in owners:
                self._known = None  # every agent will read again, and so see at least this much
            else:
                self._follow(events, is_last, others_changes)
        return events, is_last

    def note_read(self, events: list[Json], is_last: bool, own: Collection[str], others_changes: int) -> None:
        """Note the first page of a read. Unless it is the first read, what others wrote is left for a poll to count."""
        with self._lock:
            if self._known is None:
                self._follow(events, is_last, others_changes)
            else:
                self._known.update(event["eventId"] for event in events if event["eventId"] in own)

    def note_write(self, event_id: str, owner: Owner) -> None:
        with self._lock:
            self._own_changes += 1
            self._traffic.changes += 1
            self._traffic.owners[event_id] = owner
            keep_newest(self._traffic.owners, _REMEMBERED)

    def note_loss(self, event_id: str) -> None:
        """Note that an event has been deleted, which any agent may have held."""
        with self._lock:
            self._traffic.changes += 1
            self._counts[None] += 1
            if self._known:
                self._known.discard(event_id)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def _list(self, own: Collection[str]) -> tuple[list[Json], bool]:
        polled = self._traffic.polled
        newest = max([self._newest, *(event["eventId"] for event in polled[:1])])
        written = sum(id > newest for id in list(self._traffic.owners))
        events, token = self._calls.page(min(written + MARGIN, PAGE), payloads=False)
        known = {event["eventId"] for event in polled}
        if token and sum(event["eventId"] in known for event in events) >= MARGIN:
            joined = events + [event for event in polled if event["eventId"] < events[-1]["eventId"]]
            if self._is_deep_enough(joined, own):
                self._traffic.polled = joined[:_REMEMBERED]
                # Only as far as a list would have gone: nobody has looked at the rest for a while.
                return joined[
                    : max(len(events), sum(each["eventId"] > self._newest for each in joined) + MARGIN)
                ], False
        while token and not self._is_deep_enough(events, own):
            more, token = self._calls.page(PAGE, token, payloads=False)
            events += more
        self._traffic.polled = events[:_REMEMBERED]
        return events, token is None

    def _is_deep_enough(self, events: list[Json], own: Collection[str]) -> bool:
        """True if a poll has gone well past the last one, or if every agent has to read again anyway."""
        passed = sum(event["eventId"] <= self._newest for event in events)
        return passed >= MARGIN or self._known is None or None in self._owners(events, own)

    def _owners(self, events: list[Json], own: Collection[str]) -> set[Owner]:
        """Return whom the unknown events concern. Without a payload, only a snapshot tells that itself."""
        owners = set()
        for event in events:
            id = event["eventId"]
            if not (id in (self._known or ()) or id in own or id < self._oldest):
                label = event.get("metadata", {}).get(AGENT_ID, {}).get("stringValue")
                owners.add(self._traffic.owners.get(id, label))
        return owners

    def _follow(self, events: list[Json], is_last: bool, others_changes: int) -> None:
        """From now on these events are no news."""
        ids = {event["eventId"] for event in events}
        if self._known is None:
            self._known, self._oldest = set(), "" if is_last else min(ids, default="")
        self._known |= ids
        if len(self._known) > 2 * PAGE:
            kept = sorted(self._known)[-PAGE:]
            self._known, self._oldest = set(kept), max(self._oldest, kept[0])
        self._newest = max(ids, default="")
        self.checked_at, self._others_changes = time.monotonic(), others_changes


def absent(event_ids: Iterable[str], events: list[Json], is_last: bool) -> set[str]:
    """Return those of the ids that a list has passed without showing them."""
    listed = {event["eventId"] for event in events}
    end = "" if is_last else min(listed, default="~")
    return {id for id in event_ids if id > end and id not in listed}


def keep_newest(by_age: dict[str, Any], most: int) -> None:
    """Drop the oldest keys, in one go once there are twice too many. Other threads may add keys meanwhile."""
    if len(by_age) > 2 * most:
        for key in list(by_age)[:-most]:
            by_age.pop(key, None)
