"""Run scenarios on real SDK releases and on candidate fixes, each in an environment and a process of its own."""

from typing import TYPE_CHECKING

from .. import lazy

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
__getattr__ = lazy.exports(
    __name__,
    history=["affected_ranges", "boundaries", "symptom_verdicts"],
    matrix=["DEFAULT_SDKS", "environment", "sweep", "trace"],
    results=["read_results", "write_results"],
    verification=["Verification", "verify"],
)
