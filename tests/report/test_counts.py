"""The plot and the table of messages restored, stored and expected."""

import re

import pytest

from agentcore_repro.report import count_plot, count_table, findings_of, trace
from agentcore_repro.scenarios import Restart, Say, Scenario
from agentcore_repro.scenarios.rows import new_row
from agentcore_repro.scenarios.trials import choose
from agentcore_repro.sweep import sweep
from agentcore_repro.sweep.results import to_frame

BAD, GOOD = "1.24.1/1.58.1", "1.24.2/1.61.1"
NINE_TURNS = Scenario([Say(), Restart()] * 9, window=4)


@pytest.fixture(scope="module")
def counts():
    return sweep({"nine": NINE_TURNS}, [BAD, GOOD], "upstream", [0, 150], [1, 10], progress=False)


def labels(plot):
    return [text.get_text() for text in plot.figure.axes[0].texts]


@pytest.mark.index
def test_failing_and_passing_runs_are_counted_at_the_same_restore(counts):
    assert set(counts["unfiltered"]) == {18} and set(counts["expected"]) == {4}
    assert set(zip(counts["verdict"], counts["restored"], strict=True)) == {("pass", 4), ("fail", 18)}


@pytest.mark.index
def test_each_cell_has_the_counts_and_the_number_of_its_run(counts):
    table = count_table(counts).frame.set_index(["SDK / Strands", "Batch size"])
    assert table.shape == (4, 2)
    for (pair, batch_size), cells in table.iterrows():
        for gap, cell in zip([0, 150], cells, strict=True):
            run = counts.loc[int(cell.rpartition("#")[2])]
            assert (f"{run.agentcore}/{run.strands}", run.batch_size, run.gap_seconds) == (pair, batch_size, gap)
            assert cell.startswith("✗\xa018/18/4" if (pair, batch_size) == (BAD, 10) else "✓\xa04/18/4")

    drawn = labels(count_plot(counts))
    assert drawn.count("✗\xa018/18/4") == 2 and drawn.count("4/18/4") == 6
    failing = int(drawn[drawn.index("✗\xa018/18/4") + 1].removeprefix("#"))
    assert "Verdict: fail" in repr(trace(counts.loc[failing]))


@pytest.mark.index
def test_findings_of_ones_own_scenario_need_only_its_rows(counts):
    assert (
        "`nine`: on bedrock-agentcore 1.24.1 with Strands 1.58.1, at batch size 10"
        in findings_of(counts)._repr_markdown_()
    )


@pytest.mark.index
def test_a_run_that_goes_wrong_only_one_turn_later_shows_that_restore():
    run = trace(Scenario([Say(), Say(), Restart()], batch_size=10), BAD)
    assert (run.row["restored"], run.row["expected"]) == (4, 4)
    assert run.history["Restored"].str.startswith("✗").any() and "restored one turn later" in run._repr_html_()


def test_a_run_that_did_not_happen_has_no_counts():
    [trial] = choose("clocks/behind")
    where = {"agentcore": "1.20.0", "strands": "1.58.0", "manager": "upstream"}
    broken = new_row(trial.columns, where, {"verdict": "incompatible", "detail": "ImportError: no such name"})
    assert count_plot(to_frame([broken])).figure is None

    passed = broken | {"strands": "1.45.0", "verdict": "pass", "restored": 2, "unfiltered": 2, "expected": 2}
    plot = count_plot(to_frame([broken, passed]))
    assert [label for label in labels(plot) if re.search(r"\d/|load", label)] == ["cannot load", "2/2/2"]
    assert "ImportError: no such name" in plot.caption
