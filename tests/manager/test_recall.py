"""Long-term context reaches the model, is current, and is never stored."""

from types import SimpleNamespace

import pytest
from manager.conftest import RETRIEVAL, text, words
from strands import hooks
from strands.agent.conversation_manager import SlidingWindowConversationManager

from agentcore_repro import FixedSessionManager
from agentcore_repro.scenarios.agents import view

SECRET = "Has a rare illness, and takes a medicine for it."


def remember(session, *facts):
    """These are now all the records."""
    client = session.boto.client("bedrock-agentcore")
    for record in session.fake.records():
        client.delete_memory_record(memoryId=session.fake.memory_id, memoryRecordId=record["memoryRecordId"])
    for fact in facts:
        session.fake.add_record(fact, "/facts/")


def recalling(session, cls=FixedSessionManager, **arguments):
    return session.agent(session.manager(cls, retrieval_config=RETRIEVAL), **arguments)


def contexts(agent):
    return [word[14:-15].split("\n") for word in words(agent.model.sent[-1]) if word.startswith("<user_context>")]


def test_a_cached_agent_keeps_its_context_where_the_model_saw_it(session):
    agent = recalling(session)
    for facts in (["tea"], ["tea"], ["tea", "cat"]):
        remember(session, *facts)
        agent("hello")
        session.agent()("from elsewhere")
    first, second, third = map(view, agent.model.sent)
    assert second[:1] == first and third[: len(second)] == second
    assert contexts(agent) == [["tea"], ["cat"]]


@pytest.mark.parametrize(
    ("searches", "expected"),
    [
        (["500", "900", "500"], ["500", "900", "500"]),
        (["tea 500", "tea 900", "tea 700", "tea 700"], ["tea 500", "900", "700"]),
        (["500", "500 900", "500"], ["500", "900", "500"]),
        (["tea", "", "tea"], ["tea"]),
    ],
)
def test_the_newest_context_is_current_and_the_rest_is_not_repeated(session, searches, expected):
    agent = recalling(session)
    for found in searches:
        remember(session, *found.split())
        agent("book it")
    assert list(map(" ".join, contexts(agent))) == expected


def test_a_record_is_recalled_again_once_it_has_left_the_window(session):
    remember(session, "Likes tea.")
    agent = recalling(session, window=2)
    for prompt in "abcd":
        agent(prompt)
    assert [repr(sent).count("Likes tea.") for sent in agent.model.sent] == [1] * 4


@pytest.mark.parametrize("cut", ["overflow", "per turn", "by a hook"])
def test_a_record_is_recalled_again_if_the_history_is_cut_within_the_turn(session, cut):
    def drop_old_context(event):
        for message in event.agent.messages[:-1]:
            message["content"] = message["content"][-1:]

    remember(session, SECRET)
    agent = recalling(session, conversation_manager=SlidingWindowConversationManager(6, per_turn=cut == "per turn"))
    if cut == "by a hook":
        agent.hooks.add_callback(hooks.BeforeModelCallEvent, drop_old_context)
    for prompt in "abc":
        agent(prompt)
    session.say(agent, "d", overflow=cut == "overflow")
    assert contexts(agent) == [[SECRET]] and "illness" not in session.stored()


def test_a_deleted_record_is_gone_after_a_restart(session):
    remember(session, SECRET)
    recalling(session)("one")
    remember(session)
    agent = recalling(session)
    agent("two")
    assert "illness" not in session.stored() + repr(agent.model.sent)


def add_block(messages):
    messages[-1]["content"].insert(0, {"text": SECRET})


def prefix_text(messages):
    messages[-1]["content"][0]["text"] = f"{SECRET} {messages[-1]['content'][0]['text']}"


def replace_message(messages):
    messages[-1] = {"role": "user", "content": [{"text": SECRET}, *messages[-1]["content"]]}


def add_messages(messages):
    messages[-1:-1] = [text(SECRET), text("noted", "assistant")]


def join_blocks(agent):
    for message in agent.messages:
        message["content"] = [{"text": "".join(block["text"] for block in message["content"])}]


def truncate(agent):
    for block in (block for message in agent.messages for block in message["content"]):
        block["text"] = block["text"][:40]


def mask(agent):
    for block in (block for message in agent.messages for block in message["content"]):
        block["text"] = block["text"].replace("medicine", "****")


def set_aside_and_put_back(agent):
    kept, agent.messages = agent.messages, []
    agent._session_manager.sync_agent(agent)
    agent.messages = kept


@pytest.mark.parametrize("edit", [lambda agent: None, join_blocks, truncate, mask, set_aside_and_put_back])
@pytest.mark.parametrize("recall", [None, add_block, prefix_text, replace_message, add_messages])
def test_no_context_is_stored_however_it_is_added_and_edited(session, recall, edit):
    class Own(FixedSessionManager):
        def retrieve_customer_context(self, event):
            if event.message["role"] == "user":
                recall(event.agent.messages)

    remember(session, SECRET)
    agent = recalling(session, Own if recall else FixedSessionManager)
    agent("one")
    assert SECRET in repr(agent.model.sent)
    edit(agent)
    agent("two")
    assert "illness" not in session.stored()
    assert [word.strip() for word in session.restored() if word != "noted"] == ["one", "ok", "two", "ok"]


def test_context_that_an_override_adds_to_one_message_again_is_not_stored(session):
    class Own(FixedSessionManager):
        def retrieve_customer_context(self, event):
            event.agent.messages[0]["content"].insert(0, {"text": SECRET})

    agent = recalling(session, Own)
    agent("one"), agent("two")
    assert "illness" not in session.stored() and session.restored() == ["one", "ok", "two", "ok"]


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda prompt: text(" ".join(words([prompt]))),
        lambda prompt: prompt | {"content": [{"guardContent": {"text": {"text": each}}} for each in words([prompt])]},
    ],
)
def test_context_is_not_stored_after_a_hook_has_rebuilt_the_prompt(session, rebuild):
    def hook(event):
        event.agent.messages[-1] = rebuild(event.agent.messages[-1])

    remember(session, SECRET)
    agent = recalling(session)
    agent.hooks.add_callback(hooks.BeforeModelCallEvent, hook)
    agent("one"), agent("two")
    assert repr([message["content"] for message in agent.messages]).count(SECRET) == 1
    assert "illness" not in session.stored() and "one" in repr(session.agent().messages)


def test_an_apps_edit_of_a_prompt_with_context_is_stored_without_it(session):
    remember(session, SECRET)
    agent = recalling(session)
    agent.hooks.add_callback(hooks.MessageAddedEvent, lambda event: event.message["content"].append({"text": "signed"}))
    agent("one")
    assert session.restored() == ["one", "signed", "ok", "signed"] and "illness" not in session.stored()


@pytest.mark.parametrize("as_prompt", [lambda message: [message], lambda message: message["content"]])
def test_a_prompt_that_is_sent_again_is_stored_without_its_context(session, as_prompt):
    remember(session, SECRET)
    agent = recalling(session)
    agent("one")
    prompt, agent.messages = as_prompt(agent.messages[0]), []
    agent(prompt)
    assert session.restored() == ["one", "ok"] and "illness" not in session.stored()


def test_a_snapshot_takes_no_context_into_another_session(session):
    remember(session, SECRET)
    source, fork = recalling(session), session.agent(session.manager(session_id="fork"))
    source("one")
    fork.load_snapshot(source.take_snapshot(preset="session"))
    fork("two")
    assert session.restored(session.manager(session_id="fork"))[0] == "one" and "illness" not in session.stored()


def test_a_prompt_that_quotes_the_context_is_the_users_own(session):
    remember(session, SECRET)
    quote = f"Why <user_context>{SECRET}</user_context>?"
    recalling(session)(quote)
    assert session.restored() == [quote, "ok"]


def test_recall_works_for_anything_that_has_messages(session):
    remember(session, "Likes tea.")
    stand_in = SimpleNamespace(messages=[text("hello")])
    session.manager(retrieval_config=RETRIEVAL).retrieve_customer_context(SimpleNamespace(agent=stand_in))
    assert words(stand_in.messages) == ["<user_context>Likes tea.</user_context>", "hello"]
