"""What the pages say about rows that are made up here, so that every odd run can be tried quickly."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nbconvert.filters import markdown2html_mistune

from agentcore_repro.errors import UsageError
from agentcore_repro.report import atlas, cost, findings_of, overview, plots, require_sound, rows, tables, words
from agentcore_repro.report import verification as verify_report
from agentcore_repro.report.counts import count_table
from agentcore_repro.report.handover import Unsound
from agentcore_repro.report.releases import Releases
from agentcore_repro.report.small_fix import reach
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
    return [text(findings) for findings in (findings_of(results), *each)]


def along(results, is_complete=True):
    return Releases(rows.where(results, manager="upstream"), is_complete)


@pytest.mark.parametrize(
    ("verdict", "manager", "said"),
    [("pass", "upstream", "passes"), ("pass", "fixed", "passes"), ("incompatible", "upstream", "could run no case")],
)
def test_with_no_failure_no_page_claims_one(verdict, manager, said):
    results = made_up(lambda *_: verdict, managers=[manager], pairs=[NEW])
    for page in every_finding(results):
        assert f"{words.manager(manager)} {said}" in page and not re.search("Actual|fails|shows", page)
    for table in (count_table(results), tables.cases(results), tables.cases(results, cell=tables.kinds)):
        assert "✗" not in table._repr_html_()
    assert rows.example(results) is None


def test_a_release_is_affected_only_where_the_bugs_own_symptom_shows():
    def verdict_of(pair, trial):
        is_defect = trial.case_class == "defect"
        return {OLD: "unsupported", MIDDLE: "otherwise", NEW: "fail"}[pair] if is_defect else "pass"

    results = made_up(upstream_only(verdict_of), "voice-transcripts")
    findings = findings_of(results)
    assert findings.affected == "of those tried, bedrock-agentcore 1.24.0 with Strands 1.58.0."
    assert f"It fails 14 more runs in other ways, on {words.release(MIDDLE)}." in text(findings)
    assert re.search("14 that need a feature that the release lacks, .* 1.9.0 with", text(findings))
    assert set(atlas.ranges(along(results)).frame["Releases"]) == {f"{words.release(NEW)} and later"}


def test_limits_and_promises_are_not_held_against_upstream():
    results = made_up(lambda _, pair, trial: "fail" if trial.case_class == "limit" else "pass", "several-agents")
    page = text(findings_of(results))
    assert "The SDK's manager passes 12 of 12 runs" in page and "Not held against it: 4 cases" in page
    assert "FixedSessionManager fails 24 of 36 runs" in page and "**Affected:** none of those tried" in page


def test_each_symptom_is_named_with_its_own_batch_sizes():
    def verdict_of(pair, trial):
        is_bad = {"counter": trial.scenario.batch_size == 10, "overflow": pair == OLD}.get(trial.case)
        return "fail" if is_bad and pair != NEW else "pass"

    page = text(findings_of(made_up(upstream_only(verdict_of), "stale-state")))
    assert (
        f"next request): on {words.release(OLD)} and 1.20.0 with Strands 1.45.0, at batch size 10 but not 1.\n" in page
    )
    assert f"come back): on {words.release(OLD)}.\n" in page and "sliding window" not in page
    assert f"passes every run that counts on {words.release(NEW)}" in page


def test_the_atlas_sees_a_symptom_come_back():
    def verdict_of(pair, trial):
        return "fail" if trial.case == "counter" and pair != MIDDLE else "pass"

    results = made_up(upstream_only(verdict_of), "stale-state")
    assert "went and came back: `stale-state/counter`." in text(atlas.findings(along(results), results.head(0)))
    [line] = atlas.ranges(along(results)).frame["Releases"]
    assert line == "bedrock-agentcore 1.9.0; bedrock-agentcore 1.24.0 and later"
    panels = plots.grid(results, results["case"]).figure.axes
    assert [axes.get_legend_handles_labels()[1] for axes in panels] == [["fail", "pass"], ["pass"]]


def test_the_atlas_calls_no_batch_size_spared_at_which_the_symptom_shows():
    def settings_for(bad_at_1):
        def verdict_of(_, pair, trial):
            return "fail" if trial.scenario.batch_size == 10 or pair in bad_at_1 else "pass"

        return atlas.ranges(along(made_up(verdict_of, "stale-state/counter"))).frame["Setting"].tolist()

    assert settings_for([]) == ["at batch size 10 but not 1"]
    assert settings_for([NEW]) == ["at batch size 1", "at batch size 10"]
    assert settings_for(PAIRS) == [""]


def dated(verdicts, is_complete=True):
    """One case, with a verdict for each pair; those after a `+` were only crossed."""
    line = [pair for pair in verdicts if "+" not in pair]
    verdicts = {pair.lstrip("+"): verdict for pair, verdict in verdicts.items()}
    results = made_up(lambda _, pair, trial: verdicts[pair], "stale-state/counter", ["upstream"], verdicts)
    return Releases(results.assign(crossed=~(results["agentcore"] + "/" + results["strands"]).isin(line)), is_complete)


def test_a_range_names_the_package_that_moved_it():
    sdks = dated({"1.1/2.1": "pass", "1.2/2.1": "fail", "1.3/2.2": "fail", "1.4/2.2": "pass"})
    assert "on bedrock-agentcore 1.2 to 1.3. **Fixed in bedrock-agentcore 1.4: upgrade.**" in str(sdks)
    assert sdks.last_bad == "1.3/2.2"
    strands = dated({"1.1/2.1": "pass", "1.2/2.2": "fail", "+1.2/2.1": "pass", "+1.1/2.2": "fail"})
    assert "on Strands 2.2 and later. **Not fixed**" in str(strands) and "change in Strands alone" in str(strands)
    both = dated({"1.1/2.1": "pass", "1.2/2.2": "fail", "+1.2/2.1": "pass", "+1.1/2.2": "pass"})
    assert both.in_brief == "bedrock-agentcore 1.2 with Strands 2.2 and later" and "alone" not in str(both)


def test_a_range_claims_no_release_that_did_not_show_the_fault():
    assert dated({"1.1/2": "fail", "1.2/2": "otherwise", "1.3/2": "fail"}).in_brief.endswith(
        "(not shown on 1.2 with Strands 2)"
    )
    sample = str(dated({"1.1/2": "fail", "1.3/2": "fail", "1.9/2": "pass"}, is_complete=False))
    assert "of those tried" in sample and not re.search("later| to |Fixed in|all 3", sample)
    assert dated({"1.1/2": "pass"}, is_complete=False).in_brief == "none of those tried"


def test_a_small_fix_is_said_to_cure_only_where_it_did():
    releases = dated({"1.1/2": "pass", "1.2/2": "fail", "1.3/2": "fail"}).of(batch_size=10)

    def said(*verdicts):
        return reach(
            replace(releases, small_fixes=made_up_fix(dict(zip(rows.pairs(releases.line), verdicts, strict=True))))
        )

    def made_up_fix(verdicts):
        return made_up(lambda _, pair, trial: verdicts[pair], "stale-state/counter", ["fix-stale-state"], verdicts)

    assert re.search("cures 2 of 2: .* no harm on the other one", said("pass", "pass", "pass"))
    assert re.search("cures 1 of 2: .*does not cure bedrock-agentcore 1.2 ", said("pass", "fail", "pass"))
    assert "cures" not in said("pass", "unsupported", "unsupported")
    assert "It fails on bedrock-agentcore 1.1 " in said("incompatible", "pass", "pass")


def test_the_overview_puts_the_most_harmful_first():
    results = made_up(lambda *_: "fail", ["clocks", "stale-state", "batched-history"], ["upstream"])
    table = overview.faults(along(results), results.head(0)).frame
    assert [fault.rpartition("(")[2] for fault in table["Fault"]] == ["batched-history)", "stale-state)", "clocks)"]
    assert table["What is lost"].all() and table["Method at fault"].all()


def test_a_typical_row_has_what_was_asked_for():
    results = made_up(lambda manager, *_: "fail" if manager == "fixed" else "pass")
    assert rows.typical(results, verdict="fail")["manager"] == "fixed"
    with pytest.raises(UsageError, match="no row has"):
        rows.typical(results, verdict="fail", manager="upstream")


def test_the_overview_names_a_batch_size_only_where_it_takes_one():
    def verdict_of(pair, trial):
        return "pass" if pair == NEW or (trial.bug, trial.scenario.batch_size) == ("stale-state", 1) else "fail"

    results = made_up(upstream_only(verdict_of), ["stale-state/counter", "shutdown/cancelled"])
    releases, unbatched = (along(rows.where(results, batch_size=size)) for size in (10, 1))
    assert overview.faults(releases, unbatched.results).frame["Setting"].tolist() == ["batch_size=10", "async_mode"]
    page = text(overview.findings(releases, rows.where(results, pair=NEW)))
    assert "shows 0 of the 2 defects" in page and "**Upgrade** to bedrock-agentcore 1.24.0" in page


def test_a_leak_gets_the_security_note_and_is_not_the_example():
    chosen = ["redaction", "clocks"]
    results = made_up(lambda *_: "fail", chosen, ["upstream"], [NEW])
    compared = compare(choose(chosen, 150, [1, 10]), results.to_dict("records"), [], is_named=True)
    verified = verify_report.findings(Verification("mine", None, compared))
    for findings in (findings_of(results), verified):
        assert "security contact" in findings.warning and "clocks" in findings.actual
    for page in (atlas, overview):
        assert "security contact" in page.findings(along(results), results).warning
    assert [set(rows.public(results, named)["scenario"]) for named in ([], chosen)] == [{"clocks"}, set(chosen)]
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
        with pytest.raises(Unsound, match=f"on {words.release(pair)}, clocks"):
            require_sound(results)


@settings(max_examples=30)
@given(st.lists(st.booleans(), min_size=1, max_size=12).filter(any))
def test_a_span_names_exactly_its_pairs(chosen):
    results = pd.DataFrame({"agentcore": [f"1.{minor}" for minor in range(len(chosen))], "strands": "2"})
    named = set()
    for first, last in re.findall(r"1\.(\d+)(?: to 1\.(\d+))? with", words.span(results[chosen], results[::-1])):
        named |= set(range(int(first), int(last or first) + 1))
    assert named == {minor for minor, is_chosen in enumerate(chosen) if is_chosen}


def test_cost_is_measured_and_compared():
    costs = cost.measure([2], ["upstream", "fixed"], tool_calls=0, batch_size=1, repeats=1)
    assert re.search(
        r"SDK's manager adds .* \(3 reads.*FixedSessionManager adds .* \(1 read of 5 events, 3 ",
        text(cost.findings(costs)),
    )
    assert "waits 0.5 times as long" in text(cost.findings(costs.assign(added_seconds=[0.1, 0.2])))
    assert "times as long" not in text(cost.findings(costs[:1]))


def test_a_manager_that_raises_is_not_said_to_have_the_reported_bugs():
    for page in every_finding(made_up(lambda *_: "otherwise", managers=["mine:M"])):
        assert "`mine:M` fails" in page and "shows" not in page
