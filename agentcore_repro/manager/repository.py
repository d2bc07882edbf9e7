"""Strands' `SessionRepository`, as its `FileSessionManager` behaves. At batch size 1 a write returns once stored."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig, normalize_metadata
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType, decode_bytes_values

from . import drafts, ids, mending, orchestrators, saving, window
from .checkpointer import Checkpointer
from .codec import Json, Unstorable, placeholder
from .drafts import Draft
from .entry import Entry, MessageId, Ref
from .outbox import MESSAGES
from .records import MULTI_AGENT, SESSION
from .redaction import Redaction
from .restore import Restore
from .store import Store
from .workings import Workings

ExtractionMode = str | Callable[[Message], str | None] | None


class EventRepository:
    config: AgentCoreMemoryConfig
    extraction_mode: ExtractionMode
    _workings: Workings

    def create_session(self, session: Session, **kwargs: Any) -> Session:
        store = _store_for(self, session.session_id)
        store.start_session(session)
        store.outbox.settle().result()
        return session

    def read_session(self, session_id: str, **kwargs: Any) -> Session | None:
        if session_id != self.config.session_id:
            return None
        store = self._workings.store
        markers = list(store.scan().states(SESSION))
        if marker := markers[-1] if markers else store.legacy(SESSION, session_id):
            return Session.from_dict(marker.note)
        return Session(session_id, SessionType.AGENT) if store.exists else None  # its marker has expired

    def delete_session(self, session_id: str, **kwargs: Any) -> None:
        """Delete every event of the session. Long-term records made from them stay."""
        store, followers = _store_for(self, session_id), self._workings.followers
        if store.persists:
            store.delete_everything(followers)
            for follower in followers.values():
                follower.is_outdated = True

    # Agents

    def create_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        workings, store, agent_id = self._workings, _store_for(self, session_id), session_agent.agent_id
        if not store.persists:
            return
        follower = workings.following(agent_id)
        is_own = follower is not None and follower.is_saving
        checkpointer = _checkpointer(workings, agent_id)
        workings.open_session()
        checkpointer.write(session_agent)
        workings.last_read.pop(agent_id, None)
        if follower and not is_own:
            follower.is_outdated = True
        if store.outbox.batch_size == 1 and (not is_own or workings.writes_in_step(agent_id)):
            store.outbox.release()
            store.outbox.settle().result()

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        workings = self._workings
        if session_id != self.config.session_id:
            return None
        restore = workings.restores.get(agent_id) or _read(workings, agent_id)
        if (snapshot := restore.snapshot) is None:
            return None
        dates = {key: snapshot[key] for key in ("created_at", "updated_at") if key in snapshot}
        rest = [decode_bytes_values(snapshot.get(key, {})) for key in ("conversation_manager_state", "_internal_state")]
        return SessionAgent(agent_id, deepcopy(snapshot["state"]), *rest, **dates)

    def update_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        if _store_for(self, session_id).persists:
            created_at = _checkpointer(self._workings, session_agent.agent_id).created_at
            if created_at is None:
                raise SessionException(f"Agent {session_agent.agent_id} in session {session_id} does not exist")
            session_agent.created_at = created_at or session_agent.created_at
        self.create_agent(session_id, session_agent)

    # Orchestrators

    def create_multi_agent(self, session_id: str, multi_agent: Any, **kwargs: Any) -> None:
        store, state = _store_for(self, session_id), multi_agent.serialize_state()
        self._workings.open_session()
        if replacement := orchestrators.replacement_for_task(multi_agent):
            store.save_orchestrator(multi_agent.id, orchestrators.without_task(state, replacement))
            store.forget_task(multi_agent.id, state.get("current_task"))
        else:
            store.save_orchestrator(multi_agent.id, state)
        if store.outbox.batch_size == 1:
            store.outbox.flush().result()

    def read_multi_agent(self, session_id: str, multi_agent_id: str, **kwargs: Any) -> dict[str, Any] | None:
        store = _store_for(self, session_id)
        scan = store.scan()
        state = next(scan.states(MULTI_AGENT, multi_agent_id), None)
        store.tidy_up(scan)
        return decode_bytes_values(state.note.get("state")) if state else None

    def update_multi_agent(self, session_id: str, multi_agent: Any, **kwargs: Any) -> None:
        self.create_multi_agent(session_id, multi_agent)

    # Messages

    def create_message(
        self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any
    ) -> dict[str, Any] | None:
        """Add a message at the end. Returns its event at batch size 1, and an empty dict while it is only queued.

        Takes `metadata`, and `extraction_mode="SKIP"` to keep the message out of long-term memory.
        """
        workings, store = self._workings, _store_for(self, session_id)
        passage, follower = workings.passages.get(agent_id), workings.following(agent_id)
        if passage and passage.entry is None:
            passage.arrived.append(session_message)
            return {"eventId": None}
        if not store.persists:
            return {}
        stored = replace(session_message, message=session_message.to_message(), redact_message=None)
        metadata = _metadata(self.config, kwargs.get("metadata"))
        is_extracted = _is_extracted(kwargs.get("extraction_mode", self.extraction_mode), stored.message)
        workings.open_session()
        entry = follower.claim(stored.message, passage.entry if passage else None) if follower else None
        note = (follower.note_for(entry) if follower and entry else {"id": str(store.new_turn())}) | {"agent": agent_id}

        def queue(draft: Draft) -> Draft:
            draft.is_extracted &= is_extracted
            if follower and entry:
                follower.attach(entry, draft, stored.message)
            store.add(draft)
            return draft

        try:
            draft = queue(store.draft(stored, note, metadata))
        except Unstorable:
            queue(store.stand_in(placeholder(stored.message), note, metadata))
            raise
        is_in_step, is_voice = workings.writes_in_step(agent_id), follower is not None and follower.is_voice
        if store.outbox.batch_size == 1 and not is_voice and (is_in_step or not passage):
            store.outbox.flush((MESSAGES,)).result()
            return draft.stored
        if is_in_step:
            store.outbox.settle().result()
        return {}

    def read_message(self, session_id: str, agent_id: str, message_id: Any, **kwargs: Any) -> SessionMessage | None:
        """A message by its position, or by the id of the event that `create_message` returned."""
        return _find(_store_for(self, session_id), agent_id, message_id)

    def update_message(self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any) -> None:
        """Replace a message where it stands, so that no event keeps its old content."""
        workings, store = self._workings, _store_for(self, session_id)
        if not store.persists:
            return
        target, message = session_message.message_id, deepcopy(session_message.to_message())
        if not isinstance(target, MessageId):
            if target is None or (found := _find(store, agent_id, target)) is None:
                raise SessionException(f"Message {target} does not exist")
            target = found.message_id
        assert isinstance(target, MessageId)
        stored = saving.rehearse(
            workings, agent_id, lambda: self.create_message(session_id, agent_id, SessionMessage(message, 0))
        )
        revision = target.new_revision or max(ids.now(), target.revision + 1)
        replacement = stored.to_message() if stored else placeholder(message)
        store.redact(Redaction(agent_id, target.ids, replacement, revision, target.event_id))
        follower = workings.following(agent_id)
        if follower and not target.new_revision:
            follower.is_outdated = True
        if not (follower and follower.is_invoking and target.new_revision):
            store.outbox.flush().result()

    def list_messages(
        self, session_id: str, agent_id: str, limit: int | None = None, offset: int = 0, **kwargs: Any
    ) -> list[SessionMessage]:
        """What was said, from position `offset` on, oldest first. To a restore it gives what the agent held."""
        store, restore = _store_for(self, session_id), self._workings.restores.get(agent_id)
        if restore and offset == restore.offset and limit is None:
            return [_as_stored(entry) for entry in restore.window]
        restore = restore or store.restore(agent_id)
        said = _said(restore, offset)
        entries = [entry for entry, _ in said]
        if store.filters_tools:
            entries = mending.without_tools(entries, restore.awaits_answer)
        store.tidy_up(restore.scan)
        event_ids = {entry.id: event_id for entry, event_id in said}
        return [_as_stored(entry, event_ids[entry.id]) for entry in entries[:limit]]


def _store_for(repository: EventRepository, session_id: str) -> Store:
    if session_id != repository.config.session_id:
        raise SessionException(f"Session ID mismatch: expected {repository.config.session_id}, got {session_id}")
    return repository._workings.store


def _read(workings: Workings, agent_id: str) -> Restore:
    store = workings.store
    restore = store.restore(agent_id)
    held = window.held(mending.mended(restore.window)) if restore.has_own_window else []
    workings.last_read[agent_id] = Checkpointer(store, restore, held, restore.has_own_window)
    return restore


def _checkpointer(workings: Workings, agent_id: str) -> Checkpointer:
    """The follower's while it saves. An app that saves a snapshot itself is one more writer."""
    if (follower := workings.following(agent_id)) and follower.is_saving:
        return follower.checkpointer
    if agent_id not in workings.last_read or workings.last_read[agent_id].store is not workings.store:
        _read(workings, agent_id)
    return workings.last_read[agent_id]


def _said(restore: Restore, offset: int) -> list[tuple[Entry, str]]:
    """The transcript from an offset on, each message with its event's id."""
    return [
        (
            Entry(
                record.message,
                [Ref(record.id, place)],
                [record.id],
                record.revision,
                created_at=record.stored.created_at,
            ),
            record.event["eventId"],
        )
        for record, place in restore.listed(offset)
    ]


def _find(store: Store, agent_id: str, wanted: int | str) -> SessionMessage | None:
    is_event_id = isinstance(wanted, str)
    restore = store.restore(agent_id, store.scan(expected=[str(wanted)] if is_event_id and "#" in str(wanted) else []))
    for entry, event_id in _said(restore, 0 if is_event_id or store.filters_tools else int(wanted)):
        if wanted in (event_id, entry.refs[-1].before.all):
            return _as_stored(entry, event_id)
    return None


def _as_stored(entry: Entry, event_id: str | None = None) -> SessionMessage:
    return SessionMessage(entry.message, MessageId.of(entry, event_id), None, entry.created_at, entry.created_at)


def _metadata(config: AgentCoreMemoryConfig, for_this_message: Json | None) -> Json:
    provided = config.metadata_provider() if config.metadata_provider else None
    merged = {**(config.default_metadata or {}), **(provided or {}), **(for_this_message or {})}
    metadata: Json = deepcopy(normalize_metadata(merged))
    drafts.check_metadata(metadata)
    return metadata


def _is_extracted(mode: ExtractionMode, message: Message) -> bool:
    return checked_mode(mode(message) if callable(mode) else mode) is None


def checked_mode(mode: str | None) -> str | None:
    if mode not in (None, "SKIP"):
        raise ValueError(f'extraction_mode is "SKIP" or None, not {mode!r}')
    return mode
