"""All that is saved of an agent beside its messages: its state, its conversation manager and its interrupt."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from strands import Agent
from strands.agent.state import AgentState
from strands.types.content import Message
from strands.types.session import SessionAgent

from ..compat import AnyAgent, internal_state
from ..format import ids
from ..format.checkpoint import offset_in
from ..format.messages import Json
from ..restore.values import changed_keys


class WatchedState(AgentState):
    """Notes when each key is set. Comparing values cannot see that one was set to what it had."""

    def set(self, key: str, value: Any) -> None:
        super().set(key, value)
        _set_at(self)[key] = ids.now()

    def delete(self, key: str) -> None:
        super().delete(key)
        _set_at(self)[key] = ids.now()


def _set_at(state: AgentState) -> dict[str, int]:
    return vars(state).setdefault("_touched", {})


class LiveState:
    """Compares an agent with the snapshot that was last saved or restored, and loads snapshots into it."""

    def __init__(self, agent: AnyAgent) -> None:
        # What a text agent saved, and a voice agent must not wipe.
        self._carried = SessionAgent(agent.agent_id, {}, {})
        self.blank = self.snapshot(agent)  # the agent as it was built
        self.saved, self._state_object = self.blank, agent.state

    def snapshot(self, agent: AnyAgent) -> SessionAgent:
        """Return a copy of what the agent holds now."""
        if not isinstance(agent, Agent):
            return replace(deepcopy(self._carried), state=agent.state.get())
        shared = SessionAgent.from_agent(agent)
        conversation = deepcopy(shared.conversation_manager_state)
        summary = conversation.get("summary_message")
        if summary and not any(each["content"] == summary["content"] for each in agent.messages):
            conversation["summary_message"] = None  # cleared away, so it must not come back
        return SessionAgent(agent.agent_id, shared.state, conversation, deepcopy(internal_state(shared)))

    def touched(self, agent: AnyAgent, values: Json) -> dict[str, int]:
        """Return the keys of the state that were set since the last save, with their times."""
        return dict.fromkeys(changed_keys(self.saved.state, values), ids.now()) | _set_at(agent.state)

    def differs_beside_state(self, snapshot: SessionAgent) -> bool:
        now, saved = ((each.conversation_manager_state, internal_state(each)) for each in (snapshot, self.saved))
        return now != saved

    def has_new_object(self, agent: AnyAgent) -> bool:
        """True if the app has given the agent another state object since the last save."""
        return agent.state is not self._state_object

    def mark_saved(self, agent: AnyAgent, snapshot: SessionAgent, touched: dict[str, int]) -> None:
        self.saved, self._state_object = snapshot, agent.state
        if type(agent.state) is AgentState:  # in place, since the app may hold it. Its own class is only compared
            agent.state.__class__ = WatchedState
        times = _set_at(agent.state)
        for key in [key for key, time in touched.items() if times.get(key) == time]:
            del times[key]

    def merge_state(self, agent: AnyAgent, stored: Json, set_at: dict[str, int]) -> None:
        """Take over the stored state, but for the keys that this agent has set later.

        A stored time that is still to come shows another host's clock to be ahead, and then it proves nothing.
        """
        live, now = agent.state, ids.now()
        values = live.get()
        kept = {key: time for key, time in self.touched(agent, values).items() if not time < set_at.get(key, 0) <= now}
        for key in set(changed_keys(values, stored)) - kept.keys():
            if key in stored:
                live.set(key, stored[key])
            else:
                live.delete(key)
        _set_at(live).clear()
        _set_at(live).update(kept)

    def load_conversation(self, agent: AnyAgent, saved: SessionAgent, removed: int) -> list[Message]:
        """Load all of a snapshot but its state, and return what the conversation manager puts before a history."""
        conversation = saved.conversation_manager_state
        summary = [conversation["summary_message"]] if conversation.get("summary_message") else []
        if not isinstance(agent, Agent):
            self._carried = replace(saved, state={})
            return summary
        manager, blank = agent.conversation_manager, self.blank.conversation_manager_state
        saved.initialize_internal_state(agent)
        if conversation.get("__name__") != blank.get("__name__"):  # the app has changed its conversation manager
            manager.restore_from_session(deepcopy(blank) | {"removed_message_count": removed})
            return summary
        for key, value in blank.items():  # a counter that is no number would fail every later turn
            if isinstance(value, int) and not isinstance(conversation.get(key, value), int | float):
                conversation = conversation | {key: value}
        return manager.restore_from_session(conversation | {"removed_message_count": removed}) or []

    def redo_changes(self, agent: AnyAgent, before: SessionAgent, after: SessionAgent, removed: int) -> None:
        """Apply again what the app had changed, as by `load_snapshot`, before a catch-up loaded a snapshot over it."""
        keys = changed_keys(internal_state(before), internal_state(after))
        is_moved = before.conversation_manager_state != after.conversation_manager_state
        if not (keys or is_moved):
            return
        now = self.snapshot(agent)
        internal_state(now).update({key: value for key, value in internal_state(after).items() if key in keys})
        if is_moved:
            now.conversation_manager_state = after.conversation_manager_state
        self.load_conversation(agent, now, max(removed + offset_in(vars(after)) - offset_in(vars(before)), 0))
