"""The `message_id` of the messages that the manager hands out."""

from collections.abc import Iterable, Sequence

from strands.types.content import Message

from ..format.ids import Id
from ..restore.items import Ref


class MessageId(int):
    """A message's position, which also knows the message. Positions can shift between listing and updating."""

    ids: frozenset[Id]  # of every stored message that an update of this one must reach
    revision: int
    new_revision: int  # set if the agent itself has redacted it, and so has noted the revision
    event_id: str | None
    summary: Message | None  # for a summary that is stored only as part of the conversation manager's state

    def __new__(
        cls,
        refs: Sequence[Ref],
        origins: Iterable[Id],
        revision: int = 0,
        new_revision: int = 0,
        summary: Message | None = None,
    ) -> MessageId:
        ids = frozenset(origins)
        own = next((ref for ref in reversed(refs) if ref.id in ids), None)
        self = super().__new__(cls, own.position.all if own and own.position else 0)
        self.ids, self.revision, self.new_revision, self.summary = ids, revision, new_revision, summary
        self.event_id = own.receipt.event_id if own else None
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """Survive a copy, which overrides make of the messages that they hand on."""
        return int.__new__, (MessageId, int(self)), vars(self)
