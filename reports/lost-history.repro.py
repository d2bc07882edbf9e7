# /// script
# requires-python = ">=3.10"
# dependencies = ["bedrock-agentcore==1.31.0", "strands-agents==1.73.0"]
# ///
"""When a filtered ListEvents misses, AgentCoreMemorySessionManager restores no history and no state.

The miss is injected here. That the service can miss rests on one report:
https://github.com/aws/bedrock-agentcore-sdk-python/issues/564

    uv run lost-history.repro.py    # on the releases above; exits with 3 on the bug
    python lost-history.repro.py    # on the SDK that is installed, such as a patched checkout

It needs no AWS account and no model. For a regression test, save it as test_lost_history.py.
"""

import os
import sys
from contextlib import contextmanager
from unittest import mock

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from strands import Agent
from strands.models import Model

NO_ACCOUNT = {"AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none", "AWS_DEFAULT_REGION": "us-east-1"}


class Memory:
    """Stands in for the service under every boto3 client. Like the service, it lists events newest first."""

    def __init__(self):
        self.events = []
        self.filtered_reads_miss = False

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
        if self.filtered_reads_miss and params.get("filter", {}).get("eventMetadata"):
            events = []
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


@contextmanager
def request():
    """A new manager and agent on the same session, as a server makes them."""
    config = AgentCoreMemoryConfig(memory_id="memory", actor_id="actor", session_id="session")
    with AgentCoreMemorySessionManager(config, region_name="us-east-1") as manager:
        yield Agent(SaysOk(), session_manager=manager, callback_handler=None)


def restore(when):
    with request() as agent:
        messages, state = len(agent.messages), agent.state.get()
    print(f"{when}: {messages} messages restored, state {state}")
    return messages, state


def test_a_missed_read_loses_nothing():
    with stand_in() as memory:
        with request() as agent:
            for turn in range(60):  # more than a page of events
                agent.state.set("turns", turn + 1)
                agent("Remember this.")
        before = restore("Before the miss")
        memory.filtered_reads_miss = True
        during = restore("While filtered reads miss")
        memory.filtered_reads_miss = False
        after = restore("After the miss")
    if before != (len(agent.messages), {"turns": 60}):
        raise RuntimeError("the restore is wrong even without a miss")
    assert during == after == before, "a missed read lost the history or the state"


if __name__ == "__main__":
    try:
        test_a_missed_read_loses_nothing()
    except AssertionError as bug:
        print(f"The bug shows: {bug}.", file=sys.stderr)
        sys.exit(3)  # any other error exits with 1
