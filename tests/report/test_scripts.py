"""The three scripts that need only the SDK: each fails on its bug, and passes on managers of two other designs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agentcore_repro.report import Script, notebooks
from agentcore_repro.scenarios.managers import MANAGERS
from agentcore_repro.sweep import environment

PACKAGE = Path(__file__).parents[2] / "agentcore_repro"
SYMPTOMS = {
    "lost-history": "a missed read lost the history",
    "stale-state": "a request started from an older state",
    "voice-transcripts": "the call was not stored",
}
# Puts another manager in the SDK's place, as a patch would.
MENDED = """
import pkgutil, runpy, sys
from bedrock_agentcore.memory.integrations.strands import session_manager
session_manager.AgentCoreMemorySessionManager = pkgutil.resolve_name(sys.argv[2])
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def run(name, folder, *arguments):
    """On the releases that the script pins, in an environment without this package."""
    command = [environment(Script(name).sdk), *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.index
@pytest.mark.parametrize("name", SYMPTOMS)
def test_a_script_fails_on_its_bug_and_passes_with_a_fix(name, tmp_path):
    script = notebooks.FOLDER / f"{name}.repro.py"
    alone = run(name, tmp_path, script)
    assert alone.returncode == 3 and f"The bug shows: {SYMPTOMS[name]}" in alone.stderr

    module, _, small_fix = MANAGERS[f"fix-{name}"].partition(":")
    shutil.copy(PACKAGE / "fixes" / f"{module.rpartition('.')[2]}.py", tmp_path / "pasted.py")
    (tmp_path / "agentcore_repro").symlink_to(PACKAGE)
    for manager in (f"pasted:{small_fix}", MANAGERS["fixed"]):
        mended = run(name, tmp_path, "-c", MENDED, script, manager)
        assert mended.returncode == 0, mended.stderr


@pytest.mark.index
@pytest.mark.parametrize(
    ("name", "sdk"), [("lost-history", "1.4.4"), ("stale-state", "1.4.4"), ("voice-transcripts", "1.24.0/1.57.1")]
)
def test_a_script_shows_its_bug_on_an_early_release(name, sdk):
    ran = subprocess.run([environment(sdk), notebooks.FOLDER / f"{name}.repro.py"], capture_output=True, text=True)
    assert ran.returncode == 3, ran.stderr


def test_the_lost_history_script_fails_a_patch_that_reads_only_the_newest_page():
    script, here = notebooks.FOLDER / "lost-history.repro.py", Path(__file__).parents[1] / "sweep"
    command = [sys.executable, "-c", MENDED, script, "patches:NewestPageOnly"]
    assert SYMPTOMS["lost-history"] in subprocess.run(command, cwd=here, capture_output=True, text=True).stderr


def test_pytest_collects_the_scripts(tmp_path):
    for name in SYMPTOMS:
        shutil.copy(notebooks.FOLDER / f"{name}.repro.py", tmp_path / f"test_{name.replace('-', '_')}.py")
    printed = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in printed and "test_stale_state.py::" not in printed  # the installed SDK has that fix
