"""Sessions that real managers wrote on the fake."""

import json
from functools import cache

from agentcore_repro.audit import audit, sessions_in
from agentcore_repro.scenarios import Scenario, play
from agentcore_repro.scenarios.catalog import SCENARIOS, Case, scenario_of
from agentcore_repro.scenarios.stage import FakeStage


def written(scenario: Scenario, manager="upstream"):
    """The events, newest first."""
    stage = FakeStage(scenario.seed)
    play(scenario, manager, stage)
    return stage.events()[::-1]


@cache
def _played(name, case, manager, batch_size):
    size = batch_size or SCENARIOS[name].cases[case].batch_size
    return json.dumps(written(scenario_of(Case(name, case, size, 150, 0)), manager))


def played(name, case, manager="upstream", batch_size=None):
    return json.loads(_played(name, case, manager, batch_size))


def audited(events):
    [session] = sessions_in(events)
    return audit(session)


def damage(events):
    result = audited(events)
    assert not result.unreadable
    return {finding.kind for finding in result.findings if finding.is_damage}
