"""The steps in which a second writer serves the session. No twin can do that, so each has checks of its own."""

import threading
from typing import Any

from . import agents, checker, managers, model
from .player import Player
from .steps import Overlap, Say, UpstreamSays


def overlap(step: Overlap, player: Player) -> None:
    """A new process must then find both turns whole, and the twin goes on from what it finds."""
    if not player.is_calm() or not player.start(["default"]):
        return
    pair, name = player.pairs["default"], player.next_turn()
    agent, turns, player.has_overlapped = pair.agent, [], True
    alternated = checker.alternates([*agents.snapshot(pair.twin).messages, {"role": "user"}])

    def serve(each: Any, who: str, tools: tuple[str, ...]) -> None:
        each.model.script.extend(model.script(f"{name}{who}", tools, f"answer {name}{who}."))
        added = agents.record_added(each)
        if error := agents.invoke(each, f"question {name}{who}.", player.scenario.async_mode):
            player.judge(error)
        turns.append([message for message in checker.comparable(agents.view(added)) if name + who in repr(message)])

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
    restored = agents.snapshot(found)
    player.report(*checker.overlap_differences(restored, turns, player.scenario.window, alternated))
    if (restored.state.get("first"), restored.state.get("other")) != (name, name):
        player.report(f"state is {restored.state}, without what both turns set")
    agents.copy_into(pair.twin, found)
    pair.is_rearranged = True
    pair.acknowledge()


def upstream_says(step: UpstreamSays, player: Player) -> None:
    """Upstream's manager must find a recent history. It serves the turn only if that is the twin's."""
    is_mixed = set(player.pairs) != {"default"} or player.has_foreign_events or player.has_overlapped
    if is_mixed or player.scenario.tagged or player.scenario.openai or not player.is_calm():  # its known faults
        return
    pair = player.pairs["default"]
    with managers.factory(managers.load("upstream"), player.scenario, player.stage)() as manager:
        agent = agents.new_agent(player.scenario, "default", manager)
        restored, twin = agents.snapshot(agent), agents.snapshot(pair.twin)
        is_edited = pair.is_rearranged or any(isinstance(s, Say) and s.overflow for s in player.scenario.steps)
        found = checker.recent_differences(restored, twin) if is_edited else checker.differences(restored, twin)
        player.report(*(f"upstream's manager restored {text}" for text in found))
        is_same = restored == twin and len(agent.messages) == len(pair.twin.messages)
        if is_same and "pinned" not in repr(pair.twin.messages):
            own, pair.agent, name = pair.agent, agent, player.next_turn()
            player.invoke(pair, f"question {name}.", model.script(name, step.tools, f"answer {name}."))
            pair.agent = own
    player.drop_unused_managers()
