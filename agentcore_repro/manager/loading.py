"""Giving an agent what is stored. It reads through the manager's public methods, so that overrides count."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionAgent

from . import mending, window
from .archive import Archive
from .checkpoint import offset_in
from .checkpointer import Checkpointer
from .entry import Entry
from .follower import Follower
from .messages import substance
from .outbox import WRITES
from .restore import Restore
from .state import WatchedState
from .window import Held
from .workings import Workings


@dataclass
class _Loaded:
    """A restore, as the manager's methods have handed it on."""

    restore: Restore
    saved: SessionAgent | None
    entries: list[Entry]
    held: Held
    offset: int
    has_window: bool


def start(workings: Workings, agent: Any) -> Follower:
    """Restore an agent that has just been built. One that the session does not know keeps what it has."""
    if agent.agent_id in workings.followers:
        raise SessionException("The `agent_id` of an agent must be unique in a session.")
    follower = Follower(agent)
    loaded = _load(workings, follower, workings.store.restore(agent.agent_id))
    if loaded.saved:
        agent.state = WatchedState(loaded.saved.state)
    if (loaded.saved or loaded.restore.said.all) and not _is_stateful(follower):
        restored = [entry.message for entry in loaded.entries]
        # An earlier try may have stored only the first of the messages that the agent was built with.
        first, rest = agent.messages[: len(restored)], agent.messages[len(restored) :]
        is_begun = not loaded.saved and list(map(substance, restored)) == list(map(substance, first))
        follower.entries = loaded.entries
        agent.messages = restored + rest if is_begun else restored
        manager = getattr(agent, "conversation_manager", None)
        if not loaded.restore.is_counted and isinstance(manager, SlidingWindowConversationManager):
            manager.apply_management(agent)
            loaded.held = window.held(follower.refresh())
    _follow(workings, follower, loaded, follower.snapshot())
    return follower


def accept_history(follower: Follower, messages: list[Message]) -> None:
    """What a subclass does to a restored history it does on every restore, so none of that is stored."""
    if not window.is_unchanged(follower.entries, messages):
        follower.entries, is_reshaped = window.linked(follower.entries, messages)
        follower.checkpointer.has_window &= not is_reshaped


def follower_of(workings: Workings, agent: Any, adding: Message | None = None) -> Follower:
    """The agent's follower on the session that the config names now. `adding` is a message that is not stored yet."""
    if follower := workings.following(agent.agent_id):
        return follower
    if follower := workings.followers.get(agent.agent_id):
        _rebind(workings, follower, adding)
        return follower
    follower = Follower(agent)  # a subclass's `initialize` has restored the agent without ours
    loaded = _load(workings, follower, workings.store.restore(agent.agent_id), loads_conversation=False)
    follower.entries = loaded.entries
    _follow(workings, follower, loaded, follower.snapshot())
    accept_history(follower, [message for message in follower.messages if message is not adding])
    return follower


def catch_up(workings: Workings, agent: Any, unless_fresh: bool) -> None:
    """Take in what other writers have stored."""
    follower = follower_of(workings, agent)
    with follower.lock:
        known, store = follower.checkpointer, workings.store
        if follower.is_invoking or follower.is_voice or not store.persists:
            return
        if not (workings.catches_up or follower.is_outdated):
            known.assume_no_news()
            return
        if unless_fresh and store.log.is_fresh and not follower.is_outdated:
            return
        try:
            store.outbox.flush(WRITES).result()
        except SessionException:  # the turn can go on. It tries these writes again, and raises if they fail
            return
        scan = store.scan(first_page=store.log.known + 2)
        if known.has_news(scan) or follower.is_outdated:
            _merge(workings, follower, store.restore(agent.agent_id, scan))
            if store.log.is_trailing:  # it may hide other writers' events too
                follower.checkpointer.seen = scan.seen_after(known.seen.until)


def _merge(workings: Workings, follower: Follower, restore: Restore) -> None:
    known, mine = follower.checkpointer, follower.refresh()
    saved, held = follower.saved, follower.snapshot()
    loaded = _load(workings, follower, restore)
    stored = (loaded.saved or follower.blank).state
    follower.merge_state(stored, restore.values["state"].set_at)
    if not _is_stateful(follower):
        follower.entries = mending.mended(window.merged(known.held, mine, loaded.entries))
        follower.agent.messages[:] = [entry.message for entry in follower.entries]
    loaded.has_window &= known.has_window
    _follow(workings, follower, loaded, replace(follower.snapshot(), state=deepcopy(stored)))
    follower.change_again(saved, held)


def _rebind(workings: Workings, follower: Follower, adding: Message | None) -> None:
    """Nothing of the old session stays with the agent. What the app has loaded for the new one does."""
    agent, old = follower.agent, {id(entry.message) for entry in follower.entries}
    given = [message for message in follower.messages if id(message) not in old and message is not adding]
    loaded = _load(workings, follower, workings.store.restore(agent.agent_id))
    stored = agent.state.get() if follower.has_new_state else (loaded.saved or follower.blank).state
    if not follower.has_new_state:
        follower.merge_state(stored, {})
    follower.entries = loaded.entries
    follower.drop_unjudged()
    _follow(workings, follower, loaded, replace(follower.snapshot(), state=deepcopy(stored)))
    if given:
        accept_history(follower, given)
    agent.messages[:] = [entry.message for entry in follower.entries] + ([adding] if adding else [])


def _load(workings: Workings, follower: Follower, restore: Restore, loads_conversation: bool = True) -> _Loaded:
    manager, agent_id = workings.manager, follower.agent.agent_id
    with workings.restoring(agent_id, restore):
        saved = manager.read_agent(manager.session_id, agent_id)
        offset = offset_in(vars(saved)) if saved and saved.conversation_manager_state else restore.offset
        listed = []
        if (saved or restore.said.all) and not _is_stateful(follower):
            listed = manager.list_messages(session_id=manager.session_id, agent_id=agent_id, offset=offset)
    stored = [] if _is_stateful(follower) else restore.window
    entries, is_reshaped = window.linked(stored, [each.to_message() for each in listed])
    # Only now, so that a read which fails leaves the agent as it was.
    removed = max(restore.removed + offset - restore.offset, 0)
    summary = follower.load_conversation(saved or deepcopy(follower.blank), removed) if loads_conversation else []
    if not restore.has_own_window or offset != restore.offset:
        entries = [*map(Entry, summary), *entries]
    for message in summary:  # Strands knows its summary by the tracking id too, which an override may have dropped
        for entry in entries:
            if substance(entry.message) == substance(message):
                entry.message = message
    entries = mending.mended(entries)
    for entry in entries:
        entry.mark_saved()
    has_window = not (is_reshaped or _is_stateful(follower))
    return _Loaded(restore, saved, entries, window.held(entries if has_window else stored), offset, has_window)


def _follow(workings: Workings, follower: Follower, loaded: _Loaded, stored: SessionAgent) -> None:
    """From here on, what the agent holds is compared with this."""
    store, agent = workings.store, follower.agent
    follower.checkpointer = checkpointer = Checkpointer(store, loaded.restore, loaded.held, loaded.has_window)
    checkpointer.offset, checkpointer.removed = loaded.offset, follower.removed
    follower.mark_saved(stored, {})
    follower.is_outdated = False
    follower.archive = follower.archive or Archive.of(agent)
    if follower.archive:
        follower.archive.restore = lambda: store.restore(agent.agent_id)
    workings.followers[agent.agent_id] = follower


def _is_stateful(follower: Follower) -> bool:
    """Whether the model's provider keeps the conversation."""
    return not follower.is_voice and follower.agent.model.stateful
