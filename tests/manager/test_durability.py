"""Nothing acknowledged is lost, and nothing redacted stays."""

import asyncio
import logging
import subprocess
import sys
import threading

import pytest
from bedrock_agentcore.memory.integrations.strands.converters import OpenAIConverseConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from hypothesis import given, settings
from hypothesis import strategies as st
from manager.conftest import Session
from strands import Agent, hooks
from strands.agent.conversation_manager import NullConversationManager
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from agentcore_repro import FakeMemory
from agentcore_repro.fake import ClockSkew, Errors, Expiry, Latency, LostReplies, RateLimits
from agentcore_repro.fake.server import serving
from agentcore_repro.scenarios import Inject, Restart, Say, Scenario, Wait, check, model
from agentcore_repro.scenarios.agents import view


def text(words, role="user"):
    return {"role": role, "content": [{"text": words}]}


def hold_writes(manager):
    """Writes wait until the returned event is set."""
    gate = threading.Event()
    manager.memory_client.gmdp_client.meta.events.register(
        "before-call.*.CreateEvent", lambda **_: None if gate.wait(20) else pytest.fail("a write was held for good")
    )
    return gate


def test_a_request_reads_once_and_writes_no_unchanged_state(session):
    agent = session.agent(state={"plan": "gold"})
    for turn in range(5):
        agent(f"q{turn}")
    session.fake.requests.clear()
    with session.manager() as manager:
        session.say(session.agent(manager), "again", tools=("lookup",))
    assert [len(session.requests(operation)) for operation in ("ListEvents", "CreateEvent")] == [1, 4]
    assert len(session.states()) == 1


@pytest.mark.parametrize("writer", ["ours", "upstream, then ours"])
def test_a_long_session_restores_in_one_read(session, writer):
    history = [text(f"m{n}", ("user", "assistant")[n % 2]) for n in range(250)]
    first = session.manager() if writer == "ours" else session.manager(AgentCoreMemorySessionManager)
    session.agent(first, messages=history)("one")
    agent = session.agent()
    agent("two")
    session.fake.requests.clear()
    assert view(session.agent().messages) == view(agent.messages)
    assert len(session.fake.requests) == 1


def test_the_model_is_called_while_the_prompt_is_being_written(session):
    manager = session.manager()
    gate = hold_writes(manager)
    agent = session.agent(manager)
    agent.hooks.add_callback(hooks.AfterModelCallEvent, lambda event: gate.set())
    agent("hello")
    assert session.restored() == ["hello", "ok"]


def test_async_mode_leaves_the_loop_free_while_it_waits(session):
    manager = session.manager(async_mode=True)
    gate = hold_writes(manager)
    agent = session.agent(manager)
    agent.model.script.extend(model.script("t", ("lookup",), "ok"))

    async def serve():
        turn = asyncio.ensure_future(agent.invoke_async("hello"))
        while len(agent.messages) < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        assert len(agent.messages) == 2  # the tool has not run
        gate.set()
        await turn

    asyncio.run(serve())
    assert session.agent().messages == agent.messages


def test_a_tool_does_not_run_when_its_request_cannot_be_stored(session):
    agent = session.agent()
    session.fake.inject(Errors(403, "CreateEvent"))
    with pytest.raises(SessionException, match="AccessDenied"):
        session.say(agent, "hello", tools=("remember",))
    assert agent.state.get() == {}


def test_close_raises_until_all_is_stored(session):
    manager = session.manager(batch_size=10)
    agent = session.agent(manager)
    session.fake.inject(LostReplies())
    for attempt in (lambda: agent("one"), lambda: agent("two"), manager.close):
        with pytest.raises(SessionException, match="Not stored yet"):
            attempt()
    session.fake.heal()
    manager.close()
    assert session.restored() == ["one", "ok", "two", "ok"]


def test_a_failed_close_does_not_hide_the_error_that_ended_the_block(session):
    with pytest.raises(KeyError) as raised, session.manager(batch_size=10) as manager:
        session.agent(manager)
        session.fake.inject(Errors(403))
        raise KeyError
    assert "AccessDenied" in raised.value.__notes__[0]


def test_a_read_that_fails_on_a_later_page_writes_nothing(session):
    manager = session.manager()
    for n in range(120):
        manager.create_message("session", "default", SessionMessage(text(f"m{n}"), 0))
    before = session.fake.events()
    session.fake.inject(Errors(500, "ListEvents", after=1))
    with pytest.raises(SessionException, match="ServiceException"), session.manager() as manager:
        session.agent(manager)
    assert session.fake.events() == before


def test_rate_limits_delay_but_lose_nothing(session):
    session.fake.inject(RateLimits())
    agent = session.agent(messages=[text(f"m{n}", ("user", "assistant")[n % 2]) for n in range(300)], window=400)
    session.say(agent, "go", tools=("remember",) * 12, redact=True)
    assert any(request.status == 429 for request in session.fake.requests)
    assert view(session.agent(window=400).messages) == view(agent.messages)


def test_close_at_exit_stores_the_last_batch(session):
    script = f"""
import atexit
from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig as Config
from strands.types.session import SessionMessage
from agentcore_repro import FixedSessionManager
where = dict(memory_id="{session.fake.memory_id}", actor_id="actor", session_id="session")
manager = FixedSessionManager(Config(**where, batch_size=10))
atexit.register(manager.close)
manager.create_message("session", "default", SessionMessage({text("last words")}, 0))
"""
    with serving(session.fake) as url:
        subprocess.run(
            [sys.executable, "-c", f"import os; os.environ['AWS_ENDPOINT_URL'] = {url!r}{script}"], check=True
        )
    assert session.restored() == ["last words"]


def test_many_sessions_share_a_bounded_number_of_threads(session):
    session.fake.inject(Latency(0.3, "CreateEvent"))
    managers = [session.manager(session_id=f"s{n}", batch_size=2) for n in range(100)]
    most = 0
    for manager in managers:
        for words in ("one", "two"):
            manager.create_message(manager.session_id, "default", SessionMessage(text(words), 0))
        most = max(most, sum(thread.name == "agentcore-repro-writer" for thread in threading.enumerate()))
    for manager in managers:
        manager.close()
    assert 1 < most <= 64 and len(session.fake.events()) == 200


def test_two_writers_both_survive_with_their_tool_calls_paired(session):
    session.agent()("first")
    one, other = session.agent(), session.agent()
    one.model.on_tool = lambda id: session.say(other, "from the other", tools=("lookup",))
    session.say(one, "from one", tools=("lookup",))
    restored = session.agent().messages
    assert len(restored) == 10 and all(message in restored for message in one.messages + other.messages)
    third = session.agent(window=4)
    third("third"), third("fourth")
    assert session.agent().messages == third.messages


def test_a_write_that_outlives_its_token_is_restored_once(session):
    session.agent()("hello")
    client = session.boto.client("bedrock-agentcore")
    for request in session.requests("CreateEvent"):
        client.create_event(**request.params | {"clientToken": f"new-{request.params['clientToken']}"})
    agent = session.agent()
    assert session.restored() == ["hello", "ok"]
    agent._session_manager.redact_latest_message(text("[redacted]"), agent)
    assert "hello" not in session.stored() and session.restored() == ["[redacted]", "ok"]


def test_foreign_events_cost_one_warning(session, caplog):
    session.agent()("hello")
    manager = session.manager()
    where = session.fake.memory_id, "actor", "session"
    for said in ["plain", "42", "{}", '{"message": "hi", "message_id": 1}']:
        manager.memory_client.create_event(*where, [(said, "USER")])
    for blob in ["plain", "{", '["a", "b"]', {"k": "v"}]:
        manager.memory_client.create_blob_event(*where, blob)
    manager.memory_client.create_blob_event(*where, "{}", metadata={"stateType": {"stringValue": "AGENT"}})
    with caplog.at_level(logging.WARNING):
        assert session.restored(manager) == ["hello", "ok"]
        manager.list_messages("session", "default")
    assert ["passed over 9" in record.message for record in caplog.records] == [True]


def test_a_newer_format_is_refused(session):
    manager = session.manager()
    manager.memory_client.create_blob_event(session.fake.memory_id, "actor", "session", '{"agentcore_repro": 2}')
    with pytest.raises(SessionException, match="upgrade agentcore-repro"):
        session.agent(manager)


def test_another_conversation_manager_is_named_as_the_cause(session):
    session.agent()("hello")
    with pytest.raises(SessionException, match="NullConversationManager cannot restore what SlidingWindow"):
        Agent(model.ScriptedModel(), session_manager=session.manager(), conversation_manager=NullConversationManager())


def test_a_cleared_history_stays_cleared(session):
    agent = session.agent()
    agent("before")
    agent.messages.clear()
    agent("after")
    assert session.restored() == ["after", "ok"]
    assert len(session.manager().list_messages("session", "default")) == 4


def test_unchanged_state_outlasts_its_first_event():
    days = [Wait(2 * 86400), Restart(), Say()] * 3
    check(Scenario([Inject(Expiry(3)), Say(tools=("remember",)), *days], count=False), "fixed")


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


def test_a_new_agent_does_not_inherit_upstreams_history(session):
    session.agent(session.manager(AgentCoreMemorySessionManager))("old")
    session.agent(agent_id="newcomer")("new")
    assert (session.restored(), session.restored(agent_id="newcomer")) == (["old", "ok"], ["new", "ok"])


def test_a_crash_after_an_approved_tool_does_not_ask_again(session):
    agent = session.agent()
    agent.hooks.add_callback(hooks.BeforeToolCallEvent, lambda event: event.interrupt("approval"))
    (interrupt,) = session.say(agent, "go", tools=("lookup",)).interrupts
    session.fake.inject(Errors(403, "CreateEvent", after=1))  # the result is stored, the state is not
    with pytest.raises(SessionException):
        agent([{"interruptResponse": {"interruptId": interrupt.id, "response": "yes"}}])
    session.fake.heal()
    assert session.agent()("next").stop_reason == "end_turn"


@pytest.mark.parametrize("fails_after", range(4))
@pytest.mark.parametrize("writer", ["ours", "upstream"])
def test_a_redaction_cut_short_at_any_request_loses_nothing(session, writer, fails_after):
    cls = {"upstream": [AgentCoreMemorySessionManager], "ours": []}[writer]
    session.agent(session.manager(*cls, batch_size=10), messages=[text("before"), text("fine", "assistant")])("secret")
    agent = session.agent()
    session.fake.inject(Errors(403, after=fails_after))
    try:
        agent._session_manager.redact_latest_message(text("[redacted]"), agent)
    except SessionException:
        assert fails_after < 3
    session.fake.heal()
    with session.manager() as manager:  # after a crash
        prompt = "[redacted]" if fails_after >= 2 else "secret"
        assert session.restored(manager) == ["before", "fine", prompt, "ok"]
    assert ("secret" in session.stored()) == (prompt == "secret")


def test_a_redaction_in_a_full_upstream_event_keeps_the_order(session):
    history = [text(f"m{n}.", ("user", "assistant")[n % 2]) for n in range(100)]
    with session.manager(AgentCoreMemorySessionManager, batch_size=100) as upstream:
        session.agent(upstream, messages=history)
    session.manager().update_message("session", "default", SessionMessage(text("gone"), 50))
    expected = [f"m{n}." if n != 50 else "gone" for n in range(100)]
    assert session.restored() == session.restored(session.manager(AgentCoreMemorySessionManager)) == expected
    assert "m50." not in session.stored()


def test_a_secret_redacted_in_its_batch_is_never_sent(session):
    session.say(session.agent(session.manager(batch_size=10)), "secret", redact=True)
    assert "secret" not in repr(session.fake.requests)


def test_what_exceeds_an_event_is_split_restored_and_redacted(session):
    agent = session.agent(state={"notes": "記" * 2_000_000})
    agent([{"text": "secret " * 1_500_000}])
    restored = session.agent()
    assert (restored.messages, restored.state.get()) == (agent.messages, agent.state.get())
    assert session.restored(session.manager(AgentCoreMemorySessionManager)) == ["[too large for one event]", "ok"]
    restored._session_manager.redact_latest_message(text("[redacted]"), restored)
    assert "secret" not in session.stored()


def test_text_goes_into_a_blob_if_the_service_counts_bytes(session):
    agent = session.agent()
    agent("hello")
    session.fake.inject(Errors(400, "CreateEvent", times=1))
    agent("記" * 40_000)
    assert session.restored()[2] == "記" * 40_000


JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3))
ANY_TEXT = st.text(st.characters(), max_size=20) | st.sampled_from(["", " ", "\ud83d", "\\u0041", '"\\'])
BLOCKS = st.one_of(
    st.fixed_dictionaries({"text": ANY_TEXT}),
    st.builds(lambda data: {"image": {"format": "png", "source": {"bytes": data}}}, st.binary(max_size=20)),
    st.builds(lambda words: {"reasoningContent": {"reasoningText": {"text": words}}}, ANY_TEXT),
    st.builds(lambda value: {"toolUse": {"toolUseId": "t", "name": "n", "input": {"v": value}}}, JSON),
    st.builds(lambda value: {"toolResult": {"toolUseId": "t", "content": [{"json": value}]}}, JSON),
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant"]), "content": st.lists(BLOCKS, max_size=3)},
    optional={"tracking_id": st.uuids().map(str), "metadata": st.fixed_dictionaries({"custom": st.just({"k": 1})})},
)


@settings(max_examples=40)
@given(st.lists(MESSAGES, min_size=1, max_size=5), st.booleans(), st.sampled_from([1, 3]))
def test_any_message_comes_back_whole_and_upstream_counts_it_once(messages, openai, batch_size):
    session, converter = Session(FakeMemory()), OpenAIConverseConverter if openai else None
    with session.manager(converter=converter, batch_size=batch_size) as manager:
        for message in messages:
            manager.create_message("session", "default", SessionMessage(message, 0))
    assert [m.message for m in session.manager(converter=converter).list_messages("session", "default")] == messages
    upstream = session.manager(AgentCoreMemorySessionManager, converter=converter)
    assert len(upstream.list_messages("session", "default")) == len(messages)


def test_an_idle_manager_does_not_overwrite_newer_state_on_close(session):
    session.fake.inject(ClockSkew(-7200))  # old enough to be written again
    session.agent(state={"cart": "old"})("one")
    session.fake.heal()
    with session.manager() as idle:
        session.agent(idle)
        busy = session.agent()
        busy.state.set("cart", "new")
        busy("two")
    assert session.agent().state.get() == {"cart": "new"}


@pytest.mark.parametrize("event_type", [hooks.BeforeInvocationEvent, hooks.AfterInvocationEvent])
def test_close_saves_what_a_hook_that_raised_left_behind(session, event_type):
    def refuse(event):
        event.agent.state.set("strikes", 1)
        raise KeyError

    with session.manager() as manager, pytest.raises(KeyError):
        agent = session.agent(manager)
        agent.hooks.add_callback(event_type, refuse)
        agent("hello")
    assert session.agent().state.get() == {"strikes": 1}


def test_a_refused_message_is_stored_once_it_can_be(session):
    names = ["José"]
    agent = session.agent(session.manager(metadata_provider=lambda: {"user": names[-1]}))
    with pytest.raises(ValueError, match="Metadata"):
        agent("hello")
    names.append("Jose")
    agent()
    assert session.restored() == ["hello", "ok"]


def test_a_history_that_is_set_aside_and_put_back_is_kept(session):
    agent = session.agent()
    agent("one")
    kept, agent.messages = agent.messages, []
    agent("aside")
    agent.messages = kept
    agent("two")
    assert session.restored() == ["one", "ok", "aside", "ok", "two", "ok"]


def test_messages_added_by_hand_do_not_shift_the_window(session):
    agent = session.agent(window=4)
    agent.messages += [text("example"), text("example", "assistant")]
    for prompt in "abcd":
        agent(prompt)
    assert session.restored() == ["c", "ok", "d", "ok"]


def test_all_that_two_writers_said_can_be_listed(session):
    one, other = session.agent(window=4), session.agent(window=4)
    for turn in range(4):
        one(f"a{turn}"), other(f"b{turn}")
    assert len(session.manager().list_messages("session", "default")) == 16


def test_a_redaction_reaches_every_message_that_the_filter_joined(session):
    session.agent(messages=[text("secret"), text("again")])
    session.say(session.agent(session.manager(filter_restored_tool_context=True)), None, redact=True)
    assert "secret" not in session.stored()


def test_a_redaction_reaches_a_pending_interrupt(session):
    manager = session.manager()
    agent = session.agent(manager)
    agent.hooks.add_callback(hooks.BeforeToolCallEvent, lambda event: event.interrupt("approval"))
    session.say(agent, "go", tools=("lookup",), thinks=True)
    del agent.messages[-1]["content"][:2]
    manager.redact_latest_message(agent.messages[-1], agent)
    assert "one moment" not in session.stored()


def test_without_the_right_to_delete_only_the_redaction_fails(session):
    session.fake.inject(Errors(403, "DeleteEvent"))
    agent = session.agent(messages=[text("secret")])
    with pytest.raises(SessionException, match="delete_event"):
        session.say(agent, None, redact=True)
    session.agent()("next")
    assert session.restored() == ["[redacted]", "ok", "next", "ok"]
