import pytest

from agentcore_repro import FixedSessionManager
from agentcore_repro.scenarios.baseline import Baseline
from agentcore_repro.scenarios.search import search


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
    assert search("fixed", 80, seed=0, baseline=baseline) is None
    assert baseline.right >= 10


def test_a_baseline_catches_what_no_twin_can():
    assert search(f"{__name__}:Secretive", 5) is None
    assert "long-term memory never gets" in search(f"{__name__}:Secretive", 12, baseline=Baseline("upstream"))


def test_a_failure_shrinks_to_a_script_that_fails():
    script = search(f"{__name__}:Forgetful", 60, seed=0)
    assert script.count("Say(") == 1 and "remember" in script and "batch_size=" in script
    with pytest.raises(AssertionError, match="state is"):
        exec(script, {})
