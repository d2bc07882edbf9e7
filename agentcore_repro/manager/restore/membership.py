"""Which stored messages are in an agent's history: all that no checkpoint has dropped."""

from dataclasses import dataclass

from ..format.checkpoint import Checkpoint, Dropped
from ..format.ids import Id
from ..format.records import CopyRecord, MessageRecord
from .scan import Scan
from .transcript import Transcript


@dataclass(frozen=True)
class Members:
    held: list[Id]
    dropped: list[Id]  # of the messages from `since` on
    missing: dict[Id, list[str]]  # held but not found, with their events: a list that trails may be hiding them


def members(scan: Scan, transcript: Transcript, checkpoints: list[Checkpoint], private: list[CopyRecord]) -> Members:
    """Work out the history's messages from the checkpoints that have been read, newest first.

    `private` are the private messages in those checkpoints.
    """
    base, furthest = checkpoints[0], furthest_of(checkpoints)
    recent = transcript.since(furthest.since)
    dropped = Dropped.union(each.dropped for each in checkpoints).except_resumed(record.id for record in recent)
    far = {id: event_ids for id, event_ids in furthest.far.items() if id not in dropped}
    # These do not turn up by themselves if they are hidden now, so each is looked for.
    named = [id for id in (*base.pins, *(base.window or [])) if isinstance(id, Id) and id not in base.far]
    wanted: dict[Id, list[str]] = {id: [] for id in named if id not in dropped} | far

    def is_found(id: Id) -> bool:
        """An edit is not enough: the message itself may have been redacted or deleted since."""
        return any(not (isinstance(each, CopyRecord) and each.is_edit) for each in scan.versions(id))

    if all(far.values()):
        scan.fetch(event_id for event_ids in far.values() for event_id in event_ids)
    scan.read_until(lambda: all(map(is_found, wanted)))
    found = {id: versions.first.time for id in wanted if is_found(id) and (versions := transcript.versions(id))}
    candidates = [
        *(record.id for record in recent),
        *(copy.id for copy in private if copy.time >= furthest.since),
        *(id for id, time in found.items() if id in far or time >= furthest.since),
        *_resumed_from_before(scan, transcript, recent, furthest, dropped),
    ]
    ids = dict.fromkeys(candidates)
    missing = {id: event_ids for id, event_ids in wanted.items() if id not in found}
    return Members(
        [id for id in ids if id not in dropped],
        [id for id in ids if id in dropped],
        {id: event_ids for id, event_ids in missing.items() if not _has_expired(id, scan, transcript)},
    )


def furthest_of(checkpoints: list[Checkpoint]) -> Checkpoint:
    """Return the checkpoint whose history starts latest. A slow writer's is newer, and may start earlier."""
    return max(checkpoints, key=lambda checkpoint: checkpoint.since)


def _resumed_from_before(
    scan: Scan, transcript: Transcript, recent: list[MessageRecord], checkpoint: Checkpoint, dropped: Dropped
) -> list[Id]:
    """Return the beginnings of turns that lay before the history's start, and have gone on since."""
    if not (recent and checkpoint.before.all):
        return []
    oldest = min(recent, key=lambda record: record.time).id
    firsts = {record.id.turn: record for record in reversed(recent) if record.id <= oldest}
    cut_on_purpose = {*dropped.turns, *dropped.parts, *(id.turn for id in checkpoint.far)}
    resumed = {
        turn: record.id._replace(number=0)
        for turn, record in firsts.items()
        if record.id.number
        and "after" in record.note
        and turn not in cut_on_purpose
        and not checkpoint.lists(record.id)
    }
    if not resumed:
        return []
    scan.read_until(lambda: all(map(scan.message, resumed.values())))
    return [record.id for record in scan.records if isinstance(record, MessageRecord) and record.id.turn in resumed]


def _has_expired(id: Id, scan: Scan, transcript: Transcript) -> bool:
    """True if nothing is left that is older than this message."""
    return not (scan.is_whole() or any(record.id < id for record in transcript))
