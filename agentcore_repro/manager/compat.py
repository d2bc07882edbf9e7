"""Every private name and every version check of Strands, boto3 and botocore that the manager relies on.

A name that a release should have is looked up without a fallback. If a new release renames it, the manager raises,
where it would otherwise lose data quietly.
"""

import inspect
import re
from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, cast

import botocore.session
from strands import Agent, hooks
from strands._async import run_async
from strands.agent._agent_as_tool import _AgentAsTool
from strands.session import SessionManager
from strands.types.content import Message
from strands.types.session import SessionAgent

if TYPE_CHECKING:
    from strands.bidi import BidiAgent

    type AnyAgent = Agent | BidiAgent
else:
    AnyAgent = Agent  # the other class has moved between releases

__all__ = ["run_async"]

_STRANDS = tuple(map(int, re.findall(r"\d+", version("strands-agents"))[:3]))

# Hooks

# Up to Strands 1.55 a BidiAgent has events of its own; later it shares an Agent's. None stands for "no such event".
VOICE_INITIALIZED: Any = None
VOICE_MESSAGE_ADDED: Any = None
if hasattr(SessionManager, "initialize_bidi_agent"):
    _events = import_module("strands.experimental.hooks.events")
    VOICE_INITIALIZED, VOICE_MESSAGE_ADDED = _events.BidiAgentInitializedEvent, _events.BidiMessageAddedEvent
    VOICE_STOPPED: Any = _events.BidiAfterInvocationEvent
else:
    _package = "strands.bidi" if _STRANDS >= (1, 57, 2) else "strands.experimental.bidi"
    VOICE_STOPPED = import_module(f"{_package}.hooks").BidiAgentStopEvent
VOICE_MESSAGE_UPDATED: Any = hooks.MessageUpdatedEvent if _STRANDS >= (1, 57, 1) else None


def run_last(registry: hooks.HookRegistry) -> dict[str, Any]:
    """Return the keywords for `add_callback` that put a callback after the app's own, if this registry can."""
    can_order = "order" in inspect.signature(registry.add_callback).parameters
    return {"order": hooks.HookOrder.SDK_LAST} if can_order else {}


# Agents


def is_voice(agent: object) -> bool:
    """True for a `BidiAgent`. It goes by the name, because older releases need an extra to import the class."""
    return any(cls.__name__ == "BidiAgent" for cls in agent.__class__.__mro__)


def voice_status(message: Any) -> str | None:
    """Return `pending` for a voice turn that has no words yet, then `complete` or `incomplete`; else None."""
    bidi = message.get("metadata", {}).get("custom", {}).get("bidi")
    return bidi.get("status") if isinstance(bidi, dict) else None


class _FreedAgent:
    """The parts of a freed agent that a save reads. Strands' `isinstance` checks take it for the agent."""

    PARTS = ("agent_id", "state", "messages", "model", "conversation_manager", "_interrupt_state", "_model_state")

    def __init__(self, cls: type, attributes: dict[str, Any]) -> None:
        self._class = cls
        vars(self).update({name: attributes[name] for name in self.PARTS if name in attributes})

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._class


def freed_agent(cls: type, attributes: dict[str, Any]) -> AnyAgent:
    """Return a stand-in for an agent that is being freed, made from its class and its `__dict__`."""
    return cast(AnyAgent, _FreedAgent(cls, attributes))


# Snapshots and interrupts

INTERNAL_STATE = "_internal_state"  # the field of a `SessionAgent` that holds the interrupt and the model's state
NO_INTERRUPT = {"interrupts": {}, "context": {}, "activated": False}


def internal_state(snapshot: SessionAgent) -> dict[str, Any]:
    return snapshot._internal_state


def is_interrupted(internal: dict[str, Any]) -> bool:
    return bool(internal.get("interrupt_state", {}).get("activated"))


def interrupted_request(internal: dict[str, Any]) -> Message | None:
    """Return the tool request on which an interrupt waits. Older releases keep it in the interrupt's context."""
    if not is_interrupted(internal):
        return None
    interrupt = internal["interrupt_state"]
    pending = interrupt.get("pending_tool_execution") or {}
    return pending.get("assistant_message") or interrupt["context"].get("tool_use_message")


def awaits_answer(agent: object) -> bool:
    """True for an agent with a pending interrupt."""
    return isinstance(agent, Agent) and agent._interrupt_state.activated


def agent_of_tool(tool: object) -> Agent | None:
    """Return the agent behind a tool that `Agent.as_tool` has made."""
    return tool.agent if isinstance(tool, _AgentAsTool) else None


def refuse_prompt_if_interrupted(agent: Agent) -> None:
    """Raise Strands' own error if the agent waits for the answer to an interrupt."""
    agent._interrupt_state.resume("a prompt")


def reset_orchestrator(orchestrator: Any) -> None:
    """Put a Graph's or Swarm's nodes back as they were built. `deserialize_state` leaves their interrupts pending."""
    orchestrator._interrupt_state.deactivate()
    for node in orchestrator.nodes.values():
        if isinstance(node.executor, Agent):
            node.executor._interrupt_state.deactivate()
        elif hasattr(node.executor, "nodes"):
            reset_orchestrator(node.executor)
            node.executor.deserialize_state({})
        node.reset_executor_state()


# Context managers


def volatile_archive(agent: AnyAgent) -> Any:
    """Return the in-memory archive of the agent's context manager; None if it has none, or a durable one."""
    manager: Any = getattr(agent, "context_manager", None)
    if manager is None or _STRANDS < (1, 56):
        return None
    archive = manager._archive_for(agent) if hasattr(manager, "_archive_for") else manager.stash
    if archive is None:
        return None
    is_durable = archive.is_durable if hasattr(archive, "is_durable") else manager.stash_is_durable
    return None if is_durable else archive


# boto3


def botocore_session(session: object) -> botocore.session.Session | None:
    """Return the botocore session inside a boto3 session; None for an object that only hands out clients."""
    core = getattr(session, "_session", None)
    return core if isinstance(core, botocore.session.Session) else None


class _Same:
    """Equal only to a wrapper of the very same object."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self._value is other._value


def client_settings_of(core: Any) -> object:
    """Return a value that changes with all that a botocore session puts into a new client."""
    emitter = core.get_component("event_emitter")._emitter
    # botocore replaces its cache of handlers whenever one is registered or unregistered. No credentials match none.
    objects = emitter._lookup_cache, core._credentials or object(), core.get_default_client_config()
    return list(map(_Same, objects)), core.instance_variables(), core.user_agent_extra
