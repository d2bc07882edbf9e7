"""An agent, Graph or Swarm with this manager stays what Strands made it."""

import asyncio
import gc
import logging
import weakref
from contextlib import suppress

import pytest
from manager.conftest import RETRIEVAL, approval, ask_first, words
from strands import Agent
from strands.multiagent import GraphBuilder, Swarm
from strands.types.exceptions import SessionException

from agentcore_repro.fake import Errors, Refusals
from agentcore_repro.scenarios import agents, model


@pytest.mark.parametrize("async_mode", [False, True])
def test_cancel_works_during_a_catch_up(session, async_mode):
    manager = session.manager(async_mode=async_mode)
    agent = session.agent(manager)
    agent("first")
    hooks, cancel = manager.memory_client.gmdp_client.meta.events, lambda **_: agent.cancel()
    hooks.register("before-call.*.ListEvents", cancel)
    assert session.say(agent, "second", tools=("remember",)).stop_reason == "cancelled" and agent.state.get() == {}
    hooks.unregister("before-call.*.ListEvents", cancel)
    assert session.say(agent, "third").stop_reason == "end_turn"


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("async_mode", [False, True])
@pytest.mark.parametrize("is_closed", [False, True])
def test_a_finished_agent_is_freed_at_once(session, no_collector, is_closed, async_mode):
    manager = session.manager(async_mode=async_mode, retrieval_config=RETRIEVAL)
    agent = ask_first(session.agent(manager))
    agent("first")
    session.agent()("from elsewhere")
    session.say(agent, "second", tools=("lookup",))
    if is_closed:
        manager.close()
    reference = weakref.ref(agent)
    del agent
    assert reference() is None


def test_close_saves_the_last_changes_of_an_agent_that_is_gone(session, no_collector):
    with session.manager() as manager:
        agent = session.agent(manager)
        agent("kept"), agent("undone")
        agent.state.set("cart", 2)
        agent.messages = agent.messages[:2]
        del agent
    assert (session.restored(), session.agent().state.get()) == (["kept", "ok"], {"cart": 2})


def test_a_stream_keeps_its_agent_alive(session):
    async def listen():
        return [event async for event in session.agent().stream_async("hello")]

    assert "result" in asyncio.run(listen())[-1] and session.restored() == ["hello", "ok"]


@pytest.mark.parametrize("catch_up", [True, False])
def test_refresh_lets_an_app_edit_the_present_history(session, catch_up):
    manager = session.manager(catch_up=catch_up)
    agent = session.agent(manager)
    agent("mine")
    session.agent()("theirs")
    manager.refresh(agent)
    del agent.messages[-2:]
    agent("next")
    assert session.restored()[::2] == words(agent.messages)[::2] == ["mine", "next"]


def test_refresh_shows_an_interrupt_and_raises_if_it_cannot_read(session):
    manager = session.manager()
    agent = ask_first(session.agent(manager))
    session.say(ask_first(session.agent()), "pay", tools=("lookup",))
    session.fake.inject(Errors(403, "ListEvents"))
    with pytest.raises(SessionException, match="AccessDenied"):
        manager.refresh(agent)
    session.fake.heal()
    manager.refresh(agent)
    assert agents.interrupts_of(agent)


@pytest.mark.parametrize("times", [1, None])
def test_an_approval_that_comes_again_while_reads_fail_runs_the_tool_once(session, times):
    paid, cached, other = [], ask_first(session.agent()), ask_first(session.agent())
    cached.model.on_tool = other.model.on_tool = paid.append
    yes = approval(session.say(cached, "pay", tools=("lookup",)))
    other(yes)
    session.fake.inject(Errors(403, "ListEvents", times=times))
    with pytest.raises(SessionException):
        cached(yes)
    session.fake.heal()
    with pytest.raises(ValueError):
        cached(yes)
    assert len(paid) == 1


def test_a_cached_agent_that_serves_as_a_tool_gets_an_approval_that_was_asked_for_elsewhere(session):
    def worker():
        payer = ask_first(session.agent(session.manager(session_id="payer"), name="payer"))
        payer.model.on_tool = paid.append
        return session.agent(tools=[payer.as_tool(preserve_context=True)]), payer

    paid = []
    (cached, _), (other, payer) = worker(), worker()
    payer.model.load(model.script("pay", ("lookup",), "ok"))
    other.model.load([model.Reply(calls=(("payer", "ask"),), input={"input": "pay"})])
    cached(approval(other("go")))
    assert paid == ["pay-1a"]


def test_an_apps_init_subclass_runs_only_for_its_own_classes(session):
    class Registered(Agent):
        def __init_subclass__(cls, role):
            roles.append(role)

    roles = []
    for base in (Registered, type("Billing", (Registered,), {}, role="billing")):
        assert isinstance(base(model.ScriptedModel(), session_manager=session.manager()), base)
        type("Later", (base,), {}, role="later")
    assert roles == ["billing", "later", "later"]


def graph(node, manager):
    builder = GraphBuilder()
    builder.add_node(node, "payer")
    return builder.set_session_manager(manager).set_max_node_executions(9).build()


def swarm(node, manager):
    return Swarm([node], session_manager=manager)


@pytest.mark.parametrize("async_mode", [False, True])
@pytest.mark.parametrize("build", [graph, swarm])
def test_a_cached_orchestrator_catches_up(session, build, async_mode):
    def worker():
        node = ask_first(Agent(model.ScriptedModel(), name="payer", tools=model.tools(), callback_handler=None))
        node.model.on_tool = paid.append
        return build(node, session.manager(async_mode=async_mode)), node.model

    paid = []
    (one, scripted), (other, _) = worker(), worker()
    scripted.load(model.script("pay", ("lookup",), "ok"))
    yes = approval(one("pay"))
    assert other(yes).status.value == "completed"
    with suppress(ValueError):  # a Graph raises, and a Swarm reports a failure
        assert one(yes).status.value == "failed"
    assert paid == ["pay-1a"]


def test_an_operator_sees_each_step_and_no_text(session, caplog):
    with caplog.at_level(logging.DEBUG, "agentcore_repro"):
        cached = session.agent()
        session.say(cached, "secret", tools=("lookup",))
        session.delete(lambda event: "result of" in repr(event))
        session.fake.inject(Errors(500, "CreateEvent", times=1))
        cached("secret")
        session.fake.inject(Refusals("secret"), Errors(403, "CreateEvent", times=1))
        with pytest.raises(SessionException):
            cached("secret")
    ours = [record for record in caplog.records if record.name.startswith("agentcore_repro")]
    for level, part in [
        ("INFO", "restored agent"),
        ("INFO", "caught up agent"),
        ("DEBUG", "nothing to catch up"),
        ("WARNING", "mended the history"),
        ("WARNING", "create_event failed 1 time"),
        ("WARNING", "not stored yet: create_event failed with 403"),
    ]:
        assert any(record.levelname == level and part in record.message for record in ours), part
    assert all(record.message.startswith("Session session: ") and "secret" not in record.message for record in ours)
