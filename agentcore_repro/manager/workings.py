"""What a manager's methods share. It is kept apart from the manager, where a subclass's names cannot clash."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bedrock_agentcore.memory.integrations.strands.config import PersistenceMode
from strands.types.session import Session, SessionType

from .checkpointer import Checkpointer
from .codec import Codec
from .event_log import Address
from .follower import Follower, Passage
from .restore import Restore
from .store import Store

if TYPE_CHECKING:
    from .session_manager import FixedSessionManager

_WRITING = ("create_session", "create_agent", "update_agent", "sync_agent", "create_message", "append_message")


class Workings:
    """An override may drop arguments or change threads, so what a call belongs to is found here by its agent id."""

    def __init__(self, manager: "FixedSessionManager", own_class: type, catches_up: bool) -> None:
        self.manager, self.catches_up = manager, catches_up
        self._own_class = own_class
        self.stores: dict[Address, Store] = {}  # the present one, and earlier ones that still have writes to make
        self.followers: dict[str, Follower] = {}
        self.passages: dict[str, Passage] = {}
        self.restores: dict[str, Restore] = {}  # under way, so that all the reads of one share a scan
        self.last_read: dict[str, Checkpointer] = {}  # for an app that reads a snapshot and then updates it

    @property
    def store(self) -> Store:
        """Follows the manager's config, client, converter and persistence mode, since apps reassign them."""
        manager, config = self.manager, self.manager.config
        address = Address(config.memory_id, config.actor_id, config.session_id)
        client = manager.memory_client.gmdp_client
        if address not in self.stores:
            self.stores = {key: store for key, store in self.stores.items() if not store.outbox.is_idle}
            self.stores[address] = Store(client, address, config.batch_size, config.flush_interval_seconds)
        store = self.stores[address]
        store.log.client, store.codec, store.outbox.batch_size = client, Codec(manager.converter), config.batch_size
        store.persists = manager.persistence_mode != PersistenceMode.NONE
        store.filters_tools = config.filter_restored_tool_context
        return store

    def following(self, agent_id: str) -> Follower | None:
        """The agent's follower, if it is on the session that the config names now."""
        follower = self.followers.get(agent_id)
        return follower if follower and follower.checkpointer.store is self.store else None

    def is_overridden(self, *names: str) -> bool:
        methods = {name: getattr(getattr(self.manager, name), "__func__", None) for name in names}
        return any(method is not getattr(self._own_class, name) for name, method in methods.items())

    def writes_in_step(self, agent_id: str) -> bool:
        """An override is owed the stored event, and must meet no other write. Audio never waits, though."""
        follower = self.followers.get(agent_id)
        return not (follower and follower.is_voice) and self.is_overridden(*_WRITING)

    def open_session(self) -> None:
        """Before the first write, learn the newest time in the log, or start the session if there is none."""
        store = self.store
        if store.persists and store.exists is None:
            store.scan()
        if store.persists and not store.exists:
            session = Session(self.manager.session_id, SessionType.AGENT)
            if self.is_overridden("create_session"):
                self.manager.create_session(session)
            else:
                store.start_session(session)
            store.exists = True

    @contextmanager
    def passing(self, agent_id: str, passage: Passage) -> Iterator[Passage]:
        outer = self.passages.get(agent_id)
        self.passages[agent_id] = passage
        try:
            yield passage
        finally:
            if outer:
                self.passages[agent_id] = outer
            else:
                del self.passages[agent_id]

    @contextmanager
    def restoring(self, agent_id: str, restore: Restore) -> Iterator[None]:
        self.restores[agent_id] = restore
        try:
            yield
        finally:
            del self.restores[agent_id]
