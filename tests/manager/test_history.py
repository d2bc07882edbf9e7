"""A restored agent holds what the last one held, whatever was done to its history."""

import gc
import re
import weakref
from statistics import median

import pytest
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from hypothesis import example, given, settings
from hypothesis import strategies as st
from manager.conftest import Session, is_valid, text, turns, words
from strands import InterventionHandler, hooks
from strands.agent.conversation_manager import (
    NullConversationManager,
    SlidingWindowConversationManager,
    SummarizingConversationManager,
)
from strands.context_manager import Offload
from strands.interventions import Deny, Guide, Proceed

from agentcore_repro import FakeMemory
from agentcore_repro.fake import ClockSkew, Expiry
from agentcore_repro.scenarios import Inject, Restart, Say, Scenario, Wait, check
from agentcore_repro.scenarios.agents import view
from agentcore_repro.scenarios.steps import EDITS


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_between_turns_survives(edit, batch_size):
    steps = [Say(), Say(tools=("lookup",)), Say(), Say(edit=edit), Restart(), Say(), Say(edit=edit)]
    check(Scenario(steps, batch_size, window=8), "fixed")


@settings(max_examples=25)
@given(st.lists(st.lists(st.integers(0, 7), max_size=6, unique=True), min_size=1, max_size=3))
def test_any_choice_and_order_of_turns_comes_back(choices):
    session = Session(FakeMemory())
    agent, known = session.agent(), [[text(f"by hand {n}"), text("noted", "assistant")] for n in range(3)]
    for round, chosen in enumerate(choices):
        for prompt in "ab":
            agent(f"{prompt}{round}")
            known.append(agent.messages[-2:])
        agent.messages = [message for index in chosen if index < len(known) for message in known[index]]
        agent._session_manager.sync_agent(agent)
        assert view(session.agent().messages) == view(agent.messages)
    assert session.said()[::2] == [f"{prompt}{round}" for round in range(len(choices)) for prompt in "ab"]


def test_a_snapshot_loaded_before_a_catch_up_is_kept():
    check(Scenario([Say(), Say(redact=True, overflow=True), Say(edit="rewind")]), "fixed")


def test_a_history_that_is_set_aside_and_put_back_is_kept(session):
    agent = session.agent()
    agent("one")
    kept, agent.messages = agent.messages, []
    agent("aside")
    assert session.restored() == ["aside", "ok"]
    agent.messages = kept
    agent("two")
    assert session.restored() == ["one", "ok", "two", "ok"]
    assert session.said()[::2] == ["one", "aside", "two"]


def test_an_edit_is_restored_but_not_listed(session):
    def sign(event):
        event.message["content"][0]["text"] += " (signed)"

    agent = session.agent()
    agent.hooks.add_callback(hooks.MessageAddedEvent, sign)
    agent("hello")
    assert session.restored() == ["hello (signed)", "ok (signed)"]
    assert session.said() == ["hello", "ok"] and "signed" not in session.extracted()


def test_cache_points_and_blank_messages_are_not_restored(session):
    def add_cache_point(event):
        event.agent.messages[-1]["content"].append({"cachePoint": {"type": "default"}})

    agent = session.agent(messages=[text("first"), {"role": "assistant", "content": []}])
    agent.hooks.add_callback(hooks.BeforeModelCallEvent, add_cache_point)
    agent("second")
    assert view(session.agent().messages) == [text("first"), text("second"), text("ok", "assistant")]


MANAGERS = [NullConversationManager, SlidingWindowConversationManager, SummarizingConversationManager]


@pytest.mark.parametrize("new", MANAGERS)
@pytest.mark.parametrize("old", MANAGERS[1:])
def test_the_conversation_manager_can_change(session, old, new):
    agent = session.agent(conversation_manager=old(), messages=turns(15))
    session.say(agent, "too much", overflow=True)
    assert len(agent.messages) < 32
    changed = session.agent(conversation_manager=new())
    assert view(changed.messages) == view(agent.messages)
    changed("next")
    assert view(session.agent(conversation_manager=new()).messages) == view(changed.messages)


def test_a_pin_outlives_a_long_session_that_stays_cheap(session):
    def build():
        return session.agent(conversation_manager=SlidingWindowConversationManager(6, pin_first=2))

    agent = build()
    for turn in range(110):
        agent(f"q{turn}")
    sizes = [len(repr(event["payload"])) for event in session.states()]
    assert median(sizes[-20:]) < median(sizes[30:50]) * 1.05
    session.fake.requests.clear()
    assert words(build().messages) == words(agent.messages) and words(agent.messages)[0] == "q0"
    assert [len(session.requests(operation)) for operation in ("ListEvents", "GetEvent")] == [1, 2]
    assert session.stored().count('"q0"') == 1


@pytest.mark.parametrize("first", [AgentCoreMemorySessionManager, None])
def test_a_long_session_restores_in_one_read(session, first):
    session.agent(first and session.manager(first), messages=turns(125))("one")
    agent = session.agent()
    agent("two")
    session.fake.requests.clear()
    assert view(session.agent().messages) == view(agent.messages)
    assert len(session.fake.requests) == 1


def test_a_history_imported_in_a_burst_restores_in_one_read(session):
    manager = session.manager()
    agent = session.agent(manager)
    for number, message in enumerate(turns(100)):
        agent.messages.append(message)
        manager.append_message(message, agent)
        agent.state.set("imported", number)
        agent.conversation_manager.apply_management(agent)
        manager.sync_agent(agent)
    session.fake.requests.clear()
    assert view(session.agent().messages) == view(agent.messages)
    assert len(session.fake.requests) == 1


def test_dropped_messages_are_let_go(session):
    class Words(str):
        """Can be referred to weakly, and is not copied."""

        def __deepcopy__(self, memo):
            return self

    agent = session.agent(window=2)
    said = Words("a long document")
    reference = weakref.ref(said)
    agent([{"text": said}])
    del said
    for prompt in ("two", "three"):
        agent(prompt)
    agent.model.sent.clear()
    agent.event_loop_metrics.traces.clear()
    gc.collect()
    assert reference() is None


def test_interventions_come_back_as_the_model_saw_them(session):
    class Strict(InterventionHandler):
        name = "strict"

        def before_tool_call(self, event, **kwargs):
            return Deny(reason="not today")

        def after_model_call(self, event, **kwargs):
            return Guide(feedback="be polite") if "rude" in repr(event.stop_response.message) else Proceed()

    agent = session.agent(interventions=[Strict()])
    session.say(agent, "go", tools=("lookup",), reply="rude")
    assert "not today" in repr(agent.messages) and "be polite" in repr(agent.messages)
    assert view(session.agent().messages) == view(agent.messages)


def test_a_background_task_comes_back(session):
    options = {"background_tasks": {"always": ["lookup"]}}
    agent = session.agent(**options)
    session.say(agent, "go", tools=("lookup",))
    restored = session.agent(**options)
    assert "result of call1-1a." in repr(agent.messages)
    assert (view(restored.messages), restored.state.get()) == (view(agent.messages), agent.state.get())


def fetched(agent):
    """What `retrieve_context` gives for each placeholder in the history."""
    references = dict.fromkeys(re.findall(r"\[ref: ([^\]]+)\]", repr(agent.messages)))
    assert references
    retrieve = agent.tool.retrieve_context
    return [retrieve(reference=each, record_direct_tool_call=False)["content"] for each in references]


@pytest.mark.filterwarnings("ignore:.*context_window_limit")
@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize(
    "strategy",
    [
        lambda: Offload.truncate("tool_results", {"preview_tokens": 10}).when(block_threshold=100),
        lambda: Offload.drop("tool_results").when(preserve_recent=1),
        lambda: Offload.drop("*").when(context_utilization=1000, preserve_recent=4),
        lambda: Offload.summarize("*").when(context_utilization=1000, preserve_recent=4),
    ],
    ids=["truncated", "dropped", "messages dropped", "summarized"],
)
def test_what_a_context_manager_offloaded_can_be_fetched_after_a_restart(session, strategy, batch_size):
    def build():
        return session.agent(session.manager(batch_size=batch_size), context_manager={"strategies": [strategy()]})

    session.agent(session.manager(AgentCoreMemorySessionManager))("before the app had one")
    agent = build()
    for turn in range(5):
        session.say(agent, f"q{turn}", tools=("long+long+long",))
    restored = build()
    assert view(restored.messages) == view(agent.messages)
    assert fetched(restored) == fetched(agent) and "result of call" in repr(fetched(agent))
    assert session.said()[::2] == ["before the app had one", *(f"q{turn}" for turn in range(5))]


def test_unchanged_state_outlasts_its_first_event():
    days = [Wait(2 * 86400), Restart(), Say()] * 3
    check(Scenario([Inject(Expiry(3)), Say(tools=("remember",)), *days], count=False), "fixed")


def test_state_outlasts_an_event_that_a_wrong_clock_dated_far_ahead(session):
    session.fake.inject(Expiry(3), wrong := ClockSkew(400 * 86400))
    session.agent(state={"plan": "gold"})("first")
    session.fake.heal(wrong)
    for _ in range(3):
        session.fake.clock.advance(2 * 86400)
        session.fake.inject(ClockSkew(2 * 86400))
        session.agent()("later")
    assert "first" not in session.stored() and session.agent().state.get() == {"plan": "gold"}


def test_an_expired_upstream_session_restores_its_window(session):
    session.fake.inject(Expiry(3))
    agent = session.agent(session.manager(AgentCoreMemorySessionManager), window=4)
    for turn in range(8):
        session.fake.clock.advance(86400 * 0.9)
        agent(f"q{turn}")
    restored = session.agent(window=4)
    assert restored.messages == agent.messages
    restored("next")
    assert session.agent(window=4).messages == restored.messages


@settings(max_examples=30)
@given(st.sets(st.integers(0, 17), max_size=8))
@example({12, 14, 17})
def test_events_that_expire_in_any_order_take_no_others_with_them(gone):
    session = Session(FakeMemory())
    agent = session.agent()
    for turn in range(4):
        agent.state.set("turn", turn)
        session.say(agent, f"prompt {turn}", tools=("lookup",) * (turn % 2), reply=f"reply {turn}")
    events, newest_state = session.fake.events(), session.states()[-1]
    session.delete(lambda event: events.index(event) in gone)
    left = [word for word in words(agent.messages) if word in session.stored()]
    restored = session.agent()
    assert [word for word in words(restored.messages) if not word.startswith("[")] == left
    if newest_state in session.states():
        assert restored.state.get() == {"turn": 3}
    assert is_valid(restored.messages)
    restored("next")
    assert words(session.agent().messages) == words(restored.messages)
