"""An agent's live messages beside the entries that are known for them. Pure."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from strands.types.content import Message

from .checkpoint import GAP, Count, Piece, Run
from .entry import Entry, Ref
from .ids import Id
from .messages import is_empty, is_prompt, is_same, substance

Held = list[Ref | str]  # a window as it is stored: messages, and GAP


def matched(entries: list[Entry], messages: list[Message]) -> list[Entry | None]:
    """Each message's entry: the same object, else the same tracking id, else the same content."""
    found: list[Entry | None] = [None] * len(messages)
    keys: list[Callable[[Message], Hashable]] = [id, lambda each: each.get("tracking_id"), _fingerprint]
    for key in keys:
        wanted = [index for index, entry in enumerate(found) if entry is None]
        taken = set(found)
        free = [entry for entry in entries if entry not in taken]
        if not (wanted and free):
            break
        by_key = defaultdict(list)
        for entry in free:
            by_key[key(entry.message)].append(entry)
        by_key.pop(None, None)
        for index in reversed(wanted):
            if (candidates := by_key.get(key(messages[index]))) and is_same(candidates[-1].message, messages[index]):
                found[index] = candidates.pop()
    return found


def is_unchanged(entries: list[Entry], messages: list[Message]) -> bool:
    if len(entries) != len(messages):
        return False
    return all(
        entry.message is message and not entry.is_edited for entry, message in zip(entries, messages, strict=True)
    )


def linked(entries: list[Entry], messages: list[Message]) -> tuple[list[Entry], bool]:
    """The entries for what a subclass made of a restored history, and whether it did more than reword messages."""
    found = matched(entries, messages)
    is_one_to_one = len(entries) == len(messages) and all(map(_can_stand_for, entries, found, messages))
    if is_one_to_one:
        found = list(entries)
    result = [entry or Entry(message, is_withheld=True) for entry, message in zip(found, messages, strict=True)]
    for entry, message in zip(result, messages, strict=True):
        entry.message = message
        entry.mark_saved()
    return result, not is_one_to_one


def merged(base: Held, mine: list[Entry], theirs: list[Entry]) -> list[Entry]:
    """What is stored now, with the changes that this agent has made since it last stored `base`."""
    known = {ref.id for ref in base if isinstance(ref, Ref)}
    is_rearranged = held(mine) != base
    arrived = [entry for entry in theirs if entry.id not in known]
    unstored = [entry for entry in mine if not entry.refs]
    # What the app stored by itself comes back among theirs. What a restore made up is made up again.
    twins = dict(zip(unstored, matched(arrived, [entry.message for entry in unstored]), strict=True))
    mine = [entry for entry in mine if entry.refs or (not twins[entry] and _is_the_apps(entry))]
    end = len(mine)
    while end and mine[end - 1].saved is None:
        end -= 1
    own = {entry.id: entry for entry in mine if entry.refs}
    current = [_newer(own.get(entry.id), entry) for entry in theirs]
    is_all_stored = all(entry.refs and not is_empty(entry.message) for entry in mine[:end])
    if is_all_stored and not is_rearranged:
        return current + mine[end:]
    by_id = {entry.id: entry for entry in current if entry.refs}
    result: list[Entry] = []
    is_kept = True
    for entry in mine[:end]:
        if entry.refs and not is_empty(entry.message):
            is_kept = entry.id in by_id
        if is_kept or entry.saved is None:  # one that no restore gives back shares the fate of the one before
            result.append(by_id.get(entry.id, entry))
    at = len(result)
    for entry in reversed(current):
        if entry.id not in known:
            result.insert(at, entry)
        elif entry in result:
            at = result.index(entry)
    return result + mine[end:]


def held(entries: list[Entry]) -> Held:
    return [ref for entry in entries for ref in ([GAP] if entry.is_filler or entry.is_refused else entry.refs)]


def pieces(window: Held) -> list[Piece]:
    result: list[Piece] = []
    previous = None
    for ref in window:
        if isinstance(ref, str) or ref.is_private:
            result.append(GAP if isinstance(ref, str) else ref.id)
            previous = None
            continue
        last = result[-1] if previous else None
        if previous and isinstance(last, Run) and ref.before.all == previous.before.all + 1 and ref.id > previous.id:
            result[-1] = Run(last.first, ref.id, last.length + 1)
        else:
            result.append(Run(ref.id, ref.id, 1))
        previous = ref
    return result


def ids_in(window: Held) -> set[Id]:
    return {ref.id for ref in window if isinstance(ref, Ref)}


def offset_for_upstream(entries: list[Entry], said: Count, filters_tools: bool) -> int:
    """Upstream's manager restores all from an offset on: here the earliest start from which most is still held."""
    stored = [entry for entry in entries if entry.is_in_transcript]
    start, count = said, 0
    for entry in reversed(stored):
        count += len(entry.refs)
        before = entry.refs[0].before
        is_start = entry is stored[0] or is_prompt(entry.message)
        if is_start and (start is said or 2 * count >= said.all - before.all):
            start = min(start, before)
    return start.as_upstream(filters_tools)


def _can_stand_for(entry: Entry, match: Entry | None, message: Message) -> bool:
    if match is not None:
        return match is entry
    are_tracked = "tracking_id" in entry.message and "tracking_id" in message
    return entry.message["role"] == message["role"] and not are_tracked


def _is_the_apps(entry: Entry) -> bool:
    return entry.saved is None or entry.is_withheld or entry.is_refused


def _newer(own: Entry | None, stored: Entry) -> Entry:
    """The agent keeps its own object, unless another writer has redacted or edited the message."""
    if own is None or own.revision < stored.revision or len(own.refs) != len(stored.refs):
        return stored
    if own.edit != stored.edit and not own.is_edited:
        return stored
    own.refs = stored.refs
    return own


def _fingerprint(message: Message) -> str:
    return repr(substance(message))
