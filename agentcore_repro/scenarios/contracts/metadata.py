"""The metadata of message events."""

from itertools import count

from .. import stored
from .app import App

_LONG = "long " * 21_000  # over the limit of a conversational item


def default_is_on_every_message(app: App) -> None:
    manager = app.manager(default_metadata={"plain": "yes", "wrapped": {"stringValue": "too"}})
    app.say(app.agent(manager), "one.")
    app.write(manager, _LONG)
    app.close(manager)
    for text in ("one.", "ok", _LONG[:50]):
        app.expect(f"metadata of {text[:4]!r}", _of(app, text), [{"plain": "yes", "wrapped": "too"}])


def provider_is_asked_each_time(app: App) -> None:
    numbers = count()
    manager = app.manager(metadata_provider=lambda: {"trace": f"t{next(numbers)}"})
    for text in ("one.", "two."):
        app.write(manager, text)
        manager._flush_messages()
    (first,), (second,) = _of(app, "one."), _of(app, "two.")
    app.expect("two events have traces of their own", len({first["trace"], second["trace"]}), 2)


def call_overrides_provider_overrides_default(app: App) -> None:
    default = {"a": "default", "b": "default", "c": "default"}
    manager = app.manager(default_metadata=default, metadata_provider=lambda: {"b": "provided", "c": "provided"})
    app.write(manager, "one.", metadata={"c": {"stringValue": "call"}, "d": {"stringValue": "call"}})
    manager._flush_messages()
    app.write(manager, "two.")
    manager._flush_messages()
    app.expect("merged metadata", _of(app, "one."), [{"a": "default", "b": "provided", "c": "call", "d": "call"}])
    app.expect("metadata of the next message", _of(app, "two."), [{"a": "default", "b": "provided", "c": "provided"}])


def limits_are_refused(app: App) -> None:
    manager = app.manager(default_metadata={"first": "key"})
    for key in ("stateType", "agentId"):
        with app.raises(f"the reserved key {key}", ValueError):
            app.write(manager, "refused.", metadata={key: {"stringValue": "AGENT"}})
    with app.raises("a 16th key", ValueError):
        app.write(manager, "refused.", metadata={f"key{n}": {"stringValue": "v"} for n in range(15)})
    app.write(manager, "full.", metadata={f"key{n}": {"stringValue": "v"} for n in range(14)})
    manager.close()
    app.expect("messages stored", app.listed(), ["full."])


def a_replaced_message_keeps_it(app: App) -> None:
    manager = app.manager(default_metadata={"team": "blue"})
    agent = app.agent(manager)
    app.append(agent, "secret.")
    app.redact(agent, "clean.")
    manager.close()
    app.expect("metadata of the replacement", _of(app, "clean."), [{"team": "blue"}])


def _of(app: App, text: str) -> list[dict[str, str]]:
    return [stored.metadata_of(event) for event in app.events_with(text) if stored.message_count(event)]
