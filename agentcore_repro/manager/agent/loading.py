"""A restore as the agent gets it: after `read_agent` and `list_messages`, which a subclass may override."""

from dataclasses import replace
from typing import NamedTuple

from strands.types.content import Message

from ..format.messages import substance
from ..restore import history_repair
from ..restore.items import Item, Source
from .history import Entry, Status, entry_of, linked


class LoadedHistory(NamedTuple):
    entries: list[Entry]
    is_reshaped: bool  # an override did more than reword messages
    was_mended: bool


def loaded_history(
    stored: list[Item], listed: list[Message], summary: list[Message], adds_summary: bool
) -> LoadedHistory:
    """Make entries of what `list_messages` returned for the stored history, in a form that a model accepts.

    `summary` is what the conversation manager puts before a history, which a checkpoint's window holds already.
    """
    found, is_reshaped = linked([item.message for item in stored], listed)
    made = {}  # the status of each message that is not stored
    items = []
    for index, message in zip(found, listed, strict=True):
        items.append(Item(message, Source()) if index is None else stored[index]._replace(message=message))
        if index is None:
            made[items[-1].source] = Status.WITHHELD
    if adds_summary:
        in_front = [Item(message, Source()) for message in summary]
        made |= {item.source: Status.SUMMARY for item in in_front}
        items = in_front + items
    for message in summary:  # Strands knows its summary by the tracking id too, which an override may have dropped
        items = [
            each._replace(message=message) if substance(each.message) == substance(message) else each for each in items
        ]
    whole = history_repair.repaired(items)
    entries = [
        replace(entry_of(item), status=made[item.source]) if item.source in made else entry_of(item) for item in whole
    ]
    was_mended = len(whole) != len(items) or any(a.message is not b.message for a, b in zip(whole, items, strict=True))
    return LoadedHistory(entries, is_reshaped, was_mended)
