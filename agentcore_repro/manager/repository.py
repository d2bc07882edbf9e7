"""Strands' `SessionRepository`, as its `FileSessionManager` behaves. At batch size 1 a write returns once stored."""

import warnings
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from typing import Any

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig, normalize_metadata
from strands.multiagent import MultiAgentBase
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType, decode_bytes_values

from .adapter import orchestrators
from .agent.message_id import MessageId
from .agent.overrides import MESSAGE_WRITERS
from .agent.recalled import without_context
from .compat import INTERNAL_STATE
from .context import ManagerContext
from .format import ids, write
from .format.codec import Unstorable, placeholder
from .format.ids import Id
from .format.messages import Json, copied
from .format.records import MULTI_AGENT, SESSION, NoticeRecord
from .format.write import Draft, Receipt
from .restore import history_repair
from .restore.items import Item
from .service.redaction import Redaction
from .service.store import Store

ExtractionMode = str | Callable[[Message], str | None] | None


class EventRepository:
    config: AgentCoreMemoryConfig
    extraction_mode: ExtractionMode
    _manager_context: ManagerContext

    def create_session(self, session: Session, **kwargs: Any) -> Session:
        store = _store_for(self, session.session_id)
        store.start_session(session)
        store.outbox.settle().result()
        return session

    def read_session(self, session_id: str, **kwargs: Any) -> Session | None:
        if session_id != self.config.session_id:
            return None
        store = self._manager_context.store
        markers = list(store.scan().states(SESSION))
        if marker := markers[-1] if markers else store.oldest_format(SESSION, session_id):
            return Session.from_dict(marker.note)
        return Session(session_id, SessionType.AGENT) if store.exists() else None  # its marker has expired

    def delete_session(self, session_id: str, **kwargs: Any) -> None:
        """Delete every event of the session. Long-term records made from them stay."""
        context, store = self._manager_context, _store_for(self, session_id)
        if context.persists:
            for session in context.sessions:
                session.mark_outdated()
            store.delete_everything(session.agent_id for session in context.sessions)

    # Agents

    def create_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        context, store, agent_id = self._manager_context, _store_for(self, session_id), session_agent.agent_id
        if not context.persists:
            return
        session, checkpointer = context.session(agent_id), context.checkpointer(agent_id)
        is_apps_call = session is None or checkpointer is not session.checkpointer_of_save
        context.overrides.open_session(store)
        context.forget_read(agent_id)
        if session and is_apps_call:
            session.mark_outdated()
        checkpointer.write(session_agent)
        context.wait_for_writes(agent_id, is_apps_call)

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        context = self._manager_context
        if session_id != self.config.session_id:
            return None
        session = context.session(agent_id)
        restore = (session and session.restoring) or context.read_for_app(agent_id)
        if (snapshot := restore.snapshot) is None:
            return None
        dates = {key: snapshot[key] for key in ("created_at", "updated_at") if key in snapshot}
        rest = [decode_bytes_values(snapshot.get(key, {})) for key in ("conversation_manager_state", INTERNAL_STATE)]
        return SessionAgent(agent_id, copied(snapshot["state"]), *rest, **dates)

    def update_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        if _store_for(self, session_id).settings.persists:
            created_at = self._manager_context.checkpointer(session_agent.agent_id).created_at
            if created_at is None:
                raise SessionException(f"Agent {session_agent.agent_id} in session {session_id} does not exist")
            session_agent.created_at = created_at or session_agent.created_at
        self.create_agent(session_id, session_agent)

    # Orchestrators

    def create_multi_agent(self, session_id: str, multi_agent: MultiAgentBase, **kwargs: Any) -> None:
        store, state = _store_for(self, session_id), multi_agent.serialize_state()
        self._manager_context.overrides.open_session(store)
        if replacement := orchestrators.replacement_for_task(multi_agent):
            store.save_orchestrator(multi_agent.id, orchestrators.without_task(state, replacement))
            store.forget_task(multi_agent.id, state.get("current_task"))
        else:
            store.save_orchestrator(multi_agent.id, state)
        if self.config.batch_size == 1:
            store.outbox.flush().result()

    def read_multi_agent(self, session_id: str, multi_agent_id: str, **kwargs: Any) -> dict[str, Any] | None:
        store = _store_for(self, session_id)
        scan = store.scan()
        state = orchestrators.current(each.note["state"] for each in scan.states(MULTI_AGENT, multi_agent_id))
        store.tidy_up(scan)
        return None if state is None else decode_bytes_values(state)

    def update_multi_agent(self, session_id: str, multi_agent: MultiAgentBase, **kwargs: Any) -> None:
        self.create_multi_agent(session_id, multi_agent)

    # Messages

    def create_message(
        self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any
    ) -> dict[str, Any] | None:
        """Add a message at the end. Takes `metadata`, and `extraction_mode="SKIP"` to keep it out of long-term memory.

        Returns its event at batch size 1, an empty dict while it is only queued, and None if the converter skips it.
        """
        context, store = self._manager_context, _store_for(self, session_id)
        call, session = context.overrides.call_for(agent_id), context.session(agent_id)
        warn_of_unknown(kwargs, known=("metadata", "extraction_mode"))
        if call and call.entry is None:
            call.arrived.append(session_message)
            return {"eventId": None}
        if not context.persists:
            return {}
        stored = replace(session_message, message=without_context(session_message.to_message()), redact_message=None)
        metadata = _metadata(self.config, kwargs.get("metadata"))
        is_extracted = _is_extracted(kwargs.get("extraction_mode", self.extraction_mode), stored.message)
        context.overrides.open_session(store)
        claimed = session.entry_for(stored.message, call) if session else None
        note = (claimed[1] if claimed else {"id": str(store.new_turn())}) | {"agent": agent_id}

        def queue(draft: Draft) -> Receipt:
            """Return the receipt of the event that stands for the message at once."""
            draft = replace(draft, is_extracted=draft.is_extracted and is_extracted, receipts=(Receipt(),))
            if not (session and claimed):
                store.outbox.put(draft)
            elif not session.attach(claimed[0], draft, stored.message) and context.overrides.has_any(*MESSAGE_WRITERS):
                return store.reserve(draft)
            return draft.receipts[0]

        try:
            draft = store.draft(stored, note, metadata)
        except Unstorable:
            queue(store.placeholder_draft(placeholder(stored.message), note, metadata))
            raise
        if draft is None:
            return None
        receipt = queue(draft)
        context.wait_for_writes(agent_id, is_apps_call=call is None)
        return receipt.reply if self.config.batch_size == 1 else {}

    def read_message(self, session_id: str, agent_id: str, message_id: Any, **kwargs: Any) -> SessionMessage | None:
        """Return a message by its position, or by the id of the event that `create_message` returned."""
        return _find(_store_for(self, session_id), agent_id, message_id)

    def update_message(self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any) -> None:
        """Replace a message where it stands, so that no event keeps its old content."""
        context, store = self._manager_context, _store_for(self, session_id)
        if not context.persists:
            return
        target, message = session_message.message_id, deepcopy(without_context(session_message.to_message()))
        if not isinstance(target, MessageId):
            if target is None or (found := _find(store, agent_id, target)) is None:
                raise SessionException(f"Message {target} does not exist")
            target = found.message_id
        assert isinstance(target, MessageId)
        stored = context.overrides.apply(
            agent_id, lambda: self.create_message(session_id, agent_id, SessionMessage(message, 0))
        )
        revision = target.new_revision or max(ids.now(), target.revision + 1)
        replacement = stored.to_message() if stored else placeholder(message)
        store.redact(Redaction(agent_id, target.ids, replacement, revision, target.event_id, target.summary))
        session = context.session(agent_id)
        if session and not target.new_revision:
            session.mark_outdated()
        if not (session and session.is_invoking and target.new_revision):  # else the invocation waits as it returns
            store.outbox.flush().result()

    def list_messages(
        self,
        session_id: str,
        agent_id: str,
        limit: int | None = None,
        offset: int = 0,
        *,
        include_copies: bool = False,
        **kwargs: Any,
    ) -> list[SessionMessage]:
        """Return what was said, from position `offset` on, oldest first. A restore gets what the agent held.

        With `include_copies`, every stored edit follows, and every message that was in the history without being said,
        such as a summary. `update_message` erases those too.
        """
        store, session = _store_for(self, session_id), self._manager_context.session(agent_id)
        restore = session.restoring if session else None
        if restore and offset == restore.offset and limit is None:
            return list(map(_as_stored, restore.history))
        restore = restore or store.restore(agent_id)
        items = restore.listed(offset)
        if store.settings.filters_tools and not include_copies:
            items = history_repair.without_tools(items, restore.awaits_answer)
        if include_copies:
            items += restore.copies()
        store.tidy_up(restore.scan)
        return list(map(_as_stored, items[:limit]))


def checked_mode(mode: str | None) -> str | None:
    if mode not in (None, "SKIP"):
        raise ValueError(f'extraction_mode is "SKIP" or None, not {mode!r}')
    return mode


def warn_of_unknown(keywords: Json, known: Collection[str] = ()) -> None:
    """Upstream's signatures take any keyword. One that is misspelled, such as `extractionMode`, must not go unseen."""
    if unknown := sorted(keywords.keys() - known):
        warnings.warn(f"The session manager ignores the unknown keyword(s) {', '.join(unknown)}", stacklevel=3)


def _store_for(repository: EventRepository, session_id: str) -> Store:
    if session_id != repository.config.session_id:
        raise SessionException(f"Session ID mismatch: expected {repository.config.session_id}, got {session_id}")
    return repository._manager_context.store


def _find(store: Store, agent_id: str, wanted: int | str) -> SessionMessage | None:
    if isinstance(wanted, int):
        items = store.restore(agent_id).listed(0 if store.settings.filters_tools else wanted)
        return next((stored for stored in map(_as_stored, items) if stored.message_id == wanted), None)
    restore = store.restore(agent_id, store.scan(expected=[wanted] if "#" in wanted else []))
    items = restore.listed(0)
    notices = [each for each in restore.scan.records if isinstance(each, NoticeRecord) and each.event_id == wanted]
    reserved = [Id.parse(id) for notice in notices for id in notice.note["reserves"]]
    found = (item for item in items if item.refs[0].receipt.event_id == wanted or item.id in reserved)
    return next(map(_as_stored, found), None)


def _as_stored(item: Item) -> SessionMessage:
    assert item.source
    summary = None if item.refs else copied(item.message)
    message_id = MessageId(item.refs, item.source.origins, item.source.revision, summary=summary)
    return SessionMessage(item.message, message_id, None, item.source.created_at, item.source.created_at)


def _metadata(config: AgentCoreMemoryConfig, for_this_message: Json | None) -> Json:
    provided = config.metadata_provider() if config.metadata_provider else None
    merged = {**(config.default_metadata or {}), **(provided or {}), **(for_this_message or {})}
    metadata: Json = deepcopy(normalize_metadata(merged))
    write.check_metadata(metadata)
    return metadata


def _is_extracted(mode: ExtractionMode, message: Message) -> bool:
    return checked_mode(mode(message) if callable(mode) else mode) is None
