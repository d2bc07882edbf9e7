"""Run by an interpreter that has only the base install: scenarios on the fixed manager, and an audit."""

import json
from pathlib import Path

from agentcore_repro.cli import COMMANDS, main
from agentcore_repro.scenarios import Say, Scenario, play

SCENARIOS = ["voice-transcripts", "redaction", "several-agents", "shutdown", "long-term-context", "stale-state"]

assert main(["verify", "fixed", *SCENARIOS, "--strict"]) == 0
Path("events.json").write_text(json.dumps(play(Scenario([Say()]), "fixed").events))
assert main(["audit", "events.json"]) == 0
for name in COMMANDS.keys() - {"run", "sweep"}:
    __import__(f"agentcore_repro.cli.{name}")
