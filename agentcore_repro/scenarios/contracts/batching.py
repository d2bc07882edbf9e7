"""`batch_size`, and each way in which a batch is flushed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from strands.types.exceptions import SessionException

from ...fake import Errors, Latency
from .app import PATIENCE, App

_DOWN = Errors(403, "CreateEvent")
_INTERVAL = 0.02  # real seconds


def size_one_sends_at_once(app: App) -> None:
    manager = app.manager(batch_size=1)
    for text in ("one.", "two."):
        event = app.write(manager, text)
        app.expect("the event of a message", [event["eventId"]], [each["eventId"] for each in app.events_with(text)])
    app.expect("events with both messages", [e for e in app.events_with("one.") if e in app.events_with("two.")], [])
    agent = app.agent(manager)
    agent.state.set("plan", "gold plan")
    manager.sync_agent(agent)
    app.expect("state stored without a flush", bool(app.events_with("gold plan")), True)


def waits_until_full(app: App) -> None:
    for size in (2, 3):
        manager = app.manager("pending_message_count", batch_size=size, session_id=f"of-{size}")
        for round in range(2):
            texts = [f"message {size} {round} {number}." for number in range(size)]
            for waiting, text in enumerate(texts):
                app.expect("messages pending", manager.pending_message_count(), waiting)
                app.expect(f"stored with {waiting} of {size} in the batch", app.is_stored(texts[0]), False)
                app.expect("create_message in a batch gave", app.write(manager, text), {})
            app.expect("stored once the batch is full", app.is_stored(texts[0]), True)
            app.expect("events for one batch", len({e["eventId"] for t in texts for e in app.events_with(t)}), 1)


def states_are_batched(app: App) -> None:
    manager = app.manager("pending_agent_state_count", batch_size=2)
    agent = app.agent(manager)
    manager._flush_messages()
    for number in range(5):
        agent.state.set("plan", f"plan {number}.")
        manager.sync_agent(agent)
        if number == 0:
            app.expect("states pending", manager.pending_agent_state_count(), 1)
            app.expect("one state of a batch of two is stored", app.is_stored("plan 0."), False)
        app.expect("a full batch of states waits", manager.pending_agent_state_count() >= 2, False)
    manager.close()
    app.expect("states pending after close()", manager.pending_agent_state_count(), 0)
    app.expect("the last state is stored", len(app.events_with("plan 4.")), 1)


def a_turn_takes_few_writes(app: App) -> None:
    agent = app.agent(app.manager(batch_size=50))
    app.say(agent, "one.")
    before = len(app.requests("CreateEvent"))
    app.say(agent, "two.", tools=("remember",) * 4)
    app.expect("over two writes for a turn that fits a batch", len(app.requests("CreateEvent")) - before > 2, False)


def close_flushes_once(app: App) -> None:
    manager = app.manager("close", batch_size=10)
    for text in ("one.", "two.", "three."):
        app.write(manager, text)
    manager.close()
    writes = len(app.requests("CreateEvent"))
    manager.close()
    app.expect("writes of a second close()", len(app.requests("CreateEvent")) - writes, 0)
    app.expect("messages after close()", app.listed(), ["one.", "two.", "three."])


def with_block_flushes(app: App) -> None:
    with app.manager("__enter__", batch_size=10) as manager:
        app.write(manager, "one.")
    with app.raises("an error in the block", KeyError), app.manager(batch_size=10) as manager:
        app.write(manager, "two.")
        raise KeyError
    app.expect("messages after the blocks", app.listed(), ["one.", "two."])


def with_block_tells_of_a_failed_flush(app: App) -> None:
    quiet, failing = (app.manager("__enter__", batch_size=10, session_id=name) for name in ("quiet", "failing"))
    app.write(quiet, "one.")
    app.write(failing, "two.")
    with app.during(_DOWN):
        with app.raises("a failed flush at the end of a block", SessionException), quiet:
            pass
        with app.raises("an error in a block whose flush fails", KeyError), failing:
            raise KeyError


def flush_by_hand(app: App) -> None:
    manager = app.manager("pending_agent_state_count", batch_size=10)
    agent = app.agent(manager)
    manager._flush_messages()
    agent.state.set("plan", "gold plan")
    manager.sync_agent(agent)
    app.write(manager, "one.")
    flushed = {reply["event"]["eventId"] for reply in manager._flush_messages()}
    stored = {event["eventId"] for text in ("one.", "gold plan") for event in app.events_with(text)}
    app.expect("the events that _flush_messages() gave", (len(flushed), flushed), (2, stored))
    app.expect("a second _flush_messages() gave", manager._flush_messages(), [])


def failed_flush_keeps_messages(app: App) -> None:
    manager = app.manager("close", batch_size=10)
    app.write(manager, "one.")
    app.write(manager, "two.")
    with app.during(_DOWN), app.raises("a failed flush", SessionException):
        manager.close()
    app.expect("messages pending after a failed flush", manager.pending_message_count(), 2)
    app.write(manager, "three.")
    manager.close()
    app.expect("messages after the next flush", app.listed(), ["one.", "two.", "three."])


def failed_flush_keeps_state(app: App) -> None:
    manager = app.manager("pending_agent_state_count", batch_size=10)
    agent = app.agent(manager)
    manager._flush_messages()
    agent.state.set("plan", "gold")
    manager.sync_agent(agent)
    with app.during(_DOWN), app.raises("a failed flush", SessionException):
        manager.close()
    manager.close()
    app.expect("the state after the next flush", app.agent().state.get(), {"plan": "gold"})


def failed_flush_keeps_a_newer_state(app: App) -> None:
    manager = app.manager("pending_agent_state_count", batch_size=10)
    agent, is_sending = app.agent(manager), threading.Event()
    manager._flush_messages()
    manager.memory_client.gmdp_client.meta.events.register("before-send", lambda **_: is_sending.set())
    with app.during(_DOWN), app.during(Latency(0.05, "CreateEvent")), ThreadPoolExecutor(1) as thread:
        agent.state.set("plan", "silver")
        manager.sync_agent(agent)
        is_sending.clear()
        thread.submit(manager._flush_messages)
        is_sending.wait(PATIENCE)
        agent.state.set("plan", "gold")
        manager.sync_agent(agent)
    manager.close()
    app.expect("the state after the next flush", app.agent().state.get(), {"plan": "gold"})


def interval_flushes_again_and_again(app: App) -> None:
    with app.manager(batch_size=50, flush_interval_seconds=_INTERVAL) as manager:
        for text in ("one.", "two."):
            app.write(manager, text)
            app.expect(f"{text!r} is stored by the timer", app.eventually(partial(app.events_with, text)), True)
        agent = app.agent(manager)
        app.expect("a new agent is stored", app.eventually(lambda: not manager.pending_agent_state_count()), True)
        agent.state.set("plan", "gold plan")
        manager.sync_agent(agent)
        app.expect("state is stored by the timer", app.eventually(lambda: app.events_with("gold plan")), True)


def interval_outlasts_a_failure(app: App) -> None:
    manager = app.manager(batch_size=50, flush_interval_seconds=_INTERVAL)
    app.fake.inject(Errors(403, "CreateEvent", times=2))
    app.write(manager, "one.")
    app.expect("stored by the timer after two failures", app.eventually(lambda: app.events_with("one.")), True)
    manager.close()


def close_during_the_timers_flush(app: App) -> None:
    """The play's own last check finds a timer that is set again."""
    manager, is_sending = app.manager(batch_size=50, flush_interval_seconds=_INTERVAL), threading.Event()
    with app.during(Latency(0.05, "CreateEvent")):
        manager.memory_client.gmdp_client.meta.events.register("before-send", lambda **_: is_sending.set())
        app.write(manager, "one.")
        is_sending.clear()
        is_sending.wait(PATIENCE)
        manager.close()
        app.eventually(partial(app.events_with, "one."))
        app.eventually(app.stage.settle, 0.05)
    app.expect("events with the message", len(app.events_with("one.")), 1)


def interval_is_waited_for(app: App) -> None:
    """The play's own last check finds a timer that is left."""
    for way_out in (lambda manager: manager.close(), lambda manager: manager.__exit__(None, None, None)):
        manager = app.manager(batch_size=50, flush_interval_seconds=60)
        app.write(manager, text := f"message {len(app.fake.requests)}.")
        app.expect("stored long before the interval ends", app.eventually(partial(app.events_with, text), 0.1), False)
        timers = [thread for thread in app.stage.settle() if isinstance(thread, threading.Timer)]
        app.expect("a timer would keep the process alive", any(not timer.daemon for timer in timers), False)
        way_out(manager)
        app.expect("stored at the end", app.is_stored(text), True)
