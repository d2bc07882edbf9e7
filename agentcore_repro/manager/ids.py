"""Ids that sort as things were said, and a writer's note of how far it has read. Pure."""

import secrets
import time
from dataclasses import dataclass, field
from typing import NamedTuple


class Id(NamedTuple):
    """In sorted order each turn is whole, and turns stand in the order in which they began."""

    began: int  # the turn's start, in epoch microseconds
    turn: str  # tells apart two turns that began at once
    number: int = 0

    def __str__(self) -> str:
        return f"{self.began:x}.{self.turn}.{self.number}"

    @classmethod
    def parse(cls, text: str) -> "Id":
        began, turn, number = text.split(".")
        return cls(int(began, 16), turn, int(number))

    @classmethod
    def first(cls, began: int) -> "Id":
        return cls(began, new_key())

    def next(self) -> "Id":
        return self._replace(number=self.number + 1)


@dataclass
class Seen:
    """Every event up to a time, and beyond it so many records of each turn.

    The time stays a few events behind the newest that was read, since an overlapping writer can still land there.
    """

    until: int = 0
    turns: dict[str, int] = field(default_factory=dict)

    def has(self, id: Id, event_time: int) -> bool:
        return event_time <= self.until or id.number < self.turns.get(id.turn, 0)

    def add(self, id: Id) -> None:
        self.turns[id.turn] = max(self.turns.get(id.turn, 0), id.number + 1)


def new_key() -> str:
    return secrets.token_hex(4)


def now() -> int:
    return time.time_ns() // 1000


def time_of(event_id: str) -> int:
    """An event's id begins with the milliseconds by which the service orders it."""
    return int(event_id.partition("#")[0]) * 1000
