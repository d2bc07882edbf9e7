"""Strands' `SessionRepository` on one session's events: reads through a scan, writes through the outbox."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from typing import Any

from bedrock_agentcore.memory.integrations.strands.config import PersistenceMode, normalize_metadata
from strands.session.session_repository import SessionRepository
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType, decode_bytes_values

from . import drafts, records
from .codec import Codec, Json, dumps
from .drafts import Draft, Place
from .event_log import EventLog
from .outbox import Outbox
from .records import AGENT, MARK, MULTI_AGENT, SESSION, StateRecord
from .redaction import redact
from .restore import History, Scan
from .tool_context import without_tools

logger = logging.getLogger(__name__)

STATE_REFRESH = timedelta(hours=1)  # unchanged state is written again after this, or it would expire before its turns
_BOOKKEEPING = {MARK, "after", "spill", "created_at", "updated_at"}


@dataclass
class Append:
    """Travels beside a call of `create_message`, so that a subclass's override need not pass it on."""

    wait: bool = True
    place: Place | None = None
    message: Message | None = None  # from here on, filled in with what was queued
    id: str | None = None
    position: int = 0


@dataclass
class _Reading:
    scan: Scan
    histories: dict[str, History] = field(default_factory=dict)


class _Context(threading.local):
    reading: _Reading | None = None
    append: Append | None = None


class EventRepository(SessionRepository):
    def __init__(self, config: Any, memory_client: Any, converter: Any) -> None:
        self.config = config
        self.session_id: str = config.session_id
        self.memory_client = memory_client
        self.converter = converter
        self.persistence_mode = config.persistence_mode
        self._codec = Codec(converter)
        self._log = self._log_of(config.actor_id)
        self._outbox = Outbox(self._log, config.batch_size, config.flush_interval_seconds)
        self._context = _Context()
        self._append_lock = threading.RLock()
        self._is_open = self._has_warned = False
        self._totals: dict[str, int] = {}
        self._created_at: dict[str, str] = {}
        self._saved: dict[tuple[str, str], tuple[str, datetime]] = {}

    # Sessions

    def create_session(self, session: Session, **kwargs: Any) -> Session:
        self._check(session.session_id)
        self._is_open = True
        self._put(drafts.state(SESSION, session.to_dict()), now=True)
        self._store(kwargs.get("wait", True))
        return session

    def read_session(self, session_id: str, **kwargs: Any) -> Session | None:
        if session_id != self.session_id:
            return None
        with self._reading() as reading:
            *_, oldest = None, *reading.scan.states(SESSION)
            if marker := oldest or self._legacy(SESSION, session_id):
                return Session.from_dict(marker.data)
            return Session(session_id, SessionType.AGENT) if any(reading.scan) else None  # its marker has expired

    def delete_session(self, session_id: str, **kwargs: Any) -> None:
        """Delete every event of the session. Long-term records made from them stay."""
        self._check(session_id)
        if not self._persists:
            return
        self.flush()
        events = list(self._log.newest_first())
        agents = {state.owner for state in Scan(events, self._codec).states(AGENT)} | {"default", *self._totals}
        legacy = [self._legacy_log(SESSION, session_id), *(self._legacy_log(AGENT, agent) for agent in agents)]
        doomed = [(log, event) for log in legacy if log for event in log.newest_first()]
        doomed += [(self._log, event) for event in reversed(events)]  # oldest first, as expiry would
        if not doomed:
            raise SessionException(f"Session {session_id} does not exist")
        for log, event in doomed:
            log.delete(event["eventId"])
        self._is_open = False
        self._totals.clear()
        self._saved.clear()

    # Agents and orchestrators

    def create_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        self._check(session_id)
        self._created_at[session_agent.agent_id] = session_agent.created_at
        after = {"after": kwargs["after"]} if "after" in kwargs else {}
        self._save(AGENT, session_agent.agent_id, vars(session_agent) | after, kwargs.get("wait", True))

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        if session_id != self.session_id:
            return None
        history = self._history(agent_id)
        if history.state is None:
            return None
        agent = SessionAgent.from_dict(decode_bytes_values(history.state.data))
        if history.state.is_interrupted and not history.awaits_answer():
            del agent._internal_state["interrupt_state"]
        self._created_at[agent_id] = agent.created_at
        # Releases up to 1.24.1 misread a batch of snapshots, so after a rollback they need it written again, alone.
        if not history.is_legacy and len(history.state.event["payload"]) == 1:
            self._remember(history.state)
        return agent

    def update_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        agent_id = session_agent.agent_id
        if agent_id not in self._created_at and self.read_agent(session_id, agent_id) is None:
            raise SessionException(f"Agent {agent_id} in session {session_id} does not exist")
        session_agent.created_at = self._created_at[agent_id]
        self.create_agent(session_id, session_agent, **kwargs)

    def create_multi_agent(self, session_id: str, multi_agent: Any, **kwargs: Any) -> None:
        self._check(session_id)
        data = {"id": multi_agent.id, "state": multi_agent.serialize_state()}
        self._save(MULTI_AGENT, multi_agent.id, data, kwargs.get("wait", True))

    def read_multi_agent(self, session_id: str, multi_agent_id: str, **kwargs: Any) -> dict[str, Any] | None:
        self._check(session_id)
        with self._reading() as reading:
            state = next(reading.scan.states(MULTI_AGENT, multi_agent_id), None)
        if state is None:
            return None
        self._remember(state)
        return decode_bytes_values(state.data.get("state"))

    def update_multi_agent(self, session_id: str, multi_agent: Any, **kwargs: Any) -> None:
        self.create_multi_agent(session_id, multi_agent, **kwargs)

    # Messages

    def create_message(  # type: ignore[override]
        self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any
    ) -> dict[str, Any] | None:
        """Add a message at the end. Returns its event at batch size 1, and an empty dict while it is only queued."""
        self._check(session_id)
        append = self._context.append or Append()
        if not self._persists:
            return {}
        metadata = self._metadata(kwargs.get("metadata"))
        with self._append_lock:
            position = append.place.position if append.place else self._total(agent_id)
            stored = replace(
                session_message, message=session_message.to_message(), message_id=position, redact_message=None
            )
            id = drafts.new_id()
            draft = replace(drafts.message(self._codec, stored, id, agent_id, position, metadata), place=append.place)
            self._totals[agent_id] = max(self._total(agent_id), position + 1)
            append.message, append.id, append.position = stored.message, id, position
            self._open()
            self._put(draft)
        self._store(append.wait)
        return draft.stored if append.wait and self.config.batch_size == 1 else {}

    def read_message(self, session_id: str, agent_id: str, message_id: Any, **kwargs: Any) -> SessionMessage | None:
        """A message by its position, or by the id of the event that `create_message` returned."""
        self._check(session_id)
        record = self._find(agent_id, message_id)
        return record.stored if record else None

    def update_message(self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any) -> None:
        """Replace a message where it stands, so that no event keeps its old content."""
        self._check(session_id)
        if not self._persists:
            return
        wanted = agent_id, session_message.message_id
        unsent = (entry["id"] for entry in self._outbox.unsent() if (entry["agent"], entry["position"]) == wanted)
        id = next(unsent, None) or getattr(self._find(*wanted), "id", None)
        if id is None:
            raise SessionException(f"Message {session_message.message_id} does not exist")
        self._redact(agent_id, id, session_message.to_message())
        self.flush()

    def list_messages(
        self, session_id: str, agent_id: str, limit: int | None = None, offset: int = 0, **kwargs: Any
    ) -> list[SessionMessage]:
        """An agent's messages from position `offset` on, oldest first."""
        self._check(session_id)
        with self._reading():
            history = self._history(agent_id)
            messages = [record.stored for record in history.since(offset)]
            if self.config.filter_restored_tool_context:
                messages = without_tools(messages, keep_last_turn=history.awaits_answer())
        return messages[:limit]

    # Waiting

    def flush(self) -> None:
        """Return once everything so far is stored, or raise a `SessionException`; what failed stays queued."""
        self._outbox.flush().result()

    def pending_message_count(self) -> int:
        return self._outbox.pending_messages()

    def pending_agent_state_count(self) -> int:
        return self._outbox.pending_states()

    # Reading

    @contextmanager
    def _reading(self) -> Iterator[_Reading]:
        """A fresh view of the log. Nested reads share it, so a whole restore is one scan."""
        if self._context.reading:
            yield self._context.reading
            return
        self.flush()
        scan = Scan(self._log.newest_first(), self._codec)
        self._context.reading = _Reading(scan)
        try:
            if newest := next(iter(scan), None):
                self._is_open = True
                self._outbox.follow(newest.event["eventTimestamp"])
            yield self._context.reading
        finally:
            self._context.reading = None
        if scan.foreign and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "Session %s: passed over %d event(s) that no session manager wrote, such as %s",
                *(self.session_id, len(scan.foreign), scan.foreign[0].get("eventId")),
            )
        for event_id in scan.leftovers if self._persists else []:
            self._outbox.put_chore(partial(self._log.delete, event_id))

    def _history(self, agent_id: str) -> History:
        with self._reading() as reading:
            if agent_id not in reading.histories:
                has_state = any(reading.scan.states(AGENT, agent_id))
                legacy = None if has_state else self._legacy(AGENT, agent_id)
                reading.histories[agent_id] = History(reading.scan, agent_id, legacy)
            return reading.histories[agent_id]

    def _find(self, agent_id: str, message_id: Any) -> records.MessageRecord | None:
        with self._reading():
            for record in self._history(agent_id).since(message_id if isinstance(message_id, int) else 0):
                if message_id in (record.stored.message_id, record.event["eventId"]):
                    return record
        return None

    def _total(self, agent_id: str) -> int:
        if agent_id not in self._totals:
            self._totals[agent_id] = self._history(agent_id).total
        return self._totals[agent_id]

    def _legacy(self, kind: str, owner: str) -> StateRecord | None:
        """State as releases before 1.3.0 kept it, under an actor of its own. It is read and left in place."""
        log = self._legacy_log(kind, owner)
        event = next(log.newest_first(), None) if log else None
        record = records.read_state(event, records.note_of(event), kind) if event else None
        return record if isinstance(record, StateRecord) else None

    def _legacy_log(self, kind: str, owner: str) -> EventLog | None:
        is_actor_id = re.fullmatch(r"[\w/-]+(:[\w/-]+)*", owner, re.ASCII) and len(owner) < 250
        return self._log_of(f"{kind.lower()}_{owner}") if is_actor_id else None

    def _log_of(self, actor_id: str) -> EventLog:
        return EventLog(lambda: self.memory_client.gmdp_client, self.config.memory_id, actor_id, self.session_id)

    # Writing

    @property
    def _persists(self) -> bool:
        return self.persistence_mode != PersistenceMode.NONE

    def _open(self) -> None:
        """Before the first write, learn the newest time in the log, or start the session if there is none."""
        if not self._is_open:
            with self._reading():
                if not self._is_open:
                    self.create_session(Session(self.session_id, SessionType.AGENT), wait=False)

    def _put(self, item: Draft | Place, now: bool = False) -> None:
        if self._persists:
            self._outbox.put(item, now=now)

    def _store(self, wait: bool) -> None:
        if wait and self.config.batch_size == 1:
            self.flush()

    def _keep_place(self, agent_id: str) -> Place:
        with self._append_lock:
            place = Place(self._total(agent_id))
            self._totals[agent_id] += 1
            self._put(place)
        return place

    def _save(self, kind: str, owner: str, data: Json, wait: bool) -> None:
        if not self._persists:
            return
        content, now = _content(data), datetime.now(UTC)
        saved, saved_at = self._saved.get((kind, owner), (None, now))
        if content != saved or now - saved_at > STATE_REFRESH:
            self._open()
            self._outbox.put_state((kind, owner), drafts.state(kind, data))
            self._saved[kind, owner] = content, now
        self._store(wait)

    def _remember(self, state: StateRecord) -> None:
        self._saved[state.kind, state.owner] = _content(state.data), state.event["eventTimestamp"]

    def _redact(self, agent_id: str, id: str, message: Message) -> None:
        """What has not been sent never is. The chore then sees to every copy that was."""
        self._codec.encode(SessionMessage(message, 0))  # refuse here what the chore could never write

        def redraft(old: Draft, position: int) -> Draft:
            new = drafts.message(self._codec, SessionMessage(message, position), id, agent_id, position, old.metadata)
            return replace(new, place=old.place)

        self._outbox.redraft(id, redraft)
        self._outbox.put_chore(partial(redact, self._log, self._codec, agent_id, id, deepcopy(message)))

    def _metadata(self, for_this_message: Json | None) -> Json:
        provided = self.config.metadata_provider() if self.config.metadata_provider else None
        layers = (self.config.default_metadata, provided, for_this_message)
        metadata = deepcopy(normalize_metadata(dict(chain.from_iterable((layer or {}).items() for layer in layers))))
        drafts.check_metadata(metadata)
        return dict(metadata)

    def _check(self, session_id: str) -> None:
        if session_id != self.session_id:
            raise SessionException(f"Session ID mismatch: expected {self.session_id}, got {session_id}")


def _content(state: Json) -> str:
    return dumps({key: state[key] for key in sorted(state.keys() - _BOOKKEEPING)})
