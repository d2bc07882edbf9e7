"""What we add to Strands' snapshot of an agent, so that it says which messages the agent holds.

A checkpoint speaks only of messages that its writer has read or written: it lists those that the writer dropped. Any
other message from `since` on belongs to the history, however late it reached the service.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..compat import INTERNAL_STATE
from .ids import Id
from .messages import Json

PARTS = ("state", INTERNAL_STATE)  # of a snapshot; each key in them keeps the value that was set last


class Run(NamedTuple):
    """The history's messages from one id to another, in the order of their ids."""

    first: Id
    last: Id


Piece = Run | Id  # of a history. An id alone is a private message, or one from before `since`


class Count(NamedTuple):
    """A number of messages, and how many of them upstream's tool filter keeps."""

    all: int = 0
    with_text: int = 0

    def plus(self, have_text: Iterable[bool]) -> Count:
        """Add messages, given for each whether it has text."""
        flags = list(have_text)
        return Count(self.all + len(flags), self.with_text + sum(flags))

    def minus(self, other: Count) -> Count:
        return Count(max(self.all - other.all, 0), max(self.with_text - other.with_text, 0))

    def as_upstream(self, filters_tools: bool) -> int:
        return self.with_text if filters_tools else self.all


@dataclass(frozen=True)
class Dropped:
    """Messages that a writer took out of the history, by the keys of their turns."""

    turns: dict[str, int] = field(default_factory=dict)  # dropped whole, each with the length that it had then
    parts: dict[str, set[int]] = field(default_factory=dict)  # dropped in part, each with the messages' numbers

    @classmethod
    def of(cls, known: Iterable[Id], held: Collection[Id]) -> Dropped:
        """Describe the known messages that are not held."""
        numbers = defaultdict(set)
        for id in known:
            if id not in held:
                numbers[id.turn].add(id.number)
        held_turns = {id.turn for id in held}
        return cls(
            {turn: max(each) + 1 for turn, each in numbers.items() if turn not in held_turns},
            {turn: each for turn, each in numbers.items() if turn in held_turns},
        )

    @classmethod
    def union(cls, all_of: Iterable[Dropped]) -> Dropped:
        union = cls()
        for dropped in all_of:
            for turn, length in dropped.turns.items():
                union.turns[turn] = max(length, union.turns.get(turn, 0))
            for turn, numbers in dropped.parts.items():
                union.parts.setdefault(turn, set()).update(numbers)
        return union

    def except_resumed(self, stored: Iterable[Id]) -> Dropped:
        """Leave out each turn that went on after it was dropped, so that it comes back whole."""
        resumed = {id.turn for id in stored if id.turn in self.turns and id.number >= self.turns[id.turn]}
        return Dropped({turn: length for turn, length in self.turns.items() if turn not in resumed}, self.parts)

    def __contains__(self, id: Id) -> bool:
        return id.turn in self.turns or id.number in self.parts.get(id.turn, ())


@dataclass(frozen=True)
class Checkpoint:
    """docs/stored-format.md describes each field."""

    since: int
    window: list[Piece] | None  # None if the history is the transcript from the snapshot's offset on
    dropped: Dropped
    far: dict[Id, list[str]]
    pins: dict[Id, bool]
    follows: dict[Id, str]
    before: Count
    said: Count
    newest: Id | None
    awaits: Id | None
    removed: int
    set_at: dict[str, dict[str, int]]
    offloaded: dict[str, list[Id]]

    @property
    def is_blank(self) -> bool:
        """True if its writer knew no message of the agent."""
        return not (self.said.all or self.window)

    def lists(self, id: Id) -> bool:
        """True if the message falls into the window."""
        return any(id == each if isinstance(each, Id) else each.first <= id <= each.last for each in self.window or [])

    def to_json(self) -> Json:
        return {
            "since": self.since,
            "window": None if self.window is None else [_write_piece(piece) for piece in self.window],
            "dropped": self.dropped.turns | {turn: sorted(numbers) for turn, numbers in self.dropped.parts.items()},
            "far": {str(id): event_ids for id, event_ids in self.far.items()},
            "pins": {str(id): is_pinned for id, is_pinned in self.pins.items()},
            "follows": {str(id): after for id, after in self.follows.items()},
            "before": self.before,
            "said": self.said,
            "newest": self.newest and str(self.newest),
            "awaits": self.awaits and str(self.awaits),
            "removed": self.removed,
            "set_at": self.set_at,
            "offloaded": {key: list(map(str, ids)) for key, ids in self.offloaded.items()},
        }

    @classmethod
    def from_json(cls, data: Json) -> Checkpoint:
        """Raises one of `codec.MALFORMED` if a field is missing or has the wrong type."""
        dropped = data["dropped"]
        return cls(
            since=expect(data["since"], int),
            window=None if data["window"] is None else [_read_piece(piece) for piece in expect(data["window"], list)],
            dropped=Dropped(
                {turn: length for turn, length in dropped.items() if isinstance(length, int)},
                {turn: set(map(int, numbers)) for turn, numbers in dropped.items() if not isinstance(numbers, int)},
            ),
            far={Id.parse(id): [expect(each, str) for each in event_ids] for id, event_ids in data["far"].items()},
            pins={Id.parse(id): expect(is_pinned, bool) for id, is_pinned in data["pins"].items()},
            follows={Id.parse(id): expect(after, str) for id, after in data["follows"].items()},
            before=Count(*map(int, data["before"])),
            said=Count(*map(int, data["said"])),
            newest=None if data["newest"] is None else Id.parse(data["newest"]),
            awaits=None if data["awaits"] is None else Id.parse(data["awaits"]),
            removed=expect(data["removed"], int),
            set_at={part: {key: expect(time, int) for key, time in data["set_at"][part].items()} for part in PARTS},
            offloaded={key: list(map(Id.parse, ids)) for key, ids in data["offloaded"].items()},
        )


def offset_in(snapshot: Json) -> int:
    """Return the position in the transcript from which upstream's manager restores this snapshot's history."""
    return int(snapshot.get("conversation_manager_state", {}).get("removed_message_count", 0))


def expect[T](value: Any, kind: type[T]) -> T:
    """Return a stored value, or raise `TypeError` if it is not of this type."""
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value


def _write_piece(piece: Piece) -> Any:
    return [str(piece.first), str(piece.last)] if isinstance(piece, Run) else str(piece)


def _read_piece(piece: Any) -> Piece:
    return Run(*map(Id.parse, piece)) if isinstance(piece, list) else Id.parse(piece)
