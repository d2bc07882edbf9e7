"""What someone does in JupyterLab."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from matplotlib.figure import Figure

from agentcore_repro import report
from agentcore_repro.errors import UsageError
from agentcore_repro.fake import Misses
from agentcore_repro.report import audit, sweep_releases, trace
from agentcore_repro.report.sequence import sequence_diagram
from agentcore_repro.scenarios import Inject, Restart, Say, Scenario, play
from agentcore_repro.scenarios.catalog import BUGS
from agentcore_repro.scenarios.source import scenario_in
from agentcore_repro.sweep import read_results, sweep, verify, write_results

SDK = "1.31.0/1.73.0"
MISSED = Scenario([Say("<b>73</b> costs $5_$"), Inject(Misses()), Restart()], gap=150)
MANAGER = """
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager
from helper import KEEPS

class Mine(AgentCoreMemorySessionManager):
    def list_messages(self, *args, **kwargs):
        print(file=open("ran", "a"))
        return super().list_messages(*args, **kwargs) if KEEPS else []
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """A manager in the current folder, whose helper module says whether it is right."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(MANAGER)
    yield lambda keeps: Path("helper.py").write_text(f"KEEPS = {keeps:d}")
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)


@pytest.mark.index
def test_a_row_from_a_file_leads_to_its_run_and_to_a_page(tmp_path):
    write_results(sweep(MISSED, SDK, "upstream", progress=False), tmp_path / "rows.csv")
    run = trace(read_results(tmp_path / "rows.csv").iloc[0])

    assert run.history.iloc[0].tolist() == ["Message 1", "✗ nothing", "user '<b>73</b> costs $5_$'"]
    assert "Inject(Misses" in run.steps.text and run.requests["Injected"].str.contains("Misses hid").any()
    assert run.events["Holds"].tolist().count("SESSION marker") > 1 and "damaged (false-session" in run.timeline.caption
    diagram = sequence_diagram(run)
    labels = [text.get_text() for text in diagram.figure.axes[0].texts]
    assert {"Restart() after 150 s", "Restored 0 of 2 stored messages"} <= set(labels)

    report.save_page(tmp_path / "page.html", "<i>", run, diagram, run.requests)
    page = (tmp_path / "page.html").read_text()
    assert "Audit timeline" in page and "&lt;b&gt;73" in page and "<b>" not in page and "<i>" not in page


def test_a_page_shows_a_figure_and_refuses_what_it_cannot_show(tmp_path):
    report.save_page(tmp_path / "page.html", "Mine", Figure())
    assert "data:image/png" in (tmp_path / "page.html").read_text()
    with pytest.raises(UsageError, match="cannot show a NoneType"):
        report.save_page(tmp_path / "other.html", "Mine", None)


@pytest.mark.parametrize(
    ("managers", "gaps", "message"),
    [(["upstrem"], [0], "unknown manager"), (["mine:Mien"], [0], "no class 'Mien'"), (["fixed"], [-1], "a gap")],
)
def test_a_notebooks_settings_are_refused_before_any_release_is_installed(managers, gaps, message, mine):
    mine(keeps=True)
    with pytest.raises(UsageError, match=message):
        report.require_valid(managers, gaps, [1], 0)


def test_a_row_of_verify_leads_to_the_candidates_run(mine):
    mine(keeps=False)
    run = trace(verify("mine:Mine", "clocks/behind").table.iloc[0])
    assert "mine:Mine" in repr(run) and "Verdict: fail" in repr(run)
    mine(keeps=True)
    assert "pass, although its row says fail" in repr(trace(run.row))


@settings(max_examples=40)
@given(st.sampled_from([case.scenario for bug in BUGS.values() for case in bug.cases.values()]), st.text())
def test_any_scenario_is_read_back_from_its_row(scenario, text):
    scenario = Scenario([Say(text), *scenario.steps], batch_size=scenario.batch_size, preload=scenario.preload)
    assert scenario_in(repr(scenario)) == scenario


@pytest.mark.parametrize("source", ["open('made', 'w')", "Scenario((Say(open('made', 'w')),))", "Say()", "Scenario("])
def test_a_rows_scenario_is_never_run_as_code(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError):
        scenario_in(source)
    assert not Path("made").exists()


def test_an_outcome_reads_as_a_few_lines():
    assert repr(play(MISSED, "fixed")).splitlines()[1:] == ["messages at the last restore: 2 restored, 2 stored"]
    first, second, *_ = repr(play(MISSED, "upstream")).splitlines()
    assert first.startswith("fail") and "0 messages, expected 2" in second


def test_edited_code_is_played_as_it_is_now(mine):
    for keeps in (True, False, True):
        mine(keeps)
        assert bool(play(Scenario([Say()]), "mine:Mine").differences) != keeps


@pytest.mark.index
def test_finished_rows_outlive_the_kernel_but_not_an_edit(mine):
    def in_a_new_kernel():
        Path("ran").unlink(missing_ok=True)
        cell = f"from agentcore_repro.report import sweep; print(*sweep('clocks/behind', '{SDK}', 'mine:Mine').verdict)"
        return subprocess.check_output([sys.executable, "-c", cell], text=True).strip(), Path("ran").exists()

    mine(keeps=True)
    assert [in_a_new_kernel(), in_a_new_kernel()] == [("pass", True), ("pass", False)]
    mine(keeps=False)
    assert in_a_new_kernel() == ("fail", True)


@pytest.mark.index
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("sweep('clocks', '1.24.9')", "version '1.24.9'; did you mean 1.24."),
        (f"sweep('clocks', '{SDK}', 'mine:Mien')", "mine has no class 'Mien'; choose from "),
        (f"sweep('clocks', '{SDK}', 'mien:Mine')", "No module named 'mien'"),
        ("sweep('clocks', gaps=['15m'])", "a gap cannot be '15m'"),
        ("trace('interrupt')", "lost-history/interrupt or stale-state/interrupt"),
        ("play([Say()], 'fixed')", "the scenario cannot be"),
        ("Misses(on='agnet')", "on must be one of"),
        (f"sweep('clocks', '{SDK}', type('InACell', (), {{}}))", "InACell"),
        ("trace(Series({'upstream': 0, 'fixed': 2}))", "this is no row of a sweep"),
    ],
)
def test_a_mistake_is_one_line(call, message, mine):
    mine(keeps=True)
    shell = InteractiveShell(user_ns={each.__name__: each for each in (sweep, trace, play, Say, Misses, pd.Series)})
    with capture_output() as output:
        shell.run_cell(call)
    [line] = output.stdout.splitlines()
    assert message in line and len(line) < 200


def test_a_dump_with_several_sessions_names_them(tmp_path):
    events = [
        f'{{"eventId": "1", "eventTimestamp": 1, "payload": [], "actorId": "ada", "sessionId": "{name}"}}'
        for name in "xyz"
    ]
    (tmp_path / "dump.json").write_text(f"[{', '.join(events)}]")
    with pytest.raises(UsageError, match="x of ada, y of ada, z of ada"):
        audit.examine(str(tmp_path / "dump.json"))


@pytest.mark.index
def test_every_strands_release_at_a_boundary_is_run(monkeypatch):
    """On an index with few releases. The SDK's came out beside Strands 1.56.0 and 1.58.1."""
    index = {"bedrock-agentcore": ["1.23.1", "1.24.1"], "strands-agents": ["1.56.0", "1.57.1", "1.58.1"]}
    monkeypatch.setattr("agentcore_repro.sweep.releases.index_versions", index.get)
    found = sweep_releases("voice-transcripts")
    assert found.in_brief == "Strands 1.57.1 and later" and "**Not fixed**" in str(found)
