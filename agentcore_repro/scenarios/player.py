"""Plays a scenario on an agent with a session manager, and beside it on a twin that has none and never restarts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from strands.hooks import MessageAddedEvent
from strands.types.exceptions import SessionException

from ..fake import ClockSkew, Errors, Expiry, FakeMemory, Fault, Latency, LostReplies, RateLimits
from . import agents, checker, managers, model, trace
from .checker import Json, Snapshot
from .managers import Unsupported
from .stage import FakeStage, Stage, requests_of
from .steps import Approve, Crash, Heal, Inject, Restart, Say, Scenario, Step, Wait, text_of

_OUTAGES = (Errors, LostReplies, RateLimits, Latency)


@dataclass
class Outcome:
    """The counts are of messages, at the first restore that differed, or else at the scenario's last."""

    differences: list[str] = field(default_factory=list)
    restored: int | None = None
    unfiltered: int | None = None
    expected: int | None = None
    facts: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    trace: list[Json] = field(default_factory=list)


@dataclass
class Pair:
    """One agent id: its twin, its present agent, and what the manager has promised about it so far."""

    twin: Any
    agent: Any = None
    said: dict[int, list[Json]] = field(default_factory=lambda: defaultdict(list))  # every version, by position
    said_at: dict[int, float] = field(default_factory=dict)
    seen: list[Snapshot] = field(default_factory=list)  # the last one acknowledged, and all since
    is_acknowledged: bool = True


def play(scenario: Scenario, manager: Callable[..., Any] | str, stage: Stage | None = None) -> Outcome:
    """Play a scenario with a manager's class or name, on a new fake unless given a stage."""
    with Player(scenario, manager, stage) as player:
        for step in scenario.steps:
            player.do(step)
        return player.finish()


def check(scenario: Scenario, manager: Callable[..., Any] | str) -> None:
    """Play a scenario, and raise an `AssertionError` that lists the differences from the twin."""
    if differences := play(scenario, manager).differences:
        raise AssertionError("\n".join(differences))


class Player(ExitStack):
    """A manager may fail loudly: a `SessionException` while a fault strikes is no difference.

    What such an invocation added is then unacknowledged. A crash may lose the end of it; the next invocation or
    `close()` that returns must have stored it all.
    """

    def __init__(self, scenario: Scenario, manager: Callable[..., Any] | str, stage: Stage | None = None) -> None:
        super().__init__()
        self.scenario = scenario
        self.stage = stage or FakeStage(scenario.seed)
        self._class = managers.load(manager) if isinstance(manager, str) else manager
        self.new_manager = managers.factory(self._class, scenario, self.stage)
        if isinstance(self.stage, FakeStage):
            managers.move_to_new_host(self._class)
            self.enter_context(self.stage)
        self.outcome = Outcome()
        self.manager: Any = None
        self.pairs: dict[str, Pair] = {}
        self.records: list[str] = []  # long-term
        self._steps: list[tuple[int, str]] = []  # each with the number of requests before it
        self._label = ""
        self._turns = 0
        self._faults: list[Fault] = []
        self._secrets: list[str] = []
        self._calm_since = 0  # the number of requests at the last acknowledgement
        self._is_counted = self._has_stopped = False

    @property
    def fake(self) -> FakeMemory:
        if self.stage.fake is None:
            raise Unsupported("this step needs the fake")
        return self.stage.fake

    def do(self, step: Step, label: str | None = None) -> None:
        if self._has_stopped:
            return
        self._label = label or f"step {len(self._steps) + 1}"
        self._steps.append((len(requests_of(self.stage)), f"{self._label}: {step!r}"))
        match step:
            case Say():
                self._say(step)
            case Approve():
                self._approve(step.agent, step.redact)
            case Restart() | Crash():
                self.restart(close=isinstance(step, Restart))
            case Wait():
                self.stage.wait(step.seconds)
            case Inject():
                self.fake.inject(step.fault)
                self._faults.append(step.fault)
            case Heal():
                self._heal([step.fault])
            case _:
                from .probes import perform

                perform(step, self)

    def finish(self) -> Outcome:
        """A bad restore can overwrite good state, so look again one turn later."""
        steps = self.scenario.steps
        if self.pairs and not (steps and isinstance(steps[-1], Restart | Crash)):
            self.do(Restart(), "at the end")
        facts = deepcopy(self.outcome.facts)
        self._is_counted = True
        self._heal(self._outages())
        for step in [*(Say(agent=agent_id) for agent_id in self.pairs), *([Restart()] if self.pairs else [])]:
            self.do(step, "one turn later")
        self._label = "at the end"
        self.close_manager()
        self._check_events()
        if not self.stage.settle():
            self.report("a thread outlives its work")
        self.outcome.facts = facts
        self.outcome.trace = trace.rows(requests_of(self.stage), self._steps)
        return self.outcome

    def report(self, *differences: str) -> None:
        self.outcome.differences += [f"{self._label}: {difference}" for difference in differences]

    def count(self, restored: int, expected: int | None, differs: bool) -> None:
        is_extra = self._label == "at the end" and self.outcome.restored is not None
        if not self._is_counted and (differs or not is_extra):
            unfiltered = sum(map(checker.message_count, self.stage.events()))
            self.outcome.restored, self.outcome.unfiltered, self.outcome.expected = restored, unfiltered, expected
            self._is_counted = differs

    def has_struck(self) -> bool:
        return any(request.fault for request in requests_of(self.stage)[self._calm_since :])

    def judge(self, error: Exception) -> None:
        """Report an error, unless it is a `SessionException` while a fault strikes."""
        if not (isinstance(error, SessionException) and self.has_struck()):
            self.report(f"raised {type(error).__name__}: {' '.join(str(error).split())[:160]}")

    # Restarts

    def open_manager(self) -> Any:
        if self.manager is None:
            self.manager = self.new_manager()
            self.callback(_close_quietly, self.manager)  # a crashed one, too, must not outlive the play
        return self.manager

    def close_manager(self) -> None:
        manager, self.manager = self.manager, None
        if hasattr(manager, "close"):  # releases without batching have none
            try:
                manager.close()
            except Exception as error:
                self.judge(error)
            else:
                self._acknowledge(*self.pairs.values())

    def restart(self, close: bool = True) -> None:
        if close:
            self.close_manager()
        if not all(pair.is_acknowledged for pair in self.pairs.values()):
            self.stage.settle()  # a real crash would stop its threads
            self._secrets = []
        self.manager = None
        if self._start(list(self.pairs)):
            for pair in self.pairs.values():
                self._compare(pair)

    def pair(self, agent_id: str) -> Pair:
        if agent_id not in self.pairs:
            self.pairs[agent_id] = Pair(agents.new_agent(self.scenario, agent_id))
            self.pairs[agent_id].seen = [agents.snapshot(self.pairs[agent_id].twin)]
        return self.pairs[agent_id]

    def _start(self, agent_ids: list[str]) -> bool:
        """Build agents. If the manager refuses during an outage, the outage ends and it gets one more try."""
        for is_last_try in (False, True):
            requests = len(requests_of(self.stage))
            try:
                for agent_id in agent_ids:
                    self._build(agent_id)
            except Exception as error:
                self.judge(error)
                self.stage.settle()
                made = requests_of(self.stage)[requests:]
                if any(r.operation == "CreateEvent" for r in made) and made[-1].operation == "ListEvents":
                    self.report("wrote to the session although its read failed")
                outages = self._outages()
                if is_last_try or not outages:
                    self._has_stopped = True
                    return False
                self._heal(outages)
            else:
                break
        return True

    def _build(self, agent_id: str) -> None:
        pair = self.pair(agent_id)
        if pair.agent is not None and pair.agent._session_manager is self.manager:
            return
        pair.agent = agents.new_agent(self.scenario, agent_id, self.open_manager())
        pair.agent.model.on_tool = self._on_tool
        pair.agent.hooks.add_callback(MessageAddedEvent, lambda event: self._note(pair))
        if not self.scenario.flush_interval:
            self.stage.settle()  # so that faults meet the same requests on every run

    def _compare(self, pair: Pair) -> None:
        has_expired = self._expire(pair)
        restored, twin = agents.snapshot(pair.agent), agents.snapshot(pair.twin)
        if not pair.is_acknowledged:
            found = checker.unacknowledged_differences(restored, pair.said, pair.seen)
        elif self.scenario.filter_tools:
            found = checker.filtered_differences(restored, twin)
        else:
            found = checker.differences(restored, twin, offset=not has_expired)
        self.report(*found)
        self.count(len(restored.messages), None if self.scenario.filter_tools else len(twin.messages), bool(found))
        self.outcome.facts["restored_counter"].append(restored.state.get("model_calls"))
        if not found and (self.scenario.filter_tools or not pair.is_acknowledged):
            agents.copy_into(pair.twin, pair.agent)
        self._acknowledge(pair)

    def _expire(self, pair: Pair) -> bool:
        """The twin forgets what the service has."""
        days = [fault.days for fault in self._faults if isinstance(fault, Expiry)]
        window = pair.twin.conversation_manager
        while days and pair.twin.messages:
            if pair.said_at[window.removed_message_count] > self.fake.clock.now() - min(days) * 86400:
                break
            del pair.twin.messages[0]
            window.removed_message_count += 1
        return bool(days)

    # Turns

    def _say(self, step: Say) -> None:
        if any("approve" in calls for calls in step.tools) and not agents.has_interrupts():
            raise Unsupported("this release has no interrupts")
        self._approve(step.agent)
        if agents.snapshot(self.pair(step.agent).twin).interrupts:  # an outage kept the approval from going through
            return
        self._turns += 1
        prompt = f"question {self._turns}." if step.prompt is None else step.prompt
        reply = f"answer {self._turns}." if step.reply is None else text_of(step.reply)
        flags = {name: getattr(step, name) for name in ("thinks", "redact", "overflow", "fails")}
        script = model.script(f"turn{self._turns}", step.tools, reply, **flags)
        self._invoke(step.agent, agents.prompt_of(prompt), script, step.cancel)

    def _approve(self, agent_id: str, redact: bool = False) -> None:
        if pending := agents.snapshot(self.pair(agent_id).twin).interrupts:
            script = model.script("", (), f"approved {len(self._steps)}.", redact=redact)
            self._invoke(agent_id, agents.approvals(pending), script)

    def _invoke(self, agent_id: str, prompt: Any, script: list[Any], cancel: bool = False) -> None:
        if self._has_stopped or not self._start([agent_id]):
            return
        pair = self.pairs[agent_id]
        twin, agent = pair.twin, pair.agent
        for each in (twin, agent):
            each.model.script.clear()
            each.model.script.extend(script)
            each.model.sent, each.model.redacted = [], []
        scripted = agents.invoke(twin, deepcopy(prompt))
        if scripted and not any(isinstance(reply, Exception) for reply in script):
            raise RuntimeError(f"the twin failed without any manager: {scripted!r}") from scripted
        for position in range(twin.conversation_manager.removed_message_count + len(twin.messages))[::-1]:
            if position in pair.said_at or not self.stage.fake:
                break
            pair.said_at[position] = self.stage.fake.clock.now()
        own_prompt = deepcopy(prompt)
        error = agents.invoke(agent, own_prompt, self.scenario.async_mode, cancel)
        self._note(pair)
        self._keep_secrets(pair)
        self._check_sent(agent.model.sent, twin.model.sent)
        if own_prompt != prompt:
            self.report("the caller's prompt was changed")
        self.outcome.facts["sent"].append(len(agent.model.sent[0]) if agent.model.sent else None)
        self.outcome.facts["counter"].append(agent.state.get("model_calls"))
        has_failed = error is not None and type(error) is not type(scripted)
        if error and has_failed:
            self.judge(error)
        if has_failed or cancel:
            pair.is_acknowledged = False
            if not self.outcome.differences:
                agents.copy_into(twin, agent)
        else:
            self._acknowledge(pair)

    def _note(self, pair: Pair) -> None:
        now = agents.snapshot(pair.agent)
        pair.seen.append(now)
        for position, message in enumerate(now.messages, now.removed):
            if message not in pair.said[position]:
                pair.said[position].append(message)

    def _acknowledge(self, *pairs: Pair) -> None:
        for pair in pairs:
            pair.seen, pair.is_acknowledged = [agents.snapshot(pair.twin)], True
        if all(pair.is_acknowledged for pair in self.pairs.values()):
            self._calm_since = len(requests_of(self.stage))
            events = self.stage.events() if self._secrets else []
            if leaked := [secret for secret in self._secrets if checker.holds(events, secret)]:
                self.report(f"redacted text stays stored: {leaked[0]!r}")
            self._secrets = []

    def _keep_secrets(self, pair: Pair) -> None:
        """What was redacted must leave the store, unless the same was also said elsewhere."""
        for text in (text[:40] for message in pair.agent.model.redacted for text in checker.words(message)):
            places = [versions for other in self.pairs.values() for versions in other.said.values()]
            said_in = sum(any(text in word for m in versions for word in checker.words(m)) for versions in places)
            if said_in == 1 and text != model.REDACTED:
                self._secrets.append(text)

    # Checks beside the comparison

    def _on_tool(self, call_id: str) -> None:
        if self.scenario.batch_size == 1 and not checker.holds(self.stage.events(), call_id):
            self.report(f"tool call {call_id} ran before its request was stored")

    def _check_sent(self, sent: list[Any], twin_sent: list[Any]) -> None:
        for got, wanted in zip(map(agents.view, sent), map(agents.view, twin_sent), strict=False):
            if self.records:
                found = checker.context_differences(got, wanted, self.records, "user_context")
            else:
                found = [f"the model got {text}" for text in checker.message_differences(got, wanted)]
            if found:
                self.report(*found)
                return

    def _check_events(self) -> None:
        events = self.stage.events()
        markers = sum(checker.state_type(event) == "SESSION" for event in events)
        if markers > 1:
            self.report(f"a false new session was written: {markers} SESSION markers")
        if any(checker.holds(events, record.split("<")[0]) for record in self.records):
            self.report("long-term context was stored as the user's words")
        counts = [(checker.message_count(event), len(event.get("metadata", {}))) for event in events]
        if self.scenario.tagged and any(messages and (messages, keys) != (1, 1) for messages, keys in counts):
            self.report("messages do not keep their own metadata")

    def _outages(self) -> list[Fault]:
        return [fault for fault in self._faults if isinstance(fault, _OUTAGES)]

    def _heal(self, faults: Sequence[Fault]) -> None:
        if any(isinstance(fault, ClockSkew) for fault in faults):
            managers.move_to_new_host(self._class)
        if faults:
            self.fake.heal(*faults)
            self._faults = [fault for fault in self._faults if fault not in faults]


def _close_quietly(manager: Any) -> None:
    with suppress(Exception):
        manager.close()
