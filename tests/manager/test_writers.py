"""Several managers on one session."""

import threading

import pytest
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from manager.conftest import approval, ask_first, is_valid, turns, words
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.types.exceptions import SessionException

from agentcore_repro import FixedSessionManager
from agentcore_repro.fake import ClockSkew, Errors
from agentcore_repro.scenarios import Overlap, Say, Scenario, Switch, UpstreamSays, check


@pytest.mark.parametrize("async_mode", [False, True])
@pytest.mark.parametrize("batch_size", [1, 10])
def test_cached_agents_take_turns_with_each_other_and_with_upstream(batch_size, async_mode):
    steps = [Say(), Switch(1), Say(tools=("remember",)), Switch(0), Say(), UpstreamSays(), Say(), Switch(1), Say()]
    check(Scenario(steps, batch_size, window=6, async_mode=async_mode), "fixed")


@pytest.mark.parametrize("other_tools", [(), ("lookup",)])
@pytest.mark.parametrize("tools", [(), ("remember", "lookup+json")])
@pytest.mark.parametrize("batch_size", [1, 10])
def test_turns_that_overlap_are_each_kept_whole(batch_size, tools, other_tools):
    check(Scenario([Say(), Overlap(tools, other_tools), Say()], batch_size), "fixed")


def test_many_turns_at_once_are_all_kept(session):
    session.agent()("first")
    agents = [session.agent(window=100) for _ in range(6)]
    together = threading.Barrier(len(agents))

    def serve(number):
        agent = agents[number]
        agent.model.on_tool = lambda id: together.wait(20)
        agent.state.set(f"key{number}", number)
        session.say(agent, f"q{number}", tools=("lookup",), reply=f"a{number}")

    threads = [threading.Thread(target=serve, args=[number]) for number in range(len(agents))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    restored = session.agent(window=100)
    said = words(restored.messages)[2:]
    assert sorted(zip(said[::2], said[1::2], strict=True)) == [(f"q{n}", f"a{n}") for n in range(6)]
    assert is_valid(restored.messages) and repr(restored.messages).count("result of") == 6
    assert restored.state.get() == {f"key{n}": n for n in range(6)}


def test_each_key_keeps_the_value_set_last(session):
    one = session.agent(state={"consent": "no", "coupon": 5})
    one("first")
    other = session.agent()
    other.state.set("consent", "yes")
    other.state.set("city", "Oslo")
    other.state.delete("coupon")
    other("second")
    one.state.set("consent", "no")  # as it was, to this agent
    one("third")
    assert one.state.get() == session.agent().state.get() == {"consent": "no", "city": "Oslo"}


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("is_new", [True, False])
def test_an_idle_manager_overwrites_nothing_on_close(session, is_new, batch_size):
    if not is_new:
        session.fake.inject(ClockSkew(-7200))  # old enough to be written again
        session.agent(state={"cart": "old"})("one")
        session.fake.heal()
    with session.manager(batch_size=batch_size) as idle:
        session.agent(idle, state={"cart": "empty"})
        busy = session.agent()
        busy.state.set("cart", "new")
        busy("two")
    restored = session.agent()
    assert (restored.state.get(), restored.messages) == ({"cart": "new"}, busy.messages)


@pytest.mark.parametrize("has_other_agent", [False, True])
def test_a_new_agent_that_is_stored_late_does_not_undo_a_window(session, has_other_agent):
    if has_other_agent:
        session.agent(agent_id="other", messages=turns(3))
    with session.manager(batch_size=10) as idle:
        session.agent(idle)
        busy = session.agent(window=2)
        busy("one"), busy("two")
    assert session.restored() == ["two", "ok"]


def test_a_turn_that_goes_on_late_hides_nothing_on_a_host_that_is_behind(session):
    session.fake.inject(ClockSkew(-60))
    slow = session.agent(agent_id="slow")
    slow.model.on_tool = lambda id: session.in_a_thread(lambda: session.agent(state={"k": 1}, window=2)("meanwhile"))
    session.say(slow, "began first", tools=("lookup",))
    session.agent(window=4)("next")
    assert session.restored() == ["meanwhile", "ok", "next", "ok"]


def test_an_interrupt_is_answered_where_it_was_not_raised(session):
    one, other = ask_first(session.agent()), ask_first(session.agent())
    one("first"), other("second")
    asked = session.say(one, "pay", tools=("lookup",))
    assert other(approval(asked)).stop_reason == "end_turn"
    one("thanks")
    assert is_valid(one.messages) and repr(one.messages).count("result of") == 1
    assert session.agent().messages == one.messages


def test_a_catch_up_is_one_small_read(session):
    agent = session.agent()
    for turn in range(20):
        session.fake.requests.clear()
        agent(f"q{turn}")
    (read,) = session.requests("ListEvents")
    assert len(read.response["events"]) <= 13 and not read.params["includePayloads"]


def test_without_the_catch_up_a_turn_reads_nothing_and_loses_nothing(session):
    pinned = session.agent(session.manager(catch_up=False))
    pinned("one")
    session.agent()("from elsewhere")
    session.fake.requests.clear()
    pinned.state.set("turns", 2)
    pinned("two")
    assert not session.requests("ListEvents")
    assert words(pinned.messages)[::2] == ["one", "two"]
    assert session.said()[::2] == session.restored()[::2] == ["one", "from elsewhere", "two"]


def test_a_catch_up_that_fails_raises_before_the_model_is_called(session):
    agent = session.agent()
    agent("one")
    session.fake.inject(Errors(403, "ListEvents"))
    with pytest.raises(SessionException, match="AccessDenied"):
        agent("lost on nobody")
    session.fake.heal()
    agent("two")
    assert len(agent.model.sent) == 2 and session.restored() == ["one", "ok", "two", "ok"]


@pytest.mark.parametrize("may_fetch", [True, False])
def test_a_list_that_trails_takes_nothing_from_a_cached_agent(session, may_fetch):
    session.agent()("one")
    trailing = session.hide_new_events()
    if not may_fetch:
        session.fake.inject(Errors(403, "GetEvent"))
    agent = session.agent()
    for prompt in ("two", "three", "four"):
        agent.state.set(prompt, True)
        agent(prompt)
    trailing.clear()
    restored = session.agent()
    assert words(agent.messages)[::2] == words(restored.messages)[::2] == ["one", "two", "three", "four"]
    assert restored.state.get() == {"two": True, "three": True, "four": True}


def test_a_writer_that_read_a_trailing_list_hides_nothing(session):
    session.agent()("one")
    trailing = session.hide_new_events()
    for prompt in ("two", "three"):
        agent = session.agent()
        agent.state.set(prompt, True)
        agent(prompt)
    trailing.clear()
    assert session.restored()[::2] == ["one", "two", "three"]
    assert session.agent().state.get() == {"two": True, "three": True}


@pytest.mark.parametrize("catch_up", [True, False])
def test_a_cached_agent_does_not_bring_back_a_deleted_session(session, catch_up):
    agent = session.agent(session.manager(catch_up=catch_up))
    agent("private")
    session.manager().delete_session("session")
    agent("new")
    assert "private" not in session.stored() and session.restored() == ["new", "ok"]


def test_a_cached_agent_takes_in_a_redaction(session):
    agent = session.agent()
    agent("secret")
    session.replace("secret", "[gone]")
    agent("next")
    assert words(agent.model.sent[-1]) == ["[gone]", "ok", "next"] and "secret" not in session.stored()


def test_all_that_two_writers_said_can_be_listed(session):
    one, other = session.agent(window=4), session.agent(window=4)
    for turn in range(4):
        one(f"a{turn}"), other(f"b{turn}")
    assert session.said()[::2] == [f"{who}{turn}" for turn in range(4) for who in "ab"]


def test_a_new_agent_does_not_inherit_upstreams_history(session):
    session.agent(session.manager(AgentCoreMemorySessionManager))("old")
    session.agent(agent_id="newcomer")("new")
    assert (session.restored(), session.restored(agent_id="newcomer")) == (["old", "ok"], ["new", "ok"])


@pytest.mark.parametrize("shares_manager", [True, False])
def test_other_agents_turns_in_this_process_cost_a_catch_up_no_payload(session, shares_manager):
    shared = session.manager() if shares_manager else None
    agents = [session.agent(shared, agent_id=f"agent {number}") for number in range(8)]
    for agent in agents:
        agent("first")
    session.fake.requests.clear()
    for agent in agents:
        agent("second")
    assert not any(request.params["includePayloads"] for request in session.requests("ListEvents"))
    assert session.restored(agent_id="agent 3") == ["first", "ok", "second", "ok"]


def test_pins_outlast_a_turn_that_upstream_serves(session):
    for turn, cls in enumerate([FixedSessionManager] * 6 + [AgentCoreMemorySessionManager]):
        window = SlidingWindowConversationManager(6, pin_first=2 * (cls is FixedSessionManager))
        session.agent(session.manager(cls), conversation_manager=window)(f"q{turn}")
    assert session.restored()[::2] == ["q0", "q4", "q5", "q6"]
