"""The one owner of a live agent's restore, catch-up and save."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionAgent, SessionMessage

from .. import compat
from ..compat import AnyAgent
from ..format import ids, legacy
from ..format.checkpoint import offset_in
from ..format.ids import Id
from ..format.messages import Json, copied, is_prompt, is_same, substance, tool_ids
from ..format.write import Draft, Receipt
from ..restore.items import Ref
from ..restore.restore import Restore
from ..service.calls import summary_of
from ..service.news import Version
from ..service.outbox import WRITES
from ..service.store import Store
from . import guardrail, merge, recall
from .checkpointer import Checkpointer, Window
from .copies import Copier
from .handle import AgentHandle
from .history import Entry, History, Status, entry_of, layout_of
from .loading import loaded_history
from .message_id import MessageId
from .offloaded import Archive
from .overrides import OverrideCall, Overrides
from .state import LiveState, WatchedState

logger = logging.getLogger(__name__)


class _Loaded(NamedTuple):
    restore: Restore
    saved: SessionAgent | None
    entries: list[Entry]
    window: Window
    news: Version  # of the news, before the read


class _Changes(NamedTuple):
    snapshot: SessionAgent
    touched: dict[str, int]
    copies: list[Entry]


class AgentSession:
    """It reads and writes through the manager's public methods, so that a subclass's overrides count.

    Those methods come back here through `restoring`, `checkpointer_of_save`, `entry_for` and `attach`. They take no
    lock, since an override may call them on another thread while this one holds it.
    """

    _checkpointer: Checkpointer

    def __init__(self, agent: AnyAgent, store: Store, overrides: Overrides, has_our_hooks: bool) -> None:
        """Without our hooks, as under a wrapper that registers its own, only what the app appends is stored."""
        self.agent_id, self.is_voice, self.store = agent.agent_id, compat.is_voice(agent), store
        self._agent, self._overrides, self._has_our_hooks = AgentHandle(agent), overrides, has_our_hooks
        self._lock = threading.RLock()
        self._history, self._state = History(), LiveState(agent)
        self.is_invoking = self._is_saving = False
        self.restoring: Restore | None = None  # under way, so that all its reads share one scan
        self._news = store.log.news.version(self.agent_id)
        self._is_outdated = False  # this manager has changed the store behind the agent's back
        self._open_turns: dict[str, tuple[Id, datetime]] = {}  # by tracking id, places for words still being spoken
        self._unjudged: Id | None = None  # the message that a guardrail may still redact
        self._latest_prompt: tuple[Id, ...] = ()
        self._last_found: list[str] = []  # long-term records
        self._repeats: tuple[Message | None, list[str]] = None, []  # this turn's prompt, and what it was not given
        archive = compat.volatile_archive(agent)
        self._archive = None if archive is None else Archive(archive, lambda: self.store.restore(self.agent_id))

    @property
    def agent(self) -> AnyAgent:
        return self._agent()

    @property
    def is_new(self) -> bool:
        """True if the session has no snapshot of the agent."""
        return self._checkpointer.created_at is None

    @property
    def next_position(self) -> int:
        return self._checkpointer.said.all

    def _messages(self) -> list[Message]:
        """Return the agent's history, without the voice turns that are not finished."""
        if not self.is_voice:
            return self.agent.messages
        return [each for each in self.agent.messages if compat.voice_status(each) not in ("pending", "incomplete")]

    # Restoring

    def restore(self) -> None:
        """Restore an agent that has just been built. One that the session does not know keeps what it has."""
        agent, loaded = self.agent, self._load()
        if loaded.saved:
            agent.state = WatchedState(loaded.saved.state)
        if (loaded.saved or loaded.restore.said.all) and not self._is_stateful():
            self._history.replace_all(loaded.entries)
            restored = self._history.messages
            # An earlier try may have stored only the first of the messages that the agent was built with.
            first, rest = agent.messages[: len(restored)], agent.messages[len(restored) :]
            is_begun = not loaded.saved and list(map(substance, restored)) == list(map(substance, first))
            agent.messages = restored + rest if is_begun else restored
            if not loaded.restore.is_counted and isinstance(agent, Agent):
                if isinstance(agent.conversation_manager, SlidingWindowConversationManager):
                    agent.conversation_manager.apply_management(agent)
                layout = layout_of(self._history.follow(agent.messages))
                loaded = loaded._replace(window=loaded.window._replace(layout=layout, removed=self._removed()))
        self._follow(loaded, self._state.snapshot(agent))
        self._log("restored", loaded)

    def adopt(self, adding: Message | None) -> None:
        """Take over an agent that a subclass's own `initialize` has restored. `adding` is not stored yet."""
        loaded = self._load(loads_conversation=False)
        self._history.replace_all(loaded.entries)
        self._follow(loaded, self._state.snapshot(self.agent))
        self.accept_history([message for message in self._messages() if message is not adding])

    def accept_history(self, messages: list[Message] | None = None) -> None:
        """What a subclass or a hook does to a restored history it does on every restore, so none of that is stored."""
        if self._history.accept(self._messages() if messages is None else messages):
            self._checkpointer.give_up_window()

    def move_to(self, store: Store, adding: Message | None) -> None:
        """Take on another session. Nothing of the old one stays with the agent; what the app has loaded since does."""
        agent, old = self.agent, set(map(id, self._history.messages))
        given = [message for message in self._messages() if id(message) not in old and message is not adding]
        self.pass_verdict(may_extract=False)
        old_store, self.store = self.store, store
        try:
            loaded = self._load()
        except Exception:
            self.store = old_store
            raise
        has_new_state = self._state.has_new_object(agent)
        stored = agent.state.get() if has_new_state else (loaded.saved or self._state.blank).state
        if not has_new_state:
            self._state.merge_state(agent, stored, {})
        self._history.replace_all(loaded.entries)
        self._follow(loaded, replace(self._state.snapshot(agent), state=copied(stored)))
        if given:
            self.accept_history(given)
        agent.messages[:] = self._history.messages + ([adding] if adding else [])
        self._log("restored", loaded)

    def catch_up(self, looks_for_news: bool, must_succeed: bool = False) -> None:
        """Take in what other writers have stored. Without `looks_for_news`, only what this manager knows of."""
        with self._lock:
            if self.is_invoking or not (looks_for_news or self._has_remote_changes()):
                return
            log = self.store.log
            try:
                self.store.outbox.flush(WRITES).result()
            except SessionException:
                if must_succeed:
                    raise
                return  # the turn can go on. It tries these writes again, and raises if they fail
            if not self._is_outdated and looks_for_news:
                log.poll()
                self._checkpointer.note_newest_event(log.newest_date)
            if self._has_remote_changes():
                self._merge()
            else:
                logger.debug("Session %s: agent %r has nothing to catch up with", log.session_id, self.agent_id)

    def mark_outdated(self) -> None:
        """Have the agent read again before its next turn, because the app has changed the store by itself."""
        self._is_outdated = True

    def _has_remote_changes(self) -> bool:
        return self._is_outdated or self._news != self.store.log.news.version(self.agent_id)

    def _merge(self) -> None:
        agent, known, news = self.agent, self._checkpointer, self.store.log.news.version(self.agent_id)
        scan = self.store.scan()
        if self.store.log.is_unsure:  # the list lacks this agent's own last writes, so it would set the agent back
            return
        mine, saved, held = self._history.follow(self._messages()), self._state.saved, self._state.snapshot(agent)
        loaded = self._load(restore=self.store.restore(self.agent_id, scan))._replace(news=news)
        stored = (loaded.saved or self._state.blank).state
        self._state.merge_state(agent, stored, loaded.restore.values["state"].set_at)
        if not self._is_stateful():
            self._history.replace_all(merge.merged(known.layout, mine, loaded.entries))
            agent.messages[:] = self._history.messages
        window = loaded.window._replace(is_own=loaded.window.is_own and known.has_window)
        self._follow(loaded._replace(window=window), replace(self._state.snapshot(agent), state=copied(stored)))
        self._state.redo_changes(agent, saved, held, self._removed())
        self._log("caught up", loaded)

    def _load(self, restore: Restore | None = None, loads_conversation: bool = True) -> _Loaded:
        manager, news = self._overrides.manager, self.store.log.news.version(self.agent_id)
        self.restoring = restore = restore or self.store.restore(self.agent_id)
        try:
            saved = manager.read_agent(manager.session_id, self.agent_id)
            offset = offset_in(vars(saved)) if saved and saved.conversation_manager_state else restore.offset
            listed = []
            if (saved or restore.said.all) and not self._is_stateful():
                listed = manager.list_messages(session_id=manager.session_id, agent_id=self.agent_id, offset=offset)
        finally:
            self.restoring = None
        stored = [] if self._is_stateful() else restore.history
        # Only now, so that a read which fails leaves the agent as it was.
        removed, summary = max(restore.removed + offset - restore.offset, 0), []
        if loads_conversation:
            summary = self._state.load_conversation(self.agent, saved or deepcopy(self._state.blank), removed)
        adds_summary = not restore.has_own_window or offset != restore.offset
        history = loaded_history(stored, [each.to_message() for each in listed], summary, adds_summary)
        if history.was_mended:
            logger.warning("Session %s: mended the history of agent %r", self.store.log.session_id, self.agent_id)
        is_own = self._has_our_hooks and not (history.is_reshaped or self._is_stateful())
        layout = layout_of(history.entries if is_own else map(entry_of, stored))
        removed = self._removed() if isinstance(self.agent, Agent) else removed
        # A summary that is not stored yet is known all the same, so that a checkpoint can say that it was dropped.
        summaries = [each.message for each in history.entries if each.status is Status.SUMMARY]
        known = layout.refs + [Ref(legacy.summary_id(each, offset), Receipt(), is_private=True) for each in summaries]
        return _Loaded(restore, saved, history.entries, Window(known, layout, is_own, offset, removed), news)

    def _follow(self, loaded: _Loaded, stored: SessionAgent) -> None:
        """From here on, what the agent holds is compared with this."""
        restore, has_history = loaded.restore, not self._is_stateful()
        self._checkpointer = Checkpointer(self.store, self.agent_id, restore.knowledge(has_history), loaded.window)
        self._state.mark_saved(self.agent, stored, {})
        self._news, self._is_outdated = loaded.news, False
        self.store.tidy_up(restore.scan, restore if has_history else None)

    def _log(self, done: str, loaded: _Loaded) -> None:
        logger.info(
            "Session %s: %s agent %r, with %d message(s), from %d record(s)",
            *(self.store.log.session_id, done, self.agent_id, len(loaded.entries), len(loaded.restore.scan.records)),
        )

    def _is_stateful(self) -> bool:
        """True if the model's provider keeps the conversation."""
        agent = self.agent
        return isinstance(agent, Agent) and agent.model.stateful

    def _removed(self) -> int:
        """Return the conversation manager's own count of removed messages."""
        agent = self.agent
        return (
            agent.conversation_manager.removed_message_count if isinstance(agent, Agent) else self._checkpointer.removed
        )

    # Invocations

    def begin_invocation(self) -> None:
        with self._lock:
            self.is_invoking, self._latest_prompt, self._repeats = True, (), (None, [])
            self._checkpointer.begin_turn()

    @contextmanager
    def returning(self) -> Iterator[None]:
        """Return a context for an invocation's last save, also if a hook has cancelled it before it began."""
        self.is_invoking = True
        self.pass_verdict(may_extract=False)
        try:
            yield
        finally:
            self.end_invocation()

    def end_invocation(self) -> None:
        """A prompt that the model has not answered has had no verdict, and so is kept from long-term memory."""
        self.is_invoking = False
        self.pass_verdict(may_extract=False)

    @property
    def is_between_turns(self) -> bool:
        """True if no turn is under way, into which other writers' turns must not fall."""
        last = self.agent.messages[-1:]
        is_answered = all(message["role"] == "assistant" and not tool_ids(message, "toolUse") for message in last)
        return is_answered and self._has_our_hooks and not self.is_invoking and not self._is_saving

    def pass_verdict(self, may_extract: bool) -> None:
        """Let the message go that has waited for a guardrail's verdict."""
        if unjudged := self._unjudged:
            self._unjudged = None
            self.store.outbox.let_go(unjudged, may_extract)

    def recalling(self) -> AbstractContextManager[None]:
        """Return a context in which all that is added to the history is recalled context, and so is never stored."""
        return self._history.recalling(self._messages)

    def tell(self, prompt: Message, found: list[str], tag: str) -> None:
        """Put those of the long-term records that the model needs in front of the prompt."""
        new = recall.still_to_tell(found, self._last_found, self.agent.messages, tag)
        self._last_found = found or self._last_found
        self._repeats = prompt, [record for record in found if record not in new]
        if new:
            with self.recalling():
                recall.add_context(prompt, new, tag)

    def tell_again(self, tag: str) -> None:
        """Add the records that were left out as repeats, if the messages that had them have been cut since."""
        prompt, repeats = self._repeats
        if prompt and repeats and (lost := recall.missing_from(self.agent.messages, repeats, tag)):
            self._repeats = prompt, [record for record in repeats if record not in lost]
            if held := next((each for each in reversed(self.agent.messages) if is_same(each, prompt)), None):
                with self.recalling():
                    recall.add_context(held, lost, tag)

    # Voice calls

    def open_turn(self, tracking_id: str) -> None:
        """Keep a place for words that are still being spoken."""
        self._open_turns[tracking_id] = self._checkpointer.next_id(), self.store.log.next_time()

    def is_open(self, tracking_id: str) -> bool:
        return tracking_id in self._open_turns

    @property
    def is_in_call(self) -> bool:
        return bool(self._open_turns)

    def close_turn(self, tracking_id: str) -> None:
        self._open_turns.pop(tracking_id, None)

    def end_call(self) -> None:
        self._checkpointer.begin_turn()

    # Adding to the transcript

    def append(self, message: Message) -> None:
        """Queue a message that the agent has added, after any that were refused before."""
        with self._lock:
            self._retry_refused()
            self._append(self._history.add(message))

    def create(self) -> None:
        """Queue an agent that the session does not know, with the messages that it was built with."""
        manager = self._overrides.manager

        def create_message(message: Message) -> None:
            manager.create_message(manager.session_id, self.agent_id, SessionMessage(message, self.next_position))

        for entry in self._history.follow(self._messages()):
            if entry.status is Status.NEW:
                self._append(entry, create_message)
        self.save(always=True)

    def entry_for(self, message: Message, call: OverrideCall | None) -> tuple[Entry, Json] | None:
        """Return the entry and the note of a message that reaches the store; None if the agent does not hold it."""
        entry = self._history.claim(message, call.entry if call else None, self.agent.messages)
        if entry is None:
            self.mark_outdated()
            return None
        if self.is_voice:
            place = self._open_turns.get(entry.message.get("tracking_id", ""))
            return entry, {"id": str(place[0] if place and not entry.refs else self._checkpointer.next_id())}
        if is_prompt(entry.message) and not self.is_invoking:
            self._checkpointer.begin_turn()
        after = str(entry.source.id) if entry.refs else self._history.after(entry)
        return entry, {"id": str(self._checkpointer.next_id()), "after": after}

    def attach(self, entry: Entry, draft: Draft, message: Message) -> bool:
        """Queue the draft that stores an entry's message. Returns False if it has to wait for a guardrail's verdict."""
        assert draft.id
        ref = self._checkpointer.add(draft.id, message, draft.receipts[0])
        self._history.mark_said(entry, ref, draft.note.get("after"))
        if place := self._open_turns.pop(entry.message.get("tracking_id", ""), None):
            draft = replace(draft, time=place[1], is_alone=True)
        self.pass_verdict(may_extract=True)
        if entry.message["role"] == "user":
            self._latest_prompt = entry.source.origins
        if self.is_invoking and guardrail.may_redact(self.agent, entry.message):
            self._unjudged = ref.id
            self.store.outbox.hold(ref.id, draft)
            return False
        self.store.outbox.put(draft)
        return True

    def _append(self, entry: Entry, call: Callable[[Message], None] | None = None) -> None:
        """Hand a message to the overrides. Whatever reaches the store during the call stands behind the entry."""
        try:
            self._make_way()
            with self._overrides.calling(self.agent_id, OverrideCall(entry)):
                if call:
                    call(entry.own_message)
                else:
                    self._overrides.manager.append_message(entry.own_message, self.agent)
        except Exception:
            self._history.mark_unstored(entry, Status.REFUSED)
            self._history.mark_raised(entry)
            raise
        self._history.mark_unstored(entry, Status.WITHHELD)
        if entry.status is Status.WITHHELD and entry.message["role"] == "assistant":
            self.pass_verdict(may_extract=True)

    def _retry_refused(self) -> None:
        for entry in self._history.refused:
            if any(entry.message is message for message in self.agent.messages):
                try:
                    self._append(entry)
                except Exception as error:  # it has raised once, and fails no later turn
                    session_id = self.store.log.session_id
                    logger.warning("Session %s: a message is still not stored: %s", session_id, summary_of(error))

    def _make_way(self) -> None:
        """Before a write: start the session, and let earlier writes finish if an override expects that."""
        self._overrides.open_session(self.store)
        if self.writes_block:
            with suppress(SessionException):  # the override's own write tries them again, and raises
                self.store.outbox.settle().result()

    @property
    def writes_block(self) -> bool:
        return self._overrides.writes_block and not self.is_voice  # audio never waits

    # Saving

    @property
    def has_changes(self) -> bool:
        with self._lock:
            return self._unsaved() is not None or bool(self._history.refused)

    @property
    def checkpointer_of_save(self) -> Checkpointer | None:
        """The agent's checkpointer while it saves. An app that stores a snapshot itself is one more writer."""
        return self._checkpointer if self._is_saving else None

    def save(self, always: bool = False) -> None:
        """Queue a checkpoint, if the agent holds anything that a restore would not give it."""
        if self._overrides.call_for(self.agent_id):  # an override syncs while it appends
            return
        with self._lock:
            if self._is_saving:
                return
            with self._saving():
                self._retry_refused()
                if changes := self._unsaved(always):
                    self._save(changes)

    @contextmanager
    def _saving(self) -> Iterator[None]:
        self._is_saving = True
        try:
            yield
        finally:
            self._is_saving = False
            self._history.forget_departed()

    def _unsaved(self, always: bool = False) -> _Changes | None:
        agent, entries = self.agent, self._history.follow(self._messages())
        snapshot = self._state.snapshot(agent)
        copies = self._history.needing_a_copy(self._checkpointer.has_window) if self._has_our_hooks else []
        changes = _Changes(snapshot, self._state.touched(agent, snapshot.state), copies)
        is_due = always or changes.touched or copies or self._state.differs_beside_state(snapshot)
        return changes if is_due or self._checkpointer.is_due(layout_of(entries)) else None

    def _save(self, changes: _Changes) -> None:
        manager, checkpointer = self._overrides.manager, self._checkpointer
        errors = self._copy_all(changes.copies)
        layout = layout_of(self._history.entries)
        checkpointer.stage(layout, self._history.entries, self._removed(), changes.touched)
        snapshot = deepcopy(changes.snapshot) if self.writes_block else replace(changes.snapshot)
        if conversation := snapshot.conversation_manager_state:
            snapshot.conversation_manager_state = conversation | {"removed_message_count": checkpointer.offset}
        self._make_way()
        try:
            (manager.create_agent if self.is_new else manager.update_agent)(manager.session_id, snapshot)
        finally:
            if not checkpointer.is_staged:  # it is queued, whatever was raised
                self._state.mark_saved(self.agent, changes.snapshot, changes.touched)
        if errors:
            raise errors[0]

    def _copy_all(self, copies: list[Entry]) -> list[Exception]:
        """Put into the next checkpoint what the transcript lacks. Returns the errors that the app has not had yet."""
        summaries = [each for each in self._history.entries if each.status is Status.SUMMARY]
        # What a context manager took out before it was ever stored. It leaves a placeholder, so there is a copy.
        offloaded = self._archive.find_new(self._history.departed) if self._archive and copies else []
        copier, errors = Copier(self.agent, self.store, self._overrides, self._history, self._checkpointer), []
        for entry in [*(summaries if self._checkpointer.has_window else []), *copies, *offloaded]:
            try:
                copier.copy(entry)
            except Exception as error:
                if self._history.mark_raised(entry):
                    errors.append(error)
        if self._archive:
            self._checkpointer.add_offloaded(self._archive.take_new())
        return errors

    # Redacting

    def redact(self, replacement: Message) -> None:
        """Replace one of the agent's messages, in the history and in every event that holds it."""
        manager = self._overrides.manager
        with self._lock:
            held = self._history.follow(self._messages())
            entries = self._history.holding(replacement)
            if not entries:
                raise SessionException("No message to redact.")
            origins = [id for entry in entries for id in entry.source.origins]
            is_prompt_held = any(set(self._latest_prompt) & set(entry.source.origins) for entry in held)
            if self.is_invoking and not is_prompt_held:  # a hook has put its own message in that place
                origins += self._latest_prompt
            revision = max(ids.now(), *(entry.source.revision + 1 for entry in entries))
            for entry in entries:
                self._history.mark_redacted(entry, replacement, revision)
            try:
                if origins:
                    message_id = MessageId(entries[-1].refs, origins, new_revision=revision)
                    manager.update_message(manager.session_id, self.agent_id, SessionMessage(replacement, message_id))
            finally:
                self.pass_verdict(may_extract=False)
