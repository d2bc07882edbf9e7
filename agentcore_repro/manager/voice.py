"""How each Strands release tells a session manager about a `BidiAgent`."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import strands.hooks
from strands.session import SessionManager

# Up to 1.55 a BidiAgent has events of its own; later it shares an Agent's.
_own: Any = hasattr(SessionManager, "initialize_bidi_agent") and import_module("strands.experimental.hooks.events")
_root = "strands.bidi" if find_spec("strands.bidi") else "strands.experimental.bidi"

INITIALIZED: Any = _own and _own.BidiAgentInitializedEvent
ADDED: Any = _own and _own.BidiMessageAddedEvent
UPDATED: Any = getattr(strands.hooks, "MessageUpdatedEvent", None)  # from 1.57.1
STOPPED: Any = _own.BidiAfterInvocationEvent if _own else import_module(f"{_root}.hooks").BidiAgentStopEvent


def is_voice(agent: Any) -> bool:
    return not hasattr(agent, "conversation_manager")


def is_finished(message: Any) -> bool:
    return status(message) not in ("pending", "incomplete")


def status(message: Any) -> str | None:
    """`pending` when a turn starts and has no words yet, then `complete` or `incomplete`. None for other messages."""
    bidi = message.get("metadata", {}).get("custom", {}).get("bidi")
    return bidi.get("status") if isinstance(bidi, dict) else None
