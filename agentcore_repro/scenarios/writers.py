"""The steps in which a second writer serves the session. No twin can do that, so each has checks of its own."""

import threading
from dataclasses import replace
from typing import Any

from . import agents, checks, differences, managers, model
from .differences import Difference, Json, Kind, describe
from .player import Player
from .steps import Overlap, Say, UpstreamSays


def overlap(step: Overlap, player: Player) -> None:
    """A new process must then find both turns whole, and the twin goes on from what it finds."""
    if not player.is_calm() or not player.start(["default"]):
        return
    twins, name = player.twins["default"], player.next_turn()
    agent, turns, player.has_overlapped = twins.agent, [], True
    alternated = differences.alternates([*agents.holdings(twins.twin).messages, {"role": "user"}])

    def serve(each: Any, who: str, tools: tuple[str, ...]) -> None:
        each.model.script.extend(model.script(f"{name}{who}", tools, f"answer {name}{who}."))
        added = agents.record_added(each)
        if error := agents.invoke(each, f"question {name}{who}.", player.scenario.async_mode):
            player.judge(error)
        said = differences.comparable(agents.view(added))
        turns.append([message for message in said if name + who in repr(message)])

    def serve_the_other(*_: str) -> None:
        agent.model.on_call, agent.model.on_tool = lambda: None, player.on_tool
        with player.new_manager() as manager:
            other = agents.new_agent(player.scenario, "default", manager)
            other.state.set("other", name)
            thread = threading.Thread(target=serve, args=(other, "b", step.other_tools))
            thread.start()
            thread.join()

    setattr(agent.model, "on_tool" if step.tools else "on_call", serve_the_other)
    agent.model.script.clear()
    agent.state.set("first", name)
    serve(agent, "a", step.tools)
    with player.new_manager() as manager:
        found = agents.new_agent(player.scenario, "default", manager)
    restored = agents.holdings(found)
    player.report(differences.invalidities(restored.messages, alternated))
    player.report(_turns_are_whole(restored.messages, turns, player.scenario.window or 40))
    if (restored.state.get("first"), restored.state.get("other")) != (name, name):
        player.report([Difference(Kind.STATE, f"state is {restored.state}, without what both turns set")])
    agents.copy_into(twins.twin, found)
    twins.is_rearranged = True
    twins.acknowledge()


def upstream_says(step: UpstreamSays, player: Player) -> None:
    """Upstream's manager must find a recent history. It serves the turn only if that is the twin's."""
    is_mixed = set(player.twins) != {"default"} or player.has_foreign_events or player.has_overlapped
    if is_mixed or player.scenario.tagged or player.scenario.openai or not player.is_calm():  # its known faults
        return
    twins = player.twins["default"]
    with managers.factory(managers.load("upstream"), player.scenario, player.stage)() as manager:
        agent = agents.new_agent(player.scenario, "default", manager)
        restored, twin = agents.holdings(agent), agents.holdings(twins.twin)
        is_edited = twins.is_rearranged or any(isinstance(s, Say) and s.overflow for s in player.scenario.steps)
        seen = checks.Restoration(restored, twin)
        found = [each for check in (_RECENT if is_edited else checks.AFTER_EACH_RESTORE) for each in check(seen)]
        player.report(replace(each, words=f"upstream's manager restored {each.words}") for each in found)
        is_same = restored == twin and len(agent.messages) == len(twins.twin.messages)
        if is_same and "pinned" not in repr(twins.twin.messages):
            own, twins.agent, name = twins.agent, agent, player.next_turn()
            player.invoke(twins, f"question {name}.", model.script(name, step.tools, f"answer {name}."))
            twins.agent = own
    player.drop_unused_managers()


def _turns_are_whole(messages: list[Json], turns: list[list[Json]], window: int) -> checks.Found:
    """Unless the window has cut their front."""
    for turn in turns:
        is_whole = any(messages[index : index + len(turn)] == turn for index in range(len(messages)))
        if not is_whole and sum(map(len, turns)) < window:
            yield Difference(Kind.ORDER, f"of two turns at once, that of {describe(turn[0])} is not whole")


def _history_is_valid_and_recent(seen: checks.Restoration) -> checks.Found:
    yield from differences.invalidities(seen.restored.messages, must_alternate=False)
    for last in seen.twin.messages[-1:]:
        if last["role"] == "assistant" and last not in seen.restored.messages:
            yield Difference(Kind.LOST, f"no {describe(last)}")


_RECENT = [_history_is_valid_and_recent, checks.state_is_the_twins, checks.interrupt_is_the_twins]
