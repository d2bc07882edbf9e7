"""Nothing acknowledged is lost, whatever fails."""

import asyncio
import logging
import multiprocessing
import subprocess
import sys
import threading

import pytest
from bedrock_agentcore.memory.integrations.strands.converters import OpenAIConverseConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from hypothesis import given, settings
from hypothesis import strategies as st
from manager.conftest import Session, approval, ask_first, text
from strands import hooks
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from agentcore_repro import FakeMemory
from agentcore_repro.fake import Errors, Latency, LostReplies, RateLimits, Refusals
from agentcore_repro.fake.server import serving
from agentcore_repro.scenarios import model
from agentcore_repro.scenarios.agents import view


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


def test_state_is_stored_before_a_tool_runs(session):
    session.fake.inject(Latency(0.02, "CreateEvent"))
    agent, found = session.agent(), []

    def restore(id):
        found.append(session.agent().state.get("remembered"))

    agent.model.on_tool = lambda id: session.in_a_thread(lambda: restore(id))
    session.say(agent, "go", tools=("remember",) * 3)
    assert found == [None, "call1-1a", "call1-2a"]


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize(
    ("turn", "cause"),
    [({"tools": ("odd",)}, "Decimal"), ({"reply": "forbidden"}, "refused"), ({"prompt": "forbidden"}, "refused")],
)
def test_a_message_that_can_never_be_stored_raises_once(session, turn, cause, batch_size):
    session.fake.inject(Refusals("forbidden"))
    with session.manager(batch_size=batch_size) as manager:
        agent = session.agent(manager)
        with pytest.raises(SessionException, match=cause):
            session.say(agent, **{"prompt": "first"} | turn)
        agent.model.script.clear()
        agent("next")
    restored = session.agent().messages
    assert len(restored) == len(agent.messages) and restored[-2:] == agent.messages[-2:]
    assert repr(restored).count("[could not be stored]") == 1


def test_a_refused_edit_costs_no_other_edit(session):
    session.fake.inject(Refusals("forbidden"))
    agent = session.agent()
    agent("one")
    agent.messages += [text("forbidden"), text("harmless", "assistant")]
    with pytest.raises(SessionException, match="refused"):
        agent("two")
    agent("three")
    assert session.restored() == ["one", "ok", "[could not be stored]", "harmless", "two", "ok", "three", "ok"]


def test_text_that_grows_on_the_wire_is_still_stored(session):
    session.agent()("\x7f" * 2_000_000)
    assert session.restored() == ["\x7f" * 2_000_000, "ok"]


def test_a_fork_goes_on_with_the_writes_that_were_under_way(session):
    def serve():
        agent("in the child")
        sys.exit(session.restored() != ["in the child", "ok"])

    session.fake.inject(Latency(0.05))
    agent = session.agent()
    child = multiprocessing.get_context("fork").Process(target=serve)
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0


def test_a_fork_goes_on_while_a_slow_write_is_being_checked(session):
    def fork(**_):
        children.append(multiprocessing.get_context("fork").Process(target=manager.flush))
        children[0].start()
        children[0].join(20)
        children[0].kill()

    children, manager = [], session.manager()
    manager.create_message("session", "default", SessionMessage(text("quick"), 0))
    manager.memory_client.gmdp_client.meta.events.register("before-call.*.ListEvents", fork)
    session.fake.inject(Latency(0.35, "CreateEvent"))
    manager.create_message("session", "default", SessionMessage(text("slow"), 0))
    assert [child.exitcode for child in children] == [0]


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


def test_sessions_whose_writes_hang_hold_up_no_other(session):
    managers = [session.manager(session_id=f"s{n}", batch_size=2) for n in range(70)]
    gates = list(map(hold_writes, managers))
    for manager in managers:
        manager.create_message(manager.session_id, "default", SessionMessage(text("hangs"), 0))
    session.agent()("healthy")
    assert "healthy" in session.stored() and "hangs" not in session.stored()
    for gate, manager in zip(gates, managers, strict=True):
        gate.set()
        manager.close()
    assert session.stored().count("hangs") == 70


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
    for blob in ["plain", "{", '["a", "b"]', {"k": "v"}, '{"agentcore_repro": 1, "messages": 5}']:
        manager.memory_client.create_blob_event(*where, blob)
    manager.memory_client.create_blob_event(*where, "{}", metadata={"stateType": {"stringValue": "AGENT"}})
    with caplog.at_level(logging.WARNING):
        assert session.restored(manager) == ["hello", "ok"]
        manager.list_messages("session", "default")
    assert ["passed over 10" in record.message for record in caplog.records] == [True]


def test_a_newer_format_is_refused(session):
    manager = session.manager()
    manager.memory_client.create_blob_event(session.fake.memory_id, "actor", "session", '{"agentcore_repro": 4}')
    with pytest.raises(SessionException, match="upgrade agentcore-repro"):
        session.agent(manager)


def test_a_crash_after_an_approved_tool_does_not_ask_again(session):
    agent = ask_first(session.agent())
    asked = session.say(agent, "go", tools=("lookup",))
    session.fake.inject(Refusals('"activated": false'))  # the result is stored, the state is not
    with pytest.raises(SessionException):
        agent(approval(asked))
    session.fake.heal()
    assert session.agent()("next").stop_reason == "end_turn"


def test_what_exceeds_an_event_is_split_restored_and_redacted(session):
    agent = session.agent(state={"notes": "記" * 2_000_000})
    agent([{"text": "secret " * 1_500_000}])
    restored = session.agent()
    assert (restored.messages, restored.state.get()) == (agent.messages, agent.state.get())
    assert session.restored(session.manager(AgentCoreMemorySessionManager)) == ["[too large for one event]", "ok"]
    restored._session_manager.redact_latest_message(text("[redacted]"), restored)
    assert "secret" not in session.stored()


@pytest.mark.parametrize("status", [400, 413])
def test_text_goes_into_a_blob_if_the_service_counts_bytes(session, status):
    agent = session.agent()
    agent("hello")
    session.fake.inject(Errors(status, "CreateEvent", times=1))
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
