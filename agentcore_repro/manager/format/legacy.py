"""What formats 1 and 2 and upstream's manager stored, as today's records."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice

from strands.types.content import Message

from .checkpoint import Checkpoint, Count, Dropped, Run, expect
from .codec import Codec
from .ids import Id
from .messages import Json
from .records import Content, MessageRecord, StateRecord

# Upstream's manager


def upstream_messages(event: Json, codec: Codec) -> list[MessageRecord]:
    """Read an event that has no note. Its messages get ids from the event's."""
    records = []
    for number, stored in enumerate(codec.decode(event["payload"], event)):
        note = {"old_id": f"{event['eventId']}/{number}"}
        record = MessageRecord(event, note, Id.of_event(event["eventId"], number), codec)
        record.decoded = stored
        records.append(record)
    return records


def upstream_reply_keys(in_order: Iterable[MessageRecord]) -> dict[Id, Id]:
    """Map each reply of upstream's to the message that it answers, since upstream's messages name no turn."""
    keys, asked = {}, None
    for record in in_order:
        if record.agent_id is None and record.decoded:
            is_reply = record.message["role"] == "assistant"
            if is_reply and asked:
                keys[record.id] = asked
            asked = None if is_reply else record.id
    return keys


def summary_id(summary: Message, offset: int) -> Id:
    """Return an id for the summary in a snapshot of upstream's, on which all writers that store it agree."""
    return Id(0, hashlib.sha256(f"{offset} {summary['content']!r}".encode()).hexdigest()[:16])


# Format 1


class Format1Edit(Content):
    """An edit in an event of its own."""

    def is_of(self, message: Content) -> bool:
        return self.note["edit"] == message.note.get("old_id")


def format_1_notes(event: Json, note: Json) -> list[Json]:
    """Split the one note that ends an event of format 1. Its ids do not sort, so they are kept only as `old_id`."""
    items = iter(event["payload"])
    first = Id.of_event(event["eventId"])._replace(turn=note["messages"][0]["id"])
    notes = []
    for number, entry in enumerate(note["messages"]):
        payload = list(islice(items, entry["items"]))
        notes.append(entry | {"id": str(first._replace(number=number)), "old_id": entry["id"], "payload": payload})
    return notes


def format_1_start(snapshot: Json) -> int | None:
    """Return the position at which the history of a format 1 snapshot starts; None for any other snapshot."""
    return None if "start" not in snapshot else int(snapshot["start"])


def count_from_landmark(
    newest_first: Iterator[MessageRecord], snapshot: Json, before: Count, filters_tools: bool
) -> Count | None:
    """Return the transcript's length if format 1 has left a way to tell it without reading all of it.

    A snapshot names the last message that has left the history, which `before` counts. Messages have their positions.
    """
    has_text: list[bool] = []
    for record in newest_first:
        if record.note.get("old_id", "") == snapshot.get("after"):
            return before.plus(has_text)
        has_text.append(record.has_text)
        position = record.note.get("position")
        if position is not None and before.with_text and "after" not in snapshot and not filters_tools:
            return Count(position, position).plus(has_text)
    return None


def names_its_start(snapshot: Json) -> bool:
    """True if the snapshot tells where its history starts even after older messages have expired."""
    return "after" in snapshot


# Format 2


@dataclass(frozen=True)
class Format2Checkpoint(Checkpoint):
    """It lists what was held and how far its writer had read. Whatever else the writer had read, it had dropped."""

    id: Id
    seen_until: int
    seen_turns: dict[str, int]  # beyond `seen_until`, how many records of each turn
    length: int  # of all runs

    @classmethod
    def from_json(cls, data: Json) -> Format2Checkpoint:
        pieces = data["window"] or []
        window = [piece[:2] if isinstance(piece, list) else piece for piece in pieces if piece != "gap"]
        starts = [piece[0] if isinstance(piece, list) else piece for piece in pieces]
        ends = [piece[1] if isinstance(piece, list) else piece for piece in pieces]
        until, turns = data["seen"]
        todays: Json = data | {
            "since": until + 1,
            "window": None if data["window"] is None else window,
            "dropped": {},
            "far": {piece: [] for piece in pieces if isinstance(piece, str) and piece != "gap"},
            "pins": {},
            "follows": {id: after for id, after in zip(starts, ["", *ends], strict=False) if "gap" not in (id, after)},
            "before": [0, 0],
            "newest": None,
            "awaits": data["last"],
        }
        common = vars(Checkpoint.from_json(todays))
        length = sum(expect(piece[2], int) for piece in pieces if isinstance(piece, list))
        seen_turns = {turn: expect(number, int) for turn, number in turns.items()}
        return cls(**common, id=Id.parse(data["id"]), seen_until=until, seen_turns=seen_turns, length=length)

    def has_seen(self, id: Id, time: int) -> bool:
        return time <= self.seen_until or id.number < self.seen_turns.get(id.turn, 0)


def upgraded(checkpoint: Checkpoint, newest_first: Iterator[MessageRecord]) -> Checkpoint:
    """Return a checkpoint in today's form. For one of format 2, the agent's messages tell what it had dropped."""
    if not isinstance(checkpoint, Format2Checkpoint):
        return checkpoint
    runs = [piece for piece in checkpoint.window or [] if isinstance(piece, Run)]
    since, seen = checkpoint.since, []
    held: set[Id] = set()
    for record in newest_first if checkpoint.said.all else ():
        if record.time < since and len(held) >= checkpoint.length:
            break
        is_held = any(run.first <= record.id <= run.last for run in runs)
        if is_held:
            held.add(record.id)
            since = min(since, record.time)
        if is_held or checkpoint.has_seen(record.id, record.time):
            seen.append(record)
    seen = [record for record in seen if record.time >= since]
    common = Checkpoint(**{field.name: getattr(checkpoint, field.name) for field in fields(Checkpoint)})
    return replace(
        common,
        since=since,
        dropped=Dropped.of([record.id for record in seen], held),
        before=checkpoint.said.minus(Count().plus(record.has_text for record in seen)),
        newest=max((record.id for record in seen), default=None),
    )


def still_to_merge(newest_first: list[StateRecord], complete: list[StateRecord]) -> set[StateRecord]:
    """Return the snapshots but for those that the newest complete one of format 2 has taken in.

    Format 2 forgot deletions early, so merging those again could bring a deleted key back.
    """
    for newest in complete:
        if isinstance(checkpoint := newest.checkpoint, Format2Checkpoint) and not checkpoint.is_blank:
            older = newest_first[newest_first.index(newest) + 1 :]
            return set(newest_first) - {each for each in older if checkpoint.has_seen(_id_of(each), each.time)}
    return set(newest_first)


def _id_of(snapshot: StateRecord) -> Id:
    checkpoint = snapshot.checkpoint
    return checkpoint.id if isinstance(checkpoint, Format2Checkpoint) else Id.of_event(snapshot.event_id)
