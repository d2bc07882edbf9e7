"""Which stored messages stand behind each message of a live agent.

The two lists drift apart: restoring repairs and filters, subclasses skip, events expire. So the window is stored as
the last message that left it, never as the agent's own count.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from strands.types.content import Message
from strands.types.session import SessionAgent

from .drafts import Place
from .records import MessageRecord
from .tool_context import survives_filter


@dataclass(eq=False)
class Slot:
    message: Message  # the agent's own object
    ids: list[str] = field(default_factory=list)  # none if it is not stored; several if the filter joined them
    position: int = 0  # of the last
    content: list | None = None  # a copy of what was last stored, if the message is stored just as it is

    def link(self, id: str, position: int, stored: Message) -> None:
        self.ids.append(id)
        self.position = position
        # Otherwise a subclass or the filter stands between, and an edit must not bypass it.
        self.content = deepcopy(stored["content"]) if stored is self.message and len(self.ids) == 1 else None


class Cut(NamedTuple):
    """Where the window starts."""

    start: int = 0
    after: str | None = None
    filtered: int = 0  # the same as upstream counts it when it filters tool context

    def past(self, slots: list[Slot]) -> "Cut":
        cut = self
        for slot in slots:
            if slot.ids and slot.position >= cut.start:
                cut = Cut(slot.position + 1, slot.ids[-1], cut.filtered + len(slot.ids) * survives_filter(slot.message))
        return cut


class Transcript:
    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.slots: list[Slot] = []
        self.refused: list[Slot] = []  # could not be queued, and go before the next message
        self.is_invoking = False
        self.failure: Exception | None = None
        self.open_turns: dict[str, Place] = {}  # by tracking id
        self.carried: SessionAgent | None = None  # what a text agent saved, and a voice agent must not wipe
        self.versions: tuple | None = None
        self.synced = ""  # the content of the last snapshot
        self.settled = Cut()  # after what has left for good
        self._removed = 0
        self._lent: list[tuple[Message, list]] = []

    def begin(self, cut: Cut, messages: list[Message], listed: dict[int, int], stored: list[MessageRecord]) -> None:
        """Pair restored messages with their records; `listed` has the position that each claims, by object id."""
        manager = getattr(self.agent, "conversation_manager", None)
        self.settled, self._removed = cut, manager.removed_message_count if manager else 0
        by_position = {record.stored.message_id: record for record in stored}
        by_object = {id(record.stored.to_message()): position for position, record in by_position.items()}
        unlinked = min(by_position, default=0)
        for message in messages:
            self.slots.append(slot := Slot(message))
            position = by_object.get(id(message), listed.get(id(message), -1))
            if position not in by_position:
                continue
            # A copy made by the filter also holds the text of earlier messages in its role.
            earlier = [] if id(message) in by_object else [by_position[p] for p in range(unlinked, position)]
            for record in [*(record for record in earlier if _is_joined(record, message)), by_position[position]]:
                slot.link(record.id, record.stored.message_id, record.stored.to_message())
            unlinked = position + 1

    def has_moved(self) -> bool:
        """Whether state, window or interrupts may have changed since the last call; far cheaper than a snapshot."""
        agent, before = self.agent, self.versions
        manager = getattr(agent, "conversation_manager", None)
        window = manager and (manager.removed_message_count, agent._interrupt_state._get_version())
        self.versions = agent.state, agent.state._get_version(), window
        return before != self.versions

    def cut(self, summary: Message | None) -> tuple[Cut, bool]:
        """Where the agent's window starts now, and whether its summary was cleared away.

        What the conversation manager removes has left for good. What the app itself cut from the front may be put
        back, and counts only while the rest is untouched: a list that was rebuilt has lost nothing.
        """
        live = self.agent.messages
        has_summary = bool(live) and live[0] is summary
        kept = live[has_summary:]
        front = len(self.slots) - len(kept)
        is_suffix = front >= 0 and all(s.message is m for s, m in zip(self.slots[front:], kept, strict=True))
        if (removed := self.agent.conversation_manager.removed_message_count - self._removed) > 0:
            held = set(map(id, live))
            gone = front if is_suffix else min(removed, sum(id(slot.message) not in held for slot in self.slots))
            self.settled, self.slots, front = self.settled.past(self.slots[:gone]), self.slots[gone:], 0
        self._removed += removed
        return self.settled.past(self.slots[:front] if is_suffix else []), is_suffix and not has_summary

    def edits(self) -> Iterator[tuple[str, Message]]:
        """The messages changed in place since they were stored, as when an overflow truncates a tool result."""
        for slot in list(self.slots):
            if slot.content is not None and slot.content != slot.message["content"]:
                slot.content = deepcopy(slot.message["content"])
                yield slot.ids[0], slot.message

    def forget(self) -> None:
        """Nothing that the agent holds is stored any more."""
        self.slots, self.settled = [Slot(slot.message) for slot in self.slots], Cut()

    def holding(self, message: Message) -> list[Slot]:
        """The slots of a message, which a retried prompt has several of; else the latest with its role."""
        tracking_id = message.get("tracking_id")
        return [
            slot
            for slot in self.slots
            if slot.message is message or (tracking_id and slot.message.get("tracking_id") == tracking_id)
        ] or [slot for slot in self.slots if slot.message["role"] == message["role"]][-1:]

    @contextmanager
    def lending(self, message: Message) -> Iterator[None]:
        """Blocks added to the message in here are for this turn's model calls only, and are never stored."""
        own, before = message["content"], deepcopy(message["content"])
        message["content"] = list(own)  # the list may be the caller's prompt
        try:
            yield
        finally:
            added = [block for block in message["content"] if not any(block is other for other in own)]
            if added and len(own) + len(added) == len(message["content"]):  # else reworded, and nothing to take back
                self._lent.append((message, added))
            for slot in self.slots if message["content"] != before else []:
                if slot.message is message:
                    slot.content = None  # whatever other hooks make of it, no edit may carry the context into the store

    def take_back(self) -> None:
        for message, added in self._lent:
            message["content"] = [block for block in message["content"] if block not in added]
        self._lent = []


def _is_joined(record: MessageRecord, message: Message) -> bool:
    earlier = record.stored.to_message()
    return earlier["role"] == message["role"] and any(block in message["content"] for block in earlier["content"])
