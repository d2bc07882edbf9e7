import pytest

from agentcore_repro import FixedSessionManager
from agentcore_repro.scenarios import Inject, play
from agentcore_repro.scenarios.baseline import Baseline
from agentcore_repro.scenarios.search import generate, search
from agentcore_repro.scenarios.source import as_python


class Forgetful(FixedSessionManager):
    """Wrong only with batching, once a tool has written to the state."""

    def initialize(self, agent, **keywords):
        super().initialize(agent)
        if self.config.batch_size > 1:
            agent.state.delete("remembered")


class Secretive(FixedSessionManager):
    """Restores all that a twin can see, but long-term memory learns nothing."""

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, extraction_mode="SKIP", **keywords)


def test_the_fixed_manager_equals_its_twin_and_is_never_worse_than_upstream():
    baseline = Baseline("upstream")
    assert search(lambda each: baseline.shortfalls(each, "fixed"), 80) is None
    assert baseline.right >= 10


def test_a_baseline_catches_what_no_twin_can():
    scenario = search(lambda each: Baseline("upstream").shortfalls(each, Secretive), 12)
    assert play(scenario, Secretive).found == []
    assert "long-term memory never gets" in Baseline("upstream").shortfalls(scenario, Secretive)[0]


def test_a_failure_shrinks_to_a_script_that_fails():
    script = as_python(search(lambda each: play(each, Forgetful).found, 60), f"{__name__}:Forgetful")
    assert script.count("Say(") == 1 and "remember" in script and "batch_size=" in script
    with pytest.raises(AssertionError, match="state is"):
        exec(script, {})


def test_a_seed_draws_the_same_scenarios_and_faults_only_if_asked():
    drawn = list(generate(40, seed=1))
    assert len(drawn) == 40 and drawn == list(generate(40, seed=1)) != list(generate(40, seed=2))
    with_faults = [
        any(isinstance(step, Inject) for each in some for step in each.steps)
        for some in (drawn, generate(40, 1, faults=False))
    ]
    assert with_faults == [True, False]
