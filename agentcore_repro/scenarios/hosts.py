"""Hosts whose clocks differ, side by side in one process. The fault `ClockSkew` moves every caller's clock at once."""

import time
from contextlib import AbstractContextManager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any
from unittest import mock

# How many seconds the present host's clock is ahead. Threads that copy the context are on the same host.
skew: ContextVar[float] = ContextVar("skew", default=0)


def skewed_time_ns() -> AbstractContextManager[Any]:
    """Return a patch under which `time.time_ns` tells the present host's time."""
    time_ns = time.time_ns
    return mock.patch("time.time_ns", lambda: time_ns() + round(skew.get() * 1e9))


def skew_events(boto_events: Any, seconds: float) -> None:
    """Have a boto3 client or session date events as a host would whose clock is so far ahead.

    `datetime.now` cannot be patched, so dates are shifted on their way out, and shifted back on their way in.
    """
    shift = timedelta(seconds=seconds)

    def on_the_way_out(params: dict[str, Any], **_: Any) -> None:
        params["eventTimestamp"] += shift

    def on_the_way_in(parsed: dict[str, Any], **_: Any) -> None:
        for event in [*parsed.get("events", []), *filter(None, [parsed.get("event")])]:
            event["eventTimestamp"] -= shift

    boto_events.register("provide-client-params.bedrock-agentcore.CreateEvent", on_the_way_out)
    boto_events.register("after-call.bedrock-agentcore", on_the_way_in)
