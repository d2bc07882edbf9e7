"""What the catalog's calls do not show."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strands import tool
from strands.bidi.types.events import BidiToolUseBlocksEvent
from strands.types.exceptions import SessionException

from agentcore_repro.fake import Errors, Latency
from agentcore_repro.scenarios import Call, Scenario, Turn, check
from agentcore_repro.scenarios.bidi import Dialect

DIALECT = Dialect()


def converse(agent, *turns, before_stop=lambda: None):
    async def call():
        await agent.start()
        listening = asyncio.ensure_future(drain(agent))
        for index, turn in enumerate(turns):
            finish = [DIALECT.finish(turn, str(index))] if turn.finishes else []
            for event in DIALECT.start(turn, str(index)) + finish:
                agent.model.outgoing.put_nowait(event)
        await asyncio.wait_for(agent.model.outgoing.join(), 10)
        before_stop()
        await agent.stop()
        listening.cancel()

    async def drain(agent):
        async for _ in agent.receive():
            pass

    asyncio.run(call())


def test_an_open_turn_holds_nothing_back(session):
    manager = session.manager()
    during = []

    def look():
        manager.flush()
        during.append(session.stored())

    converse(
        DIALECT.new_agent(manager), Turn("user", "um", 0, None), Turn("assistant", "Hello.", 1, 2), before_stop=look
    )
    assert "Hello." in during[0]


def test_an_outage_does_not_end_the_call_and_close_says_so(session):
    manager = session.manager()
    agent = DIALECT.new_agent(manager)
    session.fake.inject(Errors(500))
    converse(agent, Turn("user", "Hi.", 0, 1), Turn("assistant", "Hello.", 1, 2))
    with pytest.raises(SessionException, match="ServiceException"):
        manager.close()
    session.fake.heal()
    manager.close()
    assert DIALECT.new_agent(session.manager()).messages == agent.messages


def test_text_and_voice_take_turns_on_one_history(session):
    converse(DIALECT.new_agent(session.manager()), Turn("user", "spoken 1", 0, 1), Turn("assistant", "heard", 1, 2))
    agent = session.agent(window=2)
    agent("typed")
    converse(DIALECT.new_agent(session.manager()), Turn("user", "spoken 2", 0, 1))
    assert session.restored() == ["typed", "ok", "spoken 2"]


TURNS = st.lists(
    st.tuples(st.sampled_from(["user", "assistant", "reasoning"]), st.none() | st.integers(1, 6)),
    min_size=1,
    max_size=6,
)


@settings(max_examples=25)
@given(TURNS, st.sampled_from([1, 2, 100]), st.sampled_from(["stop", "close"]), st.booleans())
def test_finished_turns_are_stored_in_history_order(drawn, batch_size, ends_with, async_mode):
    turns = tuple(Turn(role, f"turn {n}.", n, length and n + length - 0.5) for n, (role, length) in enumerate(drawn))
    check(Scenario([Call(turns, ends_with)], batch_size, async_mode=async_mode), "fixed")


@pytest.mark.parametrize("is_down", [False, True])
def test_a_tool_runs_only_once_its_request_is_stored(session, is_down):
    seen = []

    @tool
    def book() -> str:
        """Book a lane."""
        seen.append("request-1" in session.stored())
        return "booked"

    agent = DIALECT.new_agent(session.manager())
    agent.tool_registry.register_tool(book)
    session.fake.inject(Errors(403) if is_down else Latency(0.05))

    async def call():
        await agent.start()
        agent.model.outgoing.put_nowait(
            BidiToolUseBlocksEvent([{"toolUseId": "request-1", "name": "book", "input": {}}])
        )
        async for _ in agent.receive():
            if len(agent.messages) == 4:  # the request and the result, each with its acknowledgement
                break
        await agent.stop()

    asyncio.run(asyncio.wait_for(call(), 20))
    assert seen == ([] if is_down else [True])
