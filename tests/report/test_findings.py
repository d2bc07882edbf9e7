"""What the pages say about rows that are made up here, so that every odd run can be tried quickly."""

import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbconvert.filters import markdown2html_mistune

from agentcore_repro.report import atlas, cost, findings_of, plots, require_sound, rows, tables, words
from agentcore_repro.report import verification as verify_report
from agentcore_repro.report.handover import Unsound
from agentcore_repro.scenarios import Bug, Case, Say, Scenario
from agentcore_repro.scenarios.rows import new_row
from agentcore_repro.scenarios.trials import choose
from agentcore_repro.sweep import Verification
from agentcore_repro.sweep.changes import compare
from agentcore_repro.sweep.results import to_frame

OLD, MIDDLE, NEW = PAIRS = ("1.9.0/1.9.0", "1.20.0/1.45.0", "1.24.0/1.58.0")
REPORTED = ("lost-history", "stale-state", "voice-transcripts")


def made_up(verdict_of, scenarios=REPORTED, managers=("upstream", "fixed"), pairs=PAIRS):
    """A verdict of "otherwise" is a failure without the bug's symptom."""
    made = []
    for pair in pairs:
        for trial in choose(scenarios, 150, [1, 10]):
            for manager in managers:
                verdict = verdict_of(manager, pair, trial)
                where = dict(zip(("agentcore", "strands"), pair.split("/"), strict=True), manager=manager)
                outcome = {"verdict": verdict.replace("otherwise", "fail"), "symptom": verdict == "fail"}
                made.append(new_row(trial.columns, where, outcome, {"detail": f"step 1: {verdict} in {trial.bug}"}))
    return to_frame(made)


def upstream_only(verdict_of):
    return lambda manager, pair, trial: verdict_of(pair, trial) if manager == "upstream" else "pass"


def text(findings):
    return findings._repr_markdown_()


def every_finding(results):
    each = [findings_of(rows.where(results, scenario=name)) for name in REPORTED]
    return [text(findings) for findings in (findings_of(results), atlas.findings(results), *each)]


@pytest.mark.parametrize(
    ("verdict", "manager", "said"),
    [("pass", "upstream", "passes"), ("pass", "fixed", "passes"), ("incompatible", "upstream", "could run no case")],
)
def test_with_no_failure_no_page_claims_one(verdict, manager, said):
    results = made_up(lambda *_: verdict, managers=[manager], pairs=[NEW])
    for page in every_finding(results):
        assert f"`{manager}` {said}" in page and not re.search("Actual|fails|shows", page)
    for table in (tables.counts(results, "fixed-lag"), tables.bugs(results), tables.cases(results)):
        assert "✗" not in table._repr_html_()
    assert rows.example(results) is None


def test_a_release_is_affected_only_where_the_bugs_own_symptom_shows():
    def verdict_of(pair, trial):
        is_defect = trial.case_class == "defect"
        return {OLD: "unsupported", MIDDLE: "otherwise", NEW: "fail"}[pair] if is_defect else "pass"

    results = made_up(upstream_only(verdict_of), "voice-transcripts")
    findings = findings_of(results)
    assert findings.affected == f"bedrock-agentcore/strands-agents {NEW} (1 of the 3 pairs tried)."
    assert f"It fails 12 more runs in other ways, on {MIDDLE}." in text(findings)
    assert f"12 need a feature that the release lacks ({OLD})" in text(findings)
    assert set(atlas.ranges(results).frame["First bad"]) == {NEW}


def test_limits_and_promises_are_not_held_against_upstream():
    results = made_up(lambda _, pair, trial: "fail" if trial.case_class == "limit" else "pass", "several-agents")
    page = text(findings_of(results))
    assert "`upstream` passes 12 of 12 runs" in page and "Not held against `upstream`: 4 cases" in page
    assert "`fixed` fails 24 of 36 runs" in page and "**Affected:** none of the pairs tried" in page
    [upstream, _] = plots.grid(results, results["scenario"], "Kind").figure.axes
    assert upstream.get_legend_handles_labels()[1] == ["pass"]


def test_each_symptom_is_named_with_its_own_batch_sizes():
    def verdict_of(pair, trial):
        is_bad = {"counter": trial.scenario.batch_size == 10, "overflow": pair == OLD}.get(trial.case)
        return "fail" if is_bad and pair != NEW else "pass"

    page = text(findings_of(made_up(upstream_only(verdict_of), "stale-state")))
    assert f"gone in the next request): {OLD} and {MIDDLE}, at batch size 10.\n" in page
    assert f"come back): {OLD}.\n" in page and "sliding window" not in page
    assert f"passes every defect and control on {NEW}" in page


def test_the_atlas_sees_a_symptom_come_back():
    def verdict_of(pair, trial):
        return "fail" if trial.case == "counter" and pair != MIDDLE else "pass"

    results = made_up(upstream_only(verdict_of), "stale-state")
    assert "1 symptom went and came back" in text(atlas.findings(results))
    assert [axes.get_title() for axes in atlas.picture(results).figure.axes] == ["upstream", "fixed"]
    assert atlas.ranges(results).frame["Fixed in"].tolist() == [MIDDLE, "✗ not fixed"]


def test_a_leak_gets_the_security_note_and_is_not_the_example():
    chosen = ["redaction", "clocks"]
    results = made_up(lambda *_: "fail", chosen, ["upstream"], [NEW])
    compared = compare(choose(chosen, 150, [1, 10]), results.to_dict("records"), [], is_named=True)
    verified = verify_report.findings(Verification("mine", None, compared))
    for findings in (findings_of(results), atlas.findings(results), verified):
        assert "security contact" in findings.warning and "clocks" in findings.actual
    assert not findings_of(rows.where(results, scenario="clocks")).warning


def test_the_words_of_anyones_bug_stay_text():
    odd = "<img src=x> *a* [b](c) `d`"
    bugs = [Bug(name, odd, {odd: Case(odd, Scenario([Say()]))}) for name in (odd, "other")]
    for chosen in (bugs[:1], bugs):
        page = markdown2html_mistune(text(findings_of(made_up(lambda *_: "fail", chosen), chosen)))
        assert "*a* [b](c) `d`" in page and not re.search("<img|<em>|<a ", page)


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
    for page in every_finding(made_up(lambda *_: "otherwise", managers=["mine:M"])):
        assert "`mine:M` fails" in page and "shows" not in page
