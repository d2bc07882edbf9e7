"""Real Strands agents for a scenario, and what they hold."""

import asyncio
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

from strands import Agent, hooks
from strands.agent.conversation_manager import SlidingWindowConversationManager, SummarizingConversationManager
from strands.agent.state import AgentState

from . import model
from .differences import Holdings, Json, comparable, without_context
from .steps import Image, Repeat, Scenario, text_of

BEFORE_MODEL_CALL: Any = getattr(hooks, "BeforeModelCallEvent", None) or resolve_name(
    "strands.experimental.hooks:BeforeModelInvocationEvent"
)


def new_agent(scenario: Scenario, agent_id: str, manager: Any = None) -> Any:
    conversation: Any = SlidingWindowConversationManager(40 if scenario.window is None else scenario.window)
    if scenario.summarize:
        conversation = SummarizingConversationManager(preserve_recent_messages=2)
    agent = Agent(
        model=model.ScriptedModel(),
        agent_id=agent_id,
        name=agent_id,
        messages=[_message(index, text) for index, text in enumerate(scenario.preload)],
        tools=list(model.tools()),
        conversation_manager=conversation,
        session_manager=manager,
        callback_handler=None,
    )
    if scenario.count:
        agent.hooks.add_callback(BEFORE_MODEL_CALL, _count_model_call)
    if has_interrupts():
        agent.hooks.add_callback(hooks.BeforeToolCallEvent, _ask_for_approval)
    return agent


def has_interrupts() -> bool:
    return hasattr(getattr(hooks, "BeforeToolCallEvent", None), "interrupt")


def prompt_of(prompt: str | Repeat | tuple[str | Repeat | Image, ...]) -> list[Json] | None:
    """Content blocks; None to go on from the history as it is."""
    return [
        {"image": {"format": "png", "source": {"bytes": random.Random(0).randbytes(part.size)}}}
        if isinstance(part, Image)
        else {"text": text_of(part)}
        for part in (prompt if isinstance(prompt, tuple) else [prompt] if prompt else [])
    ] or None


def approvals(interrupt_ids: tuple[str, ...]) -> list[Json]:
    return [{"interruptResponse": {"interruptId": id, "response": "yes"}} for id in interrupt_ids]


def invoke(agent: Any, prompt: Any, async_mode: bool = False, cancel: bool = False) -> Exception | None:
    """Run one invocation, and return what it raised."""
    try:
        if cancel:
            loop = asyncio.new_event_loop()  # asyncio.run would wait for writes that a server's loop does not
            in_own_thread(loop.run_until_complete, _cancel_after_reply(agent, prompt))
            loop.close()
        elif async_mode:
            in_own_thread(asyncio.run, agent.invoke_async(prompt))
        else:
            agent(prompt)
    except Exception as error:
        return error
    return None


def in_own_thread(run: Callable[[Any], Any], coroutine: Any) -> Any:
    """A notebook's thread already has a running loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, run, coroutine).result()


def view(messages: list[Any]) -> list[Json]:
    """Messages without what differs between any two runs, such as tracking ids."""
    return [{"role": message["role"], "content": deepcopy(message["content"])} for message in messages]


def holdings(agent: Any) -> Holdings:
    saved = agent.conversation_manager.get_state()
    messages = comparable(view(agent.messages))
    summary = view([saved["summary_message"]])[0] if saved.get("summary_message") else None
    if summary not in messages:  # the app has taken it out
        summary = None
    return Holdings(
        messages[1:] if summary and messages[:1] == [summary] else messages,
        agent.state.get(),
        saved["removed_message_count"],
        summary,
        interrupts_of(agent),
    )


def interrupts_of(agent: Any) -> tuple[str, ...]:
    interrupts = getattr(agent, "_interrupt_state", None)
    return tuple(sorted(interrupts.interrupts)) if interrupts and interrupts.activated else ()


def record_added(agent: Any) -> list[Any]:
    """A list that gets each message that the agent adds from now on, as it is at that moment."""
    added: list[Any] = []
    agent.hooks.add_callback(hooks.MessageAddedEvent, lambda event: added.append(deepcopy(event.message)))
    return added


def held_by(agent: Any) -> Any:
    """A copy of all that `copy_into` takes from an agent."""
    parts = ("messages", "state", "conversation_manager", "_interrupt_state")
    return SimpleNamespace(**{part: deepcopy(getattr(agent, part, None)) for part in parts})


def copy_into(twin: Any, agent: Any) -> None:
    """Let the twin go on from where the agent is."""
    twin.messages, twin.state = list(map(without_context, deepcopy(agent.messages))), AgentState(agent.state.get())
    twin.conversation_manager.restore_from_session(deepcopy(agent.conversation_manager.get_state()))
    if has_interrupts():
        twin._interrupt_state = deepcopy(agent._interrupt_state)


def _message(index: int, text: str) -> Any:
    return {"role": ("user", "assistant")[index % 2], "content": [{"text": text}]}


def _count_model_call(event: Any) -> None:
    event.agent.state.set("model_calls", (event.agent.state.get("model_calls") or 0) + 1)


def _ask_for_approval(event: Any) -> None:
    if event.tool_use["name"] == "approve":
        event.interrupt("approval")


async def _cancel_after_reply(agent: Any, prompt: Any) -> None:
    task = asyncio.ensure_future(agent.invoke_async(prompt))
    while agent.model.script and not task.done():
        await asyncio.sleep(0.005)
    await asyncio.sleep(0.1)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
