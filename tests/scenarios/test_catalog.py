import pytest

from agentcore_repro.errors import UsageError
from agentcore_repro.scenarios import catalog
from agentcore_repro.scenarios.runner import run_case
from agentcore_repro.scenarios.source import as_python

CASES = catalog.cases(gaps=[150], batch_sizes=[1, 10])


def label(case):
    return f"{case.scenario}/{case.case}/{case.batch_size}"


@pytest.mark.parametrize("case", CASES, ids=label)
def test_the_fixed_manager_passes(case):
    row = run_case(case, "fixed")
    assert (row["verdict"], row["detail"]) == ("pass", "")


@pytest.mark.parametrize("case", [case for case in CASES if case.scenario not in catalog.REPORTED], ids=label)
def test_upstream_fails_each_known_fault(case):
    assert run_case(case, "upstream")["verdict"] == "fail"


@pytest.mark.parametrize(
    ("manager", "case", "left_broken"),
    [
        ("remedy-patch", "one-turn", "raised ValueError"),
        ("remedy-patch", "session-missed", "0 messages, expected 4"),
        ("remedy-workaround", "agent-missed", "state is {}"),
        ("remedy-workaround", "interrupt", "the pending interrupt is lost"),
    ],
)
def test_the_reports_own_remedies_fall_short(manager, case, left_broken):
    assert left_broken in run_case(catalog.Case("lost-history", case, 1, 150, 0), manager)["detail"]


def test_a_fixed_lag_strikes_only_within_its_delay():
    rows = [run_case(catalog.Case("lost-history", "fixed-lag", 1, gap, 0), "upstream") for gap in (150, 900)]
    assert [(row["restored"], row["unfiltered"]) for row in rows] == [(0, 2), (2, 2)]


def test_the_trace_shows_the_read_that_missed():
    trace = run_case(catalog.Case("lost-history", "agent-missed", 1, 150, 0), "upstream", trace=True)["trace"]
    missed = next(row for row in trace if row["fault"])
    assert (missed["asks"], missed["returned"]) == ("filtered: stateType=AGENT, agentId=default", 0)


def test_a_manager_that_does_not_import_is_incompatible():
    assert run_case(CASES[0], "no_such_module:Manager")["verdict"] == "incompatible"


@pytest.mark.parametrize("case", CASES, ids=label)
def test_a_case_prints_as_the_python_that_makes_it(case):
    scenario, names = catalog.scenario_of(case), {}
    exec(as_python(scenario, "fixed").rsplit("check(", 1)[0], names)
    assert names["scenario"] == scenario


@pytest.mark.parametrize(
    "bad",
    [{"scenarios": ["lost"]}, {"gaps": [-1]}, {"gaps": [float("nan")]}, {"batch_sizes": [0]}, {"batch_sizes": ["2"]}],
)
def test_bad_parameters_are_refused(bad):
    with pytest.raises(UsageError):
        catalog.cases(**bad)
