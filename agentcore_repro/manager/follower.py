"""One live agent beside what is stored for it: what has changed, and taking in what others changed."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from strands.types.content import Message
from strands.types.session import SessionAgent, SessionMessage

from . import ids, state, voice, window
from .archive import Archive
from .checkpoint import offset_in
from .checkpointer import Checkpointer
from .codec import Json
from .drafts import Draft
from .entry import Entry
from .ids import Id
from .messages import is_prompt, is_same

# A message that is held beyond so many dropped ones is stored again, so that restores need not read back to it.
FAR = 100


@dataclass
class Passage:
    """A message on its way through a subclass's overrides, which may copy it, drop arguments or change threads."""

    entry: Entry | None  # None in a rehearsal, which only learns what the overrides make of a message
    arrived: list[SessionMessage] = field(default_factory=list)


@dataclass
class Changes:
    snapshot: SessionAgent
    touched: dict[str, int]
    copies: list[Entry]


class Follower:
    checkpointer: Checkpointer

    def __init__(self, agent: Any) -> None:
        self.agent, self.is_voice = agent, voice.is_voice(agent)
        self.lock = threading.RLock()
        self.entries: list[Entry] = []
        self.departed: dict[str, Id] = {}  # by tracking id, what has left the history since the last save
        self.open_turns: dict[str, tuple[Id, datetime]] = {}  # by tracking id, a place for words still being spoken
        self.is_invoking = self.is_saving = False
        self.is_outdated = False  # this manager has changed the store behind the agent's back
        self.archive: Archive | None = None
        self.failure: Exception | None = None
        self._carried = SessionAgent(agent.agent_id, {}, {})  # what a text agent saved, and a voice agent must not wipe
        self._unjudged: Draft | None = None
        self._latest_prompt: tuple[Id, ...] = ()
        self.blank = self.snapshot()  # the agent as it was built
        self.saved, self._state_object = self.blank, agent.state

    # The history

    @property
    def messages(self) -> list[Message]:
        return [message for message in self.agent.messages if voice.is_finished(message)]

    def refresh(self) -> list[Entry]:
        """Bring the entries into line with the agent's list, and let go of what has left it."""
        messages = self.messages
        found = window.matched(self.entries, messages)
        for entry in set(self.entries).difference(found):
            if entry.id and (tracking_id := entry.message.get("tracking_id")):
                self.departed[tracking_id] = entry.id
        self.entries = [entry or Entry(message) for entry, message in zip(found, messages, strict=True)]
        for entry, message in zip(self.entries, messages, strict=True):
            entry.message = message
        return self.entries

    def add(self, message: Message) -> Entry:
        """The entry for a message that the agent has just added."""
        for entry in reversed(self.entries):
            if entry.is_in_transcript or entry.is_withheld or entry.is_refused:
                break
            if entry.message is message:  # a save came between the adding and the telling
                entry.refs = []
                return entry
        entry = Entry(message)
        if tracking_id := message.get("tracking_id"):  # said again, or said with more
            entry.origins = [
                id for e in self.entries if e.message.get("tracking_id") == tracking_id for id in e.origins
            ]
        self.entries.append(entry)
        return entry

    def claim(self, message: Message, passing: Entry | None) -> Entry | None:
        """Which held message this is that reaches the store; None if the app stores it without the agent."""
        waiting = [entry for entry in self.entries if not entry.refs and is_same(entry.message, message)]
        if passing and (passing in waiting or not waiting):
            return passing
        if waiting:
            return waiting[0]
        for held in reversed(self.agent.messages):
            if any(entry.message is held and entry.is_in_transcript for entry in reversed(self.entries)):
                break
            if is_same(held, message):
                return self.add(held)
        self.is_outdated = True
        return None

    def note_for(self, entry: Entry) -> Json:
        if self.is_voice:
            place = self.open_turns.get(entry.message.get("tracking_id", ""))
            return {"id": str(place[0] if place and not entry.refs else self.checkpointer.next_id())}
        if is_prompt(entry.message) and not self.is_invoking:
            self.checkpointer.begin_turn()
        earlier = self.entries[: self.entries.index(entry) + 1] if entry in self.entries else self.entries
        after = next((str(other.id) for other in reversed(earlier) if other.is_in_transcript), "")
        return {"id": str(self.checkpointer.next_id()), "after": after}

    def attach(self, entry: Entry, draft: Draft, message: Message) -> None:
        """This draft stores the entry's message."""
        assert draft.id
        place = self.open_turns.pop(entry.message.get("tracking_id", ""), None)
        entry.refs = [*entry.refs, self.checkpointer.count(draft.id, message, is_seen=not self.open_turns)]
        entry.origins, entry.is_withheld, entry.is_refused = [*entry.origins, draft.id], False, False
        entry.mark_saved()
        if place:
            draft.time, draft.is_alone = place[1], True
        self._judge(entry, draft)

    def _needing_a_copy(self) -> list[Entry]:
        """What the transcript does not hold as it stands."""
        is_listed = self.checkpointer.has_window
        return [
            entry
            for entry in self.entries
            if not (entry.is_withheld or entry.is_refused)
            and (entry.is_edited or entry.saved is None)
            and (is_listed or (len(entry.refs) == 1 and entry.is_in_transcript))
        ]

    def out_of_reach(self) -> list[Entry]:
        """What a restore made up, or would have to read far back for."""
        horizon = self.checkpointer.said.all - sum(len(entry.refs) for entry in self.entries) - FAR
        return [
            entry
            for entry in self.entries
            if not (entry.is_withheld or entry.is_refused or entry.is_filler)
            and (not entry.refs or entry.refs[-1].before.all < horizon)
        ]

    def holding(self, message: Message) -> list[Entry]:
        """The entries of a message, which a retried prompt has several of; else the latest with its role."""
        entries, tracking_id = self.refresh(), message.get("tracking_id")
        found = [
            e for e in entries if e.message is message or (tracking_id and e.message.get("tracking_id") == tracking_id)
        ]
        found = found or [entry for entry in entries if entry.message["role"] == message["role"]][-1:]
        is_replaced = not any(set(self._latest_prompt) & set(entry.origins) for entry in entries)
        if found and self.is_invoking and is_replaced:  # a hook has put a message of its own in the prompt's place
            found[-1].origins += self._latest_prompt
        return found

    # Invocations and guardrails

    def begin(self) -> None:
        with self.lock:
            self.is_invoking, self.failure, self._latest_prompt = True, None, ()
            self.checkpointer.begin_turn()

    def keep_place(self, tracking_id: str) -> None:
        self.open_turns[tracking_id] = self.checkpointer.next_id(), self.checkpointer.store.log.next_time()

    def drop_unjudged(self) -> None:
        self._unjudged = None

    def _judge(self, entry: Entry, draft: Draft) -> None:
        """A guardrail can redact the last user message until the model has answered it."""
        store, earlier, self._unjudged = self.checkpointer.store, self._unjudged, None
        is_answer = entry.message["role"] == "assistant"
        if earlier:
            store.outbox.pass_verdict(earlier)
            if earlier.went_unjudged and is_answer:
                store.extract_after_all(earlier)
        if not is_answer:
            self._latest_prompt = tuple(entry.origins)
            last = next((message for message in reversed(self.agent.messages) if message["role"] == "user"), None)
            if last is entry.message and not self.is_voice and _can_redact(self.agent.model):
                draft.awaits_verdict, self._unjudged = True, draft

    # The snapshot

    def snapshot(self) -> SessionAgent:
        if self.is_voice:
            snapshot = deepcopy(self._carried)
            snapshot.state = self.agent.state.get()
            return snapshot
        snapshot = SessionAgent.from_agent(self.agent)
        conversation = snapshot.conversation_manager_state = deepcopy(snapshot.conversation_manager_state)
        snapshot._internal_state = deepcopy(snapshot._internal_state)
        summary = conversation.get("summary_message")
        if summary and not any(each["content"] == summary["content"] for each in self.agent.messages):
            conversation["summary_message"] = None  # cleared away, so it must not come back
        return snapshot

    def unsaved(self) -> Changes | None:
        """What calls for a checkpoint, if anything does."""
        checkpointer, entries, snapshot = self.checkpointer, self.refresh(), self.snapshot()
        changes = Changes(snapshot, self._touched(snapshot.state), self._needing_a_copy())
        is_moved = checkpointer.has_window and window.held(entries) != checkpointer.held
        rest = [(each.conversation_manager_state, each._internal_state) for each in (snapshot, self.saved)]
        if changes.touched or changes.copies or is_moved or rest[0] != rest[1] or checkpointer.is_due:
            return changes
        return None

    def mark_saved(self, snapshot: SessionAgent, touched: dict[str, int]) -> None:
        self.saved, self._state_object = snapshot, self.agent.state
        state.watch(self.agent.state)
        times = state.touched(self.agent.state)
        for key in [key for key, time in touched.items() if times.get(key) == time]:
            del times[key]

    @property
    def removed(self) -> int:
        """The conversation manager's own count."""
        return self.checkpointer.removed if self.is_voice else self.agent.conversation_manager.removed_message_count

    @property
    def has_new_state(self) -> bool:
        """Whether the app has given the agent another state object since the last save."""
        return self.agent.state is not self._state_object

    def merge_state(self, stored: Json, set_at: dict[str, int]) -> None:
        """Take over the stored state, but for the keys that this agent set later."""
        live = self.agent.state
        values = live.get()
        kept = {key: time for key, time in self._touched(values).items() if time >= set_at.get(key, 0)}
        for key in set(state.changed_keys(values, stored)) - kept.keys():
            if key in stored:
                live.set(key, stored[key])
            else:
                live.delete(key)
        state.touched(live).clear()
        state.touched(live).update(kept)

    def load_conversation(self, saved: SessionAgent, removed: int) -> list[Message]:
        """Load all of a snapshot but its state, and return what the conversation manager puts before a window."""
        conversation = saved.conversation_manager_state
        summary = [conversation["summary_message"]] if conversation.get("summary_message") else []
        if self.is_voice:
            self._carried = replace(saved, state={})
            return summary
        manager, blank = self.agent.conversation_manager, self.blank.conversation_manager_state
        saved.initialize_internal_state(self.agent)
        if conversation.get("__name__") != blank.get("__name__"):  # the app has changed its conversation manager
            manager.restore_from_session(deepcopy(blank) | {"removed_message_count": removed})
            return summary
        return manager.restore_from_session(conversation | {"removed_message_count": removed}) or []

    def change_again(self, before: SessionAgent, after: SessionAgent) -> None:
        """A catch-up has loaded the stored snapshot over what the app had changed, as `load_snapshot` does."""
        keys = state.changed_keys(before._internal_state, after._internal_state)
        is_moved = before.conversation_manager_state != after.conversation_manager_state
        if not (keys or is_moved):
            return
        now = self.snapshot()
        now._internal_state |= {key: value for key, value in after._internal_state.items() if key in keys}
        if is_moved:
            now.conversation_manager_state = after.conversation_manager_state
        self.load_conversation(now, max(self.removed + offset_in(vars(after)) - offset_in(vars(before)), 0))

    def _touched(self, values: Json) -> dict[str, int]:
        """The keys of the state that were set since the last save, with their times."""
        return dict.fromkeys(state.changed_keys(self.saved.state, values), ids.now()) | state.touched(self.agent.state)


def _can_redact(model: Any) -> bool:
    with suppress(NotImplementedError):
        config = model.get_config()
        return isinstance(config, Mapping) and bool(
            config.get("guardrail_id") and config.get("guardrail_redact_input", True)
        )
    return False
