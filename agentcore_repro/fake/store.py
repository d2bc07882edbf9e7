"""Events, with one method for each operation. Takes validated parameters; knows no HTTP."""

from random import Random

from .clock import Clock
from .errors import ServiceError
from .events import DAY, Event, Session, as_stored
from .injector import Injector
from .memories import Memories, Memory
from .paging import PAGE, next_token, page_of, position_in
from .records import Records, new_uuid
from .wire import Json


class EventStore:
    def __init__(self, memories: Memories, records: Records, clock: Clock, faults: Injector, random: Random) -> None:
        self._memories, self._records = memories, records
        self._clock, self._faults, self._random = clock, faults, random

    def create_event(self, params: Json) -> Json:
        memory, token = self._memories.of(params), ("event", params.get("clientToken", ""))
        if not (wire := memory.tokens.get(token)):
            wire = _without_payload(self._add_event(memory, params))
            if token[1]:
                memory.tokens[token] = wire
        return {"event": self._as_seen([wire])[0]}

    def _add_event(self, memory: Memory, params: Json) -> Json:
        now = self._clock.now()
        session_id = params.get("sessionId") or new_uuid(self._random)
        session = self._session(params) or Session(now)
        # Through whole microseconds, since 1.001 * 1000 is just under 1001.
        millis = max(round((params["eventTimestamp"] + self._faults.skew()) * 1e6) // 1000, 0)
        while (event_id := f"{millis:019d}#{self._random.getrandbits(32):08x}") in session.events:
            pass
        wire = {
            "memoryId": memory.wire["id"],
            "actorId": params["actorId"],
            "sessionId": session_id,
            "eventId": event_id,
            "eventTimestamp": millis / 1000,
            "payload": [as_stored(item) for item in params["payload"]],
            "branch": params.get("branch", {"name": "main"}),
        }
        if params.get("metadata"):
            wire["metadata"] = params["metadata"]
        session.add(Event(wire, now, luck=self._random.random() or 0.5), now + DAY * memory.wire["eventExpiryDuration"])
        memory.actors[params["actorId"]][session_id] = session
        if params.get("extractionMode") != "SKIP":
            self._records.extract(memory, wire)
        return wire

    def get_event(self, params: Json) -> Json:
        return {"event": self._as_seen([self._session_with_event(params).events[params["eventId"]].wire])[0]}

    def delete_event(self, params: Json) -> Json:
        self._session_with_event(params).remove(params["eventId"])
        return {"eventId": params["eventId"]}

    def list_events(self, params: Json) -> Json:
        session = self._session(params) or Session(0)
        size, filters = params.get("maxResults", PAGE), params.get("filter", {})
        ahead = session.newest(size + 1, position_in(params), filters.get("branch"))
        page = ahead[:size]
        more = next_token(params, page[-1].wire["eventId"]) if len(ahead) > size else {}
        page = self._faults.listed(page, self._clock.now())
        # The filter runs after the page is cut, so a page can be empty and still have a successor.
        if expressions := filters.get("eventMetadata"):
            if any(e["operator"] == "EQUALS_TO" and "right" not in e for e in expressions):
                raise ServiceError(400, "An EQUALS_TO expression needs a right operand")
            matches = [event for event in page if event.matches(expressions)]
            page = self._faults.visible(matches, session, expressions, self._clock.now())
        events = self._as_seen([event.wire for event in page])
        if not params.get("includePayloads", True):
            events = list(map(_without_payload, events))
        return {"events": events, **more}

    def list_actors(self, params: Json) -> Json:
        return page_of("actorSummaries", {name: {"actorId": name} for name in self._memories.of(params).actors}, params)

    def list_sessions(self, params: Json) -> Json:
        memory, actor_id = self._memories.of(params), params["actorId"]
        summaries = {
            session_id: {"sessionId": session_id, "actorId": actor_id, "createdAt": round(session.created, 3)}
            for session_id, session in memory.actors.get(actor_id, {}).items()
            if self._unexpired(session).events or not params.get("filter")
        }
        return page_of("sessionSummaries", summaries, params)

    # Look-ups. Events expire when their session is looked at.

    def sessions(self, actor_id: str | None = None, session_id: str | None = None) -> list[Session]:
        return [
            self._unexpired(session)
            for memory in self._memories.by_id.values()
            for actor, sessions in memory.actors.items()
            if actor_id in (None, actor)
            for name, session in sessions.items()
            if session_id in (None, name)
        ]

    def _unexpired(self, session: Session) -> Session:
        session.expire(self._clock.now(), DAY * self._faults.expiry_days())
        return session

    def _session(self, params: Json) -> Session | None:
        memory = self._memories.of(params)
        session = memory.actors.get(params["actorId"], {}).get(params.get("sessionId", ""))
        return session and self._unexpired(session)

    def _session_with_event(self, params: Json) -> Session:
        session = self._session(params)
        if not session or params["eventId"] not in session.events:
            raise ServiceError(404, f"Event not found: {params['eventId']}")
        return session

    def _as_seen(self, events: list[Json]) -> list[Json]:
        """Events with their times on the caller's clock."""
        if skew := self._faults.skew():
            return [event | {"eventTimestamp": round(event["eventTimestamp"] - skew, 6)} for event in events]
        return events


def _without_payload(event: Json) -> Json:
    return {key: value for key, value in event.items() if key != "payload"}
