"""Wrappers with hooks of their own, and custom converters, get what upstream's manager gives them."""

from copy import deepcopy
from dataclasses import replace

import pytest
from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from manager.conftest import RETRIEVAL, is_valid, text, words
from strands import hooks
from strands.agent.conversation_manager import SummarizingConversationManager

from agentcore_repro import FixedSessionManager

MANAGERS = {"theirs": AgentCoreMemorySessionManager, "ours": FixedSessionManager}


class Wrapper:
    """Masks and withholds what it appends, and cuts each restored history."""

    def __init__(self, inner, skipped, syncs_first):
        self.inner, self.skipped, self.syncs_first, self.session_id = inner, skipped, syncs_first, inner.session_id
        self.sync_agent = inner.sync_agent  # Strands calls it after an overflow

    def register_hooks(self, registry):
        registry.add_callback(hooks.AgentInitializedEvent, self.restore)
        for callback in [self.sync, self.append] if self.syncs_first else [self.append, self.sync]:
            registry.add_callback(hooks.MessageAddedEvent, callback)
        registry.add_callback(hooks.AfterInvocationEvent, self.sync)

    def restore(self, event):
        self.inner.initialize(event.agent)
        del event.agent.messages[: self.skipped]

    def sync(self, event):
        self.inner.sync_agent(event.agent)

    def append(self, event):
        (said,) = words([event.message])
        if "private" not in said:
            self.inner.append_message(text(said.replace("VISA", "####"), event.message["role"]), event.agent)


@pytest.mark.parametrize("syncs_first", [False, True])
@pytest.mark.parametrize(("skipped", "window"), [(0, 40), (2, 40), (0, 4), (2, 4)])
def test_a_wrapper_owns_what_is_stored_and_the_window(session, skipped, window, syncs_first):
    sent = {name: [] for name in MANAGERS}
    for name, cls in MANAGERS.items():
        for turn, prompt in enumerate(["a", "b", "c VISA", "d", "e", "private", "f"]):
            wrapper = Wrapper(session.manager(cls, session_id=name), skipped * (turn > 1), syncs_first)
            agent = session.agent(wrapper, window)
            session.say(agent, prompt, reply=prompt.upper() if prompt != "private" else prompt)
            sent[name].append(words(agent.model.sent[0]))
    assert sent["ours"] == sent["theirs"]
    assert "VISA" not in session.stored() and "private" not in session.stored()


def test_a_wrappers_summary_is_restored_and_can_be_erased(session):
    def build():
        wrapper = Wrapper(session.manager(), 0, syncs_first=False)
        return session.agent(wrapper, conversation_manager=SummarizingConversationManager(0.5, 2))

    agent, admin = build(), session.manager()
    agent("a"), agent("b"), agent("c")
    session.say(agent, "too much", overflow=True)
    assert words(build().messages) == words(agent.messages) and "a summary" in session.stored()
    summary = admin.list_messages("session", "default", include_copies=True)[-1]
    admin.update_message("session", "default", replace(summary, redact_message=text("[gone]")))
    assert words(build().messages)[0] == "[gone]" and "a summary" not in session.stored()


def test_a_converter_may_leave_out_all_messages_as_it_reads(session):
    class Forgetful(AgentCoreMemoryConverter):
        @staticmethod
        def events_to_messages(events):
            return []

    session.agent(session.manager(converter=Forgetful))("hello")
    assert session.restored(session.manager(converter=Forgetful)) == []


def converter_of(change, seen):
    class Converter(AgentCoreMemoryConverter):
        @staticmethod
        def message_to_payload(stored):
            seen.append(deepcopy(stored.message["content"]))
            message = change(deepcopy(stored.message))
            return AgentCoreMemoryConverter.message_to_payload(replace(stored, message=message)) if message else []

    return Converter


def without_tools(message):
    return message if all("text" in block for block in message["content"]) else None


def without_results(message):
    return None if "toolResult" in message["content"][0] else message


def masked(message):
    for block in message["content"]:
        block.get("toolResult", {}).update(content=[{"text": "hidden"}])
    return message


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("change", [without_tools, without_results, masked])
def test_a_converter_sees_each_message_once_and_what_it_leaves_out_stays_out(session, change, batch_size):
    session.fake.add_record("Likes tea.", "/facts/")
    seen = []
    settings = {"converter": converter_of(change, seen), "batch_size": batch_size, "retrieval_config": RETRIEVAL}
    agent = session.agent(session.manager(**settings))
    session.say(agent, "one", tools=("json",))
    session.say(agent, "two")
    assert seen == [[{"text": "one"}], *(message["content"] for message in agent.messages[1:])]
    restored = session.agent(session.manager(**settings)).messages
    assert words(restored) == ["one", "ok", "two", "ok"] and is_valid(restored)
    assert "result of" not in session.stored()


def test_a_converter_may_leave_out_metadata(session):
    converter = converter_of(lambda message: {"role": message["role"], "content": message["content"]}, [])
    first = text("hello") | {"metadata": {"custom": {"email": "ann@example.com", "pinned": True}}}
    session.agent(session.manager(converter=converter), messages=[first])
    assert "example.com" not in session.stored()
    assert session.agent(session.manager(converter=converter)).messages[0]["metadata"] == {"custom": {"pinned": True}}
