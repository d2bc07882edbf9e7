# /// script
# requires-python = ">=3.10"
# dependencies = ["bedrock-agentcore==1.24.1", "strands-agents==1.58.1"]
# ///
"""With batch_size above 1, AgentCoreMemorySessionManager restores an older state than it saved. No fault is injected.

    uv run stale-state.repro.py    # on the releases above; exits with 3 on the bug
    python stale-state.repro.py    # on the SDK that is installed, such as a patched checkout

It needs no AWS account and no model. For a regression test, save it as test_stale_state.py.
"""

import os
import sys
from contextlib import contextmanager
from unittest import mock

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from strands import Agent
from strands.hooks import AfterModelCallEvent
from strands.models import Model

NO_ACCOUNT = {"AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none", "AWS_DEFAULT_REGION": "us-east-1"}


class Memory:
    """Stands in for the service under every boto3 client. Like the service, it lists events newest first."""

    def __init__(self):
        self.events = []

    def call(self, operation, params):
        if operation == "CreateEvent":
            self.events.append({**params, "eventId": f"{len(self.events):019}#00000000"})
            return {"event": self.events[-1]}
        if operation != "ListEvents":
            raise NotImplementedError(f"this stand-in has no {operation}")
        events = [event for event in self.events if event["actorId"] == params["actorId"]]
        for rule in params.get("filter", {}).get("eventMetadata", []):
            key, value = rule["left"]["metadataKey"], rule["right"]["metadataValue"]
            events = [event for event in events if event.get("metadata", {}).get(key) == value]
        events.sort(key=lambda event: event["eventTimestamp"], reverse=True)
        start = int(params.get("nextToken", 0))
        end = start + params.get("maxResults", 20)
        return {"events": events[start:end]} | ({"nextToken": str(end)} if events[end:] else {})


@contextmanager
def stand_in():
    memory = Memory()
    with mock.patch.dict(os.environ, NO_ACCOUNT), mock.patch("botocore.client.BaseClient._make_api_call", memory.call):
        yield memory


class SaysOk(Model):
    get_config = update_config = structured_output = lambda self, **config: {}

    async def stream(self, *args, **kwargs):
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockDelta": {"delta": {"text": "OK."}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn"}}


def count(event):
    """A hook changes the state during the invocation, as a tool might."""
    event.agent.state.set("requests", (event.agent.state.get("requests") or 0) + 1)


@contextmanager
def request(batch_size):
    """A new manager and agent on the same session, as a server makes them."""
    config = AgentCoreMemoryConfig(memory_id="memory", actor_id="actor", session_id="session", batch_size=batch_size)
    with AgentCoreMemorySessionManager(config, region_name="us-east-1") as manager:
        yield Agent(SaysOk(), session_manager=manager, callback_handler=None)


def count_requests(batch_size):
    """What a counter in the agent's state reads after each of three requests."""
    counts = []
    with stand_in():
        for _ in range(3):
            with request(batch_size) as agent:
                agent.hooks.add_callback(AfterModelCallEvent, count)
                agent("Hello.")
                counts.append(agent.state.get("requests"))
    print(f"batch_size={batch_size}: the counter reads {counts}")
    return counts


def test_batching_restores_the_newest_state():
    if count_requests(batch_size=1) != [1, 2, 3]:
        raise RuntimeError("the state is lost even without batching")
    assert count_requests(batch_size=10) == [1, 2, 3], "a request started from an older state"


if __name__ == "__main__":
    try:
        test_batching_restores_the_newest_state()
    except AssertionError as bug:
        print(f"The bug shows: {bug}.", file=sys.stderr)
        sys.exit(3)  # any other error exits with 1
