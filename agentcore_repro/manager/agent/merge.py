"""A cached agent's history after a catch-up: what is stored now, with the changes that the agent has not saved."""

from collections import defaultdict
from dataclasses import replace

from ..format.checkpoint import Dropped
from ..format.ids import Id
from ..format.messages import copied, is_blank, is_pinned, substance, with_pin
from ..restore import history_repair, order
from ..restore.items import Item
from .history import Entry, Layout, Status, entry_of, matched


def merged(saved: Layout, mine: list[Entry], theirs: list[Entry]) -> list[Entry]:
    """Merge a restored history into the agent's own. `saved` is the history that the agent last stored or restored."""
    held = {ref.id: None for entry in mine for ref in entry.refs}
    was_held = [ref.id for ref in saved.refs]
    dropped = Dropped.of(was_held, held).except_resumed(ref.id for entry in theirs for ref in entry.refs)
    own = {entry.source.id: entry for entry in mine if entry.source.id}
    current = [
        _newer(own.get(entry.source.id), entry, saved.pinned) if entry.source.id else entry
        for entry in theirs
        if not (entry.source.id and entry.source.id in dropped)
    ]
    if [id for id in was_held if id in held] != list(held):
        current = _in_my_order(mine, current)
    return repaired(_with_my_unstored(mine, current, held))


def repaired(entries: list[Entry]) -> list[Entry]:
    """Make the placeholders anew, where the history needs them now."""
    items, follows_gap = [], False
    for entry in entries:
        if entry.status is Status.PLACEHOLDER:
            follows_gap = follows_gap or "text" in entry.message["content"][0]
        else:
            items.append(_item_of(entry)._replace(follows_gap=follows_gap))
            follows_gap = False
    by_source = {entry.source: entry for entry in entries}
    result = []
    for item in history_repair.repaired(items):
        if item.source is None:
            result.append(entry_of(item))
            continue
        entry = replace(by_source[item.source], message=item.message, refs=item.refs)
        is_mended = item.message is not by_source[item.source].message and entry.saved is not None
        result.append(replace(entry, saved=copied(substance(entry.own_message))) if is_mended else entry)
    return result


def _newer(own: Entry | None, stored: Entry, was_pinned: set[Id]) -> Entry:
    """Return the agent's own entry, unless another writer has redacted or edited the message."""
    if own is None:
        return stored
    has_changed_pin = is_pinned(own.message) != (own.source.id in was_pinned)
    pinned = is_pinned(own.message if has_changed_pin else stored.message)
    keys = [each.source.edit and each.source.edit.key for each in (own, stored)]
    is_outdated = (
        own.source.revision < stored.source.revision
        or (keys[0] != keys[1] and not own.is_edited)
        or (stored.source.is_joined and own.source.origins != stored.source.origins)
    )
    if is_outdated:
        return replace(stored, message=with_pin(stored.message, pinned))
    edit = stored.source.edit if keys[0] == keys[1] else own.source.edit  # a redaction may have moved its event
    return replace(own, message=with_pin(own.message, pinned), source=replace(own.source, edit=edit), refs=stored.refs)


def _in_my_order(mine: list[Entry], current: list[Entry]) -> list[Entry]:
    """The app has rearranged the history, so its order holds, and what has arrived is put among it."""
    by_id = {entry.source.id: entry for entry in current if entry.source.id}
    known = [by_id.pop(entry.source.id) for entry in mine if entry.source.id in by_id]
    by_source = {entry.source: entry for entry in current}
    items = order.with_news(list(map(_item_of, known)), list(map(_item_of, by_id.values())))
    return [by_source[item.source] for item in items if item.source]


def _item_of(entry: Entry) -> Item:
    return Item(entry.message, entry.source, entry.refs)


def _with_my_unstored(mine: list[Entry], current: list[Entry], held: dict[Id, None]) -> list[Entry]:
    """Put back what no restore gives: unsaved and withheld messages, and blank ones. Each stays with its neighbour."""
    ids = {entry.source.id for entry in current}
    stored = {ref.id for entry in current for ref in entry.refs}
    arrived = [
        entry.message for entry in current if entry.source.id not in held and entry.status is not Status.PLACEHOLDER
    ]
    unstored = [entry for entry in mine if not entry.refs]
    # What the app has stored by itself, or an override makes on every restore, has come back already.
    found = matched(arrived, [entry.message for entry in unstored])
    has_come_back = {entry for entry, index in zip(unstored, found, strict=True) if index is not None}
    end = len(mine)
    while end and mine[end - 1].status in (Status.NEW, Status.REFUSED):
        end -= 1
    behind: defaultdict[Id | None, list[Entry]] = defaultdict(list)
    neighbour, is_neighbour_gone = None, False
    for entry in mine[:end]:
        if entry.source.id and entry.source.id in ids:
            neighbour, is_neighbour_gone = entry.source.id, False
        elif entry.source.id and not (is_blank(entry.message) and entry.source.id in stored):
            is_neighbour_gone = True
        elif entry in has_come_back or entry.status in (Status.PLACEHOLDER, Status.SUMMARY):
            continue
        elif entry.status is Status.NEW or not is_neighbour_gone:
            behind[neighbour].append(entry)
    result = behind.pop(None, [])
    for entry in current:
        result += [entry, *behind.get(entry.source.id, [])]
    return result + [entry for entry in mine[end:] if entry not in has_come_back]
