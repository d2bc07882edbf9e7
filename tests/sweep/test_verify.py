import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import agentcore_repro
from agentcore_repro.cli import main
from agentcore_repro.sweep import environment, verify
from agentcore_repro.sweep.installer import uv

MANAGER = "bedrock_agentcore/memory/integrations/strands/session_manager.py"
PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "bedrock-agentcore"
version = "1.24.0"
dependencies = ["boto3", "pydantic", "starlette", "uvicorn", "websockets"]
"""


@pytest.fixture
def checkout(tmp_path):
    """The source of the real 1.24.0, in a folder whose name needs quoting."""
    [package] = environment("1.24.0").parents[1].glob("lib/*/site-packages/bedrock_agentcore")
    folder = tmp_path / "my sdk#1"
    shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "pyproject.toml").write_text(PYPROJECT)
    return folder


def run_on_base_install(sdk, code, folder):
    """With our package and the SDK, but neither pandas nor uv."""
    (folder / "agentcore_repro").symlink_to(Path(agentcore_repro.__file__).parent)
    return subprocess.run([environment(sdk), "-c", code], cwd=folder, capture_output=True, text=True)


def apply_the_one_line_fix(checkout):
    source, read = (checkout / MANAGER).read_text(), 'agent_data = json.loads(events[0].get("payload", {})'
    assert source.count(f"{read}[0]") == 1
    (checkout / MANAGER).write_text(source.replace(f"{read}[0]", f"{read}[-1]"))


@pytest.mark.index
def test_the_one_line_fix_passes_its_own_scenario_and_no_earlier_row_is_reused(checkout, tmp_path):
    before = verify(checkout, "stale-state", journal=tmp_path / "journal")
    assert before.exit_code == 1 and set(before.table["change"]) == {"leaves", "keeps"}

    apply_the_one_line_fix(checkout)
    after = verify(checkout, "stale-state", journal=tmp_path / "journal")
    assert after.exit_code == 0
    assert list(after.table["change"]) == list(before.table["change"].replace("leaves", "fixes"))
    assert after.baseline == "the released SDK (bedrock-agentcore 1.24.0, strands-agents 1.57.1)"


@pytest.mark.index
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_a_wheel_and_a_git_ref_are_judged_like_a_checkout(checkout, tmp_path, capsys, form):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *arguments], cwd=checkout, check=True, capture_output=True)

    checkout = checkout.rename(tmp_path / "sdk")
    if form == "git":
        git("init", "--initial-branch=main")
        git("add", ".")
        git("commit", "--message=Release")
        git("switch", "--create", "fix")
    (checkout / "pyproject.toml").write_text(PYPROJECT.replace("1.24.0", "1.24.0+mine"))
    if form == "git":
        git("commit", "--all", "--message=Fix")
        git("switch", "main")
        target = f"{checkout.as_uri()}@fix"
    else:
        uv("build", "--wheel", checkout)
        [target] = checkout.glob("dist/*.whl")

    junit = tmp_path / "junit.xml"
    assert main(["verify", str(target), "text/cjk", f"--junit={junit}"]) == 1
    printed = capsys.readouterr().out
    assert "(bedrock-agentcore 1.24.0+mine, strands-agents 1.57.1)\nAgainst:" in printed
    assert "(bedrock-agentcore 1.24.0, strands-agents 1.57.1)\n\nLeaves:\n  text" in printed
    suite = ElementTree.parse(junit).find("testsuite")
    assert {case.get("classname") for case in suite.findall("testcase[failure]")} == {"text"}
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("1", "1", "0")
    assert suite.find("*/failure").get("message") in printed


@pytest.mark.index
def test_a_version_is_held_against_the_release_before_it():
    result = verify("1.24.2", "text/cjk")
    assert "bedrock-agentcore 1.24.2" in result.candidate and "bedrock-agentcore 1.24.1" in result.baseline


def test_a_class_that_patches_the_sdk_breaks_only_itself(rig):
    manager = rig("""
        AgentCoreMemorySessionManager.__init__ = None
    """)
    result = verify(manager, "stale-state/counter")
    assert result.exit_code == 1 and set(result.table["change"]) == {"breaks"}


@pytest.mark.index
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["1.24.0/1.57.2", "voice-transcripts", "--against=1.24.0/1.57.2"], "unsupported: BidiAgent takes no session"),
        (["1.20.0/1.58.0", "stale-state", "--against=1.20.0/1.58.0"], "incompatible: ImportError"),
        (["1.20.0/1.58.0", "--search=1", "--against=1.20.0/1.58.0"], "the search could not run: ImportError"),
        (["absent:Manager", "text/cjk", "--fail-on=breaks"], "No module named 'absent'"),
        (["upstream", "text/cjk", "--against=needy:Manager", "--fail-on=breaks"], "1 cases: fails 1"),
        (["--fail-on=breaks"], "only a baseline can tell"),
        (["no/such/checkout"], "'no/such/checkout' is not a target"),
        (["all"], "'all' is not a target"),
        ([""], "'' is not a target"),
        (["fixed", "stale"], "unknown scenario 'stale'"),
    ],
)
def test_what_cannot_run_exits_with_2_and_says_why(rig, capsys, arguments, cause):
    (rig.folder / "needy.py").write_text("import what_this_release_lacks")
    assert main(["verify", *arguments]) == 2
    assert cause in "".join(capsys.readouterr())


@pytest.mark.index
def test_a_gate_holds_a_checkout_to_its_base_branch(checkout, tmp_path, capsys):
    base = shutil.copytree(checkout, tmp_path / "base")
    apply_the_one_line_fix(base)
    command = ["verify", str(checkout), "stale-state/counter", "--fail-on=breaks"]
    assert main(command) == 0  # the release has the bug too
    assert main([*command, f"--against={base}"]) == 1
    assert f"Against:   {base} (bedrock-agentcore 1.24.0, strands-agents 1.57.1)" in capsys.readouterr().out


def test_a_wheel_of_something_else_is_refused(rig, capsys):
    Path("other-1.0-py3-none-any.whl").write_text("not a zip")
    assert main(["verify", "other-1.0-py3-none-any.whl"]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.index
def test_with_no_target_the_users_own_sdk_is_checked_on_the_base_install(tmp_path):
    code = "import sys, agentcore_repro.cli as cli; sys.exit(cli.main(['verify', 'text/cjk']))"
    done = run_on_base_install("1.24.0/1.58.0", code, tmp_path)
    assert done.returncode == 1, done.stderr
    assert "the installed SDK (bedrock-agentcore 1.24.0, strands-agents 1.58.0)" in done.stdout
    assert "Fails:\n  text" in done.stdout


@pytest.mark.index
def test_the_search_finds_the_stale_state_bug_without_the_catalog(tmp_path, capsys):
    assert main(["verify", "1.24.0", "--search=50", "--search-all", f"--junit={tmp_path / 'junit.xml'}"]) == 1
    code = ElementTree.parse(tmp_path / "junit.xml").find("*/*/failure").text
    assert code in capsys.readouterr().out and "batch_size" in code
    done = run_on_base_install("1.24.0", code, tmp_path)
    assert done.returncode == 1 and "state is {}" in done.stderr
