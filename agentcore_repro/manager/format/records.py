"""What an event can hold. A note is the JSON that we store about a record, beside what upstream's manager would."""

from dataclasses import dataclass, field
from functools import cached_property

from strands.types.content import Message
from strands.types.exceptions import SessionException
from strands.types.session import SessionMessage, decode_bytes_values

from .checkpoint import Checkpoint
from .codec import MALFORMED, Codec, Encoded
from .ids import Id, time_of
from .messages import Json, has_text, is_blank, is_well_formed

MARK, FORMAT = "agentcore_repro", 3  # the key that makes JSON a note of ours, and its value
INLINE = f', "{MARK}": '  # begins the note at the end of a message's own JSON
STATE_TYPE, AGENT_ID = "stateType", "agentId"  # upstream's metadata keys
SESSION, AGENT, MULTI_AGENT = "SESSION", "AGENT", "MULTI_AGENT"
OWNER_KEY = {SESSION: "session_id", AGENT: "agent_id", MULTI_AGENT: "id"}


@dataclass(eq=False)
class Record:
    """Anything in a session's events."""

    event: Json = field(repr=False)  # as boto3 returns it
    note: Json = field(repr=False)
    parts: list[str] = field(default_factory=list, kw_only=True)  # the further events that it is spread over

    @property
    def event_id(self) -> str:
        return self.event["eventId"]

    def __post_init__(self) -> None:
        self.time = time_of(self.event_id)


@dataclass(eq=False)
class Content(Record):
    """A record that holds a message. Many are never needed, so each is decoded on demand."""

    id: Id
    codec: Codec = field(repr=False)

    @cached_property
    def decoded(self) -> SessionMessage | None:
        """The message, or None if the converter cannot read it."""
        stored = self.codec.decode_one(self.note["payload"], self.event)
        if stored is None or not self.note.keys() & {"exact", "kept"}:
            return stored
        try:
            stored.message = (
                self.note.get("kept", {}) | stored.message | decode_bytes_values(self.note.get("exact", {}))
            )
        except MALFORMED:
            return None
        return stored if is_well_formed(stored.message) else None

    @property
    def stored(self) -> SessionMessage:
        """The message. Raises if the converter cannot read it."""
        if self.decoded is None:
            raise SessionException(f"The converter cannot read event {self.event_id}; another one wrote it")
        return self.decoded

    @property
    def message(self) -> Message:
        return self.stored.to_message()

    @property
    def is_damaged(self) -> bool:
        """True if it cannot be read, or has been blanked by hand. A blank that we store has its content in the note."""
        if self.decoded is None:
            return bool(self.note["payload"]) and not self.codec.skips(self.note["payload"], self.event)
        return "inline" in self.note and is_blank(self.message)

    @property
    def encoded(self) -> Encoded:
        """The message as it is stored, so that it can be written again without the converter."""
        if "payload" not in self.note:
            return self.codec.encode(self.stored)
        rest: Json = {key: self.note[key] for key in ("exact", "kept") if key in self.note}
        return Encoded(self.note["payload"], rest, is_upstreams_json="inline" in self.note)

    @cached_property
    def has_text(self) -> bool:
        return self.decoded is not None and has_text(self.message)

    @property
    def revision(self) -> int:
        """When the message was last redacted; 0 if never."""
        return self.note.get("revision", 0)

    @property
    def origins(self) -> list[Id]:
        """Its own id, and those of the messages that it was made from."""
        return [self.id, *map(Id.parse, self.note.get("of", []))]


class MessageRecord(Content):
    """A message of the transcript."""

    @property
    def agent_id(self) -> str | None:
        """None for a message of upstream's manager, which names no agent."""
        return self.note.get("agent")

    @property
    def has_inline_note(self) -> bool:
        """True if the note stands in the message's text, where it is not proof enough to delete anything."""
        return "inline" in self.note


class CopyRecord(Content):
    """An edit of the message with this id, or a private message: one that is in no transcript."""

    # Format 2 does not tell which, so neither is true of its copies.

    @property
    def is_private(self) -> bool:
        return self.note.get("kind") == "private"

    @property
    def is_edit(self) -> bool:
        return self.note.get("kind") == "edit"


@dataclass(eq=False)
class StateRecord(Record):
    """The session's marker, or a snapshot of an agent or an orchestrator."""

    kind: str
    owner: str
    checkpoint: Checkpoint | None = None
    copies: list[CopyRecord] = field(default_factory=list)

    @property
    def is_ours(self) -> bool:
        return MARK in self.note


class NoticeRecord(Record):
    """A word to other readers. Its note has a list under each of `NOTICES`."""


NOTICES = ("delete", "deleted", "late", "reserves")


class ForeignRecord(Record):
    """An event that no session manager wrote, or that has been damaged."""
