"""What is redacted leaves the store, nothing else does, and long-term memory learns only what it may."""

from contextlib import suppress

import pytest
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from manager.conftest import RETRIEVAL, GuardedModel, ask_first, message, text, turns, words
from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager, SummarizingConversationManager
from strands.multiagent import GraphBuilder, Swarm
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from agentcore_repro import FixedSessionManager
from agentcore_repro.fake import Errors, TrailingList
from agentcore_repro.scenarios import model


@pytest.mark.parametrize("writer", [FixedSessionManager, AgentCoreMemorySessionManager])
def test_a_redaction_cut_short_at_any_request_loses_nothing(session, writer):
    outcomes = []
    for fails_after in range(6):
        where = {"session_id": f"s{fails_after}"}
        session.agent(session.manager(writer, batch_size=10, **where), messages=turns(1))("secret")
        agent = session.agent(session.manager(**where))
        session.fake.inject(Errors(403, after=fails_after))
        has_raised = True
        with suppress(SessionException):
            agent._session_manager.redact_latest_message(text("[redacted]"), agent)
            has_raised = False
        session.fake.heal()
        with session.manager(**where) as manager:  # after a crash
            *before, prompt, reply = session.restored(manager)
        assert (before, reply) == (["m0.", "m1."], "ok")
        assert ("secret" in repr(session.fake.events("actor", f"s{fails_after}"))) == (prompt == "secret")
        outcomes.append((prompt, has_raised))
    assert list(dict.fromkeys(outcomes)) == [("secret", True), ("[redacted]", True), ("[redacted]", False)]


def test_a_refused_delete_far_back_is_finished_by_a_later_request(session):
    session.agent(messages=[text("secret"), text("ok", "assistant"), *turns(80)])("go")
    session.fake.inject(Errors(403, "DeleteEvent"))
    with pytest.raises(SessionException, match="delete_event"):
        session.replace("secret", "[gone]")
    session.agent()("still refused")
    assert "secret" in session.stored() and session.said()[0] == "[gone]"
    session.fake.heal()
    session.agent()("allowed")
    assert "secret" not in session.stored()


def test_a_redaction_in_a_full_upstream_event_keeps_the_order(session):
    with session.manager(AgentCoreMemorySessionManager, batch_size=100) as upstream:
        session.agent(upstream, messages=turns(50))
    session.manager().update_message("session", "default", SessionMessage(text("gone"), 50))
    expected = [f"m{n}." if n != 50 else "gone" for n in range(100)]
    assert session.restored() == session.restored(session.manager(AgentCoreMemorySessionManager)) == expected
    assert "m50." not in session.stored()


def test_a_listed_message_is_hit_although_positions_have_moved(session):
    slow, fast = session.agent(session.manager(batch_size=10)), session.agent()
    manager, listed = session.manager(), []

    def overtake():
        fast("secret")
        listed.extend(manager.list_messages("session", "default"))

    slow.model.on_call = lambda: session.in_a_thread(overtake)
    slow("began first")
    listed[0].redact_message = text("[gone]")
    manager.update_message("session", "default", listed[0])
    assert session.said()[::2] == ["began first", "[gone]"]


def test_a_prompt_that_was_never_stored_takes_no_other_with_it(session):
    agent = session.agent()
    agent("harmless")
    agent.messages.append(text("secret"))
    session.say(agent, None, redact=True)
    assert session.restored() == ["harmless", "ok", "[redacted]", "ok"] and "secret" not in session.stored()


def test_a_redaction_does_not_rely_on_the_list(session):
    session.agent()("hello")
    session.hide_new_events()
    session.say(session.agent(model=model.ScriptedModel(0.02)), "secret", redact=True)
    assert "secret" in repr(session.fake.requests) and "secret" not in session.stored()


def test_a_role_that_cannot_get_past_a_trailing_list_is_told_what_it_needs(session):
    session.agent()("hello")
    session.hide_new_events()
    session.fake.inject(Errors(403, "GetEvent"))
    with pytest.raises(SessionException, match="GetEvent"):
        session.say(session.agent(model=model.ScriptedModel(0.02)), "secret", redact=True)


def test_a_redaction_reaches_edits(session):
    session.fake.add_record("Likes tea.", "/facts/")
    agent = session.agent(session.manager(retrieval_config=RETRIEVAL))
    agent("secret")
    agent.messages[0]["content"].append({"text": "an edit"})
    agent("next")
    assert session.stored().count("secret") == 2
    session.replace("secret", "[gone]")
    assert "secret" not in session.stored() and session.restored()[0] == "[gone]"


def test_a_redaction_reaches_every_message_that_the_filter_joined(session):
    session.agent(messages=[text("secret"), text("again")])
    session.say(session.agent(session.manager(filter_restored_tool_context=True)), None, redact=True)
    assert "secret" not in session.stored()


def test_a_redaction_reaches_a_pending_interrupt(session):
    manager = session.manager()
    agent = ask_first(session.agent(manager))
    session.say(agent, "go", tools=("lookup",), thinks=True)
    del agent.messages[-1]["content"][:2]
    manager.redact_latest_message(agent.messages[-1], agent)
    assert "one moment" not in session.stored()


def graph(agents, manager):
    builder = GraphBuilder()
    for agent in agents:
        builder.add_node(agent, agent.name)
    builder.add_edge(*(agent.name for agent in agents))
    return builder.set_session_manager(manager).set_max_node_executions(5).build()


@pytest.mark.parametrize("is_interrupted", [False, True])
@pytest.mark.parametrize("build", [graph, lambda agents, manager: Swarm(agents, session_manager=manager)])
def test_a_redaction_reaches_an_orchestrators_task(session, build, is_interrupted):
    agents = [Agent(model.ScriptedModel(), name=name, tools=model.tools(), callback_handler=None) for name in "ab"]
    if build is graph:  # the first node's state is stored before the second's guardrail speaks
        agents[0].model.script.append(model.Reply("passed on"))
    judged = ask_first(agents[build is graph])
    judged.model.script.append(model.Reply("blocked", (("lookup", "call"),) * is_interrupted, redact=True))
    build(agents, session.manager())("secret")
    assert "[redacted]" in session.stored() and "secret" not in session.stored()


def test_without_the_right_to_delete_only_the_redaction_fails(session):
    session.fake.inject(Errors(403, "DeleteEvent"))
    agent = session.agent(messages=[text("secret")])
    with pytest.raises(SessionException, match="delete_event"):
        session.say(agent, None, redact=True)
    session.agent()("next")
    assert session.restored() == ["[redacted]", "ok", "next", "ok"]


def test_a_secret_redacted_in_its_batch_is_never_sent(session):
    session.say(session.agent(session.manager(batch_size=10)), "secret", redact=True)
    assert "secret" not in repr(session.fake.requests)


class Overriding(FixedSessionManager):
    """Is owed each message's event at once, and so cannot hold one back for the verdict."""

    def create_message(self, *arguments, **keywords):
        return super().create_message(*arguments, **keywords)


@pytest.mark.parametrize("batch_size", [1, 2, 3])
@pytest.mark.parametrize("cls", [FixedSessionManager, Overriding])
def test_only_what_a_guardrail_has_passed_is_extracted(session, cls, batch_size):
    agent = session.agent(session.manager(cls, batch_size=batch_size), model=GuardedModel())
    session.say(agent, "passes")
    session.say(agent, "secret", redact=True)
    session.say(agent, "has a bad tool", tools=("lookup",), redact=True)
    counts = [session.extracted().count(each) for each in ("passes", "secret", "has a bad tool", "result of")]
    assert counts == [1, 0, 1, 0]
    assert session.restored() == session.said() == words(agent.messages)
    assert "secret" not in session.stored() and "result of" not in session.stored()


def test_a_rewritten_event_is_not_extracted_again(session):
    session.agent(session.manager(batch_size=10), messages=turns(2))("secret")
    session.replace("secret", "[gone]")
    assert [session.extracted().count(each) for each in ("m0.", "m3.", "[gone]")] == [1, 1, 0]


@pytest.mark.parametrize("batch_size", [1, 10])
def test_chosen_messages_stay_out_of_extraction(session, batch_size):
    def choose(message):
        return "SKIP" if "private" in repr(message) else None

    with session.manager(extraction_mode=choose, batch_size=batch_size) as manager:
        agent = session.agent(manager)
        agent("private 1"), agent("public")
    with session.manager(extraction_mode="SKIP", batch_size=batch_size) as manager:
        session.agent(manager)("private 2")
    with session.manager(batch_size=batch_size) as manager:
        manager.create_message("session", "default", message("private 3"), extraction_mode="SKIP")
    assert "public" in session.extracted() and "private" not in session.extracted()
    assert session.restored()[::2] == ["private 1", "public", "private 2", "private 3"]


def test_an_unknown_extraction_mode_is_refused(session):
    with pytest.raises(ValueError, match="extraction_mode"):
        session.manager(extraction_mode="skip")
    with pytest.raises(ValueError, match="extraction_mode"):
        session.manager().create_message("session", "default", message("private"), extraction_mode="never")
    assert "private" not in session.stored()


def pinning(session, **settings):
    window = SlidingWindowConversationManager(6, pin_first=2)
    return session.agent(session.manager(**settings), conversation_manager=window)


@pytest.mark.parametrize("catch_up", [True, False])
@pytest.mark.parametrize("turns_before", [1, 5, 45])
def test_a_redacted_pin_stays_pinned_and_stays_redacted(session, turns_before, catch_up):
    agent = pinning(session, catch_up=catch_up)
    for prompt in ["secret", *["before"] * turns_before]:
        agent(prompt)
    session.replace("secret", "[gone]")
    for _ in range(45):
        agent("after")
    assert "secret" not in session.stored() and words(pinning(session).messages)[:3] == ["[gone]", "ok", "after"]


def test_an_edit_by_a_writer_that_missed_a_redaction_is_erased_by_the_next_restore(session):
    unaware = session.agent(session.manager(catch_up=False))
    unaware("secret")
    session.replace("secret", "[gone]")
    unaware.messages[0]["content"].append({"text": "an edit"})
    unaware("next")
    session.agent()("later")
    assert "secret" not in session.stored() and session.restored()[0] == "[gone]"


def erase_all(session, secret):
    manager = session.manager()
    for stored in manager.list_messages("session", "default", include_copies=True):
        if secret in repr(stored.message):
            stored.redact_message = text("[gone]", stored.message["role"])
            manager.update_message("session", "default", stored)


def test_a_message_that_a_snapshot_put_in_can_be_erased(session):
    source, agent = Agent(model.ScriptedModel(), callback_handler=None), session.agent()
    source("secret")
    agent.load_snapshot(source.take_snapshot(preset="session"))
    agent("next")
    erase_all(session, "secret")
    assert "secret" not in session.stored() and session.restored() == ["[gone]", "ok", "next", "ok"]


def test_a_summary_can_be_erased(session):
    agent = session.agent(conversation_manager=SummarizingConversationManager(), messages=turns(10))
    session.say(agent, "too much", overflow=True, tools=("remember",))
    agent.state.set("later", True)
    agent("next")
    erase_all(session, "a summary")
    agent("last")
    assert "a summary" not in session.stored() and session.restored()[0] == "[gone]"


def test_a_deletion_waits_for_a_list_that_trails(session):
    session.fake.inject(TrailingList(3))
    session.agent()("secret")
    session.manager().delete_session("session")
    assert session.fake.events() == []


def test_a_deletion_says_so_if_the_list_stays_behind(session):
    session.hide_new_events()
    session.agent()("secret")
    with pytest.raises(SessionException, match="may have events left"):
        session.manager().delete_session("session")


@pytest.mark.parametrize("cls", [FixedSessionManager, Overriding])
def test_a_guarded_turn_needs_only_the_rights_to_create_and_list(session, cls):
    session.fake.inject(Errors(403, "DeleteEvent"), Errors(403, "GetEvent"))
    agent = session.agent(session.manager(cls), model=GuardedModel())
    agent("one"), agent("two")
    assert {request.status for request in session.fake.requests} == {200, 201}
    assert session.extracted().count('"two"') == session.stored().count('"two"') == 1
    assert (
        session.restored() == session.restored(session.manager(AgentCoreMemorySessionManager)) == words(agent.messages)
    )


def test_the_event_that_an_override_gets_for_a_guarded_prompt_leads_to_it(session):
    class Noting(FixedSessionManager):
        def create_message(self, *arguments, **keywords):
            events.append(super().create_message(*arguments, **keywords))
            return events[-1]

    events = []
    session.agent(session.manager(Noting), model=GuardedModel())("secret")
    session.manager().update_message("session", "default", SessionMessage(text("[gone]"), events[0]["eventId"]))
    assert session.restored() == ["[gone]", "ok"] and "secret" not in session.stored()


def test_a_keyword_in_aws_spelling_is_warned_of(session):
    with pytest.warns(UserWarning, match="extractionMode"):
        manager = session.manager(extractionMode="SKIP")
    with pytest.warns(UserWarning, match="extractionMode"):
        manager.create_message("session", "default", message("private"), extractionMode="SKIP")


def test_a_redaction_reaches_a_history_that_the_app_has_rebuilt(session):
    agent = session.agent()
    agent("my card"), agent("next")
    agent.messages = [text(*words([message]), message["role"]) for message in agent.messages]
    agent("last")
    session.replace("my card", "[gone]")
    assert "my card" not in session.stored() and session.restored()[::2] == ["[gone]", "next", "last"]
