"""Rolling deploys and rollbacks on real releases, and the stored format."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from manager.conftest import text
from strands.types.session import SessionMessage, decode_bytes_values

from agentcore_repro.sweep import environment
from agentcore_repro.sweep.installer import uv

HERE = Path(__file__).parent


@pytest.mark.index
@pytest.mark.parametrize("sdk", ["1.14.1/1.42.0", "1.20.0/1.45.0", "1.24.0/1.58.0", "1.31.0/1.73.0"])
def test_upstream_and_ours_take_turns(sdk):
    result = subprocess.run(
        [environment(sdk), HERE / "taking_turns.py"],
        env=os.environ | {"PYTHONPATH": str(HERE.parents[1])},
        capture_output=True,
        text=True,
    )
    assert result.stdout.strip() == "9", result.stderr[-2000:]


@pytest.mark.index
def test_the_base_install_works(tmp_path):
    python, project = tmp_path / "bin" / "python", HERE.parents[1]
    uv("venv", "--python", sys.executable, str(tmp_path))
    uv("pip", "install", "--python", str(python), "--constraint", str(project / "constraints.txt"), str(project))
    for command in ([python, HERE / "taking_turns.py"], [python, HERE / "base_install.py"]):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]


def load(session, name):
    """Such a file holds every kind of record. It is what users have stored, so it is never made again."""
    saved = json.loads((HERE / name).read_text(encoding="utf-8"))
    client = session.boto.client("bedrock-agentcore")
    for event in saved["events"]:
        client.create_event(memoryId=session.fake.memory_id, actorId="actor", sessionId="session", **event)
    return saved


@pytest.mark.parametrize("name", ["format-1.json", "format-2.json", "format-3.json"])
def test_a_stored_session_still_opens(session, name):
    saved = load(session, name)
    agent = session.agent()
    messages = decode_bytes_values(saved["messages"])
    assert agent.messages == [message for message in messages if message["content"]]
    listed = [stored.message for stored in session.manager().list_messages("session", "default")]
    assert all(message in listed for message in messages if not message["content"])
    assert agent.state.get() == saved["state"]
    assert session.restored(agent_id="Zoë #2") == ["second agent", "ok"]
    assert session.manager().read_multi_agent("session", "graph") == {"status": "completed"}


@pytest.mark.parametrize("name", ["format-1.json", "format-2.json"])
def test_a_session_in_an_earlier_format_goes_on(session, name):
    load(session, name)
    said, agent = session.said(), session.agent(window=12)
    for turn in range(8):
        agent(f"q{turn}")
        restored = session.agent(window=12)
        assert (restored.messages, restored.state.get()) == (agent.messages, agent.state.get())
    assert session.said()[:-16] == said
    assert session.restored(agent_id="Zoë #2") == ["second agent", "ok"]


def test_context_that_format_2_stored_can_be_erased_as_the_changelog_says(session):
    load(session, "format-2.json")
    before, changelog = session.restored(), (HERE.parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")
    recipe = dedent(changelog.split("```python")[1].split("```")[0])
    exec(recipe, {"manager": session.manager(), "session_id": "session"})
    assert "Likes tea." in before[0] and "Likes tea." not in session.stored()
    assert session.restored() == before[1:]


def test_any_message_in_format_1_can_be_redacted(session):
    load(session, "format-1.json")
    manager = session.manager()
    expected = [stored.message for stored in manager.list_messages("session", "default")]
    for position, message in enumerate(expected):
        expected[position] = text(f"[gone {position}]", message["role"])
        manager.update_message("session", "default", SessionMessage(expected[position], position))
        assert [stored.message for stored in session.manager().list_messages("session", "default")] == expected
    assert all(word.startswith("[gone") for word in session.restored(window=12))
