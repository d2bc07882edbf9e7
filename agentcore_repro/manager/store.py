"""One session as a manager sees it: reads through a scan, writes through the outbox."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from bedrock_agentcore.memory.integrations.strands.config import PersistenceMode, normalize_metadata
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionMessage, SessionType

from . import drafts, records
from .codec import Codec, Json, dumps
from .drafts import Draft, Place
from .event_log import EventLog
from .outbox import Outbox
from .records import AGENT, MARK, SESSION, MessageRecord, StateRecord
from .redaction import redact
from .restore import History, Scan

logger = logging.getLogger(__name__)

STATE_REFRESH = timedelta(hours=1)  # unchanged state is written again after this, or it would expire before its turns
_BOOKKEEPING = {MARK, "after", "start", "spill", "created_at", "updated_at"}


@dataclass
class Append:
    """Travels beside a call of `create_message`, so that a subclass's overrides need not pass it on."""

    wait: bool = True
    place: Place | None = None
    is_rehearsal: bool = False  # only to learn what the overrides make of a message
    messages: list[Message] = field(default_factory=list)  # what arrived
    entries: list[Json] = field(default_factory=list)  # and was queued


@dataclass
class _Reading:
    scan: Scan
    histories: dict[str, History] = field(default_factory=dict)


class _Context(threading.local):
    reading: _Reading | None = None
    append: Append | None = None


class Store:
    """Looks up the manager's client, converter and persistence mode at each use, since users reassign them."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._config = config = manager.config
        self._log = self._log_of(config.actor_id)
        self.outbox = Outbox(self._log, config.batch_size, config.flush_interval_seconds)
        self.context = _Context()
        self.is_open = self._has_warned = False
        self.totals: dict[str, int] = {}
        self.created_at: dict[str, str] = {}
        self._saved: dict[tuple[str, str], tuple[str, datetime]] = {}
        self._append_lock = threading.RLock()

    @property
    def codec(self) -> Codec:
        return Codec(self._manager.converter)

    @property
    def persists(self) -> bool:
        return bool(self._manager.persistence_mode != PersistenceMode.NONE)

    def check(self, session_id: str) -> None:
        if session_id != self._config.session_id:
            raise SessionException(f"Session ID mismatch: expected {self._config.session_id}, got {session_id}")

    # Reading

    @contextmanager
    def reading(self) -> Iterator[_Reading]:
        """A fresh view of the log. Nested reads share it, so a whole restore is one scan."""
        if self.context.reading:
            yield self.context.reading
            return
        self.flush()
        scan = Scan(self._log.newest_first(), self.codec)
        self.context.reading = _Reading(scan)
        try:
            if newest := next(iter(scan), None):
                self.is_open = True
                self.outbox.follow(newest.event["eventTimestamp"])
            yield self.context.reading
        finally:
            self.context.reading = None
        if scan.foreign and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "Session %s: passed over %d event(s) that no session manager wrote, such as %s",
                *(self._config.session_id, len(scan.foreign), scan.foreign[0].get("eventId")),
            )
        for event_id in scan.leftovers if self.persists else []:
            self.outbox.put_chore(partial(self._delete_leftover, event_id))

    def history(self, agent_id: str) -> History:
        with self.reading() as reading:
            if agent_id not in reading.histories:
                legacy = None if any(reading.scan.states(AGENT, agent_id)) else self.legacy(AGENT, agent_id)
                filters = self._config.filter_restored_tool_context
                reading.histories[agent_id] = History(reading.scan, agent_id, legacy, filters_tools=filters)
            return reading.histories[agent_id]

    def find(self, agent_id: str, message_id: int | str) -> MessageRecord | None:
        """A message by its position or by its event's id."""
        with self.reading():
            for record in self.history(agent_id).since(message_id if isinstance(message_id, int) else 0):
                if message_id in (record.stored.message_id, record.event["eventId"]):
                    return record
        return None

    def total(self, agent_id: str) -> int:
        if agent_id not in self.totals:
            self.totals[agent_id] = self.history(agent_id).total
        return self.totals[agent_id]

    def legacy(self, kind: str, owner: str) -> StateRecord | None:
        """State as releases before 1.3.0 kept it, under an actor of its own. It is read and left in place."""
        log = self._legacy_log(kind, owner)
        event = next(log.newest_first(), None) if log else None
        record = records.read_state(event, records.note_of(event), kind) if event else None
        return record if isinstance(record, StateRecord) else None

    # Writing

    def flush(self) -> None:
        self.outbox.flush().result()

    def wait_unless_batching(self) -> None:
        if self._config.batch_size == 1:
            self.flush()

    def start_session(self, session: Session) -> None:
        self.is_open = True
        if self.persists:
            self.outbox.put(drafts.state(SESSION, session.to_dict()), now=True)

    def add(self, agent_id: str, stored: SessionMessage, metadata: Json | None, place: Place | None) -> Draft:
        metadata = self._metadata(metadata)
        with self._append_lock:
            position = place.position if place else self.total(agent_id)
            stored = replace(stored, message=stored.to_message(), message_id=position, redact_message=None)
            draft = drafts.message(self.codec, stored, drafts.new_id(), agent_id, position, metadata)
            draft.place = place
            self.totals[agent_id] = max(self.total(agent_id), position + 1)
            self._open()
            self.outbox.put(draft)
        return draft

    def keep_place(self, agent_id: str) -> Place:
        with self._append_lock:
            place = Place(self.total(agent_id))
            self.totals[agent_id] += 1
            if self.persists:
                self.outbox.put(place)
        return place

    def edit(self, id: str, changed: Message) -> None:
        if self.persists:
            self.outbox.put(drafts.edit(self.codec, id, changed))

    def save(self, kind: str, owner: str, data: Json) -> None:
        """Queue a snapshot, unless the same is stored."""
        content, now = content_of(data), datetime.now(UTC)
        saved, saved_at = self._saved.get((kind, owner), (None, now))
        if self.persists and (content != saved or now - saved_at > STATE_REFRESH):
            self._open()
            self.outbox.put_state((kind, owner), drafts.state(kind, data))
            self._saved[kind, owner] = content, now

    def remember(self, state: StateRecord) -> None:
        self._saved[state.kind, state.owner] = content_of(state.data), state.event["eventTimestamp"]

    def redact(self, agent_id: str, id: str, replacement: Message) -> None:
        """What has not been sent never is. The chore then sees to every copy that was."""
        if not self.persists:
            return
        with self.appending(Append(is_rehearsal=True)) as rehearsal:  # an override may mask or encrypt
            self._manager.create_message(self._config.session_id, agent_id, SessionMessage(deepcopy(replacement), 0))
        message = rehearsal.messages[0] if rehearsal.messages else {**replacement, "content": []}
        codec = self.codec
        codec.encode(SessionMessage(message, 0))  # refuse here what the chore could never write

        def redraft(old: Draft, position: int) -> Draft:
            new = drafts.message(codec, SessionMessage(message, position), id, agent_id, position, old.metadata)
            return replace(new, place=old.place)

        self.outbox.redraft(id, redraft)
        self.outbox.put_chore(partial(redact, self._log, codec, agent_id, id, message))

    def delete_everything(self) -> None:
        self.flush()
        session_id, events = self._config.session_id, list(self._log.newest_first())
        notes = map(records.note_of, events)
        agents = {"default", *self.totals, *(note["agent_id"] for note in notes if "agent_id" in note)}
        legacy = [self._legacy_log(SESSION, session_id), *(self._legacy_log(AGENT, str(agent)) for agent in agents)]
        doomed = [(log, event) for log in legacy if log for event in log.newest_first()]
        doomed += [(self._log, event) for event in reversed(events)]  # oldest first, as expiry would
        if not doomed:
            raise SessionException(f"Session {session_id} does not exist")
        for log, event in doomed:
            log.delete(event["eventId"])
        self.is_open = False
        self.totals.clear()
        self._saved.clear()

    @contextmanager
    def appending(self, append: Append) -> Iterator[Append]:
        outer, self.context.append = self.context.append, append
        try:
            yield append
        finally:
            self.context.append = outer

    def _open(self) -> None:
        """Before the first write, learn the newest time in the log, or start the session if there is none."""
        if not self.is_open:
            with self.reading():
                if not self.is_open:
                    self._manager.create_session(Session(self._config.session_id, SessionType.AGENT), wait=False)

    def _delete_leftover(self, event_id: str) -> None:
        try:
            self._log.delete(event_id)
        except SessionException as error:  # the request that redacted it has raised; later ones must go on
            logger.error("Redacted text is still stored in event %s: %s", event_id, error)

    def _metadata(self, for_this_message: Json | None) -> Json:
        config = self._config
        provided = config.metadata_provider() if config.metadata_provider else None
        merged = {**(config.default_metadata or {}), **(provided or {}), **(for_this_message or {})}
        metadata: Json = deepcopy(normalize_metadata(merged))
        drafts.check_metadata(metadata)
        return metadata

    def _legacy_log(self, kind: str, owner: str) -> EventLog | None:
        is_actor_id = re.fullmatch(r"[\w/-]+(:[\w/-]+)*", owner, re.ASCII) and len(owner) < 250
        return self._log_of(f"{kind.lower()}_{owner}") if is_actor_id else None

    def _log_of(self, actor_id: str) -> EventLog:
        config = self._config
        return EventLog(lambda: self._manager.memory_client.gmdp_client, config.memory_id, actor_id, config.session_id)


def content_of(state: Json) -> str:
    """What tells one snapshot from another."""
    return dumps({key: state[key] for key in sorted(state.keys() - _BOOKKEEPING)})
