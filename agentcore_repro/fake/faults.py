"""What can go wrong. A fault is a value; what it has done since its injection is kept in a `Tally`."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from random import Random
from statistics import NormalDist
from typing import Any, Literal, get_args

from .errors import CODES
from .events import Event
from .wire import Json

Target = Literal["session", "agent", "both", "newest"]

OPERATIONS = (
    "CreateEvent",
    "GetEvent",
    "ListEvents",
    "DeleteEvent",
    "ListActors",
    "ListSessions",
    "BatchCreateMemoryRecords",
    "RetrieveMemoryRecords",
    "ListMemoryRecords",
    "GetMemoryRecord",
    "DeleteMemoryRecord",
    "BatchDeleteMemoryRecords",
    "CreateMemory",
    "GetMemory",
    "UpdateMemory",
    "ListMemories",
    "DeleteMemory",
)
ACCOUNT_QUOTAS = {"CreateEvent": 200, "ListEvents": 200, "DeleteEvent": 20, "RetrieveMemoryRecords": 30}  # a second


@dataclass
class Tally:
    """The state of one injection."""

    random: Random
    matched: int = 0
    struck: int = 0
    admitted: defaultdict[tuple[Any, ...], deque[float]] = field(default_factory=lambda: defaultdict(deque))


def _number(low: float, high: float = math.inf) -> Callable[[Any], bool]:
    return lambda value: type(value) is not bool and math.isfinite(value) and low <= value <= high


def _one_of(choices: Collection[Any]) -> tuple[str, Callable[[Any], bool]]:
    return f"one of {', '.join(map(repr, choices))}", lambda value: value in choices


# A field means the same in every fault that has it.
_RULES = {
    "seconds": ("a number, 0 or more", _number(0)),
    "median": ("a number above 0", _number(math.ulp(0))),
    "days": ("a number above 0", _number(math.ulp(0))),
    "sigma": ("a number from 0 to 10", _number(0, 10)),
    "rate": ("a number from 0 to 1", _number(0, 1)),
    "after": ("a whole number, 0 or more", lambda value: type(value) is int and value >= 0),
    "times": ("None or a whole number, 0 or more", lambda value: value is None or (type(value) is int and value >= 0)),
    **dict.fromkeys(["text", "pattern"], ("text that is not empty", lambda value: isinstance(value, str) and value)),
    "on": _one_of(get_args(Target)),
    "status": _one_of(list(CODES)),
    "operation": _one_of([None, *OPERATIONS]),
}


class BadFault(ValueError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this line in place of a traceback."""
        return [f"ValueError: {self}"]


class Fault:
    """The base of all faults."""

    _rules = _RULES

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            wanted, holds = self._rules[name]
            try:
                valid = holds(value)
            except TypeError, OverflowError:
                valid = False
            if not valid:
                raise BadFault(f"{type(self).__name__}: {name} must be {wanted}, not {value!r}")


class Lag(Fault):
    """Hides stored events from reads that filter on metadata."""

    on: Target

    def hidden(self, events: list[Event], now: float, tally: Tally) -> list[Event]:
        """Which of these events one read misses."""
        return [event for event in events if now - event.arrived < self.delay(event)]

    def delay(self, event: Event) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class FixedLag(Lag):
    """Filtered reads see an event only so many seconds after it arrived."""

    seconds: float
    on: Target = "both"

    def delay(self, event: Event) -> float:
        return self.seconds


@dataclass(frozen=True)
class HeavyTailLag(Lag):
    """Each event has a lag of its own, log-normal in seconds. At sigma 2, one in 20 lags over 27 times the median."""

    median: float
    on: Target = "both"
    sigma: float = 2.0

    def delay(self, event: Event) -> float:
        return self.median * math.exp(self.sigma * NormalDist().inv_cdf(event.luck))


@dataclass(frozen=True)
class Misses(Lag):
    """Each filtered read misses with this probability, however old the events are."""

    rate: float = 1.0
    on: Target = "both"

    def hidden(self, events: list[Event], now: float, tally: Tally) -> list[Event]:
        return events if tally.random.random() < self.rate else []


@dataclass(frozen=True)
class TrailingList(Fault):
    """Every list, unfiltered ones too, has an event only so many seconds after it arrived. GetEvent finds it."""

    seconds: float


class Intermittent(Fault):
    """Lets `after` matching requests through, then strikes each with probability `rate`, `times` times at most."""

    operation: str | None
    times: int | None
    after: int
    rate: float

    def strikes(self, operation: str, tally: Tally) -> bool:
        if self.operation not in (None, operation):
            return False
        tally.matched += 1
        struck = tally.matched > self.after and tally.struck != self.times and tally.random.random() < self.rate
        tally.struck += struck
        return struck


@dataclass(frozen=True)
class Errors(Intermittent):
    """Requests are refused with the service's error for this status, and change nothing."""

    status: int = 500
    operation: str | None = None
    times: int | None = None
    after: int = 0
    rate: float = 1.0


@dataclass(frozen=True)
class LostReplies(Intermittent):
    """Requests are applied, and then the connection fails."""

    operation: str | None = "CreateEvent"
    times: int | None = None
    after: int = 0
    rate: float = 1.0


@dataclass(frozen=True)
class Refusals(Fault):
    """An event whose payload holds this text is refused with a 400, however often it is sent."""

    text: str


@dataclass(frozen=True)
class DeniedActors(Fault):
    """Requests about an actor whose id matches this pattern, such as `agent_*`, are refused with a 403."""

    pattern: str


@dataclass(frozen=True)
class Latency(Fault):
    """Requests wait this long, in real time, before they are applied."""

    seconds: float
    operation: str | None = None


@dataclass(frozen=True)
class Expiry(Fault):
    """Events are gone for good so many days after they arrived."""

    days: float


def quota_of(operation: str, params: Json) -> int | None:
    """How many such requests the service takes each second, for one actor and session."""
    conversational = any("conversational" in item for item in params.get("payload", ()))
    return {"CreateEvent": 5 if conversational else 10, "ListEvents": 20, "DeleteEvent": 5}.get(operation)


@dataclass(frozen=True)
class RateLimits(Fault):
    """The documented quotas for each actor and session, over any one second of the fake's clock."""

    def quota(self, operation: str, params: Json) -> tuple[int | None, tuple[Any, ...]]:
        """The requests a second, and whose they are."""
        return quota_of(operation, params), tuple(map(params.get, ("memoryId", "actorId", "sessionId")))

    def throttles(self, operation: str, params: Json, now: float, tally: Tally) -> bool:
        quota, whose = self.quota(operation, params)
        if quota is None:
            return False
        admitted = tally.admitted[operation, quota, whose]
        while admitted and admitted[0] <= now - 1:
            admitted.popleft()
        if len(admitted) == quota:
            return True
        admitted.append(now)
        return False


@dataclass(frozen=True)
class AccountQuotas(RateLimits):
    """The documented quotas for a whole account, over any one second of the fake's clock."""

    def quota(self, operation: str, params: Json) -> tuple[int | None, tuple[Any, ...]]:
        return ACCOUNT_QUOTAS.get(operation), ()


@dataclass(frozen=True)
class ClockSkew(Fault):
    """The caller's clock is this far ahead, or behind if negative."""

    seconds: float

    _rules = {"seconds": ("a number from -1e9 to 1e9", _number(-1e9, 1e9))}  # noqa: RUF012
