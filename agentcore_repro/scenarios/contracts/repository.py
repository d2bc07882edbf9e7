"""Strands' `SessionRepository` methods, called by hand."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from strands.types.exceptions import SessionException
from strands.types.session import Session, SessionAgent, SessionMessage, SessionType

from ...fake import Errors
from .. import stored
from .app import App, message


def session_is_read_back(app: App) -> None:
    manager = app.manager()
    app.say(app.agent(manager), "one.")
    app.close(manager)
    first, second = (app.manager().read_session(app.session_id) for _ in range(2))
    app.expect("the session's id", first.session_id, app.session_id)
    app.expect("its time of creation, read again", second.created_at, first.created_at)
    session = Session("new", SessionType.AGENT)
    app.expect("create_session gave", app.manager(session_id="new").create_session(session), session)


def agent_is_read_and_updated(app: App) -> None:
    first = app.manager()
    app.say(app.agent(first), "one.")
    app.close(first)
    saved = app.manager().read_agent(app.session_id, "default")
    for plan, reads_first in (("silver", True), ("gold", False)):
        manager = app.manager()
        if reads_first:
            manager.read_agent(app.session_id, "default")
        changed = replace(saved, state={"plan": plan}, created_at="2001-01-01T00:00:00+00:00")
        manager.update_agent(app.session_id, changed)
        app.close(manager)
        found = app.manager().read_agent(app.session_id, "default")
        app.expect("state and time of creation", (found.state, found.created_at), ({"plan": plan}, saved.created_at))


def unknown_agent(app: App) -> None:
    manager = app.manager()
    app.expect("has_existing_agent before there is one", manager.has_existing_agent, False)
    app.say(app.agent(manager), "one.")
    app.expect("has_existing_agent", manager.has_existing_agent, True)
    app.expect("read_agent of an unknown agent", manager.read_agent(app.session_id, "nobody"), None)
    with app.raises("update_agent of an unknown agent", SessionException):
        manager.update_agent(app.session_id, SessionAgent("nobody", {}, {}))


def another_sessions_id_is_refused(app: App) -> None:
    for session_id in ("another", app.session_id):
        manager = app.manager(session_id=session_id)
        app.say(app.agent(manager), "one.")
        app.close(manager)
    saved, before = manager.read_agent(app.session_id, "default"), app.fake.events()
    app.expect("read_session", manager.read_session("another"), None)
    app.expect("read_agent", manager.read_agent("another", "default"), None)
    calls = {
        "create_session": [Session("another", SessionType.AGENT)],
        "create_agent": ["another", saved],
        "update_agent": ["another", saved],
        "create_message": ["another", "default", message("two.")],
        "update_message": ["another", "default", message("two.", message_id=None)],
        "list_messages": ["another", "default"],
    }
    for name, arguments in calls.items():
        with app.raises(name, SessionException):
            getattr(manager, name)(*arguments)
    app.close(manager)
    app.expect("the events are unchanged", app.fake.events() == before, True)


def messages_are_listed(app: App) -> None:
    manager, texts = app.manager(), [f"message {number}." for number in range(6)]
    for text in texts:
        app.write(manager, text)
    app.close(manager)
    app.expect("all messages", app.listed(), texts)
    app.expect("from offset 2", app.listed(offset=2), texts[2:])
    app.expect("4 from offset 2", app.listed(limit=4, offset=2), texts[2:])
    app.expect("20 from offset 1", app.listed(limit=20, offset=1), texts[1:])
    app.expect("the number for limit=2", len(app.listed(limit=2)), 2)
    app.expect("the number for limit=0", len(app.listed(limit=0)), 0)


def message_is_read_by_its_events_id(app: App) -> None:
    manager = app.manager(batch_size=1)
    found = manager.read_message(app.session_id, "default", app.write(manager, "one.")["eventId"])
    app.expect("read_message gave", found and found.message["content"], [{"text": "one."}])


def messages_of_one_instant_keep_their_order(app: App) -> None:
    manager, texts = app.manager(), [f"message {number}." for number in range(16)]
    texts[4] *= 12_000  # a blob takes another path
    instant = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=60)  # after the session's own events
    for number, text in enumerate(texts):
        created_at = instant + timedelta(microseconds=number * 50, milliseconds=number * (number >= 8))
        manager.create_message(app.session_id, "default", replace(message(text), created_at=created_at.isoformat()))
    app.close(manager)
    app.expect("messages", [text[:11] for text in app.listed()], [text[:11] for text in texts])


def a_failed_write_raises(app: App) -> None:
    manager = app.manager()
    app.write(manager, "one.")
    with app.during(Errors(403, "CreateEvent")):
        for text in ("short.", "long " * 21_000):
            with app.raises("a refused message", SessionException):
                app.write(manager, text)
                app.close(manager)


def a_blank_message_does_no_harm(app: App) -> None:
    manager = app.manager()
    agent = app.agent(manager)
    app.say(agent, "one.")
    for content in ([{"text": " "}], [{"text": ""}, {"text": "two."}]):
        agent.messages.append({"role": "user", "content": content})
        manager.append_message(agent.messages[-1], agent)
    app.close(manager)
    app.expect("words restored", [text for text in app.restored() if text.strip()], ["one.", "ok", "two."])
    items = [item for event in app.fake.events() for item in event["payload"] if "conversational" in item]
    app.expect("items for long-term memory", len(items), 3)
    app.expect("one has blank text", any('"text": ""' in stored.text_in(item) for item in items), False)


def stored_blank_text_is_left_out(app: App) -> None:
    """Early releases stored it, and a model refuses it."""
    first = app.manager()
    app.say(app.agent(first), "one.")
    app.close(first)
    said = json.dumps(SessionMessage({"role": "user", "content": [{"text": ""}, {"text": "two."}]}, 0).to_dict())
    for item in ({"conversational": {"content": {"text": said}, "role": "USER"}}, {"blob": json.dumps([said, "user"])}):
        app.stage.create_event(payload=[item], eventTimestamp=app.fake.clock.now() + 60)
    listed = app.manager().list_messages(app.session_id, "default")
    app.expect("their content", [each.message["content"] for each in listed[2:]], [[{"text": "two."}]] * 2)


def state_is_stored_before_a_tool_runs(app: App) -> None:
    found = []
    for async_mode in (False, True):
        agent, plan = app.agent(app.manager(batch_size=1, async_mode=async_mode)), f"plan {async_mode}"
        agent.state.set("plan", plan)
        agent.model.on_tool = lambda id, plan=plan: found.append(bool(app.events_with(plan)))
        app.say(agent, "one.", tools=("lookup",))
    app.expect("stored in sync and in async mode", found, [True, True])


def a_direct_tool_call_is_stored(app: App) -> None:
    manager = app.manager()
    agent = app.agent(manager)
    agent.tool.lookup(id="direct")
    app.close(manager)
    app.expect("messages restored", len(app.agent().messages), len(agent.messages))
