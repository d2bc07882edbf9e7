"""Rolling deploys and rollbacks on real releases, and the stored format."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from strands.types.session import decode_bytes_values

from agentcore_repro.sweep import environment

HERE = Path(__file__).parent


@pytest.mark.parametrize("sdk", ["1.14.1/1.42.0", "1.20.0/1.45.0", "1.24.0/1.58.0", "1.25.0/1.72.0"])
def test_upstream_and_ours_take_turns(sdk):
    result = subprocess.run(
        [environment(sdk), HERE / "taking_turns.py"],
        env=os.environ | {"PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == "9", result.stderr[-2000:]


def test_format_1_still_opens(session):
    """The file holds every kind of record. It is what users have stored, so it is never made again."""
    saved = json.loads((HERE / "format-1.json").read_text(encoding="utf-8"))
    client = session.boto.client("bedrock-agentcore")
    for event in saved["events"]:
        client.create_event(memoryId=session.fake.memory_id, actorId="actor", sessionId="session", **event)
    agent = session.agent(window=12)
    assert agent.messages == decode_bytes_values(saved["messages"])
    assert agent.state.get() == saved["state"]
    assert session.restored(agent_id="Zoë #2") == ["second agent", "ok"]
    assert session.manager().read_multi_agent("session", "graph") == {"status": "completed"}
