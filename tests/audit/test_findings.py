import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from audit.sessions import audited, damage, played, written
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from hypothesis import given, settings
from hypothesis import strategies as st
from strands.types.session import SessionAgent

from agentcore_repro import FixedSessionManager
from agentcore_repro.fake import Errors, Expiry, Misses
from agentcore_repro.scenarios import (
    Approve,
    Crash,
    Heal,
    Inject,
    Overlap,
    Restart,
    Say,
    Scenario,
    Switch,
    Wait,
    agents,
    managers,
    play,
)
from agentcore_repro.scenarios.search import generate
from agentcore_repro.scenarios.stage import FakeStage
from agentcore_repro.scenarios.steps import Image


class FirstSnapshot(AgentCoreMemorySessionManager):
    """The installed manager, reading a batched event as releases up to 1.24.1 do."""

    def read_agent(self, session_id, agent_id, **kwargs):
        if super().read_agent(session_id, agent_id) is None:
            return None
        events = self.memory_client.list_events(self.config.memory_id, self.config.actor_id, session_id)
        newest = next(event for event in events if "agentId" in event.get("metadata", {}))
        return SessionAgent.from_dict(json.loads(newest["payload"][0]["blob"]))


@pytest.mark.parametrize(
    "name, case, batch_size, kinds",
    [
        ("lost-history", "fixed-lag", 1, {"false-session", "false-agent"}),
        ("lost-history", "session-missed", 10, {"false-session", "false-agent", "reset-state"}),
        ("lost-history", "agent-missed", 1, {"false-agent", "reset-state"}),
        ("lost-history", "newest-missed", 1, {"reset-state"}),
        ("expiry", "window", None, {"false-session", "false-agent", "reset-state"}),
        ("retried-writes", "lost-replies", None, {"duplicate-message"}),
        ("clocks", "ahead", None, {"misordered-message"}),
        ("other-writers", "plain-text", None, {"foreign-event", "wrong-restore"}),
        ("several-agents", "two-agents", None, {"mixed-agents"}),
    ],
)
def test_what_upstream_damaged_is_named(name, case, batch_size, kinds):
    assert damage(played(name, case, batch_size=batch_size)) == kinds


@pytest.mark.parametrize("case", ["counter", "window", "interrupt", "overflow"])
def test_misread_batches_are_damage(case):
    assert "batched-state" in damage(played("stale-state", case, FirstSnapshot, 10))


def test_a_batch_that_nobody_misread_is_a_warning():
    result = audited(played("stale-state", "counter", batch_size=10))
    assert [(finding.kind, finding.is_damage) for finding in result.findings] == [("batched-state", False)]


def test_a_voice_call_that_upstream_dropped_is_a_warning():
    result = audited(played("voice-transcripts", "in-order"))
    assert [(finding.kind, finding.is_damage) for finding in result.findings] == [("no-transcript", False)]


def test_a_slow_clock_is_seen_though_it_dates_its_messages_to_match():
    events = written(Scenario([Say(), Restart(), Say()]))
    newest = next(event for event in events if "agentId" in event.get("metadata", {}))
    agent = json.loads(newest["payload"][0]["blob"])
    agent["updated_at"] = (datetime.fromisoformat(agent["created_at"]) - timedelta(seconds=2)).isoformat()
    newest["payload"][0]["blob"] = json.dumps(agent)
    assert damage(events) == {"misordered-message"}


@pytest.mark.parametrize("manager", ["upstream", "fixed"])
@pytest.mark.parametrize("openai", [False, True])
def test_a_swapped_or_doubled_event_is_seen(manager, openai):
    events = written(Scenario([Say(tools=("lookup",))], openai=openai), manager)
    assert damage(events) == set()
    _, ask, result, *_ = [event for event in reversed(events) if "metadata" not in event]
    assert "duplicate-message" in damage([*events, ask | {"eventId": "0#copy"}])
    ask["payload"], result["payload"] = result["payload"], ask["payload"]
    assert "misordered-message" in damage(events)


def test_the_last_good_state_is_the_one_before_the_first_reset():
    miss = [Inject(Misses()), Restart(), Heal(Misses())]
    events = written(Scenario([Say(), Say(), Say(), *miss, Say(), *miss]))
    [agent] = audited(events).agents
    [good] = [event for event in events if event["eventId"] == agent.last_good_event_id]
    assert json.loads(good["payload"][-1]["blob"])["state"] == {"model_calls": 3}


@pytest.mark.parametrize(
    "name, case",
    [
        ("voice-transcripts", "reply-first"),
        ("voice-transcripts", "unfinished"),
        ("lost-history", "session-missed"),
        ("redaction", "interrupted"),
        ("redaction", "flushed"),
        ("several-agents", "two-agents"),
        ("several-agents", "odd-id"),
        ("several-agents", "graph"),
        ("window-shift", "truncated-result"),
        ("expiry", "window"),
        ("clocks", "ahead"),
        ("converters", "json-result"),
    ],
)
def test_what_our_manager_wrote_is_healthy(name, case):
    assert damage(played(name, case, "fixed")) == set()


def test_a_spilled_attachment_is_healthy_and_restores_whole():
    result = audited(written(Scenario([Say(("What is this?", Image(7_000_000)))], window=4), "fixed"))
    assert result.verdict == "healthy"
    assert len(result.agents[0].ours.messages[0]["content"][1]["image"]["source"]["bytes"]) == 7_000_000


def test_a_redaction_that_could_not_delete_is_damage():
    stage = FakeStage()
    steps = [Say("secret", fails=True), Restart(), Inject(Errors(403, "DeleteEvent")), Say("", redact=True), Crash()]
    stage.fake.heal = lambda *faults: None
    play(Scenario(steps), "fixed", stage)
    assert "unfinished-redaction" in damage(stage.events())


_SAYS = st.builds(
    Say,
    prompt=st.sampled_from([None, "yes"]),
    reply=st.sampled_from([None, "ok"]),
    tools=st.lists(st.sampled_from(["lookup", "remember", "approve"]), max_size=1).map(tuple),
)


@settings(max_examples=10)
@given(
    st.lists(_SAYS | st.just(Restart()) | st.just(Approve()), max_size=5),
    st.sampled_from(["upstream", "fixed"]),
    st.sampled_from([1, 2, 10]),
    st.sampled_from([None, 4]),
    st.booleans(),
)
def test_a_session_that_restored_rightly_is_healthy(steps, manager, batch_size, window, count):
    stage = FakeStage()
    outcome = play(Scenario([Say(), *steps], batch_size, window, count=count), manager, stage)
    assert outcome.differences or damage(stage.events()) == set()


@pytest.mark.parametrize("lapse", [[], [Inject(Expiry(3)), Say(), Wait(200_000), Say(), Say(), Wait(200_000)]])
def test_the_restores_are_those_of_real_agents(lapse):
    scenario, stage = Scenario([*lapse, Say(tools=("remember",)), Say(), Say()], window=4), FakeStage()
    play(scenario, "fixed", stage)
    [told] = audited(stage.events()).agents
    config = AgentCoreMemoryConfig(memory_id=stage.memory_id, actor_id=stage.actor_id, session_id=stage.session_id)
    for manager, restore in ((FixedSessionManager, told.ours), (AgentCoreMemorySessionManager, told.upstream)):
        with stage.fake, manager(config, stage.region) as real:
            agent = agents.holdings(agents.new_agent(scenario, "default", real))
        assert (agent.messages, agent.state) == (agents.view(restore.messages), restore.saved.state)
    assert len(told.ours.messages) == 4
    assert len(told.upstream.messages) == (0 if lapse else 4)


def test_no_session_that_our_manager_wrote_in_a_generated_scenario_is_damaged():
    sessions = [(scenario, written(scenario, "fixed")) for scenario in generate(40, seed=3)]
    assert [scenario for scenario, events in sessions if events and damage(events)] == []
    assert sum(bool(events) for _, events in sessions) > 20


@pytest.mark.parametrize("batch_size", [1, 10])
def test_two_of_our_managers_that_take_turns_leave_no_finding(batch_size):
    steps = [step for turn in range(12) for step in (Switch(turn % 2), Say(edit="undo" if turn == 5 else None))]
    findings = audited(written(Scenario(steps, batch_size), "fixed")).findings
    assert {finding.kind for finding in findings} <= {"wrong-restore"}  # a rollback would not know of the undo


@pytest.mark.parametrize("tools", [(), ("lookup",)])
@pytest.mark.parametrize(("manager", "level"), [("upstream", "damage"), ("fixed", "warning")])
def test_two_turns_at_once_are_found(manager, level, tools):
    findings = audited(written(Scenario([Say(), Overlap(tools)], count=False), manager)).findings
    assert [finding.level for finding in findings if finding.kind == "overlapping-turns"] == [level]


def test_a_failed_turn_is_no_overlap():
    assert damage(written(Scenario([Say(fails=True), Say(tools=("lookup",)), Say()]))) == set()


def test_state_that_an_idle_agents_close_blanked_is_damage():
    stage = FakeStage()
    scenario = Scenario([], batch_size=10, count=False)
    with stage:
        new_manager = managers.factory(AgentCoreMemorySessionManager, scenario, stage)
        with new_manager() as idle:
            agents.new_agent(scenario, "default", idle)
            with new_manager() as busy:
                agent = agents.new_agent(scenario, "default", busy)
                agent.state.set("cart", ["tea"])
                busy.sync_agent(agent)
    by_version_0_1 = json.loads(Path(__file__).with_name("idle-format-1.json").read_text())
    assert "reset-state" in damage(stage.events()) & damage(by_version_0_1)


@pytest.mark.parametrize(
    "blob", ["A note.", '{"agentcore_repro": 1, "messages": 5}', '{"agentcore_repro": 2, "id": 5}']
)
def test_another_programs_events_are_no_damage(blob):
    ours = written(Scenario([Say()]), "fixed")
    said = {"conversational": {"role": "USER", "content": {"text": "Hello."}}}
    others = [
        {"eventId": f"{number}#0", "eventTimestamp": number, "payload": [item], "actorId": "actor"}
        for number, item in enumerate([{"blob": blob}, said], 1)
    ]
    alone = audited(others)
    assert (alone.verdict, alone.findings, alone.agents) == ("not a Strands session", [], [])
    among_ours = audited([ours[0] | each for each in others] + ours)
    assert among_ours.verdict == "healthy" and len(among_ours.agents[0].ours.messages) == 4
