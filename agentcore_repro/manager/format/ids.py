"""Ids that sort in the order in which messages were said, and the times that events carry."""

import secrets
import time
from typing import NamedTuple


class Id(NamedTuple):
    """Identifies a message. In sorted order each turn is whole, and turns stand in the order in which they began."""

    began: int  # the turn's start, in epoch microseconds
    turn: str  # a random key, which tells apart two turns that began at once
    number: int = 0  # the message's place in its turn

    def __str__(self) -> str:
        return f"{self.began:x}.{self.turn}.{self.number}"

    @classmethod
    def parse(cls, text: str) -> Id:
        began, turn, number = text.split(".")
        return cls(int(began, 16), turn, int(number))

    @classmethod
    def of_event(cls, event_id: str, number: int = 0) -> Id:
        """Make an id for a record that carries none, from the id of its event."""
        return cls(time_of(event_id), event_id.partition("#")[2], number)

    def next(self) -> Id:
        return Id(self.began, self.turn, self.number + 1)


def new_key() -> str:
    return secrets.token_hex(4)


def now() -> int:
    """Return this host's time in epoch microseconds."""
    return time.time_ns() // 1000


def time_of(event_id: str) -> int:
    """Return the time by which the service orders an event, in epoch microseconds. Its id begins with it."""
    return int(event_id.partition("#")[0]) * 1000
