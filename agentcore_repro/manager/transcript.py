"""Which stored message stands behind each message of a live agent.

The two lists drift apart: restoring repairs and filters, subclasses skip, events expire. So the window is stored as
the last message that left it, never as the agent's own count.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from strands.types.content import Message
from strands.types.session import SessionAgent

from .drafts import Place


@dataclass(eq=False)
class Slot:
    message: Message  # the agent's own object
    id: str | None = None  # none if it is not stored
    position: int = 0
    content: list | None = None  # a copy of what was last stored, if the message is stored as it is

    def link(self, id: str, position: int, stored: Message | None) -> None:
        self.id, self.position = id, position
        if stored is self.message:  # otherwise a subclass or a filter stands between, and edits must not bypass it
            self.content = deepcopy(self.message["content"])


class Transcript:
    def __init__(self, agent: Any) -> None:
        self.agent = agent
        self.slots: deque[Slot] = deque()
        self.start = 0
        self.last_removed: str | None = None
        self.is_invoking = False
        self.failure: Exception | None = None
        self.open_turns: dict[str, Place] = {}  # by tracking id
        self.carried: SessionAgent | None = None  # what a text agent saved, and a voice agent must not wipe
        self.versions: tuple | None = None
        self._removed = 0
        self._lent: list[tuple[Message, list]] = []

    def begin(self, start: int, last_removed: str | None, removed: int) -> None:
        self.start, self.last_removed, self._removed = start, last_removed, removed

    def has_moved(self) -> bool:
        """Whether state, window or interrupts may have changed since the last call; far cheaper than a snapshot."""
        manager = getattr(self.agent, "conversation_manager", None)
        before, self.versions = (
            self.versions,
            (
                self.agent.state,
                self.agent.state._get_version(),
                manager and (manager.removed_message_count, self.agent._interrupt_state._get_version()),
            ),
        )
        return before != self.versions

    def slide(self) -> None:
        """Let go of the messages that have left the front of the agent's history."""
        removed = self.agent.conversation_manager.removed_message_count
        for _ in range(min(removed - self._removed, len(self.slots))):
            self._drop()
        self._removed = removed
        live = self.agent.messages
        while len(self.slots) > len(live) and self.slots[0].message not in live:  # cleared or cut by hand
            self._drop()

    def edits(self) -> Iterator[tuple[str, Message]]:
        """The messages changed in place since they were stored, as when an overflow truncates a tool result."""
        for slot in list(self.slots):
            if slot.id and slot.content is not None and slot.content != (content := self._own_content(slot.message)):
                slot.content = deepcopy(content)
                yield slot.id, {**slot.message, "content": content}

    def forget(self) -> None:
        """Nothing that the agent holds is stored any more."""
        self.slots = deque(Slot(slot.message) for slot in self.slots)
        self.start, self.last_removed = 0, None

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
        own = message["content"]
        message["content"] = list(own)  # the list may be the caller's prompt
        try:
            yield
        finally:
            added = [block for block in message["content"] if not _holds(own, block)]
            if added and len(own) + len(added) == len(message["content"]):  # else reworded, and nothing to take back
                self._lent.append((message, added))
            for slot in self.slots:
                if slot.message is message and slot.content is not None:
                    slot.content = deepcopy(self._own_content(message))

    def take_back(self) -> None:
        for message, _ in self._lent:
            message["content"] = self._own_content(message)
        self._lent = []

    def _own_content(self, message: Message) -> list:
        lent = [block for other, blocks in self._lent if other is message for block in blocks]
        return [block for block in message["content"] if not _holds(lent, block)]

    def _drop(self) -> None:
        slot = self.slots.popleft()
        if slot.id and slot.position >= self.start:
            self.start, self.last_removed = slot.position + 1, slot.id


def _holds(blocks: list, block: object) -> bool:
    return any(other is block for other in blocks)
