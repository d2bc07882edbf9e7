"""Holds a request to botocore's service model. botocore itself checks no maximum, pattern or enum."""

import re
from functools import cache
from typing import Any

from botocore.model import Shape

from .errors import ServiceError

_TYPES: dict[str, tuple[type, ...]] = {
    "structure": (dict,),
    "map": (dict,),
    "list": (list,),
    "string": (str,),
    "blob": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "long": (int,),
    "float": (int, float),
    "double": (int, float),
    "timestamp": (int, float),
}
_YEAR_9999 = 253_370_764_800  # no client could parse a later time back
_MAX_NESTING = 100


def validated(value: Any, shape: Shape, path: str = "") -> Any:
    """A copy of the value without null or unknown members, or a 400 that names the member and its constraint."""
    kind, rules = shape.type_name, shape.metadata
    if rules.get("document"):
        return _document(value, path, _MAX_NESTING)
    if type(value) not in _TYPES[kind]:
        raise _invalid(path, f"be of type {kind}")
    if kind == "structure":
        return _structure(value, shape, path)
    if kind == "timestamp" and not 0 <= value < _YEAR_9999:
        raise _invalid(path, "be seconds since the epoch, before the year 9999")

    measure, size = ("length", len(value)) if isinstance(value, (str, list, dict)) else ("value", value)
    if size < rules.get("min", size):
        raise _invalid(path, f"have {measure} greater than or equal to {rules['min']}")
    if size > rules.get("max", size):
        raise _invalid(path, f"have {measure} less than or equal to {rules['max']}")
    if "enum" in rules and value not in rules["enum"]:
        raise _invalid(path, f"satisfy enum value set: [{', '.join(rules['enum'])}]")
    if "pattern" in rules and not _compiled(rules["pattern"]).fullmatch(value):
        raise _invalid(path, f"satisfy regular expression pattern: {rules['pattern']}")

    if kind == "list":
        return [validated(item, shape.member, f"{path}.{n}") for n, item in enumerate(value, 1)]
    if kind == "map":
        return {
            validated(key, shape.key, f"{path}.key"): validated(item, shape.value, f"{path}.{key}")
            for key, item in value.items()
        }
    return value


def _structure(value: dict[str, Any], shape: Shape, path: str) -> dict[str, Any]:
    prefix = path and path + "."
    members = {
        name: validated(item, shape.members[name], prefix + name)
        for name, item in value.items()
        if item is not None and name in shape.members
    }
    for name in shape.required_members:
        if name not in members:
            raise _invalid(prefix + name, "not be null")
    if shape.is_tagged_union and len(members) != 1:
        raise _invalid(path, f"have exactly one of {', '.join(shape.members)}")
    return members


def _document(value: Any, path: str, levels: int) -> Any:
    if levels < 0:
        raise _invalid(path, f"be nested at most {_MAX_NESTING} levels deep")
    if isinstance(value, dict):
        return {key: _document(item, path, levels - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_document(item, path, levels - 1) for item in value]
    return value


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # The actor id and namespace patterns end in `X*(?::X+)*X*`. The last `X*` matches nothing new, but makes
    # a near miss backtrack through every way to split the text.
    return re.compile(re.sub(r"((\[[^\]]+\])\*\(\?::\2\+\)\*)\2\*$", r"\1", pattern), re.ASCII)


def _invalid(path: str, constraint: str) -> ServiceError:
    return ServiceError(
        400, f"1 validation error detected: Value at '{path}' failed to satisfy constraint: Member must {constraint}"
    )
