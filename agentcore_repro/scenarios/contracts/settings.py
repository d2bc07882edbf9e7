"""The constructor's arguments, and the settings that no scenario has."""

import asyncio
import json
import threading
from codecs import encode
from typing import Any

import boto3
from botocore.config import Config
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType

from .. import agents, managers
from .app import App, message, words


class _OwnSession(boto3.Session):
    """Makes its own clients, and notes each call of AgentCore with its client's config and its thread."""

    def __init__(self, region: str) -> None:
        super().__init__("own", "own", region_name=region)
        self.calls: list[tuple[Config, threading.Thread]] = []
        for service in ("bedrock-agentcore", "bedrock-agentcore-control"):
            self.events.register(f"before-call.{service}", self._note)

    def client(self, *arguments: Any, **keywords: Any) -> Any:
        """A stage shares its clients between all other sessions."""
        return self._session.create_client(*arguments, **keywords)

    def _note(self, context: dict[str, Any], **_: Any) -> None:
        self.calls.append((context["client_config"], threading.current_thread()))


def region_and_session_are_used(app: App) -> None:
    for given, expected in (("eu-west-1", "eu-west-1"), (None, "ap-south-1")):
        session, before = _OwnSession("ap-south-1"), len(app.fake.requests)
        manager = app.manager(options={"region_name": given, "boto_session": session})
        app.say(app.agent(manager), "one.")
        manager.memory_client.list_memories()
        app.expect("requests through the given session", len(session.calls), len(app.fake.requests) - before)
        app.expect("their regions", {config.region_name for config, _ in session.calls}, {expected})
        app.expect("the memory client's region", manager.memory_client.region_name, expected)
    manager = app.manager(options={"region_name": "eu-west-1", "boto_session": None})
    app.say(app.agent(manager), "two.")
    app.expect("the region without a session", manager.memory_client.region_name, "eu-west-1")


def client_config_is_used(app: App) -> None:
    for given in (None, Config(read_timeout=7), Config(read_timeout=7, user_agent_extra="my-app")):
        session = _OwnSession(app.stage.region)
        manager = app.manager(options={"boto_session": session, "boto_client_config": given})
        app.say(app.agent(manager), "one.")
        manager.memory_client.list_memories()
        app.expect("read timeouts", {config.read_timeout for config, _ in session.calls}, {7 if given else 60})
        wanted = {"strands-agents", *filter(None, [given and given.user_agent_extra])}
        for config, _ in (session.calls[0], session.calls[-1]):
            found = set((config.user_agent_extra or "").split())
            app.expect("the user agent lacks, or has None", wanted - found | {"None"} & found, set())


def async_mode_keeps_requests_off_the_loop(app: App) -> None:
    session = _OwnSession(app.stage.region)
    retrieval = {"/facts/": managers.config_class("RetrievalConfig")()}
    agent = app.agent(app.manager(async_mode=True, retrieval_config=retrieval, options={"boto_session": session}))

    async def turn() -> threading.Thread:
        await agent.invoke_async("one.")
        return threading.current_thread()

    agent.state.set("plan", "gold")
    loop = agents.in_own_thread(asyncio.run, turn())
    app.expect("requests on the event loop", sum(thread is loop for _, thread in session.calls), 0)


def persistence_none_only_reads(app: App) -> None:
    app.fake.add_record("Likes tea.", "/facts/")
    first = app.manager(batch_size=1)
    app.say(app.agent(first), "one.", tools=("remember",))
    app.close(first)
    event_id = app.events_with("one.")[0]["eventId"]
    before, retrieval = app.fake.events(), {"/facts/": managers.config_class("RetrievalConfig")()}
    for session_id in ("new", app.session_id):
        manager = app.manager(persistence_mode="NONE", retrieval_config=retrieval, session_id=session_id)
        agent = app.agent(manager)
        agent.state.set("plan", "gold")
        app.say(agent, "two.")
        app.say(agent, "secret.", redact=True)
        manager.update_message(session_id, "default", message("changed.", message_id=event_id))
        app.expect("create_message gave", app.write(manager, "three."), {})
        app.expect("messages pending", manager.pending_message_count() + manager.pending_agent_state_count(), 0)
        app.expect("a flush gave", manager._flush_messages(), [])
        manager.close()
    app.expect("the model got the history", words(agent.model.sent[0])[:1], ["one."])
    app.expect("the model got the record", "Likes tea." in repr(agent.model.sent), True)
    app.expect("the state was restored", "remembered" in agent.state.get(), True)
    app.expect("the events are unchanged", app.fake.events() == before, True)


def persistence_none_leaves_the_oldest_format(app: App) -> None:
    conversation = app.agent(app.manager(persistence_mode="NONE")).conversation_manager.get_state()
    saved = {
        f"session_{app.session_id}": Session(app.session_id, SessionType.AGENT).to_dict(),
        "agent_default": SessionAgent("default", {"plan": "gold"}, conversation).to_dict(),
    }
    for actor, data in saved.items():
        app.stage.create_event(actorId=actor, payload=[{"blob": json.dumps(data)}], eventTimestamp=app.fake.clock.now())
    before = app.fake.events()
    app.expect("the state", app.agent(app.manager(persistence_mode="NONE")).state.get(), {"plan": "gold"})
    app.expect("the events are unchanged", app.fake.events() == before, True)


def an_empty_event_of_the_oldest_format_is_passed_over(app: App) -> None:
    for actor in (f"session_{app.session_id}", "agent_default"):
        app.stage.create_event(actorId=actor, payload=[], eventTimestamp=app.fake.clock.now())
    app.say(app.agent(), "one.")
    app.expect("words restored", app.restored(), ["one.", "ok"])


def filter_keeps_text_beside_tools(app: App) -> None:
    manager = app.manager()
    app.say(app.agent(manager), "one.", tools=("lookup",), thinks=True)
    app.close(manager)
    restored = app.agent(app.manager(filter_restored_tool_context=True)).messages
    app.expect("words restored", words(restored), ["one.", "one moment, turn1", "ok"])
    app.expect("a tool block is restored", "toolUse" in repr(restored), False)
    readers = [app.manager(filter_restored_tool_context=filters) for filters in (True, False)]
    filtered, whole = (each.list_messages(app.session_id, "default") for each in readers)
    app.expect("an empty message is listed", any(not each.message["content"] for each in filtered), False)
    app.expect("the first message's times", *[(each[0].created_at, each[0].updated_at) for each in (filtered, whole)])


class _Rot13:
    """A converter that hides the text, and takes anything over 1,000 characters for too long."""

    @staticmethod
    def message_to_payload(stored: SessionMessage) -> list[tuple[str, str]]:
        return [(encode(json.dumps(stored.to_message()), "rot13"), stored.message["role"])]

    @staticmethod
    def events_to_messages(events: list[dict[str, Any]]) -> list[SessionMessage]:
        items = [item for event in reversed(events) for item in event["payload"]]
        blobs = [
            json.loads(item["blob"]) if "blob" in item else [item["conversational"]["content"]["text"]]
            for item in items
        ]
        return [SessionMessage(json.loads(encode(blob[0], "rot13")), 0) for blob in blobs if isinstance(blob, list)]

    @staticmethod
    def exceeds_conversational_limit(item: tuple[str, str]) -> bool:
        return len(item[0]) > 1000


def own_converter_is_used(app: App) -> None:
    manager, long = app.manager(options={"converter": _Rot13}), "lengthy " * 200
    agent = app.agent(manager)
    app.say(agent, "private.")
    app.say(agent, long)
    app.close(manager)
    app.expect("text is stored in the clear", app.is_stored("private."), False)
    kinds = [
        kind
        for event in app.events_with("yratgul")
        for item in event["payload"]
        if "yratgul" in repr(item)
        for kind in item
    ]
    app.expect("the item for what the converter calls too long", kinds, ["blob"])
    app.expect(
        "words restored", app.restored(app.manager(options={"converter": _Rot13})), ["private.", "ok", long, "ok"]
    )
