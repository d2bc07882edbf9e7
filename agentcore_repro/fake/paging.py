"""Pages of a listing."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

from .errors import ServiceError
from .wire import Json

PAGE = 20


def page_of(name: str, items: dict[str, Json], params: Json) -> Json:
    """One page of items, in the order of their keys."""
    size, after = params.get("maxResults", PAGE), position_in(params) or ""
    keys = sorted(key for key in items if key > after)
    more = next_token(params, keys[size - 1]) if len(keys) > size else {}
    return {name: [items[key] for key in keys[:size]], **more}


# A page token holds the last key that was read, so writes and deletes between pages shift nothing.


def _listing(params: Json) -> str:
    return "".join(params.get(key, "") + " " for key in ("memoryId", "actorId", "sessionId"))


def next_token(params: Json, position: str) -> Json:
    return {"nextToken": urlsafe_b64encode((_listing(params) + position).encode()).decode()}


def position_in(params: Json) -> str | None:
    if "nextToken" not in params:
        return None
    try:
        token = urlsafe_b64decode(params["nextToken"]).decode()
    except ValueError:
        token = ""
    if not token.startswith(_listing(params)):
        raise ServiceError(400, "The nextToken is not one that this listing returned")
    return token.removeprefix(_listing(params))
