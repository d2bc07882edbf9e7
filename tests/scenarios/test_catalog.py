import pytest
from bedrock_agentcore.memory.integrations.strands.bedrock_converter import AgentCoreMemoryConverter
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager

from agentcore_repro.cli import main
from agentcore_repro.errors import UsageError
from agentcore_repro.fake import Misses
from agentcore_repro.scenarios import CaseClass, Heal, Say, Scenario, Wait, play
from agentcore_repro.scenarios.catalog import BUGS
from agentcore_repro.scenarios.catalog.harm import HARMS
from agentcore_repro.scenarios.runner import run_trial
from agentcore_repro.scenarios.source import as_python
from agentcore_repro.scenarios.trials import choose

TRIALS = choose(gaps=150, batch_sizes=[1, 10])
# Scenarios and cases. tests/sweep holds them to the releases that have them.
FIXED_UPSTREAM = {"stale-state", "batched-history", "redaction/long-prompt", "redaction/flushed"}


def label(trial):
    return f"{trial.bug}/{trial.case}/{trial.scenario.batch_size}"


def run(name, manager, gap=150, **options):
    [trial] = choose(name, gap, 1)
    return run_trial(trial, manager, **options)


@pytest.mark.parametrize("trial", TRIALS, ids=label)
def test_the_fixed_manager_shows_no_difference_of_any_kind(trial):
    assert play(trial.scenario, "fixed").differences == []


@pytest.mark.parametrize("trial", [trial for trial in TRIALS if not trial.by_chance], ids=label)
def test_upstream_passes_each_control_and_shows_each_other_cases_own_symptom(trial):
    row = run_trial(trial, "upstream")
    is_right = trial.case_class == CaseClass.CONTROL or {trial.bug, f"{trial.bug}/{trial.case}"} & FIXED_UPSTREAM
    assert (row["verdict"], row["symptom"]) == (("pass", False) if is_right else ("fail", True)), row["detail"]


def test_every_scenario_has_a_control():
    assert all(CaseClass.CONTROL in {case.case_class for case in bug.cases.values()} for bug in BUGS.values())


def test_every_fault_is_ranked_and_names_methods_that_the_sdk_has():
    assert set(HARMS) == {name for name, bug in BUGS.items() if bug.plainest}
    methods = {*dir(AgentCoreMemorySessionManager), *dir(AgentCoreMemoryConverter)}
    assert {method for harm in HARMS.values() for method in harm.methods} <= methods


@pytest.mark.parametrize(
    "case", [name for name, case in BUGS["failed-read"].cases.items() if name.startswith("status")]
)
def test_the_lost_history_fix_cures_a_failed_read(case):
    verdicts = [run(f"failed-read/{case}", manager)["verdict"] for manager in ("upstream", "fix-lost-history")]
    assert verdicts == ["fail", "pass"]


@pytest.mark.parametrize(
    ("manager", "case", "left_broken"),
    [
        ("remedy-patch", "one-turn", "raised"),
        ("remedy-patch", "session-missed", "lost"),
        ("remedy-workaround", "agent-missed", "state"),
        ("remedy-workaround", "interrupt", "interrupt"),
    ],
)
def test_the_reports_own_remedies_fall_short(manager, case, left_broken):
    assert left_broken in run(f"lost-history/{case}", manager)["kinds"].split()


def test_a_fixed_lag_strikes_only_within_its_delay():
    rows = [run("lost-history/fixed-lag", "upstream", gap) for gap in (150, 900)]
    assert [(row["restored"], row["unfiltered"]) for row in rows] == [(0, 2), (2, 2)]


def test_the_trace_shows_the_read_that_missed():
    missed = next(row for row in run("lost-history/agent-missed", "upstream", whole=True)["trace"] if row["fault"])
    assert (missed["asks"], missed["returned"]) == ("filtered: stateType=AGENT, agentId=default", 0)


def test_a_manager_that_does_not_import_is_incompatible(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "needy.py").write_text("import no_such_module")
    row = run_trial(TRIALS[0], "needy:Manager")
    assert row["verdict"] == "incompatible" and "no_such_module" in row["detail"]


def test_each_case_prints_as_the_python_that_makes_it():
    for trial in TRIALS:
        exec(as_python(trial.scenario, "fixed").rsplit("check(", 1)[0], names := {})
        assert names["scenario"] == trial.scenario


def test_asked_settings_go_for_what_is_named_and_in_the_whole_catalog_for_what_varies_them():
    def settings(trials):
        return {(trial.scenario.gap, trial.scenario.batch_size) for trial in trials if trial.case == "flushed"}

    assert settings(choose(None, 60, 5)) == settings(choose("redaction")) == {(0, 2)}
    assert settings(choose("redaction", 60, 5)) == {(60, 5)}


def test_the_catalog_is_listed(capsys):
    assert main(["list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(BUGS)
    assert main(["list", "clocks"]) == 0
    assert [line.split()[:2] for line in capsys.readouterr().out.splitlines()][-1] == ["ahead", "defect"]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: choose("lost-histroy"), "did you mean lost-history"),
        (lambda: choose("clocks/fast"), "unknown case of clocks 'fast'; choose from behind"),
        (lambda: choose([Say()]), "is no scenario"),
        (lambda: choose(gaps=-1), "a gap cannot be -1"),
        (lambda: choose(gaps=float("nan")), "a gap cannot be nan"),
        (lambda: choose(batch_sizes="2"), "a batch size cannot be '2'"),
        (lambda: Scenario([Say()], batch_size=200), "batch_size in Scenario cannot be 200: .* equal to 100"),
        (lambda: Scenario([Say()], window=-1), "window in Scenario"),
        (lambda: Scenario([Say]), "steps in Scenario cannot be <class .* instance of Step"),
        (lambda: Scenario(Say()), "steps in Scenario"),
        (lambda: Scenario([Heal(Misses())]), "no earlier step injects"),
        (lambda: Say(tools="approve"), "tools in Say cannot be 'approve': it should be a valid tuple"),
        (lambda: Say(tools=["aprove"]), "unknown tool 'aprove'"),
        (lambda: Wait("15m"), "seconds in Wait cannot be '15m': it should be a number"),
    ],
)
def test_bad_settings_are_refused_at_once_with_their_cause(make, cause):
    with pytest.raises(UsageError, match=cause):
        make()
