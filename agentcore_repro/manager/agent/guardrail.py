"""Whether a message has to wait for a guardrail's verdict before long-term memory may learn from it."""

from collections.abc import Mapping
from contextlib import suppress

from strands import Agent
from strands.types.content import Message

from ..compat import AnyAgent


def may_redact(agent: AnyAgent, message: Message) -> bool:
    """True if the model's guardrail redacts input, and this is the last user message, which it would redact."""
    if not isinstance(agent, Agent) or message["role"] != "user":
        return False
    last = next((each for each in reversed(agent.messages) if each["role"] == "user"), None)
    with suppress(NotImplementedError):
        config = agent.model.get_config()
        if last is message and isinstance(config, Mapping):
            return bool(config.get("guardrail_id") and config.get("guardrail_redact_input", True))
    return False
