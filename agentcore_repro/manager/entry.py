"""A message of an agent's history, with what stands behind it in the store."""

from copy import deepcopy
from dataclasses import dataclass, field

from strands.types.content import Message

from .checkpoint import Count
from .codec import Json
from .ids import Id
from .messages import substance


@dataclass(frozen=True)
class Ref:
    """A stored message. For a private one, `before` is the transcript at the time when it was stored."""

    id: Id
    before: Count
    is_private: bool = False


@dataclass(eq=False)
class Entry:
    message: Message
    refs: list[Ref] = field(default_factory=list)  # none if it is not stored; several if the tool filter joined them
    origins: list[Id] = field(default_factory=list)  # every stored message that a redaction of this one must reach
    revision: int = 0  # when it was last redacted
    edit: str = ""  # the key of the private copy that it comes from
    saved: Json | None = None  # its substance when it was last stored or restored; None if it is new
    created_at: str = ""
    after: str | None = None  # the id of the message that it followed when it was said, if that is known
    is_upstreams: bool = False
    is_doubtful: bool = False  # no checkpoint vouches for what stands before it
    follows_gap: bool = False
    is_filler: bool = False  # stands in a gap, to keep roles alternating
    is_withheld: bool = False  # a subclass kept it out of the store, or made it
    is_refused: bool = False  # storing it raised, so it is tried again
    has_raised: bool = False  # the app has been told that it could not be stored

    def mark_saved(self) -> None:
        self.saved = deepcopy(substance(self.message))

    @property
    def is_edited(self) -> bool:
        return self.saved is not None and self.saved != substance(self.message)

    @property
    def id(self) -> Id | None:
        return self.refs[-1].id if self.refs else None

    @property
    def is_in_transcript(self) -> bool:
        return bool(self.refs) and not self.refs[-1].is_private


class MessageId(int):
    """A message's position, which also knows the message. Positions can shift between listing and updating."""

    ids: frozenset[Id]
    revision: int
    event_id: str | None
    new_revision = 0  # set if the agent itself has redacted it, and so has noted the revision

    @classmethod
    def of(cls, entry: Entry, event_id: str | None = None) -> "MessageId":
        position = cls(entry.refs[-1].before.all if entry.refs else 0)
        position.ids, position.revision, position.event_id = frozenset(entry.origins), entry.revision, event_id
        return position
