"""The events of one actor's session."""

from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

from .errors import ServiceError
from .wire import Json

DAY = 86_400


@dataclass(eq=False, slots=True)
class Event:
    wire: Json
    arrived: float  # on the fake's clock
    luck: float  # uniform in (0, 1): this event's place in a distribution of lags

    def metadata(self, key: str) -> str | None:
        return self.wire.get("metadata", {}).get(key, {}).get("stringValue")

    def matches(self, expressions: list[Json]) -> bool:
        return all(map(self._satisfies, expressions))

    def _satisfies(self, expression: Json) -> bool:
        value = self.metadata(expression["left"]["metadataKey"])
        if expression["operator"] == "EQUALS_TO":
            return bool(value == expression["right"]["metadataValue"]["stringValue"])
        return (value is not None) == (expression["operator"] == "EXISTS")


class Session:
    """Events in the order of their ids, which is by time and then by chance."""

    def __init__(self, created: float) -> None:
        self.created = created
        self.events: OrderedDict[str, Event] = OrderedDict()  # by id, in order of arrival
        self._ids: defaultdict[str | None, list[str]] = defaultdict(list)  # sorted, by branch; None has them all
        self._forks: dict[str, tuple[str, str]] = {}  # branch -> its parent and its root event there
        self._expiries: list[tuple[float, str]] = []  # a heap, since retention can change between two events

    def add(self, event: Event, expires: float) -> None:
        event_id, branch = event.wire["eventId"], event.wire["branch"]
        if root := branch.get("rootEventId"):
            if root not in self.events:
                raise ServiceError(400, f"The branch's root event {root} is not in this session")
            if branch["name"] not in self._ids:
                self._forks[branch["name"]] = self.events[root].wire["branch"]["name"], root
        self.events[event_id] = event
        heappush(self._expiries, (expires, event_id))
        for name in None, branch["name"]:
            insort(self._ids[name], event_id)

    def remove(self, event_id: str) -> None:
        for name in None, self.events.pop(event_id).wire["branch"]["name"]:
            del self._ids[name][bisect_left(self._ids[name], event_id)]

    def expire(self, now: float, longest_life: float) -> None:
        while self.events and (oldest := next(iter(self.events.values()))).arrived <= now - longest_life:
            self.remove(oldest.wire["eventId"])
        while self._expiries and self._expiries[0][0] <= now:
            if (event_id := heappop(self._expiries)[1]) in self.events:
                self.remove(event_id)

    def newest(self, count: int, before: str | None = None, branch: Json | None = None) -> list[Event]:
        """Newest first, at a cost that does not depend on the session's length."""
        found: list[str] = []
        for ids, end in self._lineage(branch or {}):
            end = bisect_left(ids, before, hi=end) if before else end
            found += ids[max(end - count, 0) : end]
        return [self.events[event_id] for event_id in sorted(found, reverse=True)[:count]]

    def _lineage(self, branch: Json) -> Iterator[tuple[list[str], int]]:
        """The ids of a branch and, if asked for, of its ancestors, each with the number that belong to it."""
        name = branch.get("name")
        ids = self._ids.get(name, [])
        yield ids, len(ids)
        while branch.get("includeParentBranches") and name in self._forks:
            name, root = self._forks[name]
            yield self._ids[name], bisect_right(self._ids[name], root)


def as_stored(item: Json) -> Json:
    """The service keeps a blob as text, so one that is not a string comes back the way Java prints it."""
    return {"blob": _java_text(item["blob"])} if "blob" in item else item


def _java_text(value: Any) -> str:
    match value:
        case dict():
            return "{" + ", ".join(f"{key}={_java_text(item)}" for key, item in value.items()) + "}"
        case list():
            return "[" + ", ".join(map(_java_text, value)) + "]"
        case bool():
            return str(value).lower()
        case None:
            return "null"
    return str(value)
