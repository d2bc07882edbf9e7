"""Holding an agent without keeping it alive. Strands closes an agent's MCP clients when the agent is freed."""

import weakref
from typing import Any

from .. import compat
from ..compat import AnyAgent


class AgentHandle:
    """Calling it gives the agent. Once that is freed it gives its last state and history, which `close()` may save."""

    def __init__(self, agent: AnyAgent) -> None:
        self._class, self._attributes = agent.__class__, vars(agent)
        self._agent = weakref.ref(agent, self._keep_what_is_saved)
        self._freed: AnyAgent | None = None

    def __call__(self) -> AnyAgent:
        agent = self._agent()
        if agent is not None:
            return agent
        return self._freed or compat.freed_agent(self._class, self._attributes)

    def _keep_what_is_saved(self, _: Any) -> None:
        self._freed, self._attributes = compat.freed_agent(self._class, self._attributes), {}
