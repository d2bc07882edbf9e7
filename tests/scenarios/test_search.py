import pytest

from agentcore_repro import FixedSessionManager
from agentcore_repro.scenarios.search import search


class Forgetful(FixedSessionManager):
    """Wrong only with batching, once a tool has written to the state."""

    def initialize(self, agent, **keywords):
        super().initialize(agent)
        if self.config.batch_size > 1:
            agent.state.delete("remembered")


def test_the_fixed_manager_equals_its_twin_in_generated_scenarios():
    assert search("fixed", 80, seed=0) is None


def test_a_failure_shrinks_to_a_script_that_fails():
    script = search(f"{__name__}:Forgetful", 60, seed=0)
    assert script.count("Say(") == 1 and "remember" in script and "batch_size=" in script
    with pytest.raises(AssertionError, match="state is"):
        exec(script, {})
