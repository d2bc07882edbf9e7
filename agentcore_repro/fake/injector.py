"""The faults that are active in one fake, and what they do to a request."""

import math
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import count, islice
from random import Random

from .errors import ServiceError
from .events import Event, Session
from .faults import (
    ClockSkew,
    DeniedActors,
    Errors,
    Expiry,
    Fault,
    Lag,
    Latency,
    LostReplies,
    RateLimits,
    Refusals,
    Tally,
    TrailingList,
)
from .wire import Json


class Injector:
    def __init__(self, seed: int) -> None:
        # Each injection draws from a stream of its own, so that one fault does not shift another's luck.
        self._streams = (Random(f"{seed}/{n}") for n in count())
        self._active: list[tuple[Fault, Tally]] = []
        self.effects: list[str] = []  # on the request in hand

    def inject(self, faults: tuple[Fault, ...]) -> None:
        self._active = self._active + [(fault, Tally(next(self._streams))) for fault in _checked(faults)]

    def heal(self, faults: tuple[Fault, ...]) -> None:
        self._active = [entry for entry in self._active if entry[0] not in faults] if _checked(faults) else []

    def _each[F: Fault](self, kind: type[F]) -> list[tuple[F, Tally]]:
        return [(fault, tally) for fault, tally in self._active if isinstance(fault, kind)]

    def latency(self, operation: str) -> float:
        return sum(fault.seconds for fault, _ in self._each(Latency) if fault.operation in (None, operation))

    def skew(self) -> float:
        return sum(fault.seconds for fault, _ in self._each(ClockSkew))

    def expiry_days(self) -> float:
        return min((fault.days for fault, _ in self._each(Expiry)), default=math.inf)

    def admit(self, operation: str, params: Json, now: float) -> None:
        """Raise the error that this request is to get, if any."""
        for fault, tally in self._each(Errors):
            if fault.strikes(operation, tally):
                self.effects.append(f"injected {fault.status}")
                raise ServiceError(fault.status, f"Injected by {fault!r}")
        for denial, _ in self._each(DeniedActors):
            if "actorId" in params and fnmatchcase(params["actorId"], denial.pattern):
                self.effects.append("actor denied")
                raise ServiceError(403, f"Injected by {denial!r}")
        for refusal, _ in self._each(Refusals):
            if refusal.text in str(params.get("payload", "")):
                self.effects.append("refused for good")
                raise ServiceError(400, "Injected by Refusals")
        for limits, tally in self._each(RateLimits):
            if limits.throttles(operation, params, now, tally):
                self.effects.append("rate limit")
                raise ServiceError(429, "Rate exceeded")

    def loses_reply(self, operation: str) -> bool:
        if lost := any(fault.strikes(operation, tally) for fault, tally in self._each(LostReplies)):
            self.effects.append("reply lost")
        return lost

    def listed(self, page: list[Event], now: float) -> list[Event]:
        """The events on one page that any read gets to see."""
        for trail, _ in self._each(TrailingList):
            shown = [event for event in page if now - event.arrived >= trail.seconds]
            if len(shown) < len(page):
                self.effects.append(f"TrailingList hid {len(page) - len(shown)} of {len(page)}")
            page = shown
        return page

    def visible(self, matches: list[Event], session: Session, expressions: list[Json], now: float) -> list[Event]:
        """The matches on one page that a filtered read gets to see."""
        for lag, tally in self._each(Lag):
            if lag.on == "newest":
                # A stale read needs an older match to return. With none, nothing is hidden.
                latest = list(islice(_matching(session, expressions), 2))
                exposed = [event for event in matches if len(latest) == 2 and event is latest[0]]
            else:
                exposed = [e for e in matches if lag.on == "both" or e.metadata("stateType") == lag.on.upper()]
            if hidden := lag.hidden(exposed, now, tally):
                self.effects.append(f"{type(lag).__name__} hid {len(hidden)} of {len(matches)}")
                matches = [event for event in matches if event not in hidden]
        return matches


def _matching(session: Session, expressions: list[Json]) -> Iterator[Event]:
    before = None
    while page := session.newest(100, before):
        yield from (event for event in page if event.matches(expressions))
        before = page[-1].wire["eventId"]


def _checked(faults: tuple[Fault, ...]) -> tuple[Fault, ...]:
    for fault in faults:
        if not isinstance(fault, Fault):
            raise TypeError(f"expected a fault such as FixedLag(30), not {fault!r}")
    return faults
