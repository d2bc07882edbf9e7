"""What one writer knows to be stored for an agent, and so what its next checkpoint has to say."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from strands.types.content import Message
from strands.types.session import SessionAgent, SessionMessage, encode_bytes_values

from . import drafts, window
from .checkpoint import PARTS, Checkpoint, offset_in
from .codec import NOT_STORED, Json, Unstorable, dumps, placeholder
from .drafts import Draft
from .entry import Entry, Ref
from .event_log import MARGIN
from .ids import Id, Seen
from .messages import has_text
from .records import AGENT, MessageRecord, NoticeRecord
from .restore import Restore
from .scan import Scan
from .store import Store
from .window import Held

# State that has not changed is written again with a turn that comes later than this, or it would expire first.
STATE_REFRESH = timedelta(minutes=1)


class _Copy(NamedTuple):
    whole: Json
    placeholder: Message


class Checkpointer:
    def __init__(self, store: Store, restore: Restore, held: Held, has_window: bool) -> None:
        self.store, self.agent_id = store, restore.transcript.agent_id
        self.held = held  # what a restore would give now
        self.has_window = has_window  # if not, a subclass or the model owns it, and it starts at `offset`
        self.said, self.offset, self.removed = restore.said, restore.offset, restore.removed
        self.values = restore.values
        self.created_at: str | None = restore.snapshot.get("created_at", "") if restore.snapshot else None
        self.seen = restore.scan.seen(MARGIN)
        self.losses = store.log.losses
        # For the next checkpoint
        self.is_changed = False
        self.touched: dict[str, int] = {}
        self.copies: dict[Id, _Copy] = {}
        self.offloaded: dict[str, list[Id]] = {}
        self._is_current = restore.is_current
        self._saved_at = restore.newest.event["eventTimestamp"] if restore.newest else datetime.now(UTC)
        self._last: Id | None = None  # the newest message since the last checkpoint
        self._next_message: Id | None = None
        self._next_checkpoint: Id | None = None
        store.tidy_up(restore.scan, self.agent_id, restore.transcript.outdated)

    # Messages

    def begin_turn(self) -> None:
        self._next_message = self._next_checkpoint = None

    def next_id(self) -> Id:
        id = self._next_message or self.store.new_turn()
        self._next_message = id.next()
        return id

    def private_id(self) -> Id:
        """One that sorts before the present turn, so that a read back to it passes the next checkpoint."""
        said = (ref.id for ref in reversed(self.held) if isinstance(ref, Ref) and not ref.is_private)
        return Id.first(next(said, self.store.new_turn()).began - 1)

    def count(self, id: Id, message: Message, is_seen: bool = True) -> Ref:
        """Note a message that the agent has added to the transcript."""
        ref = Ref(id, self.said)
        self.said, self._last = self.said.plus(has_text(message)), id
        if is_seen:
            self.seen.add(id)
        at = len(self.held)
        while at and isinstance(other := self.held[at - 1], Ref) and other.id.turn == id.turn and other.id > id:
            at -= 1  # words that were finished after later ones
        self.held.insert(at, ref)
        return ref

    def keep(self, entries: list[Entry], removed: int) -> None:
        """The next checkpoint is to hold these, with the conversation manager at this count."""
        filters_tools = self.store.filters_tools
        if self.has_window:
            self.held = window.held(entries)
            self.offset = window.offset_for_upstream(entries, self.said, filters_tools)
        else:
            self.offset = max(self.offset + removed - self.removed, 0)
            refs = [ref for ref in self.held if isinstance(ref, Ref)]
            self.held = [ref for ref in refs if ref.before.as_upstream(filters_tools) >= self.offset]
        self.removed, self.is_changed = removed, True

    def copy(self, stored: SessionMessage, note: Json) -> None:
        self.copies[Id.parse(note["id"])] = _Copy(
            drafts.copy(self.store.codec, stored, note), placeholder(stored.message)
        )

    # Other writers

    def has_news(self, scan: Scan) -> bool:
        """Whether anything that bears on the agent was written or deleted elsewhere."""
        recent = list(scan.after(self.seen.until))
        news = [record for record in recent if not self.seen.has(record.id, record.time)]
        if self.store.log.losses != self.losses or any(map(self._concerns, news)):
            return True
        if not self.store.log.is_trailing:
            self.seen = scan.seen(MARGIN, at_least=self.seen.until)
        if recent:
            self._saved_at = min(self._saved_at, recent[0].event["eventTimestamp"])
        return False

    def assume_no_news(self) -> None:
        """For a writer that does not read. What it misses, a restore still finds among its messages."""
        if self.store.outbox.is_idle:
            self.seen = Seen(max(self.seen.until, self.store.log.newest))

    # Checkpoints

    @property
    def is_due(self) -> bool:
        """A turn that only adds messages needs none: a restore finds those by itself."""
        # A host that is far ahead dates a checkpoint in the future, and then its age cannot be told.
        is_old = abs(datetime.now(UTC) - self._saved_at) > STATE_REFRESH and bool(self.values["state"].data)
        return self.is_changed or (self._last is not None and (is_old or not self._is_current))

    def write(self, agent: SessionAgent) -> None:
        """Queue a snapshot with its checkpoint. What is not JSON is left out, and then raised."""
        snapshot, error = vars(agent) | {"state": dict(agent.state)}, None
        rest = {key: snapshot[key] for key in ("conversation_manager_state", "_internal_state")}
        try:
            snapshot |= json.loads(dumps(rest))
        except Unstorable as unstorable:
            snapshot |= json.loads(json.dumps(encode_bytes_values(rest), default=lambda _: NOT_STORED))
            error = unstorable
        if snapshot["conversation_manager_state"] and offset_in(snapshot) != self.offset:  # the caller has moved it
            self.has_window, self.offset, self.removed = False, offset_in(snapshot), offset_in(snapshot)
        values = {part: self.values[part].updated(snapshot[part], self._times(part, snapshot)) for part in PARTS}
        id = self._next_checkpoint or self.store.new_turn()
        checkpoint = Checkpoint(
            id,
            window.pieces(self.held) if self.has_window else None,
            self.seen,
            self.said,
            self._last if self.store.outbox.pending_messages() else None,
            self.removed,
            {part: values[part].set_at for part in PARTS},
            self.offloaded,
        )
        self.store.outbox.put_state(self, lambda unsent: self._draft(snapshot, checkpoint, unsent))
        self.seen.add(id)
        self.values, self.created_at, self._next_checkpoint = values, agent.created_at, id.next()
        self.is_changed, self._is_current, self._saved_at = False, True, datetime.now(UTC)
        self.touched, self.copies, self.offloaded = {}, {}, {}
        if error:
            raise error

    def _times(self, part: str, snapshot: Json) -> dict[str, int]:
        """What a new agent starts with yields to all that was ever set, in case its session was not new after all."""
        defaults = dict.fromkeys(snapshot[part], 0) if self.created_at is None else {}
        return defaults | (self.touched if part == "state" else {})

    def _draft(self, snapshot: Json, checkpoint: Checkpoint, unsent: Draft | None) -> Draft:
        earlier = unsent.note if unsent else {"offloaded": {}, "copies": {}}
        offloaded = earlier["offloaded"] | checkpoint.offloaded
        wanted = window.ids_in(self.held).union(*offloaded.values())
        copies = {id: copy for id, copy in (earlier["copies"] | self.copies).items() if id in wanted}
        data = snapshot | {"checkpoint": json.loads(dumps(replace(checkpoint, offloaded=offloaded).to_json()))}
        draft = self._with_copies(data, list(copies.values()))
        draft.note = {"offloaded": offloaded, "copies": copies}
        return draft

    def _with_copies(self, data: Json, copies: list[_Copy]) -> Draft:
        """If the service refuses it, each copy goes in a checkpoint of its own, so that only the culprit is lost."""

        def with_placeholder() -> Draft:
            outline = drafts.copy(self.store.codec, SessionMessage(copies[0].placeholder, 0), copies[0].whole)
            return drafts.state(AGENT, data | {"copies": [outline]})

        draft = drafts.state(AGENT, data | {"copies": [copy.whole for copy in copies]})
        if len(copies) > 1:
            draft.pieces = lambda: [self._with_copies(data, [copy]) for copy in copies]
        elif copies:
            draft.stand_in = with_placeholder
        return draft

    def _concerns(self, record: object) -> bool:
        if isinstance(record, MessageRecord):
            return record.agent_id in (None, self.agent_id)
        return isinstance(record, NoticeRecord) or getattr(record, "owner", None) == self.agent_id
