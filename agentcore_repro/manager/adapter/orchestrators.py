"""A Graph's or Swarm's state and task. Its nodes have no session manager, so nobody tells us of a redaction."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from strands import Agent, hooks
from strands.multiagent import MultiAgentBase

from .. import compat
from ..context import ManagerContext
from ..format.codec import dumps
from ..format.messages import Json, is_prompt

logger = logging.getLogger(__name__)


def current(newest_first: Iterable[Json]) -> Json | None:
    """Pick the stored state that counts. One that has never run does not: its writer may have missed the others."""
    unrun = None
    for state in newest_first:
        if state.get("status") != "pending":
            return state
        unrun = unrun or state
    return unrun


def reload(context: ManagerContext, orchestrator: MultiAgentBase) -> bool:
    """Load what another writer has stored. Returns False if the list is too far behind to tell."""
    manager = context.manager
    state = manager.read_multi_agent(manager.session_id, orchestrator.id)
    if context.store.log.is_unsure:
        return False
    if _progress(state or {}) != _progress(orchestrator.serialize_state()):
        if hasattr(orchestrator, "nodes"):
            compat.reset_orchestrator(orchestrator)
        orchestrator.deserialize_state(state or {})
        logger.info("Session %s: caught up orchestrator %r", manager.session_id, orchestrator.id)
    return True


def _progress(state: Json) -> str:
    """Return a state in a form that is the same before and after it is stored, and while no node runs."""
    return dumps({key: value for key, value in state.items() if key != "execution_time"})


class _Watch:
    """Sees a guardrail replace an agent's prompt. An agent can outlive many orchestrators, and gets one of these."""

    def __init__(self, agent: Agent) -> None:
        self.replacement: str | None = None
        self._before: list[Any] | None = None
        agent.hooks.add_callback(hooks.BeforeModelCallEvent, self._on_call)
        agent.hooks.add_callback(hooks.AfterModelCallEvent, self._on_reply)

    def _on_call(self, event: Any) -> None:
        self._before = _prompt_of(event.agent)

    def _on_reply(self, event: Any) -> None:
        before, after, self._before = self._before, _prompt_of(event.agent), None
        if before and after and after != before and len(after) == 1 and event.stop_response:
            self.replacement = after[0].get("text")


_watches: WeakKeyDictionary[Agent, _Watch] = WeakKeyDictionary()


def watch(orchestrator: MultiAgentBase) -> None:
    """Start watching the nodes' prompts, before a run."""
    for agent in _agents(orchestrator):
        if agent not in _watches:
            _watches[agent] = _Watch(agent)
        _watches[agent].replacement = None


def replacement_for_task(orchestrator: MultiAgentBase) -> str | None:
    """Return the text that a guardrail put in the place of a node's prompt, each of which holds the task."""
    watches = (_watches[agent] for agent in _agents(orchestrator) if agent in _watches)
    return next((each.replacement for each in watches if each.replacement), None)


def without_task(state: Json, replacement: str) -> Json:
    """Return a serialized orchestrator without its task, which an interrupted node's messages also quote."""
    task = state.get("current_task") or []
    blocks = [{"text": task}] if isinstance(task, str) else task
    texts = [block["text"] for block in blocks if block.get("text")]

    def scrubbed(value: Any, key: str = "") -> Any:
        if key == "current_task":
            return replacement
        if isinstance(value, list):
            return [scrubbed(each) for each in value]
        if isinstance(value, dict):
            return {"text": replacement} if value in blocks else {k: scrubbed(each, k) for k, each in value.items()}
        if key == "text" and isinstance(value, str):
            for text in texts:
                value = value.replace(text, replacement)
        return value

    return scrubbed(state)


def _agents(orchestrator: Any) -> Iterator[Agent]:
    for node in getattr(orchestrator, "nodes", {}).values():
        if isinstance(node.executor, Agent):
            yield node.executor
        else:
            yield from _agents(node.executor)


def _prompt_of(agent: Agent) -> list[Any] | None:
    return agent.messages[-1]["content"] if agent.messages and is_prompt(agent.messages[-1]) else None
