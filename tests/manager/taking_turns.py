"""Run by a release's own interpreter: upstream's manager and ours serve one session's requests in turn."""

from itertools import cycle, product

from agentcore_repro.scenarios import Approve, Restart, Say, Scenario, check
from agentcore_repro.scenarios.managers import load, move_to_new_host

upstream, fixed = load("upstream"), load("fixed")
requests = [
    Say(),
    Say(tools=("remember",)),
    Say(),
    Say(tools=("approve",)),
    Approve(),
    Say(thinks=True),
    Say("記" * 20_000),
]
steps = [step for request in requests for step in (request, Restart())]

played = 0
for order, batch_size, window in product([(upstream, fixed), (fixed, upstream)], [1, 10], [None, 6]):
    move_to_new_host(upstream)
    managers = cycle(order)
    scenario = Scenario(steps, batch_size, window, count=window is not None)
    check(scenario, lambda *args, managers=managers, **kwargs: next(managers)(*args, **kwargs))
    played += 1

# A rollback: all of it is ours, with what upstream would not have stored itself, and only the last restore is theirs.
managers = iter([fixed, upstream, upstream])
ours = [Say(reply=""), Say(redact=True), Say(tools=("lookup+json",)), Say(), Say()]
check(Scenario(ours, window=8), lambda *args, **kwargs: next(managers)(*args, **kwargs))
print(played + 1)
