"""Does a read miss a stored event? Write upstream's two markers, then poll with its filters and without."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from math import sqrt
from statistics import NormalDist, median
from typing import NamedTuple

from botocore.exceptions import BotoCoreError, ClientError

from ..manager.format.messages import Json
from ..manager.format.records import AGENT, AGENT_ID, SESSION, STATE_TYPE
from .stage import LiveStage

MARKERS = {"session filter": {STATE_TYPE: SESSION}, "agent filter": {STATE_TYPE: AGENT, AGENT_ID: "default"}}
READS = (*MARKERS, "unfiltered")


class Sample(NamedTuple):
    read: str
    gap_seconds: float
    measured_seconds: float  # from the reply to the write until the reply to the read
    is_miss: bool | None  # None if the read failed


def metadata_of(pairs: dict[str, str]) -> Json:
    return {key: {"stringValue": value} for key, value in pairs.items()}


def filter_on(pairs: dict[str, str]) -> Json:
    return {
        "eventMetadata": [
            {"left": {"metadataKey": key}, "operator": "EQUALS_TO", "right": {"metadataValue": value}}
            for key, value in metadata_of(pairs).items()
        ]
    }


def poll(stage: LiveStage, gaps: Iterable[float]) -> Iterator[Sample]:
    """One session's samples: one for each read at each gap."""
    wanted: dict[str, set[str]] = {}
    written: dict[str, float] = {}
    for read, pairs in MARKERS.items():
        params = {
            "payload": [{"blob": "{}"}],
            "metadata": metadata_of(pairs),
            "eventTimestamp": datetime.now(UTC),
        }
        wanted[read] = {stage.call("create_event", **params)["event"]["eventId"]}
        written[read] = written["unfiltered"] = time.monotonic()
    wanted["unfiltered"] = set().union(*wanted.values())
    for gap in sorted(gaps):
        stage.wait(written["unfiltered"] + gap - time.monotonic())
        for read in READS:
            filters = {"filter": filter_on(MARKERS[read])} if read in MARKERS else {}
            try:
                events = stage.call("list_events", maxResults=100, includePayloads=True, **filters)["events"]
                is_miss = not wanted[read] <= {event["eventId"] for event in events}
            except BotoCoreError, ClientError:
                is_miss = None
            yield Sample(read, gap, time.monotonic() - written[read], is_miss)


def miss_rates(samples: Iterable[Sample]) -> list[Json]:
    """A row for each gap and read. No session is in a row twice; a failed read is neither a hit nor a miss."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.gap_seconds, READS.index(sample.read)].append(sample)
    rows = []
    for (gap, read), group in sorted(groups.items()):
        reads, misses = sum(s.is_miss is not None for s in group), sum(bool(s.is_miss) for s in group)
        low, high = wilson(misses, reads)
        rows.append(
            {
                "gap_seconds": gap,
                "measured_seconds": round(median(sample.measured_seconds for sample in group), 2),
                "read": READS[read],
                "reads": reads,
                "failed": len(group) - reads,
                "misses": misses,
                "rate": round(misses / reads, 4) if reads else None,
                "low": round(low, 4),
                "high": round(high, 4),
            }
        )
    return rows


def wilson(misses: int, reads: int) -> tuple[float, float]:
    """The 95% score interval, which stays honest at no misses, where the usual one has no width."""
    if not reads:
        return 0.0, 1.0
    z = NormalDist().inv_cdf(0.975)
    centre, spread = misses + z * z / 2, z * sqrt(misses * (reads - misses) / reads + z * z / 4)
    return max((centre - spread) / (reads + z * z), 0.0), min((centre + spread) / (reads + z * z), 1.0)
