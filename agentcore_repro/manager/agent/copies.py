"""Putting into a checkpoint what the history has and the transcript does not: edits, and private messages."""

from copy import deepcopy
from dataclasses import dataclass

from strands.types.content import Message
from strands.types.session import SessionMessage

from ..compat import AnyAgent
from ..format import ids, legacy
from ..format.codec import Encoded, Unstorable, placeholder
from ..format.ids import Id
from ..format.messages import Json, without_cache_points
from ..format.write import Receipt
from ..restore.items import Edit
from ..service.store import Store
from .checkpointer import Checkpointer
from .history import Entry, History, Status
from .overrides import MESSAGE_WRITERS, Overrides


@dataclass(frozen=True)
class Copier:
    """For one save. A copy passes through the overrides and the converter, as a message that is said does."""

    agent: AnyAgent
    store: Store
    overrides: Overrides
    history: History
    checkpointer: Checkpointer

    def copy(self, entry: Entry) -> None:
        """Put a message into the next checkpoint. If it can never be stored, put a placeholder there and raise."""
        message = self._through_overrides(without_cache_points(entry.own_message))
        if message is None:
            return self._skip(entry)
        codec = self.store.settings.codec
        try:
            encoded = codec.encode(SessionMessage(message, 0))
        except Unstorable:
            self._add(entry, message, codec.encode(SessionMessage(placeholder(message), 0)))
            raise
        self._add(entry, message, encoded)

    def _through_overrides(self, message: Message) -> Message | None:
        if not self.overrides.has_any(*MESSAGE_WRITERS):
            return message
        manager, handed = self.overrides.manager, deepcopy(message)
        arrived = self.overrides.apply(self.agent.agent_id, lambda: manager.append_message(handed, self.agent))
        return arrived.to_message() if arrived else None

    def _add(self, entry: Entry, message: Message, encoded: Encoded) -> None:
        if not encoded.items:
            return self._skip(entry)
        source, edit = entry.source, Edit(ids.new_key(), Receipt())
        id = source.id if source.id and not source.is_joined else self._new_id(entry)
        note: Json = {"id": str(id), "kind": "edit", "key": edit.key, "revision": source.revision}
        note["of"] = [str(origin) for origin in source.origins if origin != id]
        if id != source.id or source.is_private:
            note |= {"kind": "private", "after": self.history.after(entry)}
        private = self.checkpointer.add_copy(encoded, note, message, edit.receipt)
        self.history.mark_copied(entry, edit, private, note.get("after"))

    def _new_id(self, entry: Entry) -> Id:
        if entry.status is Status.SUMMARY:
            return legacy.summary_id(entry.message, self.checkpointer.offset)
        return self.store.new_turn()

    def _skip(self, entry: Entry) -> None:
        self.history.mark_unstored(entry, Status.WITHHELD)
        self.history.mark_saved(entry)
