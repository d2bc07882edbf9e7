"""A fixed session manager for Strands agents on AgentCore Memory, a fake service, and the proof of both."""

# Lazy, as pytest imports this package on every run, and workers do so where the SDK may not import.
lazy from .fake import FakeMemory
lazy from .manager import FixedSessionManager

__all__ = ["FakeMemory", "FixedSessionManager"]
