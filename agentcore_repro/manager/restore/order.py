"""The order of a history: what a checkpoint lists, with the messages that it does not list put among them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping

from ..format.checkpoint import Piece, Run
from ..format.ids import Id
from .items import Item


def in_window_order(items: dict[Id, Item], window: list[Piece]) -> tuple[list[Item], list[Item]]:
    """Return the items that fall into a checkpoint's window, in its order, and the others in the order of their ids."""
    said = sorted(id for id, item in items.items() if not _is_private(item))
    rest, listed = dict(items), []
    for piece in window:
        ids = (
            said[bisect_left(said, piece.first) : bisect_right(said, piece.last)] if isinstance(piece, Run) else [piece]
        )
        listed += [rest.pop(id) for id in ids if id in rest]
    return listed, [rest[id] for id in sorted(rest)]


def with_news(history: list[Item], news: list[Item], sort_keys: Mapping[Id, Id] | None = None) -> list[Item]:
    """Put messages into a history that lacks them, each with its turn, and turns in the order in which they began.

    `sort_keys` has an id to go by for a message whose own does not tell its turn.
    """
    keyed = [((sort_keys or {}).get(item.id, item.id), item) for item in news if item.id and not _is_private(item)]
    places = _Places(history)
    before = defaultdict(list)
    for key, item in sorted(keyed, key=lambda pair: pair[0]):
        before[places.index_for(key)].append(item)
    merged = [each for index, item in enumerate(history) for each in (*before[index], item)] + before[len(history)]
    for item in filter(_is_private, news):
        merged.insert(_index_for_private(item, merged), item)
    return merged


class _Places:
    """Finds where a message of the transcript belongs in a history, which the app may have rearranged."""

    def __init__(self, history: list[Item]) -> None:
        self._said = [(index, item.id) for index, item in enumerate(history) if item.id and not _is_private(item)]
        self._indexes = [index for index, _ in self._said] + [len(history)]
        self._turns = defaultdict(list)
        for rank, (_, id) in enumerate(self._said):
            self._turns[id.turn].append((rank, id))
        # For each message the lowest id from there to the end, which rises even where the ids do not.
        self._lowest = [id for _, id in self._said]
        for rank in reversed(range(len(self._lowest) - 1)):
            self._lowest[rank] = min(self._lowest[rank : rank + 2])

    def index_for(self, id: Id) -> int:
        """Return the index of the item before which the message goes."""
        if turn := self._turns.get(id.turn):
            earlier = [rank for rank, other in turn if other <= id]
            return self._indexes[earlier[-1] + 1 if earlier else turn[0][0]]
        return self._indexes[bisect_right(self._lowest, id)]


def _index_for_private(item: Item, history: list[Item]) -> int:
    """A private message goes behind what it followed. If that is gone, it was older than all that is left."""
    after = item.source.after if item.source else None
    behind = (index for index in reversed(range(len(history))) if any(str(r.id) == after for r in history[index].refs))
    return next(behind, -1) + 1 if after else 0


def _is_private(item: Item) -> bool:
    return item.source is not None and item.source.is_private
