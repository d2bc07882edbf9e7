"""Plays a scenario on an agent with a session manager, and beside it on a twin that has none and never restarts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from strands.hooks import MessageAddedEvent
from strands.types.exceptions import SessionException

from ..fake import ClockSkew, Errors, Expiry, FakeMemory, Fault, Latency, LostReplies, RateLimits
from . import agents, checker, managers, model, trace
from .checker import Json
from .managers import Unsupported
from .pair import Pair
from .stage import FakeStage, Stage, requests_of
from .steps import Approve, Crash, Heal, Inject, Restart, Say, Scenario, Step, Switch, Wait, text_of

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
        self.has_foreign_events = self.has_overlapped = False
        self._process = 0
        self._parked: dict[int, tuple[Any, dict[str, Any]]] = {}  # each other process's manager and agents
        self._steps: list[tuple[int, str]] = []  # each with the number of requests before it
        self._label = ""
        self._turns = 0
        self._faults: list[Fault] = []
        self._secrets: list[str] = []
        self._calm_since = 0  # the number of requests at the last acknowledgement
        self._has_raised = False  # since then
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
            case Switch():
                self._switch(step.process)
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

    def judge(self, error: Exception, is_excused: bool = False) -> None:
        """Report an error, unless it is a `SessionException` while a fault strikes, or with another excuse.

        A write that is refused for good excuses one error, or a manager could fail every later turn for it.
        """
        faults = {request.fault for request in requests_of(self.stage)[self._calm_since :]} - {None}
        is_told = faults == {"refused for good"} and self._has_raised
        self._has_raised = True
        if not (isinstance(error, SessionException) and (is_excused or (faults and not is_told))):
            self.report(f"raised {type(error).__name__}: {' '.join(str(error).split())[:160]}")

    # Restarts

    def open_manager(self) -> Any:
        if self.manager is None:
            self.manager = self.new_manager()
            self.callback(_close_quietly, self.manager)  # a crashed one, too, must not outlive the play
        return self.manager

    def close_manager(self, acknowledges: bool = True) -> None:
        manager, self.manager = self.manager, None
        if hasattr(manager, "close"):  # releases without batching have none
            try:
                manager.close()
            except Exception as error:
                self.judge(error)
            else:
                if acknowledges:
                    self._acknowledge(*self.pairs.values())

    def restart(self, close: bool = True) -> None:
        if close:
            self.close_manager()
        for manager, _ in self._parked.values() if close else []:
            self.manager = manager
            self.close_manager(acknowledges=False)
        self._parked = {}
        if not self._is_acknowledged():
            self.stage.settle()  # a real crash would stop its threads
            self._secrets = []
        self.manager = None
        if self.start(list(self.pairs)):
            for pair in self.pairs.values():
                self._compare(pair)

    def is_calm(self) -> bool:
        """Whether no fault is in play and nothing is pending, so that what another writer finds is known."""
        is_pending = any(pair.is_interrupted() or pair.has_blank_reply() for pair in self.pairs.values())
        return self._is_acknowledged() and not (self._faults or is_pending or self._has_stopped)

    def _switch(self, process: int) -> None:
        """Not while a write is owed, nor after a blank reply, which only the agent that got it need hold."""
        self.stage.settle()
        is_stored = self._is_acknowledged() and not getattr(self.manager, "pending_message_count", int)()
        if is_stored and not any(pair.has_blank_reply() for pair in self.pairs.values()):
            self._parked[self._process] = self.manager, {name: pair.agent for name, pair in self.pairs.items()}
            self._process = process
            self.manager, held = self._parked.pop(process, (None, {}))
            for name, pair in self.pairs.items():
                pair.agent = held.get(name)

    def drop_unused_managers(self) -> None:
        """A manager may take its restore for current at its first turn, which here follows within milliseconds."""

        def is_used(held: Iterable[Any]) -> bool:
            return all(agent.event_loop_metrics.cycle_count for agent in held if agent)

        self._parked = {process: parked for process, parked in self._parked.items() if is_used(parked[1].values())}
        if not is_used(pair.agent for pair in self.pairs.values()):
            self.close_manager()

    def _is_acknowledged(self) -> bool:
        return all(pair.is_acknowledged for pair in self.pairs.values())

    def pair(self, agent_id: str) -> Pair:
        if agent_id not in self.pairs:
            self.pairs[agent_id] = Pair(agents.new_agent(self.scenario, agent_id))
            self.pairs[agent_id].acknowledge()
        return self.pairs[agent_id]

    def start(self, agent_ids: list[str]) -> bool:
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
        pair.agent.model.on_tool = self.on_tool
        pair.agent.hooks.add_callback(MessageAddedEvent, lambda event: pair.note())
        if not self.scenario.flush_interval:
            self.stage.settle()  # so that faults meet the same requests on every run

    def _compare(self, pair: Pair) -> None:
        found = pair.differences(self.scenario.filter_tools, has_expired=self._expire(pair))
        restored, twin = agents.snapshot(pair.agent), agents.snapshot(pair.twin)
        self.report(*found)
        self.count(len(restored.messages), None if self.scenario.filter_tools else len(twin.messages), bool(found))
        self.outcome.facts["restored_counter"].append(restored.state.get("model_calls"))
        if not found and (self.scenario.filter_tools or not pair.is_acknowledged or pair.is_rearranged):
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

    def next_turn(self) -> str:
        self._turns += 1
        return f"turn{self._turns}"

    def _say(self, step: Say) -> None:
        if any("approve" in calls for calls in step.tools) and not agents.has_interrupts():
            raise Unsupported("this release has no interrupts")
        self._approve(step.agent)
        if self.pair(step.agent).is_interrupted():  # an outage kept the approval from going through
            return
        name = self.next_turn()
        prompt = f"question {self._turns}." if step.prompt is None else step.prompt
        reply = f"answer {self._turns}." if step.reply is None else text_of(step.reply)
        flags = {name: getattr(step, name) for name in ("thinks", "redact", "overflow", "fails")}
        script = model.script(name, step.tools, reply, **flags)
        if not self._has_stopped and self.start([step.agent]):
            self.pairs[step.agent].edit(step.edit, self._label)
            self.invoke(self.pairs[step.agent], agents.prompt_of(prompt), script, step.cancel)

    def _approve(self, agent_id: str, redact: bool = False) -> None:
        pending = agents.snapshot(self.pair(agent_id).twin).interrupts
        if pending and not self._has_stopped and self.start([agent_id]):
            script = model.script("", (), f"approved {len(self._steps)}.", redact=redact)
            self.invoke(self.pairs[agent_id], agents.approvals(pending), script)

    def invoke(self, pair: Pair, prompt: Any, script: list[Any], cancel: bool = False) -> None:
        """One invocation, of the twin and then of the agent."""
        twin, agent = pair.twin, pair.agent
        twin_before, agent_before, added = agents.held_by(twin), agents.snapshot(agent), len(pair.seen)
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
        # An agent that could not catch up is not where its twin was, and has added nothing.
        has_begun = error is None or len(pair.seen) > added or agents.snapshot(agent) != agent_before
        if has_begun:
            pair.note()
        self._keep_secrets(pair)
        has_prompt = any("text" in block for block in prompt or [])
        self._check_sent(agent.model.sent, twin.model.sent, must_recall=has_prompt and not self.has_struck())
        if own_prompt != prompt:
            self.report("the caller's prompt was changed")
        self.outcome.facts["sent"].append(len(agent.model.sent[0]) if agent.model.sent else None)
        self.outcome.facts["counter"].append(agent.state.get("model_calls"))
        has_failed = error is not None and type(error) is not type(scripted)
        if error and has_failed:
            self.judge(error, is_excused=pair.has_met_unstorable(added))
        if has_failed or cancel:
            pair.is_acknowledged = False
            if not self.outcome.differences:
                agents.copy_into(twin, agent if has_begun else twin_before)
        else:
            self._acknowledge(pair)

    def _acknowledge(self, *pairs: Pair) -> None:
        for pair in pairs:
            pair.acknowledge()
        if self._is_acknowledged():
            self._calm_since, self._has_raised = len(requests_of(self.stage)), False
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

    def on_tool(self, call_id: str) -> None:
        if self.scenario.batch_size == 1 and not checker.holds(self.stage.events(), call_id):
            self.report(f"tool call {call_id} ran before its request was stored")

    def _check_sent(self, sent: list[Any], twin_sent: list[Any], must_recall: bool) -> None:
        for call, (got, wanted) in enumerate(zip(map(agents.view, sent), map(agents.view, twin_sent), strict=False)):
            differences = checker.message_differences(checker.comparable(got), checker.comparable(wanted))
            found = [f"the model got {text}" for text in differences]
            found += checker.context_differences(
                got, self.records, must_recall and call == 0, may_repeat=self.has_overlapped
            )
            if found:
                self.report(*found)
                return

    def _check_events(self) -> None:
        events = self.stage.events()
        markers = sum(checker.state_type(event) == "SESSION" for event in events)
        if markers > 1:
            self.report(f"a false new session was written: {markers} SESSION markers")
        said = [event for event in events if checker.message_count(event)]
        if self.scenario.subclass == "encrypts" and checker.holds(events, "question "):
            self.report("a prompt was stored without passing the subclass that encrypts")
        if any(checker.holds(said, record.split("<")[0]) for record in self.records):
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
