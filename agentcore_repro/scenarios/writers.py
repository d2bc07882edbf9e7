"""The steps in which a second writer serves the session. No twin can do that, so each has checks of its own."""

import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from ..fake import TrailingList
from . import agents, checks, differences, managers, model, stored
from .differences import Difference, Holdings, Json, Kind, describe
from .player import Player
from .steps import Erase, LateWrite, Overlap, Say, UpstreamSays

_ERASED = "[erased]"


class _SharedTurns:
    """Turns that several processes serve. A new process must then find each whole, and the twin goes on from there."""

    def __init__(self, player: Player) -> None:
        self.player, self.twins, self._name = player, player.twins["default"], player.next_turn()
        self.before = agents.holdings(self.twins.twin).messages
        self._turns: list[list[Json]] = []
        self._keys: list[str] = []  # of the state, one for each turn
        player.has_overlapped = True

    def serve(self, agent: Any, who: str, tools: tuple[str, ...] = ()) -> None:
        name = f"{self._name}-{who}"
        agent.model.load(model.script(name, tools, f"answer {name}."))
        agent.state.set(who, self._name)
        self._keys.append(who)
        added = agents.record_added(agent)
        if error := agents.invoke(agent, f"question {name}.", self.player.scenario.async_mode):
            self.player.judge(error)
        self._turns.append([message for message in differences.comparable(agents.view(added)) if name in repr(message)])

    def serve_elsewhere(self, number: int, tools: tuple[str, ...] = ()) -> None:
        """Serve a request in another process. It has a thread of its own, as this one may be in a turn."""

        def request() -> None:
            try:
                self.player.move_to_host(number)
                with self.player.new_manager() as manager:
                    self.serve(agents.new_agent(self.player.scenario, "default", manager), f"other{number}", tools)
            except Exception as error:
                self.player.judge(error)

        thread = threading.Thread(target=request)
        thread.start()
        thread.join()

    def check(self) -> Holdings:
        """Restore the session, report what it lacks, and return it."""
        player = self.player
        with player.new_manager() as manager:
            found = agents.new_agent(player.scenario, "default", manager)
        restored = agents.holdings(found)
        alternated = differences.alternates([*self.before, {"role": "user"}])
        player.report(differences.invalidities(restored.messages, alternated))
        player.report(_turns_are_whole(restored.messages, self._turns, player.scenario.window or 40))
        if any(restored.state.get(key) != self._name for key in self._keys):
            player.report([Difference(Kind.STATE, f"state is {restored.state}, without what each of the turns set")])
        agents.copy_into(self.twins.twin, found)
        self.twins.is_rearranged = True
        self.twins.acknowledge()
        return restored


def overlap(step: Overlap, player: Player) -> None:
    if not player.is_calm() or not player.start(["default"]):
        return
    turns = _SharedTurns(player)
    agent = turns.twins.agent

    def serve_the_other(*_: str) -> None:
        agent.model.on_call, agent.model.on_tool = lambda: None, player.on_tool
        turns.serve_elsewhere(1, step.other_tools)

    setattr(agent.model, "on_tool" if step.tools else "on_call", serve_the_other)
    turns.serve(agent, "first", step.tools)
    turns.check()


def late_write(step: LateWrite, player: Player) -> None:
    """If the turn makes fewer writes, it is a plain one."""
    if not player.is_calm() or not player.start(["default"]):
        return
    turns = _SharedTurns(player)

    def serve_the_others() -> None:
        for number in range(1, step.turns + 1):
            turns.serve_elsewhere(number)

    hooks, hold = player.manager.memory_client.gmdp_client.meta.events, _holding(step.write, serve_the_others)
    hooks.register("before-call.bedrock-agentcore.CreateEvent", hold)
    turns.serve(turns.twins.agent, "first", step.tools)
    player.stage.settle()
    hooks.unregister("before-call.bedrock-agentcore.CreateEvent", hold)
    turns.check()


def _holding(number: int, meanwhile: Callable[[], None]) -> Callable[..., None]:
    """Return a boto3 hook that holds back one write, by its number, until `meanwhile` has run."""
    writes = count()

    def hold(**_: Any) -> None:
        if next(writes) == number:
            meanwhile()

    return hold


def erase(step: Erase, player: Player) -> None:
    """The list hides the replacement and no longer has the original, so the other process finds a hole."""
    if not player.is_calm() or not player.start(["default"]):
        return
    history = agents.holdings(player.twins["default"].twin).messages
    with player.new_manager() as admin:
        listed = admin.list_messages(player.stage.session_id, "default")
        transcript = agents.view([each.message for each in listed])
        erasable = [each for each in history if _is_prompt(each) and _is_said_once(each, transcript, player)]
        prompts = [each for each, message in zip(listed, transcript, strict=True) if message in erasable]
        if not prompts:
            return
        turns, secret = _SharedTurns(player), differences.words(prompts[0].message)[0]
        player.fake.clock.advance(60)
        player.fake.inject(trailing := TrailingList(30))
        replacement = {"role": "user", "content": [{"text": _ERASED}]}
        admin.update_message(player.stage.session_id, "default", replace(prompts[0], redact_message=replacement))
    turns.serve_elsewhere(1)
    player.fake.heal(trailing)
    restored = turns.check()
    if stored.holds(player.stage.events(), secret):
        player.report([Difference(Kind.LEAK, f"erased text stays stored: {secret!r}")])
    expected = [replacement if differences.words(each) == [secret] else each for each in history]
    is_whole = len(history) + 4 < (player.scenario.window or 40)  # or the window has cut its front
    if is_whole and history[-1]["role"] == "assistant":  # or a placeholder may stand for the missing reply
        player.report(differences.between(restored.messages[:-2], expected))


def _is_prompt(message: Json) -> bool:
    is_placeholder = differences.words(message) in ([_ERASED], [model.REDACTED])
    return message["role"] == "user" and "text" in message["content"][0] and not is_placeholder


def _is_said_once(message: Json, transcript: list[Json], player: Player) -> bool:
    """Only such a text can leave the store: no other message quotes it, and the app builds no agent with it."""
    text = differences.words(message)[0]
    others = [twins for agent_id, twins in player.twins.items() if agent_id != "default"]
    said_elsewhere = [each for twins in others for each in twins.all_said()]
    return text not in player.scenario.preload and len(stored.said_as(transcript + said_elsewhere, text)) == 1


def upstream_says(step: UpstreamSays, player: Player) -> None:
    """Upstream's manager must find a recent history. It serves the turn only if that is the twin's."""
    is_mixed = set(player.twins) != {"default"} or player.has_foreign_events or player.has_overlapped
    has_known_fault = is_mixed or player.scenario.tagged or player.scenario.openai or player.scenario.clocks
    if has_known_fault or not player.is_calm():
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
            yield Difference(Kind.ORDER, f"of several turns at once, that of {describe(turn[0])} is not whole")


def _history_is_valid_and_recent(seen: checks.Restoration) -> checks.Found:
    yield from differences.invalidities(seen.restored.messages, must_alternate=False)
    for last in seen.twin.messages[-1:]:
        if last["role"] == "assistant" and last not in seen.restored.messages:
            yield Difference(Kind.LOST, f"no {describe(last)}")


_RECENT = [_history_is_valid_and_recent, checks.state_is_the_twins, checks.interrupt_is_the_twins]
