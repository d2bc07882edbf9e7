"""Sessions that real managers wrote on the fake."""

import json
from functools import cache

from agentcore_repro.audit import audit, sessions_in
from agentcore_repro.scenarios import Scenario, play
from agentcore_repro.scenarios.stage import FakeStage
from agentcore_repro.scenarios.trials import choose


def written(scenario: Scenario, manager="upstream"):
    """The events, newest first."""
    stage = FakeStage(scenario.seed)
    play(scenario, manager, stage)
    return stage.events()[::-1]


@cache
def _played(name, case, manager, batch_size):
    trial = choose(f"{name}/{case}", 150 if name == "lost-history" else None, batch_size)[0]
    return json.dumps(written(trial.scenario, manager))


def played(name, case, manager="upstream", batch_size=None):
    return json.loads(_played(name, case, manager, batch_size))


def audited(events):
    [session] = sessions_in(events)
    return audit(session)


def damage(events):
    result = audited(events)
    assert not result.unreadable
    return {finding.kind for finding in result.findings if finding.is_damage}
