"""Plays a voice call, and holds what was stored to the agent's own live history."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import agents, checker
from .bidi import Dialect
from .checker import Json
from .player import Player
from .steps import Call, Turn

PATIENCE = 1.5  # seconds that a held write waits for the audio; a manager that makes audio wait takes this long


def play_call(call: Call, player: Player) -> None:
    dialect = Dialect()
    timeline: list[Json] = [vars(turn) | {"stored": None} for turn in call.turns]
    try:
        agent = dialect.new_agent(player.open_manager())
    except Exception as error:
        player.judge(error)
        return
    player.stage.settle()
    finished = [turn for turn in call.turns if turn.finishes is not None]
    differences = len(player.outcome.differences)

    def look(at: float) -> list[Json]:
        events = player.stage.events()
        for row in timeline:
            if row["stored"] is None and checker.holds(events, row["text"]):
                row["stored"] = at
        return events

    if agents.in_own_thread(asyncio.run, _converse(call, dialect, agent, player, look)):
        live = [message for message in agents.view(agent.messages) if _is_among(message, finished)]
        if len(live) != len(finished):
            raise RuntimeError("the live history lacks finished turns, so the script does not fit this Strands")
    else:
        live = [_message(turn) for turn in finished]
    player.close_manager()
    events = look(_end(call))
    restored = dialect.new_agent(player.open_manager())
    player.report(*checker.message_differences(agents.view(restored.messages), live))
    if restored.state.get() != agent.state.get():
        player.report(f"state is {restored.state.get()}, expected {agent.state.get()}")
    if any(turn.role == "reasoning" and checker.holds(events, turn.text, "conversational") for turn in call.turns):
        player.report("reasoning is stored where long-term memory extracts it")
    player.count(len(restored.messages), len(live), len(player.outcome.differences) > differences)
    player.outcome.facts["timeline"] += timeline


async def _converse(call: Call, dialect: Dialect, agent: Any, player: Player, look: Any) -> bool:
    """Tells whether the call lasted to its end."""
    audio = dialect.audio()
    heard = threading.Event()

    async def listen() -> None:
        async for event in agent.receive():
            if event is audio:
                heard.set()

    moments = sorted(_moments(call, dialect, audio), key=lambda moment: moment[0])
    await agent.start()
    agent.state.set("caller", "known")
    listening = asyncio.ensure_future(listen())
    with _holding_writes(player, heard if call.slow_writes else None):
        for at, events in moments:
            for event in events:
                agent.model.outgoing.put_nowait(event)
            dealt_with = asyncio.ensure_future(agent.model.outgoing.join())
            await asyncio.wait([dealt_with, listening], return_when=asyncio.FIRST_COMPLETED)
            dealt_with.cancel()
            if listening.done():
                player.report(f"the call ended early with {type(listening.exception()).__name__}")
                break
            if not call.slow_writes and not player.scenario.async_mode:
                player.stage.settle()
                look(at)
        has_lasted = not listening.done()
        if call.ends_with == "close":  # while the call is still up
            await asyncio.to_thread(player.close_manager)
            _check_stored(call, player, look, "close()")
        try:
            await agent.stop()
        except Exception as error:
            player.judge(error)
    listening.cancel()
    with suppress(asyncio.CancelledError, Exception):
        await listening
    if call.ends_with == "stop" and has_lasted and not player.has_struck():
        _check_stored(call, player, look, "stop")
    return has_lasted


def _check_stored(call: Call, player: Player, look: Any, after: str) -> None:
    events = look(_end(call))
    finished = [turn for turn in call.turns if turn.finishes is not None]
    if missing := [turn for turn in finished if not checker.holds(events, turn.text)]:
        player.report(f"after {after}, {len(missing)} of {len(finished)} finished turns are not stored")


def _moments(call: Call, dialect: Dialect, audio: Any) -> Iterator[tuple[float, list[Any]]]:
    for index, turn in enumerate(call.turns):
        yield turn.starts, dialect.start(turn, f"turn-{index}") + ([audio] if turn.role == "assistant" else [])
        if turn.finishes is not None:
            yield turn.finishes, [dialect.finish(turn, f"turn-{index}")]


@contextmanager
def _holding_writes(player: Player, until: threading.Event | None) -> Iterator[None]:
    def hold(**_: Any) -> None:
        if until and not until.wait(PATIENCE):
            until.set()
            player.report("audio waited for a write")

    hooks = player.open_manager().memory_client.gmdp_client.meta.events
    hooks.register("before-call.bedrock-agentcore.CreateEvent", hold)
    try:
        yield
    finally:
        hooks.unregister("before-call.bedrock-agentcore.CreateEvent", hold)


def _end(call: Call) -> float:
    return max(turn.finishes or turn.starts for turn in call.turns) + 1


def _message(turn: Turn) -> Json:
    if turn.role == "reasoning":
        return {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": turn.text}}}]}
    return {"role": turn.role, "content": [{"text": turn.text}]}


def _is_among(message: Json, turns: list[Turn]) -> bool:
    return message in map(_message, turns)
