"""What a manager's methods share. It is kept apart from the manager, where a subclass's names cannot clash."""

from typing import Any, Protocol

from bedrock_agentcore.memory.client import MemoryClient
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig, PersistenceMode
from strands.types.content import Message
from strands.types.exceptions import SessionException

from .agent.checkpointer import Checkpointer, Window
from .agent.history import entry_of, layout_of
from .agent.overrides import Manager, Overrides
from .agent.session import AgentSession
from .compat import AnyAgent
from .format.codec import Codec
from .restore import history_repair
from .restore.restore import Restore
from .service.calls import Address, DataPlane
from .service.clients import LazyMemoryClient
from .service.store import Store


class ConfiguredManager(Manager, Protocol):
    config: AgentCoreMemoryConfig
    converter: Any
    persistence_mode: PersistenceMode

    @property
    def memory_client(self) -> MemoryClient: ...


class ManagerContext:
    """The manager's stores and its agents' sessions. It is also the stores' `Settings`."""

    def __init__(self, manager: ConfiguredManager, own_class: type, catches_up: bool) -> None:
        self.manager, self.overrides, self._catches_up = manager, Overrides(manager, own_class), catches_up
        self._stores: dict[Address, Store] = {}  # the present one, and earlier ones that still have writes to make
        self._sessions: dict[str, AgentSession] = {}
        self._hooked: set[str] = set()  # the agents that have our hooks
        self._writers: dict[str, tuple[Store, Checkpointer]] = {}  # for an app that reads a snapshot, and updates it

    # Settings

    @property
    def client(self) -> DataPlane:
        memory_client = self.manager.memory_client  # which the app may have replaced
        return memory_client.data_plane if isinstance(memory_client, LazyMemoryClient) else memory_client.gmdp_client

    @property
    def codec(self) -> Codec:
        return Codec(self.manager.converter)

    @property
    def batch_size(self) -> int:
        return self.manager.config.batch_size

    @property
    def persists(self) -> bool:
        return self.manager.persistence_mode != PersistenceMode.NONE

    @property
    def filters_tools(self) -> bool:
        return self.manager.config.filter_restored_tool_context

    # Stores

    @property
    def store(self) -> Store:
        """The store of the session that the config names now."""
        config = self.manager.config
        address = Address(config.memory_id, config.actor_id, config.session_id)
        if address not in self._stores:
            self._stores = {key: store for key, store in self._stores.items() if not store.outbox.is_idle}
            self._stores[address] = Store(address, self, config.flush_interval_seconds)
        return self._stores[address]

    @property
    def stores(self) -> list[Store]:
        return list(self._stores.values())

    def wait_for_writes(self, agent_id: str, is_apps_call: bool) -> None:
        """After queueing a write, wait as upstream's manager would if anybody can tell the difference.

        At batch size 1 that is so if the app has made the call itself, and at any size if an override has.
        """
        session, outbox = self.session(agent_id), self.store.outbox
        blocks = session.writes_block if session else self.overrides.writes_block
        is_due = self.batch_size == 1 and (is_apps_call or blocks)
        if is_due:
            outbox.release()
        if (is_due or blocks) and not (session and session.is_voice):
            outbox.settle().result()

    # Agents

    @property
    def sessions(self) -> list[AgentSession]:
        return list(self._sessions.values())

    def session(self, agent_id: str) -> AgentSession | None:
        """Return the agent's session, if it is on the store that the config names now."""
        session = self._sessions.get(agent_id)
        return session if session and session.store is self.store else None

    def session_of(self, agent: AnyAgent, adding: Message | None = None) -> AgentSession:
        """Return the agent's session, on the store that the config names now. `adding` is not stored yet."""
        if session := self._sessions.get(agent.agent_id):
            if session.store is not self.store:
                session.move_to(self.store, adding)
            return session
        session = self._new_session(agent)
        try:
            session.adopt(adding)
        except Exception:
            self.forget(agent.agent_id)
            raise
        return session

    def start_session(self, agent: AnyAgent) -> None:
        """Restore an agent that has just been built, or store it if the session does not know it."""
        if agent.agent_id in self._sessions:
            raise SessionException("The `agent_id` of an agent must be unique in a session.")
        session = self._new_session(agent)
        try:
            session.restore()
            if session.is_new:
                session.create()
                if self.batch_size == 1:
                    self.store.outbox.release()
                self.wait_for_writes(agent.agent_id, is_apps_call=bool(agent.messages))
        except Exception:
            self.forget(agent.agent_id)  # no agent came of it, so its id is free for another try
            raise

    def note_hooks(self, agent_id: str) -> None:
        self._hooked.add(agent_id)

    def forget(self, agent_id: str) -> None:
        del self._sessions[agent_id]

    def looks_for_news(self, unless_fresh: bool) -> bool:
        """True if a catch-up is to ask the service."""
        return self._catches_up and not (unless_fresh and self.store.log.news.is_fresh)

    def catch_up(self, agent: AnyAgent, unless_fresh: bool) -> None:
        session = self.session_of(agent)
        if self.persists and not session.is_voice:  # what is not stored would be lost to a read
            session.catch_up(self.looks_for_news(unless_fresh))

    def _new_session(self, agent: AnyAgent) -> AgentSession:
        session = AgentSession(agent, self.store, self.overrides, has_our_hooks=agent.agent_id in self._hooked)
        self._sessions[agent.agent_id] = session
        return session

    # An app that reads and stores snapshots itself

    def read_for_app(self, agent_id: str) -> Restore:
        """Restore an agent's snapshot, and keep what was read for an update that may follow."""
        store = self.store
        restore = store.restore(agent_id)
        is_own = restore.has_own_window
        layout = layout_of(map(entry_of, history_repair.repaired(restore.history) if is_own else []))
        window = Window(layout.refs[:], layout, is_own, restore.offset, restore.removed)
        self._writers[agent_id] = store, Checkpointer(store, agent_id, restore.knowledge(is_own), window)
        store.tidy_up(restore.scan)
        return restore

    def checkpointer(self, agent_id: str) -> Checkpointer:
        """Return the checkpointer for a snapshot that is being stored: the agent's own, or else the app's."""
        session = self.session(agent_id)
        if session and (own := session.checkpointer_of_save):
            return own
        if agent_id not in self._writers or self._writers[agent_id][0] is not self.store:
            self.read_for_app(agent_id)
        return self._writers[agent_id][1]

    def forget_read(self, agent_id: str) -> None:
        self._writers.pop(agent_id, None)
