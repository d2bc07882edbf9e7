"""Run scenarios on real SDK releases and on candidate fixes, each in an environment and a process of its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .history import affected_ranges as affected_ranges
    from .history import boundaries as boundaries
    from .history import symptom_verdicts as symptom_verdicts
    from .matrix import DEFAULT_SDKS as DEFAULT_SDKS
    from .matrix import environment as environment
    from .matrix import sweep as sweep
    from .matrix import trace as trace
    from .results import read_results as read_results
    from .results import write_results as write_results
    from .verification import Verification as Verification
    from .verification import verify as verify

# Loaded on first use, because `verify` works on the base install, which has neither pandas nor uv.
_EXPORTS = {
    ".history": ("affected_ranges", "boundaries", "symptom_verdicts"),
    ".matrix": ("DEFAULT_SDKS", "environment", "sweep", "trace"),
    ".results": ("read_results", "write_results"),
    ".verification": ("Verification", "verify"),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(name)
