"""What the pages say about rows that are made up here, so that every odd run can be tried quickly."""

import re
from dataclasses import asdict

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentcore_repro.report import atlas, cost, lost_history, overview, require_sound, stale_state, tables, voice, words
from agentcore_repro.report import verification as verify_report
from agentcore_repro.report.handover import Unsound
from agentcore_repro.scenarios.catalog import REPORTED, cases
from agentcore_repro.sweep import Verification
from agentcore_repro.sweep.results import to_frame

OLD, MIDDLE, NEW = PAIRS = ("1.9.0/1.9.0", "1.20.0/1.45.0", "1.24.0/1.58.0")
COUNTS = {"pass": (2, 2, 2), "fail": (0, 2, 2), "mute": (0, 0, 2)}


def made_up(verdict_of, scenarios=REPORTED, managers=("upstream", "fixed"), pairs=PAIRS):
    rows = []
    for pair in pairs:
        for case in cases(scenarios, [150], [1, 10]):
            for manager in managers:
                verdict = verdict_of(manager, pair, case)
                row = dict(zip(("restored", "unfiltered", "expected"), COUNTS.get(verdict, [None] * 3), strict=True))
                row |= dict(zip(("agentcore", "strands"), pair.split("/"), strict=True), manager=manager, facts={})
                row |= {
                    "verdict": verdict.replace("mute", "fail"),
                    "detail": "step 2: state is {}" * (verdict in ("fail", "mute")),
                }
                rows.append(asdict(case) | row)
    return to_frame(rows)


def upstream_only(verdict_of):
    return lambda manager, pair, case: verdict_of(pair, case) if manager == "upstream" else "pass"


def text(findings):
    return findings._repr_markdown_()


def every_finding(results):
    lost, stale, spoken = (results[results["scenario"] == name] for name in REPORTED)
    found = [overview.findings(results), atlas.findings(results), lost_history.findings(lost, lost)]
    return [*map(text, [*found, stale_state.findings(stale), voice.findings(spoken)])]


@pytest.mark.parametrize(
    ("verdict", "manager", "said"),
    [("pass", "upstream", "passes"), ("pass", "fixed", "passes"), ("incompatible", "upstream", "could run no case")],
)
def test_with_no_failure_no_page_claims_one(verdict, manager, said):
    results = made_up(lambda *_: verdict, managers=[manager], pairs=[NEW])
    for page in every_finding(results):
        assert f"`{manager}` {said}" in page
        assert not re.search("Actual|fails|restores|stores no|shows \\d", page)
    lost, stale, spoken = (results[results["scenario"] == name] for name in REPORTED)
    blocks = [lost_history.counts(lost), lost_history.rates(lost), stale_state.drift(stale), voice.timeline(spoken)]
    assert [bool(block.figure) for block in blocks] == [verdict == "pass"] * 3 + [False]
    for table in (stale_state.symptoms(stale), tables.counts(lost, "fixed-lag"), overview.kinds(results)):
        assert "✗" not in table._repr_html_()
    assert overview.example(results) is None


def test_a_voice_call_counts_as_unstored_only_where_it_is():
    def verdict_of(pair, case):
        return {OLD: "unsupported", MIDDLE: "fail" if case.case == "slow-write" else "pass", NEW: "mute"}[pair]

    results = made_up(upstream_only(verdict_of), ["voice-transcripts"])
    page = text(voice.findings(results))
    assert f"stores no word of any call** on {NEW} (1 of the 3 pairs tried)" in page
    assert f"On {MIDDLE}, `upstream` fails 2 of 16 runs in other ways: at batch size 1 and 10, `slow-write`" in page
    assert f"16 need a feature that the release lacks ({OLD})" in page
    assert f"on {NEW}. The scenario fails in other ways on {MIDDLE}." in text(overview.findings(results))


def test_stale_state_names_only_the_symptoms_that_show():
    def verdict_of(pair, case):
        return "fail" if (case.case, case.batch_size) == ("counter", 10) and pair != NEW else "pass"

    page = text(stale_state.findings(made_up(upstream_only(verdict_of), ["stale-state"])))
    assert f"gone in the next request, on {OLD} and {MIDDLE}." in page and "sliding window" not in page
    assert f"passes every run at batch size 1, and on {NEW}" in page


def test_the_atlas_counts_a_symptom_once_and_sees_it_come_back():
    def verdict_of(pair, case):
        is_bad = {"counter": pair != MIDDLE, "window": pair == NEW or case.batch_size == 10}.get(case.case)
        return "fail" if is_bad else "pass"

    results = made_up(upstream_only(verdict_of), ["stale-state"])
    page = text(atlas.findings(results))
    assert "shows 2 symptoms over 3 SDK pairs, and 2 of them on the newest" in page
    assert "1 symptom went and came back" in page
    assert [axes.get_title() for axes in atlas.picture(results).figure.axes] == ["upstream", "fixed"]
    assert atlas.ranges(results).frame.query("Case == 'counter'")["Fixed in"].tolist() == [MIDDLE, "✗ not fixed"]


def test_a_leak_gets_the_security_note_and_is_not_the_example():
    results = made_up(upstream_only(lambda *_: "fail"), ["redaction", "clocks"])
    verified = Verification("mine", None, [row | {"change": "fails"} for row in results.to_dict("records")])
    for row in verified.rows:
        row.update(baseline_verdict="", baseline_detail="")
    for findings in (overview.findings(results), atlas.findings(results), verify_report.findings(verified)):
        assert "security contact" in findings.warning and "clocks" in findings.actual
    assert not overview.findings(results[results["scenario"] == "clocks"]).warning


@pytest.mark.parametrize(
    ("upstream", "fixed", "pair", "is_sound"),
    [
        ("fail", "pass", NEW, True),
        ("unsupported", "unsupported", NEW, True),
        ("incompatible", "incompatible", NEW, True),
        ("pass", "incompatible", OLD, True),  # older than the package supports
        ("pass", "incompatible", NEW, False),
        ("pass", "fail", NEW, False),
        ("error", "pass", NEW, False),
    ],
)
def test_what_fails_a_notebook(upstream, fixed, pair, is_sound):
    results = made_up(lambda manager, *_: {"upstream": upstream, "fixed": fixed}[manager], ["clocks"], pairs=[pair])
    if is_sound:
        require_sound(results)
    else:
        with pytest.raises(Unsound, match=f"on {pair}, clocks"):
            require_sound(results)


@settings(max_examples=30)
@given(st.lists(st.booleans(), min_size=1, max_size=12).filter(any))
def test_a_span_names_exactly_its_pairs(chosen):
    results = pd.DataFrame({"agentcore": [f"1.{minor}" for minor in range(len(chosen))], "strands": "2"})
    named = set()
    for first, last in re.findall(r"1\.(\d+)/2(?: to 1\.(\d+)/2)?", words.span(results[chosen], results[::-1])):
        named |= set(range(int(first), int(last or first) + 1))
    assert named == {minor for minor, is_chosen in enumerate(chosen) if is_chosen}


def test_cost_is_measured_and_compared():
    costs = cost.measure([2], ["upstream", "fixed"], tool_calls=0, batch_size=1, repeats=1)
    assert re.search(
        r"`upstream` adds .* \(3 reads.*`fixed` adds .* \(1 read of 5 events, 3 ", text(cost.findings(costs))
    )
    assert "waits 0.5 times as long" in text(cost.findings(costs.assign(added_seconds=[0.1, 0.2])))
    assert "times as long" not in text(cost.findings(costs[:1]))


def test_a_manager_that_raises_is_not_said_to_have_the_reported_bugs():
    results = made_up(lambda *_: "fail", managers=["mine:M"])
    results = results.assign(detail="step 1: raised OSError", restored=None, unfiltered=None)
    for page in every_finding(results.astype({"restored": "Int64", "unfiltered": "Int64"}))[2:]:
        assert "`mine:M` fails" in page and not re.search("older state|restores no|stores no", page)
