"""A fake AgentCore Memory under real boto3 clients, with seeded faults and a virtual clock."""

from .faults import (
    AccountQuotas,
    ClockSkew,
    DeniedActors,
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
    TrailingList,
)
from .memory import FakeMemory
from .wire import Request

__all__ = [
    "AccountQuotas",
    "ClockSkew",
    "DeniedActors",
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
    "TrailingList",
]
