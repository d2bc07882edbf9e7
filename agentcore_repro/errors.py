"""The error for what a user can put right."""

from collections.abc import Collection, Iterable


class UsageError(ValueError):
    """Bad input or a missing precondition. The command line prints it as one line and exits with 2."""


def require_known(kind: str, names: Iterable[str], choices: Collection[str]) -> None:
    """Refuse the first name that is not among the choices, and list those."""
    for name in names:
        if name not in choices:
            raise UsageError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")
