"""Plays a voice call, and holds what was stored to the agent's own live history."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from textwrap import shorten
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
    if player.twins:
        player.close_manager()  # a manager serves one agent of an id
    twins, earlier, before = player.twins_of("default"), player.said(), len(player.outcome.found)
    timeline: list[Json] = [vars(turn) | {"stored": None} for turn in call.turns]
    finished = [turn for turn in call.turns if turn.finishes is not None]

    def look(at: float) -> list[Turn]:
        """Note which turns are stored by now, and return the finished spoken ones that are not."""
        events, said, missing = player.stage.events(), list(earlier), []
        for turn, row in zip(call.turns, timeline, strict=True):
            if row["stored"] is None and stored.times_held(events, turn.text) > len(stored.said_as(said, turn.text)):
                row["stored"] = at
            if turn in finished and turn.role != "reasoning":
                said.append(_message(turn))
                missing += [turn] if row["stored"] is None else []
        return missing

    if (agent := _new_agent(dialect, player)) is None:
        return
    history = agents.view(agent.messages)
    if known := agents.holdings(twins.twin).messages:  # a voice agent has no window, so it may know more
        player.report(differences.between(differences.comparable(history)[-len(known) :], known))
    if agents.in_own_thread(asyncio.run, _converse(call, dialect, agent, player, look)):
        live = [each for each in agents.view(agent.messages[len(history) :]) if each in map(_message, finished)]
        if len(live) != len(finished):
            raise RuntimeError("the live history lacks finished turns, so the script does not fit this Strands")
    else:
        live = [_message(turn) for turn in finished]
    if call.ends_with == "crash":
        player.manager = None
    player.close_manager()
    missing = look(_end(call))
    player.report(_words_reach_extraction([turn for turn in finished if turn not in missing], earlier + live, player))
    if player.scenario.gap:
        player.stage.wait(player.scenario.gap)
    if (restored := _new_agent(dialect, player)) is None:
        return
    got = Holdings(agents.view(restored.messages), restored.state.get())
    wanted = Holdings(history + live, agent.state.get())
    player.check(_AFTER_A_CALL, checks.Restoration(got, wanted))
    player.count(got, wanted, len(player.outcome.found) > before)
    player.outcome.facts["timeline"] += timeline
    player.close_manager()
    twins.hear([each for each in live if each in got.messages or not _is_reasoning(each)], wanted.state)
    if player.stage.fake:
        twins.note_times(player.stage.fake.clock.now())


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


def _words_reach_extraction(turns: list[Turn], said: list[Json], player: Player) -> checks.Found:
    """Of these turns; one that is not stored shows as lost."""
    events = player.stage.events()
    for turn in turns:
        found_as = stored.extracted_as(events, requests_of(player.stage), turn.text)
        said_as = stored.said_as(said, turn.text)
        if turn.role != "reasoning":
            yield from checks.extracted_as_said(turn.text, said_as, found_as)
        elif len(found_as) > len(said_as):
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
                error = listening.exception()
                words = f"the call ended early with {type(error).__name__}: {shorten(str(error), 90)}"
                player.report([Difference(Kind.RAISED, words)])
                break
            if not call.slow_writes and not player.scenario.async_mode:
                player.stage.settle()
                look(at)
        has_lasted = not listening.done()
        if call.ends_with in ("close", "with"):  # while the call is still up
            await asyncio.to_thread(Player.close_manager if call.ends_with == "close" else _leave_block, player)
            if missing := look(_end(call)):
                words = f"once the manager is closed, the store lacks {len(missing)} of the finished turns"
                player.report([Difference(Kind.LOST, words)])
        try:
            await agent.stop()
        except Exception as error:
            player.judge(error)
    listening.cancel()
    with suppress(asyncio.CancelledError, Exception):
        await listening
    return has_lasted


def _leave_block(player: Player) -> None:
    try:
        player.manager.__exit__(None, None, None)
    except Exception as error:
        player.judge(error)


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
