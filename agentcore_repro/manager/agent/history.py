"""An agent's live messages, each with what is stored for it."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from strands.types.content import Message

from ..format.ids import Id
from ..format.messages import Json, copied, is_blank, is_pinned, is_same, substance
from ..format.write import Receipt
from ..restore.history_repair import follows_gap
from ..restore.items import Edit, Item, Ref, Source
from . import recalled

_NOT_STORED = "?"  # a message's `after`, if the one before it could not be stored
_MARKS_KEPT = 100  # of recalled context, to know it again in a message that the app builds from its blocks


class Status(Enum):
    NEW = auto()
    STORED = auto()
    PLACEHOLDER = auto()  # a restore made it up, so it is never stored
    SUMMARY = auto()  # the conversation manager gave it back; it is stored with the next checkpoint
    WITHHELD = auto()  # a subclass or a converter kept it out of the store, or made it
    REFUSED = auto()  # storing it raised, so it is tried again


@dataclass(eq=False)
class Entry:
    """Only `History` changes these fields."""

    message: Message
    status: Status = Status.NEW
    source: Source = field(default_factory=Source)
    refs: tuple[Ref, ...] = ()
    saved: Json | None = None  # its substance when it was last stored or restored
    marks: list[Json] = field(default_factory=list)  # of recalled context, in case the app rebuilds the message
    has_raised: bool = False  # the app has been told that it could not be stored

    @property
    def own_message(self) -> Message:
        """The message without recalled context, which is what may be stored."""
        if self.marks and not recalled.marks_of(self.message):
            recalled.set_marks(self.message, self.marks)
        return recalled.without_context(self.message)

    @property
    def is_edited(self) -> bool:
        return self.saved is not None and self.saved != substance(self.own_message)

    @property
    def is_said(self) -> bool:
        """True if it is in the transcript."""
        return self.source.id is not None and not self.source.is_private


class Layout(NamedTuple):
    """What a checkpoint says of a history."""

    refs: list[Ref]
    pinned: set[Id]
    follows: dict[Id, str]  # what stands before each message that a restore would wrongly put a placeholder before
    edits: dict[Id, Receipt]


def entry_of(item: Item) -> Entry:
    if item.source is None:
        return Entry(item.message, Status.PLACEHOLDER)
    return Entry(item.message, Status.STORED, item.source, item.refs, copied(substance(item.message)))


def layout_of(entries: Iterable[Entry]) -> Layout:
    refs: dict[Id, Ref] = {}
    layout = Layout([], set(), {}, {})
    role, previous_id = "assistant", ""
    previous: tuple[Ref, ...] = ()  # the last message that a restore would show
    may_have_gap = False
    for entry in entries:
        refs.update((ref.id, ref) for ref in entry.refs)
        if (id := entry.source.id) is None:
            may_have_gap = may_have_gap or entry.status in (Status.PLACEHOLDER, Status.REFUSED)
            continue
        if is_pinned(entry.message):
            layout.pinned.add(id)
        if entry.source.edit:
            layout.edits[id] = entry.source.edit.receipt
        if is_blank(entry.message):
            previous += entry.refs
            continue
        if entry.message["role"] == role and not may_have_gap and follows_gap(entry.source.after, previous):
            layout.follows[id] = previous_id
        role, previous_id, previous, may_have_gap = entry.message["role"], str(id), entry.refs, False
    return layout._replace(refs=list(refs.values()))


def matched(known: list[Message], messages: list[Message]) -> list[int | None]:
    """Find each message among the known ones: the same object, else the same tracking id, else the same content."""
    found: list[int | None] = [None] * len(messages)
    keys: list[Callable[[Message], Hashable]] = [id, lambda each: each.get("tracking_id"), _fingerprint]
    for key in keys:
        wanted = [index for index, match in enumerate(found) if match is None]
        free = sorted(set(range(len(known))).difference(found))
        if not (wanted and free):
            break
        by_key = defaultdict(list)
        for index in free:
            by_key[key(known[index])].append(index)
        by_key.pop(None, None)
        for index in reversed(wanted):
            if (candidates := by_key.get(key(messages[index]))) and is_same(known[candidates[-1]], messages[index]):
                found[index] = candidates.pop()
    return found


def linked(known: list[Message], messages: list[Message]) -> tuple[list[int | None], bool]:
    """Find what a subclass made of restored messages among them, and tell whether it did more than reword them."""
    found = matched(known, messages)

    def is_in_place(index: int) -> bool:
        if found[index] is not None:
            return found[index] == index
        one, other = known[index], messages[index]
        return one["role"] == other["role"] and not ("tracking_id" in one and "tracking_id" in other)

    if len(known) == len(messages) and all(map(is_in_place, range(len(known)))):
        return list(range(len(known))), False
    return found, True


def _fingerprint(message: Message) -> str:
    return repr(substance(message))


class History:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.departed: dict[str, Id] = {}  # by tracking id, what has left the history since `forget_departed`
        self._index: dict[Entry, int] = {}
        self._by_object: dict[int, Entry] = {}
        self._unstored: list[Entry] = []  # the withheld and the refused
        self._marks: deque[Json] = deque(maxlen=_MARKS_KEPT)

    @property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self.entries]

    @property
    def refused(self) -> list[Entry]:
        return [entry for entry in self._unstored if entry.status is Status.REFUSED]

    def replace_all(self, entries: list[Entry]) -> None:
        self.entries = entries
        self._index = {entry: index for index, entry in enumerate(entries)}
        self._by_object = {id(entry.message): entry for entry in entries}
        self._unstored = [entry for entry in entries if entry.status in (Status.WITHHELD, Status.REFUSED)]

    # Following the agent's list

    def follow(self, messages: list[Message]) -> list[Entry]:
        """Bring the entries into line with the agent's list, and let go of what has left it."""
        known = self.messages
        if len(known) != len(messages) or any(one is not other for one, other in zip(known, messages, strict=True)):
            self._take(matched(known, messages), messages, Status.NEW)
        return self.entries

    def accept(self, messages: list[Message]) -> bool:
        """Take these messages for what was restored. Returns True if they are more than a rewording of that."""
        found, is_reshaped = linked(self.messages, messages)
        self._take(found, messages, Status.WITHHELD)
        for entry in self.entries:
            if entry.is_edited:
                self.mark_saved(entry)
        return is_reshaped

    def forget_departed(self) -> None:
        self.departed = {}

    def add(self, message: Message) -> Entry:
        """Return the entry for a message that the agent has just added."""
        entry = self._by_object.get(id(message))
        if entry and not entry.is_said and entry.status in (Status.NEW, Status.STORED):
            # A save ran before MessageAddedEvent fired.
            entry.status, entry.refs, entry.source = Status.NEW, (), Source(origins=entry.source.origins)
            return entry
        tracking_id = message.get("tracking_id")  # it may be said again, or said with more
        same = [each for each in self.entries if each.message.get("tracking_id") == tracking_id] if tracking_id else []
        entry = Entry(message, source=Source(origins=tuple(id for each in same for id in each.source.origins)))
        entry.marks = recalled.marks_in(message, self._marks)
        self._index[entry], self._by_object[id(message)] = len(self.entries), entry
        self.entries.append(entry)
        return entry

    def claim(self, message: Message, passing: Entry | None, live: list[Message]) -> Entry | None:
        """Return the entry of a message that reaches the store; None if the app stores it without the agent.

        `passing` is the entry that was handed to the overrides, which may have held an earlier message back until now.
        """
        if passing and is_same(passing.message, message):
            return passing
        waiting = (entry for entry in self._unstored if not entry.refs and is_same(entry.message, message))
        if found := next(waiting, passing):
            return found
        for held in reversed(live):
            entry = self._by_object.get(id(held))
            if entry and entry.is_said:
                break
            if is_same(held, message):
                return self.add(held)
        return next(
            (each for each in self.entries if each.status is Status.NEW and is_same(each.message, message)), None
        )

    def holding(self, message: Message) -> list[Entry]:
        """Return the entries of a message, of which a retried prompt has several; else the latest with its role."""
        tracking_id = message.get("tracking_id", False)
        found = [
            each for each in self.entries if each.message is message or each.message.get("tracking_id") == tracking_id
        ]
        return found or [entry for entry in self.entries if entry.message["role"] == message["role"]][-1:]

    def after(self, entry: Entry) -> str:
        """Return the id of the last stored message before this entry, for its note."""
        for index in reversed(range(self._index.get(entry, len(self.entries)))):
            other = self.entries[index]
            if other.source.id:
                return str(other.source.id)
            if other.status is Status.REFUSED:
                return _NOT_STORED
        return ""

    def needing_a_copy(self, has_window: bool) -> list[Entry]:
        """Return what the store does not hold as it stands. Without a window, only edits of the transcript count."""
        edited = [each for each in self.entries if each.status is Status.NEW or (each.source.id and each.is_edited)]
        return edited if has_window else [each for each in edited if each.is_said and not each.source.is_joined]

    def _take(self, found: list[int | None], messages: list[Message], status: Status) -> None:
        for gone in set(range(len(self.entries))).difference(found):
            entry = self.entries[gone]
            if entry.source.id and (tracking_id := entry.message.get("tracking_id")):
                self.departed[tracking_id] = entry.source.id
        entries = []
        for index, message in zip(found, messages, strict=True):
            if index is None:
                is_context = recalled.marks_of(message) and not recalled.without_context(message)["content"]
                entry = Entry(message, Status.WITHHELD if is_context else status)
                entry.marks = recalled.marks_within(message, self._marks)
            else:
                entry = self.entries[index]
                entry.message = message
            entries.append(entry)
        self.replace_all(entries)

    # Recalled context

    @contextmanager
    def recalling(self, live: Callable[[], list[Message]]) -> Iterator[None]:
        """Keep out of the store whatever is added to the history within this block."""
        before = {entry: copied(entry.message["content"]) for entry in self.follow(live())}
        try:
            yield
        finally:
            self._take(linked(self.messages, live())[0], live(), Status.WITHHELD)
            for entry in self.entries:
                if entry.message["content"] != before.get(entry):
                    recalled.mark(entry.message, before.get(entry, []))
                    entry.marks = recalled.marks_of(entry.message)
                    self._marks.append(entry.marks[-1])

    # Noting what is stored

    def mark_said(self, entry: Entry, ref: Ref, after: str | None) -> None:
        origins = (*entry.source.origins, ref.id)
        entry.source = replace(entry.source, id=ref.id, origins=origins, after=after, is_joined=bool(entry.refs))
        entry.refs, entry.status = (*entry.refs, ref), Status.STORED
        self.mark_saved(entry)

    def mark_copied(self, entry: Entry, edit: Edit, private: Ref | None, after: str | None) -> None:
        """Note that a checkpoint holds the message: as an edit, or under the id of `private`."""
        entry.source, entry.status = replace(entry.source, edit=edit), Status.STORED
        if private:
            origins = tuple(dict.fromkeys((*entry.source.origins, private.id)))
            others = tuple(ref for ref in entry.refs if not ref.is_private and not entry.source.is_joined)
            entry.source = replace(entry.source, id=private.id, origins=origins, after=after)
            entry.source, entry.refs = replace(entry.source, is_private=True, is_joined=False), (private, *others)
        self.mark_saved(entry)

    def mark_unstored(self, entry: Entry, status: Status) -> None:
        """Note that storing a message raised or was skipped, unless something has been stored for it."""
        if not entry.refs:
            if entry.status not in (Status.WITHHELD, Status.REFUSED):
                self._unstored.append(entry)
            entry.status = status

    def mark_raised(self, entry: Entry) -> bool:
        """Note that a message could not be stored. Returns True the first time, when the app is to be told."""
        is_first, entry.has_raised = not entry.has_raised, True
        return is_first

    def mark_saved(self, entry: Entry) -> None:
        entry.saved = copied(substance(entry.own_message))

    def mark_redacted(self, entry: Entry, replacement: Message, revision: int) -> None:
        if entry.message is not replacement:
            entry.message["content"] = copied(replacement["content"])
        if entry.refs:
            entry.source = replace(entry.source, revision=revision)
            self.mark_saved(entry)
