"""A fixed session manager for Strands agents on AgentCore Memory, a fake service, and the proof of both."""

from typing import TYPE_CHECKING

from . import lazy

if TYPE_CHECKING:
    from .fake import FakeMemory
    from .manager import FixedSessionManager

__all__ = ["FakeMemory", "FixedSessionManager"]

# pytest imports this package on every run, and workers do so where the SDK may not import.
__getattr__ = lazy.exports(__name__, fake=["FakeMemory"], manager=["FixedSessionManager"])
