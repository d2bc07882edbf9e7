"""What apps' subclasses override works as it does on upstream's manager."""

import json

import pytest
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from manager.conftest import RETRIEVAL, text, words
from strands import hooks
from strands.session import RepositorySessionManager
from strands.types.session import SessionMessage

from agentcore_repro import FixedSessionManager
from agentcore_repro.fake import Latency
from agentcore_repro.scenarios import Remember, Restart, Say, Scenario, check
from agentcore_repro.scenarios.steps import SUBCLASSES


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("subclass", SUBCLASSES)
def test_overrides_may_copy_encrypt_and_change_threads(subclass, batch_size):
    steps = [Remember("Likes tea."), Say(tools=("remember",)), Say(redact=True), Restart(), Say(edit="insert"), Say()]
    check(Scenario(steps, batch_size, window=8, subclass=subclass), "fixed")


def test_a_summary_is_known_again_although_an_override_copied_it():
    steps = [Say(overflow=True), Restart(), Say(overflow=True)]
    check(Scenario(steps, summarize=True, preload=("hi!", "yo!"), subclass="copies"), "fixed")


def test_an_override_sees_no_write_but_its_own(session):
    seen = []

    class Tracing(FixedSessionManager):
        def create_message(self, session_id, agent_id, session_message):
            def record(params, **_):
                writes.append(params["payload"])

            writes, client_hooks = [], self.memory_client.gmdp_client.meta.events
            client_hooks.register("before-parameter-build.*.CreateEvent", record)
            event = super().create_message(session_id, agent_id, session_message)
            client_hooks.unregister("before-parameter-build.*.CreateEvent", record)
            stored = [each["payload"] for each in session.fake.events() if each["eventId"] == event["eventId"]]
            seen.append(writes == stored)
            return event

    session.fake.inject(Latency(0.01, "CreateEvent"))
    session.say(session.agent(session.manager(Tracing), window=2), "go", tools=("remember", "remember"))
    assert seen == [True] * 6


def test_a_subclass_that_cuts_each_restored_history_cuts_it_once(session):
    class SkipsTheGreeting(FixedSessionManager):
        def initialize(self, agent, **kwargs):
            super().initialize(agent, **kwargs)
            del agent.messages[:2]

    for prompt in ("greeting", "a", "b", "c"):
        agent = session.agent(session.manager(SkipsTheGreeting))
        agent(prompt)
    assert words(agent.messages)[::2] == ["a", "b", "c"]


def test_an_override_finds_the_context_in_the_prompts_own_list(session):
    found = []

    class Watching(FixedSessionManager):
        def retrieve_customer_context(self, event):
            blocks = event.message["content"]
            super().retrieve_customer_context(event)
            found.append(repr(blocks))

    session.fake.add_record("Likes tea.", "/facts/")
    session.agent(session.manager(Watching, retrieval_config=RETRIEVAL))("hello")
    assert "Likes tea." in found[0]


@pytest.mark.parametrize("async_mode", [False, True])
def test_overrides_are_called(session, async_mode):
    calls = []

    def spy(name):
        def method(self, *arguments, **keywords):
            result = getattr(FixedSessionManager, name)(self, *arguments, **keywords)
            calls.append((name, result))
            return result

        return method

    names = ["register_hooks", "initialize", "list_messages", "append_message", "create_message"]
    names.append("retrieve_customer_context")
    session.agent()("one")
    session.agent(
        session.manager(type("Spy", (FixedSessionManager,), {n: spy(n) for n in names}), async_mode=async_mode)
    )("two")
    assert {name for name, _ in calls} == set(names)
    assert all(result["eventId"] for name, result in calls if name == "create_message")
    assert session.restored() == ["one", "ok", "two", "ok"]


def test_the_window_holds_when_a_subclass_skips_and_copies(session):
    class Choosy(FixedSessionManager):
        def append_message(self, message, agent, **kwargs):
            if "skip" not in repr(message):
                super().append_message(json.loads(json.dumps(message).replace("VISA", "####")), agent)

    agent = session.agent(session.manager(Choosy), window=4)
    session.say(agent, "skip", reply="skip")
    for prompt in ("one", "card VISA"):
        agent(prompt)
    session.say(agent, "secret", redact=True)
    assert session.restored() == ["card ####", "ok", "[redacted]", "ok"]
    assert "VISA" not in session.stored() and "secret" not in session.stored()


def test_the_window_holds_when_a_subclass_lists_fewer(session):
    class Recent(FixedSessionManager):
        def list_messages(self, *arguments, **keywords):
            return super().list_messages(*arguments, **keywords)[-2:]

    for prompt in ("one", "two", "three", "four"):
        agent = session.agent(session.manager(Recent), window=2)
        agent(prompt)
    assert session.restored() == ["four", "ok"]


def test_context_that_an_override_adds_is_never_stored(session):
    class Own(FixedSessionManager):
        def retrieve_customer_context(self, event):
            if event.message["role"] == "user":
                event.agent.messages[-1]["content"].insert(0, {"text": "own context"})

    agent = session.agent(session.manager(Own))
    agent("one"), agent("two")
    assert words(agent.messages) == ["own context", "one", "ok", "own context", "two", "ok"]
    assert session.restored() == ["one", "ok", "two", "ok"] and "own context" not in session.stored()


def test_an_override_may_register_only_strands_hooks(session):
    class Plain(FixedSessionManager):
        def register_hooks(self, registry, **kwargs):
            RepositorySessionManager.register_hooks(self, registry)
            registry.add_callback(hooks.MessageAddedEvent, self.retrieve_customer_context)

    session.fake.add_record("Likes tea.", "/facts/")
    manager = session.manager(Plain, retrieval_config=RETRIEVAL)
    agent = session.agent(manager)
    agent("hello")
    assert "Likes tea." in repr(agent.model.sent) and "Likes tea." not in session.stored()
    assert session.restored() == session.said() == ["hello", "ok"]


def test_an_override_may_use_strands_own_initialize(session):
    class Inherited(FixedSessionManager):
        def initialize(self, agent, **kwargs):
            RepositorySessionManager.initialize(self, agent)

    for prompt in ("one", "two", "three", "four"):
        session.agent(session.manager(Inherited), window=4)(prompt)
    assert session.restored() == ["three", "ok", "four", "ok"]


def test_an_override_may_call_create_message_itself(session):
    class Tagging(FixedSessionManager):
        def append_message(self, message, agent, **kwargs):
            stored = SessionMessage.from_message(message, 0)
            assert self.create_message(self.session_id, agent.agent_id, stored, metadata={"k": "v"})["eventId"]

    agent = session.agent(session.manager(Tagging), window=4)
    agent("one"), agent("two")
    session.say(agent, "secret", redact=True)
    assert session.restored() == ["two", "ok", "[redacted]", "ok"] and "secret" not in session.stored()


def test_a_replacement_passes_through_an_override_that_masks(session):
    class Masking(FixedSessionManager):
        def create_message(self, session_id, agent_id, stored, **kwargs):
            masked = json.loads(json.dumps(stored.message).replace("VISA", "####"))
            return super().create_message(session_id, agent_id, SessionMessage(masked, 0))

    manager = session.manager(Masking)
    agent = session.agent(manager)
    agent("secret")
    manager.redact_latest_message(text("only my VISA"), agent)
    assert session.restored() == ["only my ####", "ok"]


def test_a_history_that_an_override_rebuilds_loses_nothing(session):
    class TextOnly(FixedSessionManager):
        def initialize(self, agent, **kwargs):
            super().initialize(agent)
            agent.messages = [
                {"role": m["role"], "content": m["content"]} for m in agent.messages if "text" in m["content"][0]
            ]

    for prompt in "abc":
        with session.manager(TextOnly) as manager:
            session.say(session.agent(manager), prompt, tools=("lookup",))
    assert session.restored() == ["a", "ok", "b", "ok", "c", "ok"]


def test_a_subclass_has_all_private_names_to_itself_but_one(session):
    """Any other that the manager has is upstream's too, so a subclass of upstream's does not use it by chance."""
    names = []
    for cls in (FixedSessionManager, AgentCoreMemorySessionManager):
        with session.manager(cls) as manager:
            session.say(session.agent(manager), "go", tools=("remember",))
        names.append({name for name in dir(manager) if name.startswith("_") and not name.startswith("__")})
    assert names[0] - names[1] == {"_manager_context"}


def test_close_does_not_rely_on_a_subclasss_own_flush(session):
    class Own(FixedSessionManager):
        def flush(self):
            pass

    with session.manager(Own, batch_size=10) as manager:
        agent = session.agent(manager)
        agent.tool.lookup(id="direct")
    assert len(session.agent().messages) == 4
