"""A fixed session manager for Strands agents on AgentCore Memory, a fake service, and the proof of both."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .fake import FakeMemory
    from .manager import FixedSessionManager

__all__ = ["FakeMemory", "FixedSessionManager"]

# Loaded on first use: pytest imports this package on every run, and workers do so where the SDK may not import.
_HOMES = {"FakeMemory": ".fake", "FixedSessionManager": ".manager"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
