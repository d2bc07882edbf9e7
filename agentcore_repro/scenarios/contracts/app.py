"""What a contract has at hand."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from strands.types.session import SessionMessage

from ...fake import Fault, Request
from .. import agents, differences, managers, model, stored
from ..differences import Difference, Json, Kind
from ..managers import Unsupported
from ..player import Player, close_quietly

PATIENCE = 3  # real seconds for something that a timer is to do


class App:
    def __init__(self, player: Player) -> None:
        self._player, self.stage, self.fake = player, player.stage, player.fake
        self.session_id = self.stage.session_id

    # Acting

    def manager(self, *methods: str, options: Json | None = None, **settings: Any) -> Any:
        """One with these methods, with these `options` for its constructor and these settings in its config."""
        manager_class, stage = self._player.manager_class, self.stage
        if missing := [
            name for name in methods if isinstance(manager_class, type) and not hasattr(manager_class, name)
        ]:
            raise Unsupported(f"this release has no {missing[0]}")
        if "converter" in (options or {}):
            managers.require_converters(manager_class)
        if (batch_size := settings.pop("batch_size", self._player.scenario.batch_size)) > 1:
            settings["batch_size"] = batch_size
        settings = {name: value for name, value in settings.items() if value is not False}  # older releases lack some
        where = {"memory_id": stage.memory_id, "actor_id": stage.actor_id, "session_id": stage.session_id}
        config = managers.config_class("AgentCoreMemoryConfig", *settings)(**where | settings)
        arguments = {"region_name": stage.region, "boto_session": stage.boto_session()} | (options or {})
        manager = manager_class(config, **arguments)
        self._player.callback(close_quietly, manager)
        return manager

    def agent(self, manager: Any = None, agent_id: str = "default") -> Any:
        return agents.new_agent(self._player.scenario, agent_id, manager or self.manager())

    def say(self, agent: Any, prompt: Any, tools: tuple[str, ...] = (), **flags: bool) -> None:
        """The model's reply is "ok"."""
        agent.model.load(model.script(self._player.next_turn(), tools, "ok", **flags))
        is_async = getattr(agent._session_manager.config, "async_mode", False)
        if error := agents.invoke(agent, prompt, is_async):
            raise error

    def write(self, manager: Any, text: str, role: str = "user", **options: Any) -> Any:
        return manager.create_message(manager.config.session_id, "default", message(text, role), **options)

    def append(self, agent: Any, text: str) -> None:
        """As Strands adds a prompt."""
        agent.messages.append(message(text).message)
        agent._session_manager.append_message(agent.messages[-1], agent)

    def redact(self, agent: Any, text: str) -> None:
        """As Strands redacts the last message."""
        agent.messages[-1]["content"] = [{"text": text}]
        agent._session_manager.redact_latest_message(agent.messages[-1], agent)

    def close(self, manager: Any) -> None:
        if hasattr(manager, "close"):  # releases without batching have none
            manager.close()

    @contextmanager
    def during(self, fault: Fault) -> Iterator[None]:
        self.stage.settle()
        self.fake.inject(fault)
        try:
            yield
        finally:
            self.stage.settle()
            self.fake.heal(fault)

    # Looking

    def restored(self, manager: Any = None) -> list[str]:
        """The words in a new agent's history."""
        return words(self.agent(manager).messages)

    def listed(self, **arguments: Any) -> list[str]:
        found = self.manager().list_messages(self.session_id, "default", **arguments)
        return words([each.to_message() for each in found])

    def events_with(self, text: str) -> list[Json]:
        return [event for event in self.fake.events() if stored.holds([event], text)]

    def is_stored(self, text: str) -> bool:
        """Once all that is under way has arrived."""
        self.stage.settle()
        return bool(self.events_with(text))

    def requests(self, operation: str) -> list[Request]:
        return [request for request in self.fake.requests if request.operation == operation]

    def eventually(self, look: Callable[[], object], seconds: float = PATIENCE) -> bool:
        deadline = time.monotonic() + seconds
        while not look() and time.monotonic() < deadline:
            threading.Event().wait(0.002)  # a play's `time.sleep` takes no time
        return bool(look())

    # Expecting

    def expect(self, what: str, actual: object, expected: object) -> None:
        if actual != expected:
            self._player.report([Difference(Kind.CONTRACT, f"{what}: {actual!r:.200}, expected {expected!r:.200}")])

    @contextmanager
    def raises(self, what: str, expected: type[Exception]) -> Iterator[None]:
        try:
            yield
        except expected:
            return
        self._player.report([Difference(Kind.CONTRACT, f"{what} raised no {expected.__name__}")])


def message(text: str, role: Any = "user", message_id: Any = 0) -> SessionMessage:
    return SessionMessage({"role": role, "content": [{"text": text}]}, message_id)


def words(messages: list[Any]) -> list[str]:
    return [text for each in differences.comparable(messages) for text in differences.words(each)]
