"""Storing what an agent holds. It writes through the manager's public methods, so that overrides count."""

import logging
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage

from . import ids
from .codec import Unstorable, placeholder
from .entry import Entry, MessageId, Ref
from .follower import Changes, Follower, Passage
from .messages import without_cache_points
from .workings import Workings

logger = logging.getLogger(__name__)


def add(workings: Workings, follower: Follower, message: Message) -> None:
    """Queue a message that the agent has added, after any that were refused before."""
    with follower.lock:
        _retry_refused(workings, follower)
        _say(workings, follower, follower.add(message))


def create(workings: Workings, follower: Follower) -> None:
    """Queue an agent that the session does not know, with the messages that it was built with."""
    manager, agent_id = workings.manager, follower.agent.agent_id

    def create_message(message: Message) -> None:
        manager.create_message(manager.session_id, agent_id, SessionMessage(message, follower.checkpointer.said.all))

    for entry in follower.refresh():
        if entry.saved is None:
            _say(workings, follower, entry, create_message)
    follower.checkpointer.is_changed = True
    save(workings, follower)


def save(workings: Workings, follower: Follower) -> None:
    """Queue a checkpoint, if the agent holds anything that a restore would not give it."""
    if follower.agent.agent_id in workings.passages:  # an override syncs while it appends
        return
    with follower.lock:
        if follower.is_saving:
            return
        follower.is_saving = True
        try:
            if any(entry.is_refused for entry in follower.entries):
                _retry_refused(workings, follower)
            if changes := follower.unsaved():
                _save(workings, follower, changes)
        finally:
            follower.is_saving, follower.departed = False, {}


def redact(workings: Workings, follower: Follower, replacement: Message) -> None:
    manager, agent_id = workings.manager, follower.agent.agent_id
    with follower.lock:
        entries = follower.holding(replacement)
        if not entries:
            raise SessionException("No message to redact.")
        follower.drop_unjudged()
        origins = [id for entry in entries for id in entry.origins]
        message_id = MessageId.of(replace(entries[-1], origins=origins))
        message_id.new_revision = max(ids.now(), *(entry.revision + 1 for entry in entries))
        for entry in entries:
            if entry.message is not replacement:
                entry.message["content"] = deepcopy(replacement["content"])
            if entry.refs:
                entry.revision = message_id.new_revision
                entry.mark_saved()
        if origins:
            manager.update_message(manager.session_id, agent_id, SessionMessage(replacement, message_id))


def rehearse(workings: Workings, agent_id: str, store_it: Callable[[], object]) -> SessionMessage | None:
    """What reaches the store of a message, without storing it. An override may mask, encrypt or skip it."""
    with workings.passing(agent_id, Passage(None)) as rehearsal:
        store_it()
    return next(iter(rehearsal.arrived), None)


def _say(workings: Workings, follower: Follower, entry: Entry, call: Callable[[Message], None] | None = None) -> None:
    """Whatever reaches the store during the call, through any overrides, is what stands behind the entry."""
    agent = follower.agent
    try:
        _make_way(workings, agent.agent_id)
        with workings.passing(agent.agent_id, Passage(entry)):
            if call:
                call(entry.message)
            else:
                workings.manager.append_message(entry.message, agent)
    except Exception:
        entry.is_refused, entry.has_raised = not entry.refs, True
        raise
    entry.is_refused, entry.is_withheld = False, not entry.refs


def _retry_refused(workings: Workings, follower: Follower) -> None:
    for entry in follower.entries:
        if entry.is_refused and any(entry.message is message for message in follower.agent.messages):
            try:
                _say(workings, follower, entry)
            except Exception as error:  # it has raised once, and fails no later turn
                logger.warning("A message is still not stored: %s", error)


def _make_way(workings: Workings, agent_id: str) -> None:
    workings.open_session()
    if workings.writes_in_step(agent_id):
        with suppress(SessionException):  # the override's own write tries them again, and raises
            workings.store.outbox.settle().result()


def _save(workings: Workings, follower: Follower, changes: Changes) -> None:
    manager, checkpointer, errors = workings.manager, follower.checkpointer, []
    far = follower.out_of_reach() if checkpointer.has_window else []
    for entry in dict.fromkeys([*changes.copies, *far, *_offloaded(follower, changes)]):
        try:
            _copy(workings, follower, entry, is_private=entry in far or len(entry.refs) != 1)
        except Exception as error:
            if not entry.has_raised:
                errors.append(error)
            entry.has_raised = True
    if follower.archive:
        checkpointer.offloaded |= follower.archive.take_new()
    checkpointer.keep(follower.entries, follower.removed)
    checkpointer.touched |= changes.touched
    is_new = checkpointer.created_at is None
    snapshot = (
        deepcopy(changes.snapshot) if workings.writes_in_step(checkpointer.agent_id) else replace(changes.snapshot)
    )
    if conversation := snapshot.conversation_manager_state:
        snapshot.conversation_manager_state = conversation | {"removed_message_count": checkpointer.offset}
    _make_way(workings, checkpointer.agent_id)
    try:
        (manager.create_agent if is_new else manager.update_agent)(manager.session_id, snapshot)
    finally:
        if not checkpointer.is_changed:  # it is queued, whatever was raised
            follower.mark_saved(changes.snapshot, changes.touched)
    if errors:
        raise errors[0]


def _offloaded(follower: Follower, changes: Changes) -> list[Entry]:
    """What a context manager took out before it was ever stored. It leaves a placeholder, so there is a copy."""
    return follower.archive.find_new(follower.departed) if follower.archive and changes.copies else []


def _copy(workings: Workings, follower: Follower, entry: Entry, is_private: bool) -> None:
    """Store a message in the next checkpoint: as an edit of what it was, or under an id of its own."""
    checkpointer, agent = follower.checkpointer, follower.agent
    stored: SessionMessage | None = SessionMessage(without_cache_points(entry.message), 0)
    if workings.is_overridden("append_message", "create_message"):
        message = deepcopy(without_cache_points(entry.message))
        stored = rehearse(workings, agent.agent_id, lambda: workings.manager.append_message(message, agent))
    if stored is None:
        entry.is_withheld = not entry.refs
        entry.mark_saved()
        return
    id = checkpointer.private_id() if is_private else entry.refs[-1].id
    others = [str(origin) for origin in entry.origins if origin != id]
    entry.edit = ids.new_key()
    note = {"id": str(id), "key": entry.edit, "revision": entry.revision, "of": others}
    error = None
    try:
        checkpointer.copy(replace(stored, message=stored.to_message(), redact_message=None), note)
    except Unstorable as unstorable:
        checkpointer.copy(SessionMessage(placeholder(stored.message), 0), note)
        error = unstorable
    if is_private:
        entry.origins = [*entry.origins, id]
        entry.refs = [Ref(id, checkpointer.said, is_private=True)]
    entry.mark_saved()
    if error:
        raise error
