"""The error for what a user can put right, and the checks that raise it."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cache
from numbers import Integral, Real
from typing import Any

from pydantic import BeforeValidator, TypeAdapter, ValidationError

_MOST_CHOICES = 12  # more than these are not listed


class UsageError(ValueError):
    """Bad input or a missing precondition. The command line prints it as one line and exits with 2."""

    def _render_traceback_(self) -> list[str]:
        """So does IPython, which asks for this."""
        return [f"{type(self).__name__}: {self}"]


def require_known(kind: str, names: Iterable[str], choices: Collection[str]) -> None:
    """Refuse the first name that is not among the choices."""
    for name in names:
        if name not in choices:
            raise UsageError(f"unknown {kind} {name!r}; {advice(name, choices)}")


def advice(name: str, choices: Collection[str]) -> str:
    """All the choices, or the nearest if there are many."""
    if len(choices) <= _MOST_CHOICES:
        return f"choose from {', '.join(choices)}" if choices else "there is none to choose from"
    nearest = get_close_matches(str(name), choices, 3) or get_close_matches(str(name), choices, 3, cutoff=0)
    return f"did you mean {' or '.join(nearest)}?"


def checked(name: str, value: Any, wanted: Any) -> Any:
    """The value as the wanted type, which pydantic's `Field` may bound."""
    try:
        return _adapter(wanted).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise UsageError(f"{name} cannot be {problem['input']!r:.60}: {reason}") from None


def without_credentials(text: str) -> str:
    """A URL in an error or a result may hold a password."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def _plain_number(value: Any) -> int | float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError("it should be a number")
    return int(value) if isinstance(value, Integral) else float(value)


NUMBER = BeforeValidator(_plain_number)  # takes NumPy's numbers, but no text and no boolean


@cache
def _adapter(wanted: Any) -> TypeAdapter[Any]:
    return TypeAdapter(wanted)
