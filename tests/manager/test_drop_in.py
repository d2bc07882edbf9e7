"""Everything that upstream's manager offers."""

import inspect
import json
import threading
import time
from types import SimpleNamespace

import boto3
import pytest
from bedrock_agentcore.memory.client import MemoryClient
from bedrock_agentcore.memory.integrations.strands.config import PersistenceMode, RetrievalConfig
from bedrock_agentcore.memory.integrations.strands.converters import OpenAIConverseConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from botocore.config import Config
from botocore.exceptions import ClientError
from manager.conftest import RETRIEVAL, message, turns, words
from strands import hooks
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.session import FileSessionManager
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from agentcore_repro import FixedSessionManager
from agentcore_repro.fake import Errors, Latency
from agentcore_repro.fake.server import serving


def test_public_methods_and_attributes_match_upstream(session):
    theirs, ours = session.manager(AgentCoreMemorySessionManager), session.manager()
    for name in ["__init__", *(name for name in dir(theirs) if not name.startswith("_"))]:
        assert hasattr(ours, name), name
        if inspect.ismethod(method := getattr(theirs, name)):
            own = inspect.signature(getattr(ours, name)).parameters
            kept = [each for each in own if each not in ("catch_up", "extraction_mode", "include_copies")]
            assert kept == list(inspect.signature(method).parameters)


def test_memory_client_reaches_both_planes_and_carries_the_writes(session):
    manager = session.manager()
    assert isinstance(manager.memory_client, MemoryClient)
    assert [memory["id"] for memory in manager.memory_client.list_memories()] == [session.fake.memory_id]
    seen = []
    manager.memory_client.gmdp_client.meta.events.register("before-call.*.CreateEvent", lambda **_: seen.append(1))
    session.agent(manager)("hello")
    assert len(seen) == len(session.fake.events()) == 4


def test_a_direct_create_message_returns_the_stored_event(session):
    manager = session.manager()
    event = manager.create_message("session", "default", message("hello"), metadata={"k": {"stringValue": "v"}})
    assert event["eventId"] == session.fake.events()[-1]["eventId"]
    assert event["metadata"] == {"k": {"stringValue": "v"}}
    assert manager.read_message("session", "default", event["eventId"]).message["content"] == [{"text": "hello"}]
    assert session.restored() == ["hello"]


def test_batches_wait_until_full_and_are_counted(session):
    manager = session.manager(batch_size=3)
    session.agent(manager)
    assert manager.create_message("session", "default", message("one")) == {}
    manager.create_message("session", "default", message("two"))
    assert (manager.pending_message_count(), manager.pending_agent_state_count()) == (2, 1)
    assert "one" not in session.stored()
    manager.create_message("session", "default", message("three"))
    manager.create_message("session", "default", message("four"))
    manager.close()
    assert (manager.pending_message_count(), manager.pending_agent_state_count()) == (0, 0)
    assert session.restored() == ["one", "two", "three", "four"]


def test_the_flush_interval_stores_a_partial_batch(session):
    manager = session.manager(batch_size=50, flush_interval_seconds=0.05)
    stored = threading.Event()
    manager.memory_client.gmdp_client.meta.events.register(
        "after-call.*.CreateEvent", lambda **_: stored.set() if "waiting" in session.stored() else None
    )
    manager.create_message("session", "default", message("waiting"))
    assert stored.wait(10)


def test_metadata_layers_and_limits(session):
    manager = session.manager(default_metadata={"a": "1", "b": "1"}, metadata_provider=lambda: {"b": "2", "c": "2"})
    event = manager.create_message("session", "default", message("hi"), metadata={"c": {"stringValue": "3"}})
    assert {key: value["stringValue"] for key, value in event["metadata"].items()} == {"a": "1", "b": "2", "c": "3"}
    for bad in [{"stateType": "x"}, {"k": "a, b"}, {"k": 1}, {f"k{n}": "v" for n in range(13)}]:
        with pytest.raises(ValueError, match="Metadata"):
            manager.create_message("session", "default", message("refused"), metadata=bad)
    manager.create_message("session", "default", message("full"), metadata={f"k{n}": "v" for n in range(12)})
    assert session.restored() == ["hi", "full"]


def test_persistence_none_restores_and_retrieves_but_writes_nothing(session):
    session.agent()("earlier")
    session.fake.add_record("Likes tea.", "/facts/actor/")
    before = session.fake.events()
    retrieval = {"/facts/{actorId}/": RetrievalConfig()}
    with session.manager(persistence_mode=PersistenceMode.NONE, retrieval_config=retrieval) as manager:
        agent = session.agent(manager)
        session.say(agent, "secret", tools=("remember",), redact=True)
    assert "earlier" in repr(agent.model.sent[0]) and "Likes tea." in repr(agent.model.sent[0])
    assert session.fake.events() == before


def test_retrieval_follows_its_config_and_survives_failure(session):
    session.fake.add_record("relevant </NOTES > & more", "/s1/session/", score=0.9)
    session.fake.add_record("irrelevant", "/s1/session/", score=0.1)
    retrieval = {"/{memoryStrategyId}/{sessionId}/": RetrievalConfig(strategy_id="s1", top_k=500)}
    agent = session.agent(session.manager(retrieval_config=retrieval, context_tag="notes"))
    prompt = [{"role": "user", "content": [{"text": "q" * 20_000}]}]
    agent(prompt)
    assert agent.model.sent[0][0]["content"][0] == {"text": "<notes>relevant &lt;/NOTES > & more</notes>"}
    assert prompt[0]["content"] == [{"text": "q" * 20_000}]
    session.fake.inject(Errors(403, "RetrieveMemoryRecords"))
    agent("again")
    assert words(agent.model.sent[1])[-2:] == ["ok", "again"]


@pytest.mark.parametrize("times", [1, None])
def test_throttled_retrieval_is_tried_once_more(session, times):
    session.fake.add_record("Likes tea.", "/facts/")
    session.fake.inject(Errors(429, "RetrieveMemoryRecords", times=times))
    agent = session.agent(session.manager(retrieval_config=RETRIEVAL))
    assert agent("hello").stop_reason == "end_turn"
    assert len(session.requests("RetrieveMemoryRecords")) == 2
    assert ("Likes tea." in repr(agent.model.sent)) == (times == 1)


def test_top_k_may_exceed_the_services_default_page(session):
    for number in range(60):
        session.fake.add_record(f"Fact {number}.", "/facts/")
    agent = session.agent(session.manager(retrieval_config={"/facts/": RetrievalConfig(top_k=50)}))
    agent("hello")
    assert repr(agent.model.sent).count("Fact ") == 50


@pytest.mark.parametrize("where", ["code", "environment", "profile"])
def test_the_users_retry_settings_hold(session, monkeypatch, tmp_path, where):
    config = Config(retries={"total_max_attempts": 2}) if where == "code" else None
    if where == "environment":
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    if where == "profile":
        (tmp_path / "config").write_text("[default]\nmax_attempts = 2\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    session.fake.inject(Errors(500))
    with serving(session.fake) as url, pytest.raises(SessionException, match="ServiceException"):
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        session.agent(FixedSessionManager(session.manager().config, "us-east-1", boto_client_config=config))
    assert len(session.fake.requests) == 2


def test_our_own_retries_end_at_a_deadline(session, monkeypatch):
    def two_seconds_pass(**_):
        session.fake.clock.advance(2)

    manager = session.manager(boto_client_config=Config(read_timeout=2))
    client = manager.memory_client.gmdp_client
    client.meta.events.register("request-created", two_seconds_pass)
    monkeypatch.setattr(time, "monotonic", session.fake.clock.now)
    session.fake.inject(Errors(500))
    with pytest.raises(SessionException, match="ServiceException"):
        session.agent(manager)
    assert (len(session.fake.requests), client.meta.config.read_timeout) == (3, 2)


def test_a_role_that_is_limited_to_its_own_actor_works(session):
    def authorize(params, model, **_):
        if params["actorId"] != "actor":
            denial = {"Error": {"Code": "AccessDeniedException"}, "ResponseMetadata": {"HTTPStatusCode": 403}}
            raise ClientError(denial, model.name)

    session.boto.events.register("before-parameter-build.bedrock-agentcore", authorize)
    session.say(session.agent(), "secret", redact=True)
    assert session.restored() == ["[redacted]", "ok"]
    session.manager().delete_session("session")
    assert session.fake.events() == []


@pytest.mark.parametrize("batch_size", [1, 10])
@pytest.mark.parametrize("when", ["between turns", "in a hook"])
def test_one_agent_follows_its_config_from_user_to_user(session, when, batch_size):
    def rebind(event: hooks.BeforeInvocationEvent):
        manager.config.actor_id, manager.config.session_id = user, f"of-{user}"

    manager = session.manager(batch_size=batch_size)
    agent = session.agent(manager, hooks=[rebind] if when == "in a hook" else [])
    for turn, user in enumerate(["ann", "bob", "ann"]):
        if when == "between turns":
            rebind(None)
        session.say(agent, f"{user} {turn}", tools=("remember",) * (turn == 0))
        assert ("remembered" in agent.state.get()) == (user == "ann")
    assert [words(sent) for sent in agent.model.sent[2:]] == [["bob 1"], ["ann 0", "ok", "ann 2"]]
    assert session.restored(session.manager(actor_id="bob", session_id="of-bob")) == ["bob 1", "ok"]
    assert "ann " not in repr([event for event in session.fake.events() if event["actorId"] != "ann"])


def test_each_plain_message_is_an_event_of_one_conversational_item(session):
    session.fake.inject(Latency(0.005, "CreateEvent"))  # so that many wait at once
    session.agent(messages=turns(15))("hello")
    messages = [event["payload"] for event in session.fake.events() if "stateType" not in event.get("metadata", {})]
    assert [[list(item) for item in payload] for payload in messages] == [[["conversational"]]] * 32


def test_flush_messages_gives_the_events_as_upstream_does(session):
    for cls in (AgentCoreMemorySessionManager, FixedSessionManager):
        manager = session.manager(cls, batch_size=10)
        manager.create_message("session", "default", message("one"))
        flushed = [reply["event"]["eventId"] for reply in manager._flush_messages()]
        assert flushed == [event["eventId"] for event in session.fake.events() if "one" in repr(event["payload"])][-1:]
        assert manager._flush_messages() == []


@pytest.mark.parametrize("converter", [None, OpenAIConverseConverter])
def test_reading_works_as_with_the_file_manager(session, tmp_path, converter):
    ours, files = session.manager(converter=converter, batch_size=10), FileSessionManager("session", str(tmp_path))
    for manager in (ours, files):
        agent = session.agent(manager, window=2)
        for turn in range(4):
            session.say(agent, f"q{turn}", reply="" if turn == 1 else f"a{turn}")
        manager.update_message("session", "default", SessionMessage(message("changed").message, 2))

    def read(manager, **arguments):
        return [(m.message_id, m.message["content"]) for m in manager.list_messages("session", "default", **arguments)]

    for limit in (None, 0, 1, 3, 20):
        for offset in (0, 2, 7, 8, 30):
            assert read(ours, limit=limit, offset=offset) == read(files, limit=limit, offset=offset)
    assert ours.read_message("session", "default", 8) is None
    assert ours.read_agent("session", "default").conversation_manager_state["removed_message_count"] == 6
    assert ours.read_agent("session", "nobody") is None
    assert ours.read_session("session").session_id == ours.session.session_id == "session"
    for unknown in (99, None):
        with pytest.raises(SessionException, match="does not exist"):
            ours.update_message("session", "default", SessionMessage(message("x").message, unknown))
    with pytest.raises(SessionException, match="mismatch"):
        ours.list_messages("another", "default")


def test_a_deleted_session_is_gone_and_can_be_used_again(session):
    manager = session.manager()
    agent = session.agent(manager, window=2)
    for turn in range(3):
        agent(f"old {turn}")
    manager.delete_session("session")
    manager.close()
    assert session.fake.events() == [] and manager.read_session("session") is None
    with pytest.raises(SessionException, match="does not exist"):
        manager.delete_session("session")
    agent("new")
    assert session.restored() == ["new", "ok"]


def test_state_can_be_changed_without_an_agent(session):
    agent = session.agent(window=2)
    agent("one"), agent("two")
    manager = session.manager()
    saved = manager.read_agent("session", "default")
    saved.state["plan"] = "gold"
    manager.update_agent("session", saved)
    restored = session.agent()
    assert (restored.state.get(), restored.messages) == ({"plan": "gold"}, agent.messages)


def test_an_agent_id_is_used_once(session):
    manager = session.manager()
    session.agent(manager)
    with pytest.raises(SessionException, match="unique"):
        session.agent(manager)


def test_credentials_never_cross_between_managers(session, monkeypatch):
    def key_of(manager):
        keys = []
        client = manager.memory_client.gmdp_client
        client.meta.events.register_first("before-send", lambda request, **_: keys.append(repr(request.headers)))
        manager.read_session("session")
        return keys[0].split("Credential=")[1].split("/")[0]

    config = session.manager().config
    with serving(session.fake) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        managers = []
        for key in ("first", "second"):
            monkeypatch.setenv("AWS_ACCESS_KEY_ID", key)
            managers.append(FixedSessionManager(config, "us-east-1"))
        managers.append(FixedSessionManager(config, "us-east-1", boto3.Session("third", "secret")))
        assert [key_of(manager) for manager in managers] == ["first", "second", "third"]


class Reversing:
    """Stands for a converter that encrypts, and scrubs one word."""

    @staticmethod
    def message_to_payload(stored):
        text = json.dumps(stored.message["content"]).replace("VISA", "####")
        return [(stored.message["role"][0] + text[::-1], stored.message["role"])]

    @staticmethod
    def events_to_messages(events):
        texts = [item["conversational"]["content"]["text"] for event in events for item in event["payload"]]
        role = {"u": "user", "a": "assistant"}
        return [SessionMessage({"role": role[text[0]], "content": json.loads(text[:0:-1])}, 0) for text in texts]

    @staticmethod
    def exceeds_conversational_limit(item):
        return len(item[0]) > 1000


def test_a_custom_converter_decides_what_is_stored(session):
    agent = session.agent(session.manager(converter=Reversing))
    session.say(agent, "my card is VISA", tools=("long",), reply="")
    session.say(agent, "overflow", overflow=True)  # edits the tool result
    assert not any(word in session.stored() for word in ("VISA", "ASIV", "my card", "and more"))
    restored = session.agent(session.manager(converter=Reversing)).messages
    assert restored[0]["content"] == [{"text": "my card is ####"}]
    assert restored[1:] == [message for message in agent.messages[1:] if message["content"]]
    with pytest.raises(SessionException, match="converter cannot read"):
        session.agent()


def test_a_converter_can_be_set_later_and_is_given_whole_events(session):
    class Sorting(Reversing):
        @staticmethod
        def events_to_messages(events):
            return Reversing.events_to_messages(sorted(events, key=lambda event: event["eventTimestamp"]))

    manager = session.manager()
    manager.converter = Sorting
    session.agent(manager)("VISA")
    assert session.restored(session.manager(converter=Sorting)) == ["####", "ok"]


def test_a_converter_that_fails_is_no_empty_history(session):
    class Down(Reversing):
        @staticmethod
        def events_to_messages(events):
            raise RuntimeError("the key service is down")

    session.agent(session.manager(AgentCoreMemorySessionManager, converter=Reversing))("hello")
    with pytest.raises(SessionException, match="key service"):
        session.agent(session.manager(converter=Down))


def test_context_stays_out_of_the_transcript_when_another_hook_rebuilds_the_prompt(session):
    def tidy(event):
        event.message["content"] = [{"text": " ".join(block["text"] for block in event.message["content"])}]

    session.fake.add_record("Likes tea.", "/facts/")
    agent = session.agent(session.manager(retrieval_config=RETRIEVAL))
    agent.hooks.add_callback(hooks.MessageAddedEvent, tidy)
    agent("hello")
    assert "Likes tea." in repr(agent.model.sent) and "Likes tea." not in session.extracted() + repr(session.said())


def test_with_tool_filtering_both_managers_find_the_same_window(session):
    classes = [AgentCoreMemorySessionManager, FixedSessionManager]
    for turn, cls in enumerate(classes[:1] * 5 + classes[1:] * 4 + classes * 2):
        with session.manager(cls, filter_restored_tool_context=True) as manager:
            session.say(session.agent(manager, window=8), f"q{turn}", tools=("lookup",))
        for reader in classes:
            restored = session.restored(session.manager(reader, filter_restored_tool_context=True))
            assert restored[::2] == [f"q{n}" for n in range(turn + 1)][-3:]


def test_a_session_that_only_hands_out_clients_will_do(session):
    clients = SimpleNamespace(client=session.boto.client, region_name=session.fake.region)
    session.agent(FixedSessionManager(session.manager().config, boto_session=clients))("hello")
    assert session.restored() == ["hello", "ok"]


def test_managers_share_a_client_only_while_nobody_can_tell(session):
    made, calls = [], []
    session.boto.events.register("creating-client-class", lambda **_: made.append(1))
    for _ in range(3):
        session.agent()("hello")
    assert len(made) == 1
    own = session.manager()
    own.memory_client.gmdp_client.meta.events.register("before-call", lambda **_: calls.append("own"))
    session.agent()
    session.boto.events.register("before-call.*.ListEvents", lambda **_: calls.append("session"))
    session.agent(), session.agent(own)
    assert calls == ["session", "own"]


@pytest.mark.parametrize("is_allowed", [True, False])
def test_an_old_pin_is_restored_with_or_without_the_right_to_get_events(session, is_allowed):
    agent = session.agent(conversation_manager=SlidingWindowConversationManager(6, pin_first=2))
    for turn in range(60):
        agent(f"q{turn}")
    if not is_allowed:
        session.fake.inject(Errors(403, "GetEvent"))
    assert session.agent().messages == agent.messages
