"""HTTP to operations and back, by the routes in botocore's service models."""

import json
import math
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from botocore.model import OperationModel

from .errors import ServiceError, Unsupported
from .models import SERVICES, service_model

MAX_REQUEST_BYTES = 10 * 1024 * 1024

Json = dict[str, Any]


@dataclass
class Request:
    """One HTTP exchange. Each of botocore's retries is a request of its own."""

    operation: str
    params: Json
    status: int
    response: Json
    at: float
    sent_bytes: int
    received_bytes: int
    fault: str | None = None


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
    lost: bool  # the connection is to fail instead


@lru_cache(maxsize=256)
def route(method: str, target: str) -> tuple[OperationModel, Json]:
    """The operation at a path and query, and the parameters that those hold, which callers must not alter."""
    path, _, query = target.partition("?")
    for service in SERVICES:
        for pattern, operation in _routes(service, method, path.startswith("/memories")):
            # Matched before it is decoded, since actor ids hold "/" and event ids "#".
            if match := pattern.fullmatch(path):
                params = {name: unquote(value) for name, value in match.groupdict().items()}
                return operation, dict(parse_qsl(query)) | params if query else params
    raise Unsupported(f"{method} {path[:200]}")


@cache
def _routes(service: str, method: str, memories: bool) -> list[tuple[re.Pattern[str], OperationModel]]:
    """Most routes are not Memory's, and are compiled only to name an operation that the fake lacks."""
    model = service_model(service)
    return [
        (re.compile(re.sub(r"\{(\w+)\+?\}", r"(?P<\1>[^/]*)", uri.partition("?")[0].rstrip("/")) + "/?"), operation)
        for operation in map(model.operation_model, model.operation_names)
        if operation.http["method"] == method
        and (uri := operation.http["requestUri"]).startswith("/memories") == memories
    ]


def decode(body: bytes) -> Json:
    if len(body) > MAX_REQUEST_BYTES:
        raise ServiceError(413, "")
    try:
        params = _decoder.decode(body.decode() or "{}")
    except (ValueError, RecursionError) as error:
        raise ServiceError(400, f"The request body is not valid JSON: {error}") from None
    if not isinstance(params, dict):
        raise ServiceError(400, "The request body must be a JSON object")
    return params


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False)
_request_ids = count()


def encode(request: Request, error_code: str | None, lost: bool) -> Reply:
    body = _encoder.encode(request.response).encode() if request.response else b""
    headers = {
        "content-type": "application/json",
        "content-length": str(len(body)),
        "x-amzn-requestid": f"00000000-0000-4000-8000-{next(_request_ids):012x}",
    }
    if error_code:
        headers["x-amzn-errortype"] = error_code
    return Reply(request.status, headers, body, lost)
