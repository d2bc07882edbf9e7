"""One case of the catalog as a row of results. Runs inside an SDK's environment, which may be broken."""

from typing import Any

from . import managers
from .catalog import Case, scenario_of
from .managers import Unsupported
from .stage import Stage


def run_case(case: Case, manager: str, trace: bool = False, stage: Stage | None = None) -> dict[str, Any]:
    """A crash of the harness is `error`: never a pass, and never held against the manager."""
    try:
        manager_class = managers.load(manager)
    except Exception as error:
        return _row("incompatible", _one_line(error))
    try:
        from .player import play

        outcome = play(scenario_of(case), manager_class, stage)
    except Unsupported as reason:
        return _row("unsupported", str(reason))
    except Exception as error:
        return _row("error", _one_line(error))
    shown, hidden = outcome.differences[:3], len(outcome.differences[3:])
    row = _row("fail" if shown else "pass", "; ".join(shown) + (f"; and {hidden} more" if hidden else ""))
    row |= {name: getattr(outcome, name) for name in ("restored", "unfiltered", "expected")}
    row["facts"] = dict(outcome.facts)
    return row | ({"trace": outcome.trace, "differences": outcome.differences} if trace else {})


def _row(verdict: str, detail: str) -> dict[str, Any]:
    return {"verdict": verdict, "detail": detail, "restored": None, "unfiltered": None, "expected": None, "facts": {}}


def _one_line(error: Exception) -> str:
    text = error.msg.split(" (")[0] if isinstance(error, ImportError) else str(error)  # without the file's path
    return f"{type(error).__name__}: {' '.join(text.split())[:300]}"
