"""What one writer knows to be stored for an agent, and so what its next checkpoint has to say."""

import json
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from strands.types.content import Message
from strands.types.session import SessionAgent, SessionMessage, encode_bytes_values

from ..compat import INTERNAL_STATE
from ..format import write
from ..format.checkpoint import PARTS, Checkpoint, Count, Dropped, Piece, Run, offset_in
from ..format.codec import NOT_STORED, Encoded, Unstorable, dumps, placeholder
from ..format.ids import Id
from ..format.messages import Json, has_text, is_pinned, is_prompt
from ..format.records import AGENT
from ..format.write import Draft, Receipt
from ..restore.items import Ref
from ..restore.restore import Knowledge
from ..service.store import Store
from .history import Entry, Layout

# State that has not changed is written again with a turn that comes later than this, or it would expire first.
STATE_REFRESH = timedelta(minutes=1)
# A history's start never passes so many of the newest messages, so a late one among them is always restored.
RECENT = 40
# Nor does it pass a message that is held, which then has to be fetched, unless that spares reading so many others.
WORTH_A_FETCH = 10


class Window(NamedTuple):
    """How a restore has given the agent its history."""

    refs: list[Ref]  # all that the restore found, of which a subclass may have cut some
    layout: Layout
    is_own: bool  # if not, a subclass or the model owns it, and it is stored as upstream's is: by an offset
    offset: int
    removed: int  # the conversation manager's own count


class _Copy(NamedTuple):
    whole: Json
    placeholder: Message
    receipt: Receipt


class Checkpointer:
    def __init__(self, store: Store, agent_id: str, knowledge: Knowledge, window: Window) -> None:
        self._store, self._agent_id = store, agent_id
        self.layout = window.layout  # what a restore would give now
        self.has_window, self.offset, self.removed = window.is_own, window.offset, window.removed
        self.said, self.created_at = knowledge.said, knowledge.created_at
        self._since, self._before, self._newest = knowledge.since, knowledge.before, knowledge.newest
        self._known = {ref.id: ref for ref in (*knowledge.dropped, *window.refs)}
        self._missing, self._values = knowledge.missing, knowledge.values
        self._pins = knowledge.pins | dict.fromkeys(window.layout.pinned, True)
        self._is_current = knowledge.is_current
        self._saved_at = knowledge.saved_at or datetime.now(UTC)
        self._next_id: Id | None = None
        self._last_said: Ref | None = None
        self._has_written = False
        # For the next checkpoint
        self._is_staged = self._has_new_messages = False
        self._touched: dict[str, int] = {}
        self._copies: dict[Id, _Copy] = {}
        self._offloaded: dict[str, list[Id]] = {}
        self._stored_or_queued: tuple[dict[Id, _Copy], dict[str, list[Id]]] = {}, {}  # of the last checkpoint

    # Messages

    def begin_turn(self) -> None:
        self._next_id = None

    def next_id(self) -> Id:
        id = self._next_id or self._store.new_turn()
        self._next_id = id.next()
        return id

    def add(self, id: Id, message: Message, receipt: Receipt) -> Ref:
        """Note a message that the agent has added to the transcript."""
        ref = self._last_said = self._known[id] = Ref(id, receipt, self.said, has_text(message))
        self.said, self._newest = self.said.plus([ref.has_text]), max(id, self._newest or id)
        self._has_new_messages = True
        held = self.layout.refs
        at = len(held)
        while at and held[at - 1].id.turn == id.turn and held[at - 1].id > id:
            at -= 1  # words of a voice call that were finished after later ones
        held.insert(at, ref)
        if is_pinned(message):
            self._pins[id] = True
        return ref

    def add_copy(self, encoded: Encoded, note: Json, message: Message, receipt: Receipt) -> Ref | None:
        """Put an edit or a private message into the next checkpoint. For a private one, returns where it is."""
        id = Id.parse(note["id"])
        self._copies[id] = _Copy(write.copy(encoded, note), placeholder(message), receipt)
        if note["kind"] != "private":
            return None
        self._known[id] = Ref(id, receipt, is_private=True)
        return self._known[id]

    # Checkpoints

    def give_up_window(self) -> None:
        """From now on the history is stored by an offset."""
        self.has_window = False

    def note_newest_event(self, date: datetime | None) -> None:
        """The last checkpoint is no newer than the session's newest event."""
        self._saved_at = min(self._saved_at, date or self._saved_at)

    @property
    def is_staged(self) -> bool:
        """True if `stage` has been called, and the checkpoint is not queued yet."""
        return self._is_staged

    def is_due(self, layout: Layout) -> bool:
        """True if a checkpoint is needed. A turn that only adds messages needs none: a restore finds those."""
        # A host that is far ahead dates a checkpoint in the future, and then its age cannot be told.
        is_old = abs(datetime.now(UTC) - self._saved_at) > STATE_REFRESH and bool(self._values["state"].data)
        if self._is_staged or (self._has_new_messages and (is_old or not self._is_current)):
            return True
        if not self.has_window:
            return not layout.pinned <= self._pins.keys()
        return _outline(layout) != _outline(self.layout)

    def stage(self, layout: Layout, entries: list[Entry], removed: int, touched: dict[str, int]) -> None:
        """Have the next checkpoint hold this history, with the conversation manager at this count."""
        filters_tools = self._store.settings.filters_tools
        if self.has_window:
            self.layout, self.offset = layout, _offset_for_upstream(entries, self.said).as_upstream(filters_tools)
        else:
            self.offset = max(self.offset + removed - self.removed, 0)
            held = [
                ref for ref in self.layout.refs if (ref.position or Count()).as_upstream(filters_tools) >= self.offset
            ]
            self.layout = layout._replace(refs=held)
        self.removed, self._is_staged = removed, True
        self._touched |= touched

    def add_offloaded(self, runs: dict[str, list[Id]]) -> None:
        self._offloaded |= runs

    def write(self, agent: SessionAgent) -> None:
        """Queue a snapshot with its checkpoint. What is not JSON is left out, and then raised."""
        snapshot, error = vars(agent) | {"state": dict(agent.state)}, None
        rest = {key: snapshot[key] for key in ("conversation_manager_state", INTERNAL_STATE)}
        try:
            snapshot |= json.loads(dumps(rest))
        except Unstorable as unstorable:
            snapshot |= json.loads(json.dumps(encode_bytes_values(rest), default=lambda _: NOT_STORED))
            error = unstorable
        if snapshot["conversation_manager_state"] and offset_in(snapshot) != self.offset:  # the caller has moved it
            self.has_window, self.offset, self.removed = False, offset_in(snapshot), offset_in(snapshot)
        self._update_values(snapshot)
        checkpoint = self._checkpoint()
        self._store.outbox.put_state(self, lambda unsent: self._draft(snapshot, checkpoint, unsent is not None))
        self.created_at, self._saved_at = agent.created_at, datetime.now(UTC)
        self._is_current = self._has_written = True
        self._is_staged = self._has_new_messages = False
        self._touched, self._copies, self._offloaded = {}, {}, {}
        if error:
            raise error

    def _update_values(self, snapshot: Json) -> None:
        are_deletions_stored = self._has_written and not self._store.outbox.pending_states()
        known = {
            part: each.without_old_deletions() if are_deletions_stored else each for part, each in self._values.items()
        }
        self._values = {}
        for part in PARTS:
            # What a new agent starts with yields to all that was ever set, in case its session was not new after all.
            defaults = dict.fromkeys(snapshot[part], 0) if self.created_at is None else {}
            self._values[part] = known[part].updated(
                snapshot[part], defaults | (self._touched if part == "state" else {})
            )

    def _checkpoint(self) -> Checkpoint:
        """Describe the history, and forget the messages that no later checkpoint has to name."""
        held = {ref.id: ref for ref in self.layout.refs} if self.has_window else {}
        # Even what the start is about to pass is named this once, since another writer may still hold it.
        dropped = Dropped.of(self._known, held) if self.has_window else Dropped()
        self._move_start(held)
        self._known = {id: ref for id, ref in self._known.items() if id in held or not self._is_far(ref)}
        if self.has_window and self._next_id and all(id.turn != self._next_id.turn for id in held):
            self.begin_turn()  # or the next message would look like a turn that went on after it was dropped
        shown = {ref.id for ref in self.layout.refs}
        self._pins = {
            id: was and id in self._missing for id, was in self._pins.items() if id in shown or id in self._missing
        }
        self._pins |= dict.fromkeys(self.layout.pinned, True)
        far = {id: self._events_of(ref) for id, ref in held.items() if self._is_far(ref)}
        is_awaited = self._last_said is not None and self._last_said.receipt.event_id is None
        return Checkpoint(
            since=self._since,
            window=self._pieces(held.values()) if self.has_window else None,
            dropped=dropped,
            far=self._missing | far if self.has_window else {},
            pins=self._pins,
            follows=self.layout.follows,
            before=self._before,
            said=self.said,
            newest=self._newest,
            awaits=self._last_said.id if self._last_said and is_awaited else None,
            removed=self.removed,
            set_at={part: self._values[part].set_at for part in PARTS},
            offloaded=self._offloaded,
        )

    def _move_start(self, held: Collection[Id]) -> None:
        """Move the history's start past old messages that have been dropped, so that a restore need not read them."""
        near = [ref for ref in self._known.values() if not self._is_far(ref)]
        dated = sorted((time, ref.id) for ref in near if (time := ref.receipt.time) is not None)
        passable = min(len(near) - RECENT, len(dated) - 1)
        own_turn = self._last_said and self._last_said.id.turn  # others' turns may lie among its messages unread
        gain = best = 0
        for index, (_, id) in enumerate(dated[: max(passable, 0)]):
            if id.turn == own_turn:
                break
            gain += -WORTH_A_FETCH if id in held else 1
            if gain > best:
                best, self._since = gain, dated[index + 1][0]
        self._before = self._before.plus(ref.has_text for ref in near if self._is_far(ref) and not ref.is_private)

    def _is_far(self, ref: Ref) -> bool:
        """True if the message is dated before the history's start."""
        time = ref.receipt.time
        return time is not None and time < self._since

    def _events_of(self, ref: Ref) -> list[str]:
        """Return the events that hold a message and its edit; none if one is not known yet."""
        event_ids = [receipt.event_id for receipt in (ref.receipt, self.layout.edits.get(ref.id, ref.receipt))]
        return list(dict.fromkeys(filter(None, event_ids))) if all(event_ids) else []

    def _pieces(self, refs: Iterable[Ref]) -> list[Piece]:
        pieces: list[Piece] = []
        next_position = None
        for ref in refs:
            last = pieces[-1] if pieces else None
            if ref.position is None or self._is_far(ref):
                pieces.append(ref.id)
                continue
            if isinstance(last, Run) and ref.position.all == next_position and ref.id > last.last:
                pieces[-1] = Run(last.first, ref.id)
            else:
                pieces.append(Run(ref.id, ref.id))
            next_position = ref.position.all + 1
        return pieces

    def _draft(self, snapshot: Json, checkpoint: Checkpoint, supersedes: bool) -> Draft:
        """A checkpoint that supersedes one that was never stored carries that one's copies too."""
        copies, offloaded = self._stored_or_queued if supersedes else ({}, {})
        offloaded = offloaded | checkpoint.offloaded
        wanted = {ref.id for ref in self.layout.refs}.union(*offloaded.values())
        copies = {id: copy for id, copy in (copies | self._copies).items() if id in wanted}
        self._stored_or_queued = copies, offloaded
        data = snapshot | {"checkpoint": replace(checkpoint, offloaded=offloaded).to_json()}
        return self._with_copies(data, list(copies.values()))

    def _with_copies(self, data: Json, copies: list[_Copy]) -> Draft:
        """If the service refuses it, each copy goes in a checkpoint of its own, so that only the culprit is lost."""

        def with_placeholder() -> Draft:
            note = {key: value for key, value in copies[0].whole.items() if key not in ("exact", "kept")}
            outline = write.copy(self._store.settings.codec.encode(SessionMessage(copies[0].placeholder, 0)), note)
            return write.state(AGENT, data | {"copies": [outline]})

        return replace(
            write.state(AGENT, data | {"copies": [copy.whole for copy in copies]}),
            receipts=tuple(copy.receipt for copy in copies),
            pieces=(lambda: [self._with_copies(data, [copy]) for copy in copies]) if len(copies) > 1 else None,
            fallback=with_placeholder if len(copies) == 1 else None,
        )


def _outline(layout: Layout) -> tuple[list[Id], set[Id], dict[Id, str]]:
    return [ref.id for ref in layout.refs], layout.pinned, layout.follows


def _offset_for_upstream(entries: list[Entry], said: Count) -> Count:
    """Upstream's manager restores all from an offset on: here the earliest start from which most is still held."""
    stored = [(entry, position) for entry in entries if entry.is_said and (position := entry.refs[0].position)]
    start, count = said, 0
    for entry, position in reversed(stored):
        count += len(entry.refs)
        is_start = entry is stored[0][0] or is_prompt(entry.message)
        if is_start and (start is said or 2 * count >= said.all - position.all):
            start = min(start, position)
    return start
