"""`update_message`, and a guardrail's redaction through it."""

from contextlib import suppress
from dataclasses import replace

from strands.types.exceptions import SessionException

from ...fake import Errors
from .app import App, message


def replaces_by_event_id(app: App) -> None:
    manager, secret = app.manager(batch_size=1), message("secret.")
    app.agent(manager, "another")
    app.write(manager, "one.")
    event = manager.create_message(app.session_id, "default", secret)
    clean = replace(secret, message=message("clean.").message, message_id=event["eventId"])
    manager.update_message(app.session_id, "default", clean)
    app.expect("messages", app.listed(), ["one.", "clean."])
    app.expect("the old text is stored", app.is_stored("secret."), False)
    app.expect(
        "its time of creation", manager.list_messages(app.session_id, "default")[-1].created_at, secret.created_at
    )


def can_be_repeated(app: App) -> None:
    manager = app.manager()
    agent = app.agent(manager)
    app.append(agent, "secret.")
    times = []
    for text in ("less secret.", "clean."):
        app.redact(agent, text)
        times.append([each.created_at for each in manager.list_messages(app.session_id, "default")])
    app.expect("its time of creation", times[1], times[0])
    app.close(manager)
    app.expect("messages restored", app.restored(), ["clean."])
    app.expect("an old text is stored", app.is_stored("secret."), False)


def a_refused_write_loses_nothing(app: App) -> None:
    manager = app.manager(batch_size=1)
    event = app.write(manager, "secret.")
    with app.during(Errors(403, "CreateEvent")), app.raises("a replacement that is refused", SessionException):
        manager.update_message(app.session_id, "default", message("clean.", message_id=event["eventId"]))
    app.expect("messages", app.listed(), ["secret."])


def a_refused_delete_doubles_nothing(app: App) -> None:
    manager = app.manager(batch_size=1)
    event = app.write(manager, "secret.")
    with app.during(Errors(403, "DeleteEvent", times=1)), suppress(SessionException):
        manager.update_message(app.session_id, "default", message("clean.", message_id=event["eventId"]))
        app.expect("the old text is stored, and nothing was raised", app.is_stored("secret."), False)
    app.expect("the number of messages", len(app.listed()), 1)
    with app.during(Errors(403, "DeleteEvent")), app.raises("every delete refused", SessionException):
        event = app.write(manager, "second secret.")
        manager.update_message(app.session_id, "default", message("clean.", message_id=event["eventId"]))


def a_blank_replacement_raises_nothing(app: App) -> None:
    agent = app.agent()
    app.append(agent, "one.")
    app.redact(agent, " ")
    app.say(agent, "two.")
    app.expect("the end of the history", app.restored()[-2:], ["two.", "ok"])


def in_a_batch_nothing_is_sent(app: App) -> None:
    agent = app.agent(app.manager(batch_size=10))
    app.say(agent, "secret.", redact=True)
    app.expect("the old text was sent", "secret." in repr([each.params for each in app.fake.requests]), False)
