"""What was acknowledged is restored, however late its writes arrive and whatever the hosts' clocks say."""

from dataclasses import dataclass

import pytest
import soak_threads
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from hypothesis import given, settings
from hypothesis import strategies as st
from manager.conftest import Session, is_valid, text, turns, words
from strands.agent.conversation_manager import SlidingWindowConversationManager, SummarizingConversationManager
from strands.types.exceptions import SessionException

from agentcore_repro import FakeMemory
from agentcore_repro.fake import ClockSkew, Errors, Latency, TrailingList
from agentcore_repro.manager.format.codec import Codec
from agentcore_repro.manager.restore import history_repair
from agentcore_repro.manager.restore.restore import Restore
from agentcore_repro.manager.restore.scan import Page, Scan
from agentcore_repro.scenarios import Erase, LateWrite, Say, Scenario, Switch, check, differences, hosts

CLOCKS = [(), (300, 0, -2)]


@pytest.mark.parametrize("clocks", CLOCKS)
@pytest.mark.parametrize(("batch_size", "tools", "writes"), [(1, (), 3), (1, ("remember",), 6), (10, ("remember",), 2)])
def test_any_write_of_a_turn_may_be_late(batch_size, tools, writes, clocks):
    for write in range(writes):
        steps = [Say(), Switch(1), Say(), LateWrite(write, turns=4, tools=tools), Say()]
        check(Scenario(steps, batch_size, clocks=clocks), "fixed")


@pytest.mark.parametrize("batch_size", [1, 10])
def test_a_hole_that_a_redaction_leaves_in_a_trailing_list_heals(batch_size):
    check(Scenario([Say(), Say(edit="pin"), Say(), Erase(), Say()], batch_size), "fixed")


@pytest.mark.parametrize("condition", ["errors", "a trailing list"])
def test_threads_on_one_session_lose_nothing(session, condition):
    crowd = soak_threads.Crowd(seed=3, conditions=[condition, "skew"])
    with hosts.skewed_time_ns():
        assert crowd.run() == {}
    assert len(crowd.acknowledged) >= 10


def test_state_that_arrives_beneath_more_than_a_page_is_restored(session):
    session.agent()("first")
    manager = session.hold_back(session.manager(), lambda body: "cart" in body, lambda: session.requests_elsewhere(45))
    agent = session.agent(manager)
    agent.state.set("cart", 2)
    agent("slow")
    assert session.agent().state.get("cart") == 2
    session.requests_elsewhere(45)
    assert session.agent().state.get("cart") == 2


def test_late_state_is_restored_if_the_app_saves_it_between_invocations(session):
    session.agent()("first")
    manager = session.hold_back(session.manager(), lambda body: "cart" in body, lambda: session.requests_elsewhere(45))
    agent = session.agent(manager)
    agent.state.set("cart", 2)
    manager.sync_agent(agent)
    assert session.agent().state.get("cart") == 2


def test_one_slow_write_of_a_long_import_does_not_make_restores_read_back_to_it(session):
    with session.manager() as manager:
        agent = session.agent(manager, window=4)
        session.fake.inject(Latency(0.35, "CreateEvent"))
        for number in range(120):
            agent.messages.append(text(f"m{number}", ("user", "assistant")[number % 2]))
            manager.append_message(agent.messages[-1], agent)
            session.fake.heal()
            agent.conversation_manager.apply_management(agent)
            manager.sync_agent(agent)
    session.fake.requests.clear()
    assert session.restored(window=4)[-1] == "m119"
    assert len(session.fake.requests) == 1


def test_state_that_a_second_close_stores_is_restored(session):
    manager = session.manager()
    agent = session.agent(manager)
    agent.state.set("cart", 2)
    session.fake.inject(Errors(403, "CreateEvent"))
    with pytest.raises(SessionException):
        manager.close()
    session.fake.heal()
    session.requests_elsewhere(40)
    manager.close()
    assert session.agent().state.get("cart") == 2


def test_a_cached_agent_learns_of_a_reply_that_arrived_beneath_its_own_turns(session):
    cached = session.agent()
    cached("first")
    slow = session.hold_back(session.manager(), lambda body: "late" in body, lambda: [cached("busy") for _ in range(8)])
    session.say(session.agent(slow), "slow", reply="late")
    cached("next")
    assert words(cached.messages) == session.restored() and "late" in session.restored()


def stale_turn(session, agent, meanwhile):
    """The agent's turn ends, and stores its checkpoint, after all that happens meanwhile."""
    agent.model.on_call = lambda: session.in_a_thread(meanwhile)
    agent.state.set("stale", True)
    agent("slow")


@pytest.mark.parametrize("length", [2, 60])
def test_a_slow_writer_does_not_bring_back_what_another_has_cleared(session, length):
    session.agent(messages=turns(length), window=200)("last")

    def clear():
        other = session.agent(session.manager(), window=200)
        other.messages.clear()
        other("anew")

    stale_turn(session, session.agent(session.manager(batch_size=10), window=200), clear)
    assert session.restored() == ["slow", "ok", "anew", "ok"]


def test_a_slow_writer_does_not_bring_back_pins_that_another_has_cleared(session):
    def build(**settings):
        window = SlidingWindowConversationManager(6, pin_first=2)
        return session.agent(session.manager(**settings), conversation_manager=window)

    session.agent(messages=[text(f"m{number}", ("user", "assistant")[number % 2]) for number in range(100)])
    clearing, unaware = build(), build(catch_up=False)
    clearing.messages.clear()
    clearing("mine"), unaware("theirs"), unaware("more")
    assert words(build().messages)[::2] == ["mine", "theirs", "more"]


@pytest.mark.parametrize("is_cleared", [False, True])
def test_two_first_writers_agree_on_the_summary_that_upstream_stored(session, is_cleared):
    def build(**settings):
        return session.agent(session.manager(**settings), conversation_manager=SummarizingConversationManager(0.5, 2))

    upstream = build(cls=AgentCoreMemorySessionManager)
    upstream("a"), upstream("b"), upstream("c")
    session.say(upstream, "too much", overflow=True)
    one, unaware = build(), build(catch_up=False)
    if is_cleared:
        one.messages.clear()
    one("mine"), unaware("theirs")
    assert repr(build().messages).count("a summary") == (0 if is_cleared else 1)


def test_a_turn_that_a_cached_agent_clears_half_read_comes_back_whole(session):
    cached, slow = session.agent(), session.agent()

    def read_half():
        slow._session_manager.flush()
        cached("meanwhile")

    stale_turn(session, slow, read_half)
    cached.messages.clear()
    cached("anew")
    assert words(cached.messages) == session.restored() == ["slow", "ok", "anew", "ok"]


def test_a_slow_writer_does_not_lose_anothers_summary(session):
    def build(**settings):
        summarizing = SummarizingConversationManager(summary_ratio=0.5, preserve_recent_messages=2)
        return session.agent(session.manager(**settings), conversation_manager=summarizing)

    session.agent(messages=turns(5))("last")
    stale_turn(session, build(batch_size=10), lambda: session.say(build(), "too much", overflow=True))
    summary, *rest = words(build().messages)
    assert "a summary" in summary and "m0." not in rest and rest[-4:] == ["slow", "ok", "too much", "ok"]


def test_a_slow_writer_does_not_bring_back_deleted_keys(session):
    session.agent(state={f"key {number}": number for number in range(200)})("first")

    def delete_all():
        other = session.agent()
        for key in other.state.get():
            other.state.delete(key)
        for number in range(3):
            other.state.set("turns", number)
            other("next")

    stale_turn(session, session.agent(), delete_all)
    cached = session.agent()
    for number in range(40):
        cached.state.set("turns", number)
        cached("later")
        assert session.agent().state.get() == {"stale": True, "turns": number}


def test_a_turn_whose_prompt_has_left_the_window_comes_back_whole(session):
    session.agent()("first")
    agent = session.agent()
    agent.model.on_call = lambda: session.in_a_thread(lambda: session.requests_elsewhere(30))
    session.say(agent, "slow", reply="at last")
    assert session.restored()[:2] == ["slow", "at last"] and is_valid(session.agent().messages)


def test_a_pin_that_a_trailing_list_hides_is_not_given_up(session):
    def build():
        return session.agent(conversation_manager=SlidingWindowConversationManager(6, pin_first=2))

    agent = build()
    for turn in range(40):
        agent(f"q{turn}")
    session.fake.clock.advance(60)
    session.fake.inject(TrailingList(30))
    session.replace("q0", "[gone]")
    build()("meanwhile")
    session.fake.heal()
    for _ in range(4):
        build()("later")
    assert words(build().messages)[:2] == ["[gone]", "ok"]


def test_a_cached_agent_on_a_slow_clock_keeps_what_it_has_just_set(session):
    with hosts.skewed_time_ns():
        behind = session.agent()
        behind("first")
        token = hosts.skew.set(3600)
        ahead = session.agent()
        ahead.state.set("plan", "old")
        ahead("second")
        hosts.skew.reset(token)
        behind.state.set("plan", "new")
        behind("third")
    assert session.agent().state.get() == {"plan": "new"}


def test_a_slow_turn_after_a_host_that_was_ahead_is_restored(session):
    session.fake.inject(ahead := ClockSkew(300))
    session.agent()("first")
    session.fake.heal(ahead)
    stale_turn(session, session.agent(session.manager(batch_size=10)), lambda: session.requests_elsewhere(4))
    assert "slow" in session.restored() and session.agent().state.get("stale")


# The restore by itself, over orders of arrival


@dataclass
class Request:
    hidden: set[int]  # which of the newest events have not arrived when it reads
    skew: int
    batch_size: int
    has_tool: bool
    undoes: bool


REQUESTS = st.lists(
    st.builds(
        Request,
        st.sets(st.integers(0, 14)),
        st.sampled_from([0, 0, -5, 5]),
        st.sampled_from([1, 10]),
        st.booleans(),
        st.sampled_from([False, False, True]),
    ),
    min_size=2,
    max_size=7,
)


def serve(requests):
    """Return the events, newest first, and the numbers of the turns that no request has undone."""
    session, kept = Session(FakeMemory()), set()
    for number, request in enumerate(requests):
        newest_first = session.fake.events()[::-1]
        hidden = {event["eventId"] for index, event in enumerate(newest_first) if index in request.hidden}

        def hide(parsed, hidden=hidden, **_):
            parsed["events"] = [event for event in parsed["events"] if event["eventId"] not in hidden]

        manager = session.manager(batch_size=request.batch_size)
        hooks = manager.memory_client.gmdp_client.meta.events
        hooks.register("after-call.*.ListEvents", hide)
        hosts.skew_events(hooks, request.skew)
        agent = session.agent(manager, window=100)
        last = words(agent.messages[-2:])
        if request.undoes and len(last) == 2 and last[0][1:] == last[1][1:]:
            del agent.messages[-2:]
            kept.discard(int(last[0][1:]))
        agent.state.set(f"key {number}", number)
        session.say(agent, f"q{number}", tools=("lookup",) * request.has_tool, reply=f"a{number}")
        kept.add(number)
    page = session.boto.client("bedrock-agentcore").list_events(
        memoryId=session.fake.memory_id, actorId="actor", sessionId="session", maxResults=100
    )
    return page["events"], kept


def restored(pages):
    scan = Scan([Page(page, page is pages[-1]) for page in pages], Codec())
    restore = Restore(scan, "default")
    messages = [item.message for item in history_repair.repaired(restore.history)]
    return messages, restore.snapshot and restore.snapshot["state"]


@settings(max_examples=40)
@given(REQUESTS, st.data())
def test_every_turn_is_restored_whatever_its_successors_had_seen(requests, data):
    events, kept = serve(requests)
    messages, state = restored([events])
    said = [word for word in words(messages) if not word.startswith("[")]
    assert sorted(zip(said[::2], said[1::2], strict=True)) == [(f"q{n}", f"a{n}") for n in sorted(kept)]
    assert repr(messages).count("result of") == sum(requests[number].has_tool for number in kept)
    assert state == {f"key {number}": number for number in range(len(requests))} and is_valid(messages)

    # Neither the pages nor a write that was sent twice make a difference.
    cut, again = data.draw(st.integers(1, len(events) - 1)), data.draw(st.integers(0, len(events) - 1))
    twice = [
        *events[: again + 1],
        events[again] | {"eventId": events[again]["eventId"][:-8] + "0"},
        *events[again + 1 :],
    ]
    assert restored([events[:cut], events[cut:]]) == restored([twice]) == (messages, state)

    # Whatever has arrived so far is a history that a model accepts.
    arrived = [event for event in events if data.draw(st.booleans())]
    so_far, _ = restored([arrived])
    assert not so_far or so_far[0]["role"] == "user"
    assert not differences.invalidities(so_far, must_alternate=False)
