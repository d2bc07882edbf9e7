"""What we add to Strands' snapshot of an agent, so that it says exactly what the agent held. Pure."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from .codec import Json
from .ids import Id, Seen

GAP = "gap"  # in a window: a turn ends here unanswered, or messages are missing
PARTS = ("state", "_internal_state")  # of a snapshot; each key in them keeps the value set last


class Run(NamedTuple):
    """Consecutive messages of the transcript. However long a history is, it takes few of these."""

    first: Id
    last: Id
    length: int


Piece = Run | Id | str  # of a window: a run, a private message, or GAP


class Count(NamedTuple):
    """A number of messages, and how many of them upstream's tool filter keeps."""

    all: int = 0
    with_text: int = 0

    def plus(self, has_text: bool) -> "Count":
        return Count(self.all + 1, self.with_text + has_text)

    def as_upstream(self, filters_tools: bool) -> int:
        return self.with_text if filters_tools else self.all


@dataclass
class Checkpoint:
    id: Id
    window: list[Piece] | None  # None if a subclass or the model owns it; then it starts at the snapshot's offset
    seen: Seen
    said: Count  # the transcript, as far as it was seen
    last: Id | None  # the message that went out beside this; without it, this is incomplete
    removed: int  # the conversation manager's own count. The snapshot's is the offset that upstream needs
    set_at: dict[str, dict[str, int]]  # for each of PARTS, when each key was set or deleted
    offloaded: dict[str, list[Id]]  # what a context manager has taken out since the last checkpoint

    def to_json(self) -> Json:
        return {
            "id": str(self.id),
            "window": None if self.window is None else [_write_piece(piece) for piece in self.window],
            "seen": [self.seen.until, self.seen.turns],
            "said": self.said,
            "last": self.last and str(self.last),
            "removed": self.removed,
            "set_at": self.set_at,
            "offloaded": {key: list(map(str, ids)) for key, ids in self.offloaded.items()},
        }

    @classmethod
    def from_json(cls, data: Json) -> "Checkpoint":
        return cls(
            Id.parse(data["id"]),
            None if data["window"] is None else [_read_piece(piece) for piece in data["window"]],
            Seen(*data["seen"]),
            Count(*data["said"]),
            data["last"] and Id.parse(data["last"]),
            data["removed"],
            data["set_at"],
            {key: list(map(Id.parse, ids)) for key, ids in data["offloaded"].items()},
        )


def offset_in(snapshot: Json) -> int:
    return int(snapshot.get("conversation_manager_state", {}).get("removed_message_count", 0))


def _write_piece(piece: Piece) -> Any:
    return [str(piece.first), str(piece.last), piece.length] if isinstance(piece, Run) else str(piece)


def _read_piece(piece: Any) -> Piece:
    if isinstance(piece, list):
        return Run(Id.parse(piece[0]), Id.parse(piece[1]), piece[2])
    return GAP if piece == GAP else Id.parse(piece)
