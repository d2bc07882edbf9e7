"""Anyone's scenario goes wherever the catalog's do."""

from pathlib import Path

import pytest

from agentcore_repro.cli import main
from agentcore_repro.fake import FixedLag
from agentcore_repro.scenarios import Bug, Case, Inject, Kind, Restart, Say, Scenario
from agentcore_repro.sweep import affected_ranges, read_results, sweep, trace

OLD, NEW = "1.24.0/1.58.0", "1.31.0/1.73.0"
COUNTING = Scenario([Say(), Restart(), Say()], batch_size=10)
FILE = """\ufeff
import neighbour
from agentcore_repro.scenarios import Restart, Say, Scenario, check

forgets = Scenario([Say("Zoë"), Restart(), Say()], batch_size=10)
remembers = Scenario([Say()])
check(forgets, neighbour.Manager)
""".replace("\n", "\r\n")


@pytest.mark.index
def test_a_value_is_swept_with_its_history_and_traced():
    results = sweep([COUNTING], [OLD, NEW], progress=False)
    assert results[["manager", "batch_size", "verdict"]].to_numpy().tolist() == [
        ["upstream", 10, "fail"],
        *([manager, 10, "pass"] for manager in ("fixed", "upstream", "fixed")),
    ]
    assert affected_ranges(results)[["last_bad", "fixed_in"]].to_numpy().tolist() == [[OLD, NEW]]
    traced = trace(results.iloc[0], scenarios=[COUNTING])
    assert traced["detail"] == results["detail"][0] and traced["differences"][0]["kind"] == "state"


@pytest.mark.index
def test_a_new_bug_runs_at_the_gaps_and_batch_sizes_that_are_asked_for():
    lagging = Scenario([Say(), Inject(FixedLag(300))], count=False)
    bug = Bug("mine", "Forgets", {"lag": Case("A lag of 300 s", lagging)}, symptom=[Kind.LOST])
    results = sweep(bug, NEW, "upstream", gaps=[150, 900], batch_sizes=[1, 3], progress=False)
    assert results[["batch_size", "gap_seconds", "symptom"]].to_numpy().tolist() == [
        [size, gap, gap == 150] for size in (1, 3) for gap in (150, 900)
    ]


@pytest.mark.index
def test_a_file_is_verified_swept_and_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("neighbour.py").write_text("Manager = None")
    Path("my issue.py").write_text(FILE, encoding="utf-8", newline="")
    assert main(["verify", NEW, "my issue.py", f"--against={OLD}"]) == 0
    assert "Fixes:\n  my issue (1)" in capsys.readouterr().out
    assert main(["sweep", "my issue.py", f"--sdk={OLD}", f"--sdk={NEW}", "--out=rows.csv", "--report=pages"]) == 0
    assert read_results("rows.csv").query("verdict == 'fail'")["case"].tolist() == ["forgets"]
    assert "`forgets`: on bedrock-agentcore 1.24.0 with Strands 1.58.0." in Path("pages/scenario.md").read_text()
    assert "Say(prompt='Zoë')" in Path("pages/scenario.repro.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (None, "there is no file mine.py"),
        ("x = 1", "mine.py defines no scenario"),
        ("x = (", "mine.py: SyntaxError"),
        ("from agentcore_repro.scenarios import *\nx = Scenario([Wait('15m')])", "mine.py, line 2: seconds in Wait"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, monkeypatch, capsys, source, complaint):
    monkeypatch.chdir(tmp_path)
    if source:
        Path("mine.py").write_text(source)
    assert main(["verify", "fixed", "mine.py"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert complaint in line
