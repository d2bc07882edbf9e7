"""A fake AgentCore Memory under real boto3 clients, with seeded faults and a virtual clock."""

from .faults import (
    ClockSkew,
    Errors,
    Expiry,
    Fault,
    FixedLag,
    HeavyTailLag,
    Latency,
    LostReplies,
    Misses,
    RateLimits,
    Refusals,
)
from .memory import FakeMemory
from .wire import Request

__all__ = [
    "ClockSkew",
    "Errors",
    "Expiry",
    "FakeMemory",
    "Fault",
    "FixedLag",
    "HeavyTailLag",
    "Latency",
    "LostReplies",
    "Misses",
    "RateLimits",
    "Refusals",
    "Request",
]
