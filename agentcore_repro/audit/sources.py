"""Sessions, each with its events newest first, out of a saved file or a reply of the service."""

import json
import re
import sys
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError

from ..errors import UsageError
from ..manager.format.messages import Json

MAX_EVENTS = 250_000
MAX_BYTES = 512 * 2**20
LIMIT = f"audit takes at most {MAX_EVENTS:,} events and {MAX_BYTES // 2**20} MiB"


@dataclass
class Session:
    actor_id: str
    session_id: str
    events: list[Json] = field(repr=False)
    problem: str | None = None  # why it could not be read


def read_file(path: str | Path) -> list[Session]:
    """The sessions in what `aws bedrock-agentcore list-events` printed; `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            is_known_too_large = path != "-" and Path(path).stat().st_size > MAX_BYTES
            if is_known_too_large or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise UsageError(f"it is too large: {LIMIT}")
        return sessions_in(_parse(data))
    except MemoryError:
        raise UsageError(f"cannot read {path}: it does not fit into memory") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UsageError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def sessions_in(dump: Any) -> list[Session]:
    """The sessions in a reply of ListEvents, or in a list of events."""
    if isinstance(dump, dict):
        if dump.get("nextToken") or dump.get("NextToken"):
            raise UsageError(
                "it is cut short: it has a token for a next page; list without --max-items or --no-paginate"
            )
        dump = dump.get("events")
    if not isinstance(dump, list):
        raise UsageError("it is no output of list-events: expected an object with `events`, or a list of events")
    if not dump:
        raise UsageError("it holds no events; check the actor and session ids")
    if len(dump) > MAX_EVENTS:
        raise UsageError(f"it holds {len(dump):,} events: {LIMIT}")
    grouped: defaultdict[tuple[str, ...], dict[str, Json]] = defaultdict(dict)
    for number, raw in enumerate(dump, 1):
        event = _validated(raw, number)
        where = tuple(event.get(key, "unknown") for key in ("memoryId", "actorId", "sessionId"))
        grouped[where][event["eventId"]] = event  # pages that overlap hold an event twice
    return [Session(actor, name, _newest_first(list(events.values()))) for (_, actor, name), events in grouped.items()]


def _parse(data: bytes) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise UsageError("it is empty") from None
        is_open = error.msg.startswith("Unterminated") or not re.compile(r"[\]}]").search(error.doc, error.pos)
        if is_open and error.msg != "Extra data" and error.doc.lstrip().startswith(("{", "[")):
            raise UsageError("it is cut short: the JSON stops before its end") from None
        place = f"{error.msg}, line {error.lineno}, column {error.colno}"
        raise UsageError(f"it is not one JSON document ({place}); save it with --output json") from None
    except UnicodeDecodeError as error:
        if error.end == len(error.object):
            raise UsageError("it is cut short: it stops inside a character") from None
        raise UsageError(f"it is neither UTF-8 nor UTF-16 (byte {error.start}); save it as UTF-8") from None
    except ValueError, RecursionError:
        raise UsageError("it is no output of list-events: its JSON nests too deep or has an endless number") from None


def _from_powershell(time: Any) -> Any:
    """`ConvertTo-Json` writes a date as /Date(milliseconds)/."""
    return match[1] if isinstance(time, str) and (match := re.fullmatch(r"/Date\((\d+)\)/", time)) else time


def _in_utc(time: datetime) -> datetime:
    if not 1970 <= time.year < 9999:  # at the calendar's ends, a change of zone or one more second overflows
        raise ValueError("it should lie between the years 1970 and 9998")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


class _Content(TypedDict):
    text: str


class _Conversational(TypedDict):
    content: _Content
    role: str


class _Item(TypedDict, total=False):
    conversational: _Conversational
    blob: Any


class _Event(TypedDict):
    eventId: str
    eventTimestamp: Annotated[datetime, BeforeValidator(_from_powershell), AfterValidator(_in_utc)]
    payload: list[_Item]
    metadata: NotRequired[dict[str, dict[str, str]]]
    memoryId: NotRequired[str]
    actorId: NotRequired[str]
    sessionId: NotRequired[str]


_EVENT: TypeAdapter[Any] = TypeAdapter(_Event)


def _validated(raw: Any, number: int) -> Json:
    if isinstance(raw, dict):  # `--query` writes null for what an event lacks
        raw = {key: value for key, value in raw.items() if value is not None}
    try:
        return dict(_EVENT.validate_python(raw))
    except ValidationError as error:
        fault = error.errors()[0]  # its `input` can be message text
        if (fault["loc"], fault["type"]) == (("payload",), "missing"):
            raise UsageError(f"it has no payloads (event {number}); list with --include-payloads") from None
        raise UsageError(
            f"event {number}: {'.'.join(map(str, fault['loc'])) or 'as a whole'}: {fault['msg']}"
        ) from None


def _newest_first(events: list[Json]) -> list[Json]:
    """Ties keep the service's order, which is the one that a manager meets, also in a list that was turned round."""
    if events[0]["eventTimestamp"] < events[-1]["eventTimestamp"]:
        events.reverse()
    return sorted(events, key=lambda event: event["eventTimestamp"], reverse=True)
