# /// script
# requires-python = ">=3.10"
# dependencies = ["bedrock-agentcore==1.31.0", "strands-agents==1.73.0"]
# ///
"""AgentCoreMemorySessionManager stores no word of a voice call. No fault is injected. It needs Strands 1.57.1 or later.

https://github.com/aws/bedrock-agentcore-sdk-python/issues/716

    uv run voice-transcripts.repro.py    # on the releases above; exits with 3 on the bug
    python voice-transcripts.repro.py    # on the SDK that is installed, such as a patched checkout

It needs no AWS account and no model. For a regression test, save it as test_voice_transcripts.py.
"""

import asyncio
import inspect
import os
import sys
from contextlib import contextmanager
from unittest import mock

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager

try:
    from strands.bidi import BidiAgent
    from strands.bidi.models.model import BidiModel
    from strands.bidi.types import events as bidi_events
except ModuleNotFoundError:  # before Strands 1.58
    from strands.experimental.bidi import BidiAgent
    from strands.experimental.bidi.models.model import BidiModel
    from strands.experimental.bidi.types import events as bidi_events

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


def stop_event(words, role, content_id):
    """On older releases of Strands it repeats the words."""
    event = bidi_events.BidiTranscriptStopEvent
    repeated = [words] if "transcript" in inspect.signature(event).parameters else []
    return event(*repeated, role, content_id)


class ScriptedCall(BidiModel):
    """The reply finishes before the caller's words are written down, and must still be stored second."""

    get_config = update_config = lambda self, **config: {"model_id": "scripted"}
    start = stop = send = mock.AsyncMock()

    def __init__(self):
        self.has_ended = asyncio.Event()

    async def receive(self):
        yield bidi_events.BidiTranscriptStartEvent("user", "question")
        yield bidi_events.BidiTranscriptStartEvent("assistant", "answer")
        yield bidi_events.BidiTranscriptDeltaEvent("Until nine tonight.", "assistant", "answer")
        yield stop_event("Until nine tonight.", "assistant", "answer")
        yield bidi_events.BidiTranscriptDeltaEvent("Is the pool open?", "user", "question")
        yield stop_event("Is the pool open?", "user", "question")
        self.has_ended.set()
        await asyncio.Future()  # the line stays open until the agent stops


@contextmanager
def voice_agent():
    config = AgentCoreMemoryConfig(memory_id="memory", actor_id="actor", session_id="session")
    with AgentCoreMemorySessionManager(config, region_name="us-east-1") as manager:
        yield BidiAgent(model=ScriptedCall(), session_manager=manager)


async def take_call(agent):
    async def listen():
        async for _ in agent.receive():
            pass

    await agent.start()
    listening = asyncio.create_task(listen())
    await asyncio.wait_for(agent.model.has_ended.wait(), timeout=30)
    await agent.stop()
    listening.cancel()


def words_of(agent):
    return [block["text"] for message in agent.messages for block in message["content"]]


def test_a_call_is_stored():
    with stand_in():
        with voice_agent() as live:
            asyncio.run(take_call(live))
        with voice_agent() as restored:
            print(f"Spoken:   {words_of(live)}\nRestored: {words_of(restored)}")
    if words_of(live) != ["Is the pool open?", "Until nine tonight."]:
        raise RuntimeError("the script does not fit this Strands")
    assert words_of(restored) == words_of(live), "the call was not stored as it was spoken"


if __name__ == "__main__":
    try:
        test_a_call_is_stored()
    except AssertionError as bug:
        print(f"The bug shows: {bug}.", file=sys.stderr)
        sys.exit(3)  # any other error exits with 1
