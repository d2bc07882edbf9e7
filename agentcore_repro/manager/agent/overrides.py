"""Calling the manager's public methods, so that a subclass's overrides see every read and write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from strands.types.content import Message
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType

from ..compat import AnyAgent
from ..service.store import Store
from .history import Entry

MESSAGE_WRITERS = ("append_message", "create_message")
_WRITERS = (*MESSAGE_WRITERS, "create_session", "create_agent", "update_agent", "sync_agent")


class Manager(Protocol):
    """The public methods of the manager that the layers beneath it call."""

    @property
    def session_id(self) -> str: ...

    def create_session(self, session: Session) -> Session: ...

    def create_agent(self, session_id: str, session_agent: SessionAgent) -> None: ...

    def read_agent(self, session_id: str, agent_id: str) -> SessionAgent | None: ...

    def update_agent(self, session_id: str, session_agent: SessionAgent) -> None: ...

    def append_message(self, message: Message, agent: AnyAgent) -> None: ...

    def create_message(self, session_id: str, agent_id: str, session_message: SessionMessage) -> object: ...

    def update_message(self, session_id: str, agent_id: str, session_message: SessionMessage) -> None: ...

    def list_messages(self, session_id: str, agent_id: str, *, offset: int) -> list[SessionMessage]: ...

    def initialize(self, agent: AnyAgent) -> None: ...

    def initialize_bidi_agent(self, agent: AnyAgent) -> None: ...

    def sync_agent(self, agent: AnyAgent) -> None: ...

    def retrieve_customer_context(self, event: Any) -> None: ...

    def initialize_multi_agent(self, source: Any) -> None: ...

    def read_multi_agent(self, session_id: str, multi_agent_id: str) -> dict[str, Any] | None: ...

    def sync_multi_agent(self, source: Any) -> None: ...


@dataclass
class OverrideCall:
    """A message on its way through the overrides to `create_message`."""

    entry: Entry | None  # None if the call stores nothing, and only learns what the overrides make of the message
    arrived: list[SessionMessage] = field(default_factory=list)


class Overrides:
    """An override may copy a message, drop arguments or change threads, so a call is found by its agent's id."""

    def __init__(self, manager: Manager, own_class: type) -> None:
        self.manager, self._own_class = manager, own_class
        self._calls: dict[str, OverrideCall] = {}

    def has_any(self, *names: str) -> bool:
        """True if a subclass, or the app on the instance, has replaced one of these methods."""
        return any(
            getattr(getattr(self.manager, name), "__func__", None) is not getattr(self._own_class, name)
            for name in names
        )

    @property
    def writes_block(self) -> bool:
        """True if writes must block, as upstream's do, because a subclass overrides a method that writes."""
        return self.has_any(*_WRITERS)

    def call_for(self, agent_id: str) -> OverrideCall | None:
        return self._calls.get(agent_id)

    @contextmanager
    def calling(self, agent_id: str, call: OverrideCall) -> Iterator[None]:
        outer = self._calls.get(agent_id)
        self._calls[agent_id] = call
        try:
            yield
        finally:
            if outer:
                self._calls[agent_id] = outer
            else:
                del self._calls[agent_id]

    def apply(self, agent_id: str, store_it: Callable[[], object]) -> SessionMessage | None:
        """Return what the overrides would store of a message, or None if they skip it. Nothing is stored."""
        call = OverrideCall(None)
        with self.calling(agent_id, call):
            store_it()
        return next(iter(call.arrived), None)

    def open_session(self, store: Store) -> None:
        """Before the first write, learn the newest time in the session, or start it if there is none."""
        if store.settings.persists and not store.exists():
            session = Session(self.manager.session_id, SessionType.AGENT)
            if self.has_any("create_session"):
                self.manager.create_session(session)
                store.start_session(None)
            else:
                store.start_session(session)
