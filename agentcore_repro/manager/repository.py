"""Strands' `SessionRepository`, as its `FileSessionManager` behaves. At batch size 1 a write returns once stored."""

from typing import Any

from strands.session.session_repository import SessionRepository
from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType, decode_bytes_values

from .records import AGENT, MULTI_AGENT, SESSION
from .store import Append, Store
from .tool_context import without_tools


class EventRepository(SessionRepository):
    config: Any
    session_id: str
    _event_store: Store

    def create_session(self, session: Session, **kwargs: Any) -> Session:
        store = self._event_store
        store.check(session.session_id)
        store.start_session(session)
        if kwargs.get("wait", True):
            store.flush()
        return session

    def read_session(self, session_id: str, **kwargs: Any) -> Session | None:
        if session_id != self.session_id:
            return None
        with self._event_store.reading() as reading:
            *_, oldest = None, *reading.scan.states(SESSION)
            if marker := oldest or self._event_store.legacy(SESSION, session_id):
                return Session.from_dict(marker.data)
            return Session(session_id, SessionType.AGENT) if any(reading.scan) else None  # its marker has expired

    def create_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        store = self._event_store
        store.check(session_id)
        store.created_at[session_agent.agent_id] = session_agent.created_at
        store.save(AGENT, session_agent.agent_id, vars(session_agent) | kwargs.get("window", {}))
        if kwargs.get("wait", True):
            store.wait_unless_batching()

    def read_agent(self, session_id: str, agent_id: str, **kwargs: Any) -> SessionAgent | None:
        store = self._event_store
        if session_id != self.session_id or (history := store.history(agent_id)).state is None:
            return None
        agent = SessionAgent.from_dict(decode_bytes_values(history.state.data))
        if history.state.is_interrupted and not history.awaits_answer():
            del agent._internal_state["interrupt_state"]
        store.created_at[agent_id] = agent.created_at
        # Releases up to 1.24.1 misread a batch of snapshots, so after a rollback they need it written again, alone.
        if not history.is_legacy and len(history.state.event["payload"]) == 1:
            store.remember(history.state)
        return agent

    def update_agent(self, session_id: str, session_agent: SessionAgent, **kwargs: Any) -> None:
        agent_id, created_at = session_agent.agent_id, self._event_store.created_at
        if agent_id not in created_at and self.read_agent(session_id, agent_id) is None:
            raise SessionException(f"Agent {agent_id} in session {session_id} does not exist")
        session_agent.created_at = created_at.get(agent_id, session_agent.created_at)
        self.create_agent(session_id, session_agent, **kwargs)

    def create_multi_agent(self, session_id: str, multi_agent: Any, **kwargs: Any) -> None:
        store = self._event_store
        store.check(session_id)
        store.save(MULTI_AGENT, multi_agent.id, {"id": multi_agent.id, "state": multi_agent.serialize_state()})
        if kwargs.get("wait", True):
            store.wait_unless_batching()

    def read_multi_agent(self, session_id: str, multi_agent_id: str, **kwargs: Any) -> dict[str, Any] | None:
        store = self._event_store
        store.check(session_id)
        with store.reading() as reading:
            state = next(reading.scan.states(MULTI_AGENT, multi_agent_id), None)
        if state is None:
            return None
        store.remember(state)
        return decode_bytes_values(state.data.get("state"))

    def update_multi_agent(self, session_id: str, multi_agent: Any, **kwargs: Any) -> None:
        self.create_multi_agent(session_id, multi_agent, **kwargs)

    def create_message(  # type: ignore[override]
        self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any
    ) -> dict[str, Any] | None:
        """Add a message at the end. Returns its event at batch size 1, and an empty dict while it is only queued."""
        store = self._event_store
        store.check(session_id)
        append = store.context.append or Append()
        append.messages.append(session_message.to_message())
        if append.is_rehearsal:
            return {"eventId": None}
        if not store.persists:
            return {}
        draft = store.add(agent_id, session_message, kwargs.get("metadata"), append.place)
        append.entries.append(draft.entry or {})
        if not append.wait or self.config.batch_size > 1:
            return {}
        store.flush()
        return draft.stored

    def read_message(self, session_id: str, agent_id: str, message_id: Any, **kwargs: Any) -> SessionMessage | None:
        """A message by its position, or by the id of the event that `create_message` returned."""
        self._event_store.check(session_id)
        record = self._event_store.find(agent_id, message_id)
        return record.stored if record else None

    def update_message(self, session_id: str, agent_id: str, session_message: SessionMessage, **kwargs: Any) -> None:
        """Replace a message where it stands, so that no event keeps its old content."""
        store = self._event_store
        store.check(session_id)
        if not store.persists:
            return
        wanted = agent_id, session_message.message_id
        unsent = (entry["id"] for entry in store.outbox.unsent() if (entry["agent"], entry["position"]) == wanted)
        id = next(unsent, None) or getattr(store.find(*wanted), "id", None)
        if id is None:
            raise SessionException(f"Message {session_message.message_id} does not exist")
        store.redact(agent_id, id, session_message.to_message())
        store.flush()

    def list_messages(
        self, session_id: str, agent_id: str, limit: int | None = None, offset: int = 0, **kwargs: Any
    ) -> list[SessionMessage]:
        """An agent's messages from position `offset` on, oldest first."""
        store = self._event_store
        store.check(session_id)
        with store.reading():
            history = store.history(agent_id)
            messages = [record.stored for record in history.since(offset)]
            if self.config.filter_restored_tool_context:
                messages = without_tools(messages, keep_last_turn=history.awaits_answer())
        return messages[:limit]
