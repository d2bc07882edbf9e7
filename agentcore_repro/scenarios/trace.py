"""A play's requests in words, one row each."""

import json
from bisect import bisect_right

from ..fake import Request
from .differences import Json, describe
from .stored import state_type, text_in


def rows(requests: list[Request], steps: list[tuple[int, str]]) -> list[Json]:
    """`steps` pairs each step with the number of requests made before it."""
    starts = [start for start, _ in steps]
    return [
        {
            "step": steps[bisect_right(starts, index) - 1][1],
            "seconds": round(request.at - requests[0].at, 3),
            "operation": request.operation,
            "asks": _asks(request),
            "status": request.status,
            "returned": len(request.response["events"]) if "events" in request.response else None,
            "bytes": request.received_bytes,
            "fault": request.fault,
        }
        for index, request in enumerate(requests)
    ]


def _asks(request: Request) -> str:
    params = request.params
    if request.operation == "ListEvents":
        wanted = [
            f"{each['left']['metadataKey']}={each.get('right', {}).get('metadataValue', {}).get('stringValue')}"
            for each in params.get("filter", {}).get("eventMetadata", [])
        ]
        if wanted:
            return f"filtered: {', '.join(wanted)}"
        is_legacy = params.get("actorId", "").startswith(("session_", "agent_"))
        return "where releases before 1.3.0 kept markers" if is_legacy else "unfiltered"
    return contents_of(params)


def contents_of(event: Json) -> str:
    if state_type(event) == "SESSION":
        return "SESSION marker"
    items = [text for item in event.get("payload", []) if (text := _item(item))]
    return " | ".join(items[:6]) + (f" | and {len(items) - 6} more" if len(items) > 6 else "")


def _item(item: Json) -> str | None:
    try:
        value = json.loads(text_in(item))
        if isinstance(value, list):
            value = json.loads(value[0])
        if "conversation_manager_state" not in value:
            return describe(value["message"])
    except ValueError, TypeError, KeyError:
        return item["conversational"]["role"].lower() if "conversational" in item else None
    removed = value["conversation_manager_state"].get("removed_message_count", 0)
    interrupted = value.get("_internal_state", {}).get("interrupt_state", {}).get("activated")
    text = f"AGENT state {json.dumps(value['state'])[:80]}"
    if removed:
        text += f", {removed} left the window"
    return f"{text}, interrupted" if interrupted else text
