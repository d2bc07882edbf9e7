"""The sweep against what separate scripts found for upstream's manager, on the real releases."""

import pytest

from agentcore_repro.cli import main
from agentcore_repro.scenarios.trials import choose
from agentcore_repro.sweep import DEFAULT_SDKS, affected_ranges, read_results, sweep, trace
from agentcore_repro.sweep.batches import run_jobs
from agentcore_repro.sweep.jobs import Job
from agentcore_repro.sweep.releases import resolve
from agentcore_repro.sweep.results import to_frame

pytestmark = pytest.mark.index

# The cases that the findings are about; `make reports` runs all of them.
TRIALS = [
    *choose(["lost-history/fixed-lag"], 150, 1),
    *choose(["voice-transcripts/in-order"], 0, 1),
    *choose("stale-state", 0, [1, 10], classes="defect"),
]
STALE = [sdk for sdk in DEFAULT_SDKS if not sdk.startswith(("1.24.2", "1.31"))]
WITHOUT_VOICE = ["1.23.1/1.57.2", "1.24.0/1.57.2"]


@pytest.fixture(scope="module")
def results():
    runs = [*(("upstream", case) for case in TRIALS), *(("fixed", case) for case in TRIALS[:4])]
    jobs = [Job(pair, manager, case) for pair in resolve(DEFAULT_SDKS) for manager, case in runs]
    rows = to_frame(run_jobs(jobs))
    return rows.set_index(rows["agentcore"] + "/" + rows["strands"])


def upstream(results, case, batch_size):
    """One row for each pair."""
    rows = results.query("manager == 'upstream' and case == @case and batch_size == @batch_size")
    assert tuple(rows.index) == DEFAULT_SDKS
    return rows


def failing(rows):
    return list(rows.index[rows["verdict"] == "fail"])


def test_history_is_stored_and_not_restored_on_every_pair(results):
    rows = upstream(results, "fixed-lag", 1)
    assert failing(rows) == list(DEFAULT_SDKS)
    assert (rows["restored"] == 0).all() and (rows["unfiltered"] > 0).all()


def test_the_counter_sticks_and_overflowed_messages_come_back_until_1_24_2(results):
    counter, overflow = upstream(results, "counter", 10), upstream(results, "overflow", 10)
    assert failing(counter) == failing(overflow) == list(counter.index[counter["symptom"]]) == STALE
    for sdk in STALE:
        facts = counter.loc[sdk, "facts"]
        assert facts["counter"] == [1, 1, 1] and facts["restored_counter"][-1] is None
        assert overflow.loc[sdk, "restored"] > overflow.loc[sdk, "expected"]


def test_the_window_and_the_interrupt_break_with_1_23_1(results):
    window, interrupt = upstream(results, "window", 10), upstream(results, "interrupt", 10)
    broken = [sdk for sdk in STALE if sdk.startswith(("1.23.1", "1.24.0"))]
    assert failing(window) == failing(interrupt) == broken
    assert window.loc["1.20.0/1.45.0", "facts"]["sent"] == [1, 3, 5, 5, 5, 5, 5, 5]
    for sdk in broken:
        assert window.loc[sdk, "facts"]["sent"] == [1, 3, 5, 7, 9, 11, 13, 15]
        assert "not in interrupt state" in interrupt.loc[sdk, "detail"]


def test_state_is_right_at_batch_size_1_and_from_1_24_2(results):
    rows = results.query("scenario == 'stale-state'")
    assert set(rows[(rows["batch_size"] == 1) | ~rows.index.isin(STALE)]["verdict"]) == {"pass"}


def test_no_transcript_is_stored_from_strands_1_57_1_on(results):
    rows = upstream(results, "in-order", 1)
    assert list(rows.index[rows["verdict"] == "unsupported"]) == WITHOUT_VOICE
    assert failing(rows) == [sdk for sdk in DEFAULT_SDKS[3:] if sdk not in WITHOUT_VOICE]
    assert set(rows.loc[failing(rows), "unfiltered"]) == {0}


def test_the_fixed_manager_passes_wherever_the_feature_exists(results):
    others = results.query("manager == 'fixed' and verdict != 'pass'")
    assert others["verdict"].to_dict() == dict.fromkeys(WITHOUT_VOICE, "unsupported")


def test_a_pair_that_does_not_import_is_incompatible_and_no_error(tmp_path, capsys):
    out = tmp_path / "new folder" / "results.csv"
    assert main(["sweep", "text/cjk", "--sdk=1.20.0/1.58.0", "--manager=upstream", f"--out={out}"]) == 0
    assert list(read_results(out)["verdict"]) == ["incompatible"]
    assert "ImportError" in capsys.readouterr().err


def test_crossing_a_boundary_finds_the_package_that_moved_it():
    results = sweep("stale-state", ["1.24.0/1.58.0", "1.24.2/1.62.0"], "upstream", batch_sizes=10, cross=True)
    assert set(results.query("crossed")["strands"]) == {"1.58.0", "1.62.0"}
    ranges = affected_ranges(results)[["last_bad", "fixed_in", "fixed_by"]]
    assert ranges.to_numpy().tolist() == [["1.24.0/1.58.0", "1.24.2/1.62.0", "bedrock-agentcore"]] * 4


def test_a_trace_shows_the_requests_behind_a_row(results):
    row = upstream(results, "fixed-lag", 1).loc["1.24.0/1.58.0"]
    traced = trace(row)
    assert traced["detail"] == row["detail"] and "ListEvents" in str(traced["trace"])


def test_a_release_that_cannot_express_a_case_or_lacks_its_symptom_is_not_affected():
    chosen = ["long-session/10200-events", "long-term-context/closing-tag"]
    results = sweep(chosen, "1.2.0", "upstream", progress=False)
    assert results[["verdict", "symptom"]].to_numpy().tolist()[0] == ["unsupported", False]
    assert "unexpected" not in results["kinds"][1]


def test_two_leaks_of_redacted_text_are_gone_after_1_25_0():
    chosen = ["redaction/long-prompt", "redaction/flushed"]
    results = sweep(chosen, ["1.25.0/1.72.0", DEFAULT_SDKS[-1]], "upstream", progress=False)
    assert results["symptom"].tolist() == [True, True, False, False]


def test_a_total_loss_with_batching_is_a_bug_of_its_own():
    chosen = ["batched-history/one-turn", "retried-writes"]
    results = sweep(chosen, ["1.4.3", "1.4.4", "1.4.7"], "upstream", batch_sizes=10, classes="defect", progress=False)
    assert results.query("scenario == 'batched-history'")["symptom"].tolist() == [False, True, False]
    others = results.query("scenario != 'batched-history' and agentcore == '1.4.4'")
    assert others["kinds"].str.contains("lost").all() and not others["symptom"].any()


@pytest.mark.parametrize(
    ("bug", "cases", "oldest"),
    [
        ("lost-history", ["lost-history/agent-missed", "lost-history/no-lag"], "1.3.0"),
        ("lost-history", ["lost-history/agent-missed", "batching/newer-state"], "1.14.1/1.42.0"),
        ("stale-state", ["stale-state/counter", "stale-state/overflow"], "1.4.7"),
        ("stale-state", ["stale-state/counter", "batching/newer-state"], "1.14.1/1.42.0"),
        ("voice-transcripts", ["voice-transcripts/reply-first", "voice-transcripts/async"], "1.24.0/1.57.1"),
        ("voice-transcripts", ["voice-transcripts/reply-first", "voice-transcripts/async"], "1.24.1/1.56.0"),
    ],
)
def test_a_small_fix_works_on_old_releases(bug, cases, oldest):
    assert set(sweep(cases, oldest, f"fix-{bug}", batch_sizes=10, progress=False)["verdict"]) == {"pass"}
