"""A message of a history, with what stands behind it in the store. These values never change."""

from dataclasses import dataclass
from typing import NamedTuple

from strands.types.content import Message

from ..format.checkpoint import Count
from ..format.ids import Id
from ..format.messages import without_cache_points
from ..format.records import Content, CopyRecord, MessageRecord
from ..format.write import Receipt


class Ref(NamedTuple):
    """Where a message is stored."""

    id: Id
    receipt: Receipt
    position: Count | None = None  # how many came before it in the transcript; None if it is private or far back
    has_text: bool = True
    is_private: bool = False  # it is in a checkpoint, and in no transcript


class Edit(NamedTuple):
    """A stored version of a message that differs from what was said."""

    key: str
    receipt: Receipt


@dataclass(frozen=True, eq=False)
class Source:
    """Which stored message, in which version, a message of the history comes from."""

    id: Id | None = None  # None if it is not stored
    origins: tuple[Id, ...] = ()  # every stored message that a redaction of this one must reach
    revision: int = 0  # when it was last redacted
    edit: Edit | None = None
    after: str | None = None  # the id of the message that it followed when it was stored, if that is known
    created_at: str = ""
    is_private: bool = False
    is_joined: bool = False  # the tool filter made it out of several


class Item(NamedTuple):
    message: Message
    source: Source | None = None  # None for a placeholder, which each restore makes anew
    refs: tuple[Ref, ...] = ()  # its own, and those of neighbours that are not shown, which share its fate
    follows_gap: bool = False
    after: str | None = None  # the id of the message that it is meant to follow, if that is known

    @property
    def id(self) -> Id | None:
        return self.source.id if self.source else None


def ref_of(record: Content, position: Count | None) -> Ref:
    return Ref(record.id, Receipt(record.event_id), position, record.has_text, isinstance(record, CopyRecord))


def item_of(first: Content, current: Content, position: Count | None) -> Item:
    """Return a message in its current version. One that the converter cannot read comes back with no content."""
    source = Source(
        first.id,
        tuple(current.origins),
        current.revision,
        None if isinstance(current, MessageRecord) else Edit(current.note.get("key", ""), Receipt(current.event_id)),
        first.note.get("after"),
        first.decoded.created_at if first.decoded else "",
        is_private=isinstance(first, CopyRecord),
    )
    message = without_cache_points(current.message) if current.decoded else {"role": "assistant", "content": []}
    return Item(message, source, (ref_of(first, position),), follows_gap=current.is_damaged)
