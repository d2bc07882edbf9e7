"""Run scenarios on real SDK releases and on candidate fixes, each in an environment and a process of its own."""

# Lazy, because `verify` works on the base install, which has neither pandas nor uv.
lazy from .history import affected_ranges, boundaries, symptom_verdicts
lazy from .matrix import DEFAULT_SDKS, environment, sweep, trace
lazy from .results import read_results, write_results
lazy from .verification import Verification, verify

__all__ = [
    "DEFAULT_SDKS",
    "Verification",
    "affected_ranges",
    "boundaries",
    "environment",
    "read_results",
    "sweep",
    "symptom_verdicts",
    "trace",
    "verify",
    "write_results",
]
