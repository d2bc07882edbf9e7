import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_repro.sweep import affected_ranges, boundaries, symptom_verdicts
from agentcore_repro.sweep.results import to_frame


def results(line, crossed=()):
    """Rows of one symptom, from (pair, verdict) tuples."""
    rows = [
        dict(zip(("agentcore", "strands"), pair.split("/"), strict=True), verdict=verdict)
        | {"symptom": verdict == "fail"}
        | {"scenario": "s", "case": "c", "manager": "upstream", "batch_size": 1, "gap_seconds": 0, "seed": 0}
        for pair, verdict in [*line, *crossed]
    ]
    return to_frame(rows).assign(crossed=[False] * len(line) + [True] * len(crossed))


def releases(verdicts):
    return [(f"1.{minor}/2.0", verdict) for minor, verdict in enumerate(verdicts, 7)]


def test_a_symptom_that_comes_back_has_two_ranges():
    line = releases(["unsupported", "fail", "incompatible", "fail", "pass", "fail"])
    assert affected_ranges(results(line[::-1])).drop(
        columns=["scenario", "case", "batch_sizes"]
    ).to_numpy().tolist() == [
        ["1.8/2.0", "", "1.10/2.0", "1.11/2.0", "bedrock-agentcore", "1.9/2.0"],
        ["1.12/2.0", "bedrock-agentcore", "1.12/2.0", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("new_agentcore_only", "new_strands_only", "cause"),
    [
        ("fail", "pass", "bedrock-agentcore"),
        ("pass", "fail", "strands-agents"),
        ("fail", "fail", "either alone"),
        ("pass", "pass", "both together"),
        ("incompatible", "pass", "bedrock-agentcore"),
        ("incompatible", "fail", "strands-agents"),
        ("fail", "unsupported", "bedrock-agentcore"),
        ("pass", "incompatible", "strands-agents"),
        ("incompatible", "incompatible", "inseparable"),
        ("incompatible", "error", "unknown"),
    ],
)
def test_the_crossed_pairs_name_the_cause(new_agentcore_only, new_strands_only, cause):
    rows = results([("1/1", "pass"), ("2/2", "fail")], [("2/1", new_agentcore_only), ("1/2", new_strands_only)])
    assert boundaries(rows)[["change", "before", "after", "cause"]].to_numpy().tolist() == [
        ["appears", "1/1", "2/2", cause]
    ]
    assert list(symptom_verdicts(rows).columns) == ["1/1", "2/2"]


def test_an_older_fault_of_batching_does_not_hide_a_newer_one_for_everyone():
    batched = results(releases(["fail", "fail"]))
    rows = pd.concat([results(releases(["pass", "fail"])), *(batched.assign(batch_size=size) for size in (2, 10))])
    assert affected_ranges(rows)[["batch_sizes", "first_bad", "broken_by"]].to_numpy().tolist() == [
        ["1", "1.8/2.0", "bedrock-agentcore"],
        ["2, 10", "1.7/2.0", ""],
    ]


def test_nobody_is_blamed_without_the_crossed_pairs():
    assert list(affected_ranges(results([("1/1", "pass"), ("2/2", "fail")]))["broken_by"]) == ["unknown"]


def test_one_failing_row_is_enough_and_an_error_is_never_a_pass():
    rows = results([("1/1", "pass"), ("1/1", "fail"), ("2/1", "pass"), ("2/1", "error")])
    assert symptom_verdicts(rows).loc["s", "c"].tolist() == ["fail", "error"]


def test_a_manager_that_was_not_swept_has_no_ranges():
    assert affected_ranges(results(releases(["fail"])), manager="fixed").empty


@settings(max_examples=30)
@given(st.lists(st.sampled_from(["pass", "fail", "unsupported", "incompatible", "error"]), min_size=1, max_size=8))
def test_the_ranges_hold_each_failing_release_once_and_no_passing_one(verdicts):
    line = dict(releases(verdicts))
    pairs, held = list(line), []
    for stretch in affected_ranges(results(list(line.items()))).itertuples():
        inside = pairs[pairs.index(stretch.first_bad) : pairs.index(stretch.last_bad) + 1]
        assert "pass" not in map(line.get, inside)
        later = pairs[pairs.index(stretch.last_bad) :]
        assert stretch.fixed_in == next((pair for pair in later if line[pair] == "pass"), "")
        held += [pair for pair in inside if pair not in stretch.no_verdict.split(", ")]
    assert held == [pair for pair in pairs if line[pair] == "fail"]


def test_a_lucky_draw_is_no_fix():
    line = results([("1.0/1.0", "fail"), ("1.1/1.0", "pass")])
    assert len(affected_ranges(line)) == len(boundaries(line)) == 1
    drawn = line.assign(scenario="lost-history", case="intermittent")
    assert affected_ranges(drawn).empty and boundaries(drawn).empty


def test_a_failure_without_the_symptom_dates_nothing():
    rows = results(releases(["pass", "fail", "fail", "pass"]))
    rows.loc[1, "symptom"] = False
    assert symptom_verdicts(rows).loc["s", "c"].tolist() == ["pass", "fails otherwise", "fail", "pass"]
    assert affected_ranges(rows)[["first_bad", "last_bad"]].to_numpy().tolist() == [["1.9/2.0", "1.9/2.0"]]


def test_a_promise_has_a_history_only_by_itself():
    defect = results(releases(["pass", "pass"])).assign(**{"class": "defect"})
    promise = results(releases(["pass", "fail"])).assign(**{"class": "promise", "case": "stricter"})
    assert affected_ranges(pd.concat([defect, promise])).empty and len(affected_ranges(promise)) == 1
