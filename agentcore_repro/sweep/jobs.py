"""A job is one case with one manager on one SDK. It gives one row."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..scenarios.catalog import Case, cases
from ..scenarios.managers import MANAGERS
from .interpreters import Sdk

Row = dict[str, Any]

TIMEOUT = 120.0  # seconds for one case


@dataclass(frozen=True)
class Job:
    sdk: Sdk
    manager: str
    case: Case

    def row(self, **outcome: Any) -> Row:
        blank: Row = {**self.sdk.versions(), "restored": None, "unfiltered": None, "expected": None, "facts": {}}
        detail = printable(outcome.get("detail") or "")
        return {**asdict(self.case), "manager": self.manager, **blank, **outcome, "detail": detail}


def printable(text: str) -> str:
    """A detail can quote anything that a manager raised, and ends up in terminals, CSV and XML."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def case_label(row: Mapping[Any, Any]) -> str:
    gap = f", gap {row['gap_seconds']:g} s" if row["gap_seconds"] else ""
    return f"{row['case']}, batch {row['batch_size']}{gap}"


def names_a_class(manager: str) -> bool:
    return re.fullmatch(r"[\w.]+:[\w.]+", manager) is not None


def import_folder(manager: str) -> Path | None:
    """Where a user's own manager is imported from; None for a built-in one."""
    if manager in MANAGERS:
        return None
    if not names_a_class(manager):
        raise UsageError(f"unknown manager {manager!r}; choose from {', '.join(MANAGERS)}, or give module:Class")
    return Path.cwd()


def choose_cases(scenarios: Any, gaps: Any = None, batch_sizes: Any = None, seed: int = 0) -> list[Case]:
    if not isinstance(seed, Integral) or abs(seed) >= 2**63:
        raise UsageError(f"a seed is a whole number of at most 63 bits, not {seed!r}")
    return [plain(case) for case in cases(listed(scenarios), listed(gaps), listed(batch_sizes), seed)]


def plain(case: Case) -> Case:
    """With Python's own numbers, whether they came from a DataFrame or a command line, so equal cases look alike."""
    return replace(case, batch_size=int(case.batch_size), gap_seconds=float(case.gap_seconds), seed=int(case.seed))


def listed(values: Any) -> list[Any] | None:
    """An argument that takes several values or one, as a list without repeats; None if there is none."""
    if isinstance(values, str | Real):
        return [values]
    return None if values is None else list(dict.fromkeys(values)) or None
