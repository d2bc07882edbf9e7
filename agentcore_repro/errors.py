"""The error for what a user can put right, and the checks that raise it."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cache
from numbers import Integral, Real
from typing import Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

_MOST_CHOICES = 12  # more than these are not listed


class UsageError(ValueError):
    """Bad input or a missing precondition. The command line prints it as one line and exits with 2."""


def require_known(kind: str, names: Iterable[str], choices: Collection[str]) -> None:
    """Refuse the first name that is not among the choices, with the nearest if there are many."""
    for name in names:
        if name not in choices:
            nearest = get_close_matches(str(name), choices, 3) if len(choices) > _MOST_CHOICES else []
            advice = f"did you mean {' or '.join(nearest)}?" if nearest else f"choose from {', '.join(choices)}"
            raise UsageError(f"unknown {kind} {name!r}; {advice}")


def checked(name: str, value: Any, wanted: Any) -> Any:
    """The value as the wanted type, which pydantic's `Field` may bound."""
    try:
        return _adapter(wanted).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise UsageError(f"{name} cannot be {problem['input']!r:.60}: {reason}") from None


def _plain_number(value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError("it should be a number")
    return int(value) if isinstance(value, Integral) else float(value)


NUMBER = BeforeValidator(_plain_number)  # takes NumPy's numbers, but no text and no boolean


@cache
def _adapter(wanted: Any) -> TypeAdapter[Any]:
    return TypeAdapter(wanted)
