"""`verify` passes a right patch of any design, and sees what a wrong one breaks."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from agentcore_repro.cli import main
from agentcore_repro.sweep import verify


@pytest.fixture(autouse=True)
def beside_the_patches(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)


def cases(result, change):
    return {f"{row['scenario']}/{row['case']}" for row in result.rows if row["change"] == change}


def test_right_patches_pass_their_own_scenarios_and_break_nothing():
    result = verify("patches:AllAtOnce", fail_on="breaks")
    assert (result.exit_code, cases(result, "breaks"), cases(result, "not run")) == (0, set(), set())
    left = {row["scenario"] for row in result.rows if row["verdict"] == "fail" and result.counts(row)}
    assert not left & {"lost-history", "voice-transcripts"} and "redaction" in left
    assert "long-term-context/closing-tag" in cases(result, "fixes")


def test_a_patch_that_reads_only_the_newest_page_fails():
    result = verify("patches:NewestPageOnly", ["lost-history/one-turn", "lost-history/long"])
    assert (result.exit_code, cases(result, "fixes")) == (1, {"lost-history/one-turn"})


@pytest.mark.parametrize("patch", ["fix-voice-transcripts", "patches:VoiceWithReasoning"])
def test_a_voice_patch_may_store_reasoning_or_not_unless_it_is_held_to_our_promises(patch):
    chosen = ["voice-transcripts/reasoning", "voice-transcripts/reasoning-kept"]
    codes = [verify(patch, chosen, strict=strict).exit_code for strict in (False, True)]
    assert codes == [0, 1]


def test_transcripts_in_blobs_fail():
    result = verify("patches:VoiceInBlobs", "voice-transcripts/in-order")
    assert result.exit_code == 1 and set(result.table["kinds"]) == {"extraction"}


def test_methods_that_do_nothing_are_seen_to_break(tmp_path):
    chosen, junit = ["redaction/prompt", "redaction/restored", "long-term-context/recalled"], tmp_path / "junit.xml"
    assert main(["verify", "patches:DoesNothing", *chosen, "--fail-on=breaks", f"--junit={junit}"]) == 1
    suite = ElementTree.parse(junit).find("testsuite")
    failed = {case.get("name").split(",")[0] for case in suite.findall("testcase[failure]")}
    assert {"prompt", "recalled"} <= failed


def test_a_case_that_fails_in_a_new_way_breaks(capsys):
    assert main(["verify", "patches:AlsoShouts", "other-writers/plain-text", "--fail-on=breaks"]) == 1
    assert "the baseline fails in another way: step 3: 0 messages" in capsys.readouterr().out


def test_more_requests_are_shown_and_other_luck_is_no_break(capsys):
    chosen = ["lost-history/intermittent", "lost-history/no-lag"]
    result = verify("patches:ReadsTwice", chosen, fail_on="breaks")
    assert any((row["baseline_verdict"], row["verdict"]) == ("pass", "fail") for row in result.rows)
    assert result.exit_code == 0
    assert main(["verify", "patches:ReadsTwice", "stale-state/no-state"]) == 0
    before, after, more = next(line for line in capsys.readouterr().out.splitlines() if "ListEvents" in line).split()[
        1:
    ]
    assert int(after) - int(before) == int(more) > 0


def test_a_limit_of_upstreams_fails_only_a_strict_run(capsys):
    assert main(["verify", "several-agents/named", "several-agents/graph"]) == 0
    assert "graph, batch 1 (limit): " in capsys.readouterr().out
    assert main(["verify", "several-agents/graph", "--strict"]) == 1


def test_the_fixed_manager_is_always_held_to_all():
    assert verify("fixed", "several-agents/graph").strict


def test_a_failure_is_shown_whole(capsys):
    assert main(["verify", "remedy-patch", "lost-history/one-turn", "--show"]) == 1
    printed = capsys.readouterr().out
    assert "Traceback (most recent call last)" in printed and "[raised]" in printed
    assert "ListEvents filtered: stateType=AGENT, agentId=default -> 0 events (" in printed


def test_the_search_reports_only_what_the_baseline_gets_right():
    assert verify("patches:ReadsTwice", search=25).exit_code == 0
    assert "import ReadsTwice" in verify("patches:ReadsTwice", search=25, search_all=True).search.counterexample
    found = verify("patches:DoesNothing", search=40).search.counterexample
    assert "redact=True" in found or "Remember(" in found


def test_a_second_run_plays_only_the_candidate(tmp_path, monkeypatch, rig):
    monkeypatch.setenv("AGENTCORE_REPRO_CACHE", str(tmp_path / "cache"))
    baseline = rig()
    for sizes in ({1}, set()):
        assert verify("upstream", "clocks/behind", against=baseline).exit_code == 0
        assert rig.sizes_run() == sizes
    for _ in range(2):
        verify(baseline, "clocks/behind")
        assert rig.sizes_run() == {1}
