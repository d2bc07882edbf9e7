"""What the fake takes the service to do (docs/fake-fidelity.md), each as an experiment on an empty session.

No answer is written down here. An experiment is run on the fake and on the service, and the two are compared.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from botocore.exceptions import ClientError

from ..access import status_of
from ..manager.format.messages import Json
from .probe import filter_on, metadata_of
from .stage import LiveStage


class Inconclusive(Exception):
    """The experiment could not show the behaviour either way."""


class Bench:
    """Writes events that are told apart by a label, one millisecond apart unless told otherwise."""

    def __init__(self, stage: LiveStage) -> None:
        self.call, self.wait = stage.call, stage.wait
        self.start = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=1)
        self._count = 0

    def write(self, label: Any = "a", ms: float | None = None, **params: Any) -> Json:
        self._count += 1
        time = self.start + timedelta(milliseconds=self._count if ms is None else ms)
        return dict(
            self.call("create_event", **{"payload": [{"blob": label}], "eventTimestamp": time} | params)["event"]
        )

    def page(self, **params: Any) -> Json:
        return self.call("list_events", **{"includePayloads": True} | params)

    def labels(self, **params: Any) -> list[Any]:
        return [item.get("blob") for event in self.page(**params)["events"] for item in event["payload"]]

    def filtered(self, filters: Json) -> list[Any]:
        """All that several reads find, since lag is the probe's subject and not this one's."""
        found: set[str] = set()
        for _ in range(3):
            self.wait(0.3)
            found.update(self.labels(filter=filters))
        return sorted(found)

    def tagged(self, **events: dict[str, str]) -> None:
        """Write events with metadata, and go on only if a plain filter sees them."""
        for label, pairs in events.items():
            self.write(label, metadata=metadata_of({"all": "yes", **pairs}))
        if self.filtered(filter_on({"all": "yes"})) != sorted(events):
            raise Inconclusive("filtered reads missed its events")


Experiment = Callable[[Bench], object]
BEHAVIOURS: dict[str, Experiment] = {}


def observe(behaviour: str, stage: LiveStage) -> str:
    return repr(_outcome(lambda: BEHAVIOURS[behaviour](Bench(stage))))


def _behaviour(name: str) -> Callable[[Experiment], Experiment]:
    return lambda experiment: BEHAVIOURS.setdefault(name, experiment)


def _outcome(attempt: Callable[[], object]) -> object:
    """A refusal of the request itself is an answer too."""
    try:
        return attempt()
    except ClientError as error:
        if status_of(error) not in (400, 404, 413):
            raise
        return status_of(error)


def _status(call: Callable[..., object], *args: Any, **params: Any) -> object:
    return _outcome(lambda: call(*args, **params) and "accepted")


def _text(text: str) -> list[Json]:
    return [{"conversational": {"content": {"text": text}, "role": "USER"}}]


@_behaviour("Events are listed newest first, by the caller's timestamp")
def _order(bench: Bench) -> object:
    for label, ms in (("second", 20), ("third", 30), ("first", 10)):
        bench.write(label, ms)
    return bench.labels()


@_behaviour("A timestamp is floored to milliseconds")
def _precision(bench: Bench) -> object:
    bench.write(ms=123.9)
    return [
        round((event["eventTimestamp"] - bench.start).total_seconds() * 1000, 2) for event in bench.page()["events"]
    ]


@_behaviour("An event id is its milliseconds in 19 digits, # and 8 hex digits")
def _event_id(bench: Bench) -> object:
    return bool(re.fullmatch(f"{int(bench.start.timestamp()) * 1000:019d}#[0-9a-f]{{8}}", bench.write(ms=0)["eventId"]))


@_behaviour("Events with equal timestamps are ordered by id")
def _ties(bench: Bench) -> object:
    ids = [bench.write(ms=0)["eventId"] for _ in range(5)]
    return [event["eventId"] for event in bench.page()["events"]] == sorted(ids, reverse=True)


@_behaviour("Items inside an event keep their order")
def _items(bench: Bench) -> object:
    bench.write(payload=[{"blob": label} for label in "cadbe"])
    return bench.labels()


@_behaviour("A page holds 20 events by default, and at most 100")
def _page_size(bench: Bench) -> object:
    for _ in range(21):
        bench.write()
    return len(bench.labels()), _status(bench.page, maxResults=101)


@_behaviour("A write between two pages shifts nothing; a made-up page token is refused")
def _page_token(bench: Bench) -> object:
    for label in "abc":
        bench.write(label)
    token = bench.page(maxResults=1).get("nextToken")
    bench.write("d")
    return token and bench.labels(nextToken=token), _status(bench.page, nextToken="bWFkZS11cA==")


@_behaviour("The metadata filter runs after the page is cut")
def _filter_after_page(bench: Bench) -> object:
    bench.tagged(old={"wanted": "yes"}, new={})
    page = bench.page(maxResults=1, filter=filter_on({"wanted": "yes"}))
    return {"events": len(page["events"]), "has next page": bool(page.get("nextToken"))}


@_behaviour("Filter expressions are ANDed, and EXISTS and NOT_EXISTS work")
def _operators(bench: Bench) -> object:
    bench.tagged(x={"x": "1"}, xy={"x": "1", "y": "1"}, y={"y": "1"})
    on_x = [{"eventMetadata": [{"left": {"metadataKey": "x"}, "operator": name}]} for name in ("EXISTS", "NOT_EXISTS")]
    return [bench.filtered(filters) for filters in (filter_on({"x": "1", "y": "1"}), *on_x)]


@_behaviour("An unknown session has no events; includePayloads=false leaves the payload out")
def _no_payloads(bench: Bench) -> object:
    before = bench.labels()
    bench.write()
    return before, ["payload" in event for event in bench.page(includePayloads=False)["events"]]


@_behaviour("The reply to CreateEvent has no payload")
def _reply(bench: Bench) -> object:
    return {"has payload": "payload" in bench.write()}


@_behaviour("An event may be dated far back, and is listed at that date")
def _old_date(bench: Bench) -> object:
    """A redaction dates its replacement as the original. Two days is within the shortest retention."""
    bench.write("now")
    ages = {"an hour ago": 3_600_000, "two days ago": 172_800_000}
    return {label: _status(bench.write, label, -ms) for label, ms in ages.items()}, bench.labels()


@_behaviour("An event has 0 to 100 items")
def _item_count(bench: Bench) -> object:
    return {count: _status(bench.write, payload=[{"blob": "a"}] * count) for count in (0, 100, 101)}


@_behaviour("The limit on text is 100,000 characters, not bytes")
def _text_limit(bench: Bench) -> object:
    texts = {"100,000 ASCII": "a" * 100_000, "100,001 ASCII": "a" * 100_001, "40,000 CJK": "記" * 40_000}
    return {name: _status(bench.write, payload=_text(text)) for name, text in texts.items()}


@_behaviour("Metadata takes 15 pairs, and values of 256 plain characters")
def _metadata(bench: Bench) -> object:
    tries = {f"{count} pairs": {f"k{n}": "v" for n in range(count)} for count in (15, 16)}
    tries |= {"256 long": {"k": "v" * 256}, "257 long": {"k": "v" * 257}, "with #": {"k": "#"}}
    return {name: _status(bench.write, metadata=metadata_of(pairs)) for name, pairs in tries.items()}


@_behaviour("A repeated clientToken stores nothing and returns the first event, even once that is deleted")
def _client_token(bench: Bench) -> object:
    again = {"ms": 0, "clientToken": str(uuid4())}
    first, second = (bench.write("a", **again)["eventId"] for _ in range(2))  # type: ignore[arg-type]
    stored = bench.labels()
    bench.call("delete_event", eventId=first)
    bench.write("a", **again)  # type: ignore[arg-type]
    return {"same event": first == second, "stored": stored, "after a delete": bench.labels()}


@_behaviour("A string blob comes back unchanged, and any other as text")
def _blobs(bench: Bench) -> object:
    bench.write(payload=[{"blob": blob} for blob in ('{"k": "é"}', {"k": "v"}, [1, "two"], 3, True)])
    return bench.labels()


@_behaviour("The default branch is main; a list holds all branches, a branch filter one, or its ancestors too")
def _branches(bench: Bench) -> object:
    root = bench.write("root")
    bench.write("side", branch={"name": "side", "rootEventId": root["eventId"]})
    bench.write("later")
    side = [{"branch": {"name": "side", "includeParentBranches": parents}} for parents in (False, True)]
    return root.get("branch"), bench.labels(), *(bench.labels(filter=filters) for filters in side)


@_behaviour("An unknown event cannot be deleted, nor be the root of a branch")
def _unknown_event(bench: Bench) -> object:
    event_id = bench.write()["eventId"]
    bench.call("delete_event", eventId=event_id)
    branch = {"name": "side", "rootEventId": event_id}
    return _status(bench.call, "delete_event", eventId=event_id), _status(bench.write, branch=branch)
