"""Plays a voice call, and holds what was stored to the agent's own live history."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import agents, checks, differences, stored
from .bidi import Dialect
from .differences import Difference, Holdings, Json, Kind
from .player import Player
from .stage import requests_of
from .steps import Call, Turn

PATIENCE = 1.5  # seconds that a held write waits for the audio; a manager that makes audio wait takes this long


def play_call(call: Call, player: Player) -> None:
    dialect = Dialect()
    timeline: list[Json] = [vars(turn) | {"stored": None} for turn in call.turns]
    finished = [turn for turn in call.turns if turn.finishes is not None]
    before = len(player.outcome.found)

    def look(at: float) -> list[Json]:
        events = player.stage.events()
        for row in timeline:
            if row["stored"] is None and stored.holds(events, row["text"]):
                row["stored"] = at
        return events

    if (agent := _new_agent(dialect, player)) is None:
        return
    if agents.in_own_thread(asyncio.run, _converse(call, dialect, agent, player, look)):
        live = [message for message in agents.view(agent.messages) if message in map(_message, finished)]
        if len(live) != len(finished):
            raise RuntimeError("the live history lacks finished turns, so the script does not fit this Strands")
    else:
        live = [_message(turn) for turn in finished]
    if call.ends_with == "crash":
        player.manager = None
    player.close_manager()
    player.report(_words_reach_extraction(finished, look(_end(call)), player))
    if player.scenario.gap:
        player.stage.wait(player.scenario.gap)
    if (restored := _new_agent(dialect, player)) is None:
        return
    got, wanted = Holdings(agents.view(restored.messages), restored.state.get()), Holdings(live, agent.state.get())
    player.check(_AFTER_A_CALL, checks.Restoration(got, wanted))
    player.count(got, wanted, len(player.outcome.found) > before)
    player.outcome.facts["timeline"] += timeline


def _new_agent(dialect: Dialect, player: Player) -> Any:
    try:
        agent = dialect.new_agent(player.open_manager())
    except Exception as error:
        player.judge(error)
        return None
    player.stage.settle()
    return agent


def _spoken_turns_are_restored(seen: checks.Restoration) -> checks.Found:
    restored, live = ([m for m in each.messages if not _is_reasoning(m)] for each in (seen.restored, seen.twin))
    return differences.between(restored, live)


def _reasoning_is_restored(seen: checks.Restoration) -> checks.Found:
    if any(_is_reasoning(message) and message not in seen.restored.messages for message in seen.twin.messages):
        yield Difference(Kind.REASONING, "reasoning is not restored")


_AFTER_A_CALL = [_spoken_turns_are_restored, _reasoning_is_restored, checks.state_is_the_twins]


def _words_reach_extraction(finished: list[Turn], events: list[Json], player: Player) -> checks.Found:
    """Of those that are stored; the others show as lost."""
    for turn in (turn for turn in finished if stored.holds(events, turn.text)):
        found_as = stored.extracted_as(events, requests_of(player.stage), turn.text)
        if turn.role != "reasoning":
            yield from checks.extracted_once(turn.text, turn.role, found_as)
        elif found_as:
            yield Difference(Kind.REASONING, "reasoning is stored where long-term memory extracts it")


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
    if player.scenario.count:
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
                player.report([Difference(Kind.RAISED, f"the call ended early with {listening.exception()!r:.160}")])
                break
            if not call.slow_writes and not player.scenario.async_mode:
                player.stage.settle()
                look(at)
        has_lasted = not listening.done()
        if call.ends_with == "close":  # while the call is still up
            await asyncio.to_thread(player.close_manager)
            player.report(_turns_are_stored(call, look(_end(call))))
        try:
            await agent.stop()
        except Exception as error:
            player.judge(error)
    listening.cancel()
    with suppress(asyncio.CancelledError, Exception):
        await listening
    return has_lasted


def _turns_are_stored(call: Call, events: list[Json]) -> checks.Found:
    spoken = [turn for turn in call.turns if turn.finishes is not None and turn.role != "reasoning"]
    if missing := [turn for turn in spoken if not stored.holds(events, turn.text)]:
        yield Difference(Kind.LOST, f"after close(), {len(missing)} of {len(spoken)} finished turns are not stored")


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
            player.report([Difference(Kind.LATE, "audio waited for a write")])

    hooks = player.open_manager().memory_client.gmdp_client.meta.events
    hooks.register("before-call.bedrock-agentcore.CreateEvent", hold)
    try:
        yield
    finally:
        hooks.unregister("before-call.bedrock-agentcore.CreateEvent", hold)


def _end(call: Call) -> float:
    return max((turn.finishes or turn.starts for turn in call.turns), default=0) + 1


def _message(turn: Turn) -> Json:
    if turn.role == "reasoning":
        return {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": turn.text}}}]}
    return {"role": turn.role, "content": [{"text": turn.text}]}


def _is_reasoning(message: Json) -> bool:
    return all("reasoningContent" in block for block in message["content"])
