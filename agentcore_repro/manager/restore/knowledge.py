"""What a restore hands on to the writer that goes on from it."""

from dataclasses import dataclass
from datetime import datetime

from ..format.checkpoint import Count
from ..format.ids import Id
from .items import Ref
from .values import Values


@dataclass(frozen=True)
class Knowledge:
    """What a restore has read, which is all that its writer's checkpoints may speak of."""

    since: int
    before: Count  # the transcript before `since`
    said: Count  # all of it
    newest: Id | None
    dropped: list[Ref]  # from `since` on
    missing: dict[Id, list[str]]
    pins: dict[Id, bool]
    values: dict[str, Values]
    created_at: str | None  # None if the agent has no snapshot
    saved_at: datetime | None
    is_current: bool  # the newest checkpoint tells all that was merged, so a turn can be added without another
