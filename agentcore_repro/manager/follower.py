"""Restores agents, and keeps the store in step with them. It calls the manager's public methods, so overrides count."""

from copy import deepcopy
from typing import Any

from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.agent.state import AgentState
from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionAgent, SessionMessage

from .repository import EventRepository
from .restore import History
from .store import Append, Store, content_of
from .tool_context import with_pairs_together
from .transcript import Cut, Slot, Transcript
from .voice import is_voice


class Follower:
    def __init__(self, manager: Any, store: Store) -> None:
        self._manager = manager
        self._store = store
        self.transcripts: dict[str, Transcript] = {}

    def start(self, agent: Any) -> None:
        if agent.agent_id in self.transcripts:
            raise SessionException("The `agent_id` of an agent must be unique in a session.")
        transcript = Transcript(agent)
        with self._store.reading():
            history = self._store.history(agent.agent_id)
            saved = self._manager.read_agent(self._manager.session_id, agent.agent_id)
            if is_known := bool(saved or history.total):
                self._restore(transcript, saved, history)
            self._adopt(transcript, saved, history)
        if not is_known and agent.messages:
            try:
                for message in agent.messages:
                    transcript.slots.append(slot := Slot(message))
                    self._link(slot, Append(wait=False), lambda slot=slot: self._create(agent, slot.message))
                self._store.wait_unless_batching()
            except Exception:
                del self.transcripts[agent.agent_id]  # no agent came of it, so its id is free for another try
                raise

    def transcript(self, agent: Any) -> Transcript:
        if agent.agent_id not in self.transcripts:  # a subclass's `initialize` did not call ours
            with self._store.reading():
                history, transcript = self._store.history(agent.agent_id), Transcript(agent)
                stored = history.since(history.start)
                transcript.begin(_cut_of(history), [record.stored.to_message() for record in stored], {}, stored)
                self._adopt(transcript, self._manager.read_agent(self._manager.session_id, agent.agent_id), history)
        return self.transcripts[agent.agent_id]

    def follow(self, agent: Any, message: Message | None = None) -> None:
        """Queue a message that the agent has added, after any that were refused before."""
        transcript = self.transcript(agent)
        transcript.refused = [slot for slot in transcript.refused if any(slot.message is m for m in agent.messages)]
        if message is not None:
            transcript.slots.append(slot := Slot(message))
            transcript.refused.append(slot)
        while transcript.refused:
            slot = transcript.refused.pop(0)
            append = Append(not is_voice(agent), transcript.open_turns.get(slot.message.get("tracking_id", "")))
            try:
                self._link(slot, append, lambda slot=slot: self._manager.append_message(slot.message, agent))
            except Exception:
                if not slot.ids:
                    transcript.refused.insert(0, slot)
                raise

    def append(self, agent: Any, message: Message) -> None:
        transcript = self.transcript(agent)
        if append := self._store.context.append:  # from a hook
            # An override of `create_message` is owed the stored event, as upstream gives it.
            is_ours = getattr(self._manager.create_message, "__func__", None) is EventRepository.create_message
            append.wait = append.wait and not (is_ours and transcript.is_invoking)
            self._create(agent, message)
        else:
            transcript.slots.append(slot := Slot(message))
            self._link(slot, Append(not is_voice(agent)), lambda: self._create(agent, message))

    def sync(self, agent: Any) -> None:
        transcript = self.transcript(agent)
        is_behind = transcript.is_invoking or is_voice(agent)
        if transcript.has_moved() or not is_behind:
            self._save(transcript, self._manager.update_agent, wait=not is_behind)

    def redact(self, agent: Any, message: Message) -> None:
        transcript = self.transcript(agent)
        slots = transcript.holding(message)
        if not slots:
            raise SessionException("No message to redact.")
        if self._has_changed(transcript):  # a pending interrupt quotes the message, so its snapshot must be superseded
            self._save(transcript, self._manager.update_agent, wait=False)
        for slot in slots:
            is_watched = slot.content is not None and slot.message is message
            slot.content = deepcopy(message["content"]) if is_watched else None
            for id in slot.ids:
                self._store.redact(agent.agent_id, id, message)
        if not transcript.is_invoking:
            self._store.flush()

    def catch_up(self, transcript: Transcript, only_if_changed: bool = False) -> None:
        """Queue whatever has changed without a hook to tell of it."""
        for id, changed in transcript.edits():
            self._store.edit(id, changed)
        if not only_if_changed or self._has_changed(transcript):
            transcript.versions = None
            self._manager.sync_agent(transcript.agent)
        self.follow(transcript.agent)

    def _restore(self, transcript: Transcript, saved: SessionAgent | None, history: History) -> None:
        agent = transcript.agent
        manager = getattr(agent, "conversation_manager", None)
        summary: list[Message] = []
        if saved:
            agent.state = AgentState(saved.state)
        if manager is None:
            transcript.carried = saved
        elif saved and saved.conversation_manager_state:
            try:
                summary = manager.restore_from_session(saved.conversation_manager_state) or []
            except ValueError as error:
                theirs = saved.conversation_manager_state.get("__name__")
                raise SessionException(f"{type(manager).__name__} cannot restore what {theirs} saved") from error
            saved.initialize_internal_state(agent)
        if manager and agent.model.stateful:  # the provider keeps the conversation
            transcript.begin(_cut_of(history), [], {}, [])
            return
        count = manager.removed_message_count if manager else 0
        offset = history.start if count == history.removed else count
        listed = self._manager.list_messages(
            session_id=self._manager.session_id, agent_id=agent.agent_id, offset=offset
        )
        messages = self._manager._fix_broken_tool_use(with_pairs_together([each.to_message() for each in listed]))
        agent.messages = summary + messages
        positions = {id(each.to_message()): each.message_id for each in listed}
        transcript.begin(_cut_of(history), messages, positions, history.since(offset))
        if not history.is_counted and isinstance(manager, SlidingWindowConversationManager):
            manager.apply_management(agent)

    def _adopt(self, transcript: Transcript, saved: SessionAgent | None, history: History) -> None:
        self._store.totals[transcript.agent.agent_id] = history.total
        self.transcripts[transcript.agent.agent_id] = transcript
        if saved is None:
            self._save(transcript, self._manager.create_agent, wait=False)
        else:
            transcript.synced = content_of(vars(self._snapshot(transcript)[0]))

    def _create(self, agent: Any, message: Message) -> None:
        stored = SessionMessage(message, self._store.total(agent.agent_id))
        self._manager.create_message(self._manager.session_id, agent.agent_id, stored)

    def _link(self, slot: Slot, append: Append, call: Any) -> None:
        """Whatever reaches the store during the call, through any overrides, is what stands behind the slot."""
        with self._store.appending(append):
            try:
                call()
            finally:
                for entry, stored in zip(append.entries, append.messages, strict=False):
                    slot.link(entry["id"], entry["position"], stored)

    def _has_changed(self, transcript: Transcript) -> bool:
        return content_of(vars(self._snapshot(transcript)[0])) != transcript.synced

    def _save(self, transcript: Transcript, write: Any, wait: bool) -> None:
        snapshot, window = self._snapshot(transcript)
        content = content_of(vars(snapshot))
        write(self._manager.session_id, snapshot, window=window, wait=wait)
        transcript.synced = content

    def _snapshot(self, transcript: Transcript) -> tuple[SessionAgent, dict[str, Any]]:
        agent = transcript.agent
        if is_voice(agent):
            kept = transcript.carried or SessionAgent(agent.agent_id, {}, {})
            snapshot = SessionAgent(agent.agent_id, agent.state.get(), kept.conversation_manager_state)
            snapshot._internal_state = kept._internal_state
            return snapshot, _window(transcript.settled)
        snapshot = SessionAgent.from_agent(agent)
        state = snapshot.conversation_manager_state = dict(snapshot.conversation_manager_state)
        cut, is_cleared = transcript.cut(state.get("summary_message"))
        state["removed_message_count"] = (
            cut.filtered if self._manager.config.filter_restored_tool_context else cut.start
        )
        if is_cleared and "summary_message" in state:
            state["summary_message"] = None
        return snapshot, _window(cut)


def _cut_of(history: History) -> Cut:
    return Cut(history.start, history.last_removed(), history.removed)


def _window(cut: Cut) -> dict[str, Any]:
    return {"start": cut.start, "after": cut.after}
