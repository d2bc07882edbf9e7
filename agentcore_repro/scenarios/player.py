"""Drives an agent with a session manager, and beside it a twin that has none and never restarts."""

import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

from strands.hooks import MessageAddedEvent
from strands.types.exceptions import SessionException

from ..fake import ClockSkew, Errors, Expiry, FakeMemory, Fault, Latency, LostReplies, RateLimits
from . import agents, checks, differences, hosts, managers, model, stored
from .differences import Difference, Holdings, Json, Kind
from .managers import Unsupported
from .outcome import Outcome
from .stage import Stage, requests_of
from .steps import DAY, Say, Scenario, text_of
from .twins import Twins

_OUTAGES = (Errors, LostReplies, RateLimits, Latency)


class Player(ExitStack):
    """A manager may fail loudly: a `SessionException` while a fault strikes is no difference.

    What such an invocation added is then unacknowledged. A crash may lose the end of it; the next invocation or
    `close()` that returns must have stored it all.
    """

    def __init__(self, scenario: Scenario, manager_class: Callable[..., Any], stage: Stage) -> None:
        super().__init__()
        self.scenario, self.manager_class, self.stage = scenario, manager_class, stage
        self.new_manager = managers.factory(manager_class, scenario, stage)
        self.outcome = Outcome()
        self.manager: Any = None
        self.twins: dict[str, Twins] = {}
        self.records: list[str] = []  # long-term
        self.step = ""  # the label of the one under way
        self.is_past_the_end = False  # of the scenario's own restores
        self.has_stopped = self.has_foreign_events = self.has_overlapped = False
        self._has_bad_restore = False
        self._process = 0
        self._parked: dict[int, tuple[Any, dict[str, Any]]] = {}  # each other process's manager and agents
        self._turns = 0
        self._faults: list[Fault] = []
        self._secrets: list[str] = []
        self._calm_since = 0  # the number of requests at the last acknowledgement
        self._has_raised = False  # since then

    @property
    def fake(self) -> FakeMemory:
        if self.stage.fake is None:
            raise Unsupported("this step needs the fake")
        return self.stage.fake

    # Findings

    def report(self, found: Iterable[Difference]) -> bool:
        """Tells whether there was any."""
        new = [replace(difference, step=self.step) for difference in found]
        self.outcome.found += new
        return bool(new)

    def check[T](self, all_of: Sequence[Callable[[T], checks.Found]], seen: T) -> bool:
        return self.report(difference for check in all_of for difference in check(seen))

    def judge(self, error: Exception, is_excused: bool = False) -> None:
        """Report an error, unless it is a `SessionException` while a fault strikes, or with another excuse.

        A write that is refused for good excuses one error, or a manager could fail every later turn for it.
        """
        struck = self._struck()
        is_told, self._has_raised = struck == {"refused for good"} and self._has_raised, True
        if not (isinstance(error, SessionException) and (is_excused or (struck and not is_told))):
            self.report([raised(error)])

    def count(self, restored: Holdings, twin: Holdings, differs: bool) -> None:
        """Note a restore: the counts of the scenario's last, and what was held at the first that differs."""
        if not self._has_bad_restore and (differs or not self.is_past_the_end):
            self.outcome.holdings, self.outcome.held_at, self._has_bad_restore = (restored, twin), self.step, differs
        if not self.is_past_the_end:
            self.outcome.restored = len(restored.messages)
            self.outcome.expected = None if self.scenario.filter_tools else len(twin.messages)
            self.outcome.unfiltered = sum(map(stored.message_count, self.stage.events()))

    def said(self) -> list[Json]:
        """Return every agent's messages so far, each in all of its versions."""
        return [message for each in self.twins.values() for message in each.all_said()]

    # Faults

    def inject(self, fault: Fault) -> None:
        self.fake.inject(fault)
        self._faults.append(fault)

    def heal(self, faults: Sequence[Fault]) -> None:
        if any(isinstance(fault, ClockSkew) for fault in faults):
            managers.move_to_new_host(self.manager_class)
        if faults:
            self.fake.heal(*faults)
            self._faults = [fault for fault in self._faults if fault not in faults]

    def outages(self) -> list[Fault]:
        return [fault for fault in self._faults if isinstance(fault, _OUTAGES)]

    def is_calm(self) -> bool:
        """Whether no fault is in play and nothing is pending, so that what another writer finds is known."""
        is_pending = any(each.is_interrupted() or each.has_blank_reply() for each in self.twins.values())
        return self._is_acknowledged() and not (self._faults or is_pending)

    def _struck(self) -> set[str]:
        """What faults have done since the last acknowledgement."""
        return {request.fault for request in requests_of(self.stage)[self._calm_since :] if request.fault}

    # Managers and restarts

    def open_manager(self) -> Any:
        if self.manager is None:
            self.manager = self.new_manager()
            self.callback(close_quietly, self.manager)  # a crashed one, too, must not outlive the play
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
                    self._acknowledge(*self.twins.values())

    def restart(self, close: bool = True, gap: float = 0) -> None:
        if close:
            self.close_manager()
            for manager, _ in self._parked.values():
                self.manager = manager
                self.close_manager(acknowledges=False)
        self._parked = {}
        if not self._is_acknowledged():
            self.stage.settle()  # a real crash would stop its threads
            self._secrets = []
        self.manager = None
        if gap:
            self.stage.wait(gap)
        if self.start(list(self.twins)):
            for twins in self.twins.values():
                self._compare(twins)

    def switch(self, process: int) -> None:
        """Not while a write is owed, nor after a blank reply, which only the agent that got it need hold."""
        self.stage.settle()
        is_stored = self._is_acknowledged() and not getattr(self.manager, "pending_message_count", int)()
        if is_stored and not any(each.has_blank_reply() for each in self.twins.values()):
            self._parked[self._process] = self.manager, {name: each.agent for name, each in self.twins.items()}
            self._process = process
            self.move_to_host(0)
            self.manager, held = self._parked.pop(process, (None, {}))
            for name, twins in self.twins.items():
                twins.agent = held.get(name)

    def move_to_host(self, further: int) -> None:
        """Give this thread the clock of the present process, or of one so many further on."""
        if clocks := self.scenario.clocks:
            if self.stage.fake is None:
                raise Unsupported("hosts with clocks of their own need the fake")
            hosts.skew.set(clocks[(self._process + further) % len(clocks)])

    def drop_unused_managers(self) -> None:
        """A manager may take its restore for current at its first turn, which here follows within milliseconds."""

        def is_used(held: Iterable[Any]) -> bool:
            return all(agent.event_loop_metrics.cycle_count for agent in held if agent)

        self._parked = {process: parked for process, parked in self._parked.items() if is_used(parked[1].values())}
        if not is_used(each.agent for each in self.twins.values()):
            self.close_manager()

    def twins_of(self, agent_id: str) -> Twins:
        if agent_id not in self.twins:
            self.twins[agent_id] = Twins(agents.new_agent(self.scenario, agent_id))
            self.twins[agent_id].acknowledge()
        return self.twins[agent_id]

    def start(self, agent_ids: list[str]) -> bool:
        """Build agents. If the manager refuses during an outage, the outage ends and it gets one more try."""
        requests = len(requests_of(self.stage))
        try:
            for agent_id in agent_ids:
                self._build(agent_id)
        except Exception as error:
            self.judge(error)
            self.stage.settle()
            made = [request.operation for request in requests_of(self.stage)[requests:]]
            if "CreateEvent" in made and made[-1] == "ListEvents":
                self.report([Difference(Kind.MARKER, "wrote to the session although its read failed")])
            self.has_stopped = not self.outages()
            self.heal(self.outages())
            return not self.has_stopped and self.start(agent_ids)
        return True

    def _build(self, agent_id: str) -> None:
        twins = self.twins_of(agent_id)
        if twins.agent is not None and twins.agent._session_manager is self.manager:
            return
        twins.agent = agents.new_agent(self.scenario, agent_id, self.open_manager())
        twins.agent.model.on_tool = self.on_tool
        for moment in (MessageAddedEvent, agents.BEFORE_MODEL_CALL):
            twins.agent.hooks.add_callback(moment, lambda event: twins.note())
        self.stage.settle()  # so that faults meet the same requests on every run

    def _compare(self, twins: Twins) -> None:
        days, filters_tools = [f.days for f in self._faults if isinstance(f, Expiry)], self.scenario.filter_tools
        if days:
            twins.expire(self.fake.clock.now() - min(days) * DAY)
        restored, twin = agents.holdings(twins.agent), agents.holdings(twins.twin)
        if twins.is_acknowledged:
            seen = checks.Restoration(restored, twin, filters_tools, has_expired=bool(days))
            differs = self.check(checks.AFTER_EACH_RESTORE, seen)
        else:
            said = None if twins.is_rearranged else twins.said
            differs = self.check(checks.AFTER_A_FAILED_WRITE, checks.Recovery(restored, twins.seen, said))
        self.count(restored, twin, differs)
        self.outcome.facts["restored_counter"].append(restored.state.get("model_calls"))
        if not differs and (filters_tools or not twins.is_acknowledged or twins.is_rearranged):
            agents.copy_into(twins.twin, twins.agent)
        self._acknowledge(twins)

    # Turns

    def next_turn(self) -> str:
        self._turns += 1
        return f"turn{self._turns}"

    def say(self, step: Say) -> None:
        if any("approve" in calls for calls in step.tools) and not agents.has_interrupts():
            raise Unsupported("this release has no interrupts")
        self.approve(step.agent)
        if self.twins_of(step.agent).is_interrupted():  # an outage kept the approval from going through
            return
        name = self.next_turn()
        prompt = f"question {self._turns}." if step.prompt is None else step.prompt
        reply = f"answer {self._turns}." if step.reply is None else text_of(step.reply)
        flags = {name: getattr(step, name) for name in ("thinks", "redact", "overflow", "fails")}
        script = model.script(name, step.tools, reply, **flags)
        if not self.has_stopped and self.start([step.agent]):
            may_rewind = any(isinstance(each, Say) and each.edit == "rewind" for each in self.scenario.steps)
            self.twins[step.agent].edit(step.edit, self.step, may_rewind)
            self.invoke(self.twins[step.agent], agents.prompt_of(prompt), script, step.cancel)

    def approve(self, agent_id: str, redact: bool = False) -> None:
        pending = agents.interrupts_of(self.twins_of(agent_id).twin)
        if pending and self.start([agent_id]):
            script = model.script("", (), f"approved at {self.step}.", redact=redact)
            self.invoke(self.twins[agent_id], agents.approvals(pending), script)

    def invoke(self, twins: Twins, prompt: Any, script: list[Any], cancel: bool = False) -> None:
        """One invocation, of the twin and then of the agent."""
        twin, agent = twins.twin, twins.agent
        twin_before, agent_before, added = agents.held_by(twin), agents.holdings(agent), len(twins.seen)
        scripted = self._invoke_twin(twins, prompt, script)
        agent.model.load(script)
        own_prompt = deepcopy(prompt)
        error = agents.invoke(agent, own_prompt, self.scenario.async_mode, cancel)
        # An agent that could not catch up is not where its twin was, and has added nothing.
        has_begun = error is None or len(twins.seen) > added or agents.holdings(agent) != agent_before
        if has_begun:
            twins.note()
        self._observe(twins, prompt, own_prompt)
        has_failed = error is not None and type(error) is not type(scripted)
        if error and has_failed:
            self.judge(error, is_excused=twins.has_met_unstorable(added))
        if has_failed or cancel:
            twins.is_acknowledged = False
            if not self.outcome.found:
                agents.copy_into(twin, agent if has_begun else twin_before)
        else:
            self._acknowledge(twins)

    def on_tool(self, call_id: str) -> None:
        if self.scenario.batch_size == 1:
            self.report(checks.tool_request_is_stored(self.stage.events(), call_id))

    def _invoke_twin(self, twins: Twins, prompt: Any, script: list[Any]) -> Exception | None:
        twins.twin.model.load(script)
        scripted = agents.invoke(twins.twin, deepcopy(prompt))
        if scripted and not any(isinstance(reply, Exception) for reply in script):
            raise RuntimeError(f"the twin failed without any manager: {scripted!r}") from scripted
        if self.stage.fake:
            twins.note_times(self.stage.fake.clock.now())
        return scripted

    def _observe(self, twins: Twins, prompt: Any, prompt_afterwards: Any) -> None:
        sent, twin_sent = ([agents.view(call) for call in each.model.sent] for each in (twins.agent, twins.twin))
        must_recall = any("text" in block for block in prompt or []) and not self._struck()
        seen = checks.Invocation(
            sent, twin_sent, prompt, prompt_afterwards, self.records, must_recall, may_repeat=self.has_overlapped
        )
        self.check(checks.AFTER_EACH_TURN, seen)
        self.outcome.facts["sent"].append(len(sent[0]) if sent else None)
        self.outcome.facts["counter"].append(twins.agent.state.get("model_calls"))
        # What was redacted must leave the store, unless the same was also said elsewhere.
        places = [versions for each in self.twins.values() for versions in each.said.values()]
        for text in (text[:40] for message in twins.agent.model.redacted for text in differences.words(message)):
            said_in = sum(any(text in word for m in versions for word in differences.words(m)) for versions in places)
            if said_in == 1 and text != model.REDACTED:
                self._secrets.append(text)

    def _acknowledge(self, *acknowledged: Twins) -> None:
        for twins in acknowledged:
            twins.acknowledge()
        if self._is_acknowledged():
            self._calm_since, self._has_raised = len(requests_of(self.stage)), False
            if self._secrets:
                self.report(checks.redacted_text_is_gone(self.stage.events(), self._secrets))
            self._secrets = []

    def _is_acknowledged(self) -> bool:
        return all(twins.is_acknowledged for twins in self.twins.values())


def raised(error: Exception) -> Difference:
    words = f"raised {type(error).__name__}: {' '.join(str(error).split())[:160]}"
    return Difference(Kind.RAISED, words, traceback="".join(traceback.format_exception(error)))


def close_quietly(manager: Any) -> None:
    with suppress(Exception):
        manager.close()
