"""Real threads on one session, in real time, under quotas, errors and clocks that differ.

`python benchmarks/soak_threads.py [TURNS] [SEED]` counts the acknowledged turns that a restore lacks.
"""

import logging
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import count
from random import Random

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig
from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.types.exceptions import SessionException

from agentcore_repro import FakeMemory, FixedSessionManager
from agentcore_repro.fake import Errors, Latency, LostReplies, RateLimits, TrailingList
from agentcore_repro.scenarios import agents, differences, hosts, model

TURNS_A_THREAD = 5
AT_ONCE = 6  # sessions in a process; each spends most of its time waiting for the quotas
FAULTS = {
    "quotas": [RateLimits()],
    "errors": [Errors(500, rate=0.15), Errors(429, rate=0.1), LostReplies(rate=0.1)],
    "a trailing list": [TrailingList(0.3)],
    "skew": [],
}


class Crowd:
    """Three to six threads that each serve some turns of one session."""

    def __init__(self, seed, conditions=None):
        self.random = Random(seed)
        self.conditions = conditions or self.random.sample(sorted(FAULTS), self.random.randint(1, len(FAULTS)))
        self.fake = FakeMemory(Latency(0.005), seed=seed)
        self.window = self.random.choice([1000, 1000, 40, 6])
        self.acknowledged = {}  # by each turn's name, its messages
        self.order = []  # for each thread, the names of its acknowledged turns

    def new_agent(self, boto, batch_size=1):
        where = {"memory_id": self.fake.memory_id, "actor_id": "actor", "session_id": f"session-{id(self)}"}
        manager = FixedSessionManager(AgentCoreMemoryConfig(**where, batch_size=batch_size), self.fake.region, boto)
        window = SlidingWindowConversationManager(self.window)
        options = {"conversation_manager": window, "session_manager": manager, "callback_handler": None}
        return Agent(model.ScriptedModel(0.01), tools=list(model.tools()), **options), manager

    def serve(self, thread, random):
        boto, agent, names = self.fake.boto_session(), None, []
        hosts.skew.set(random.choice([-2, 0, 2, 300]) if "skew" in self.conditions else 0)
        hosts.skew_events(boto.events, hosts.skew.get())
        is_cached, batch_size = random.random() < 0.3, random.choice([1, 1, 10])
        for turn in range(TURNS_A_THREAD):
            name, tools = f"t{thread}n{turn}.", ("lookup",) * random.choice([0, 0, 1])
            try:
                agent = agent or self.new_agent(boto, batch_size)[0]
            except SessionException:
                continue
            agent.model.load(model.script(name, tools, f"answer {name}"))
            agent.state.set(name, turn)
            added = agents.record_added(agent)
            error = agents.invoke(agent, f"question {name}")
            if error is None:
                self.acknowledged[name] = [message for message in agents.view(added) if name in repr(message)]
                names.append(name)
            elif not isinstance(error, SessionException):
                raise error
            agent = agent if is_cached else None
        self.order.append(names)

    def run(self):
        """Return the acknowledged turns that were lost, each with how."""
        self.fake.inject(*(fault for name in self.conditions for fault in FAULTS[name]))
        randoms = [Random(self.random.random()) for _ in range(self.random.randint(3, 6))]
        with ThreadPoolExecutor(len(randoms)) as threads:
            list(threads.map(self.serve, count(), randoms))
        self.fake.heal()
        agent, manager = self.new_agent(self.fake.boto_session())
        said = agents.view([each.message for each in manager.list_messages(manager.session_id, "default")])
        lost = {name: "state" for name in self.acknowledged if agent.state.get(name) is None}
        lost |= self.lacking(said, "transcript")
        history = agents.view(agent.messages)
        if self.window >= len(said):
            lost |= self.lacking(history, "history")
        if differences.invalidities(history, must_alternate=False):
            lost |= dict.fromkeys(self.acknowledged, "a model would refuse the history")
        return lost

    def lacking(self, messages, where):
        """Return the turns that are not there whole and once, or not after the same thread's earlier ones."""
        lost, starts = {}, {}
        for name, turn in self.acknowledged.items():
            found = [index for index in range(len(messages)) if messages[index : index + len(turn)] == turn]
            if len(found) == 1:
                starts[name] = found[0]
            else:
                lost[name] = where
        for names in self.order:
            present = [name for name in names if name in starts]
            in_place = zip(present, sorted(present, key=starts.get), strict=True)
            lost |= {name: f"order in the {where}" for name, there in in_place if name != there}
        return lost


def run_sessions(seeds):
    """Return for each seed its conditions, how many turns were acknowledged, and those that were lost."""
    logging.disable(logging.CRITICAL)  # injected faults are logged by the thousand
    warnings.simplefilter("ignore")
    crowds = [Crowd(seed) for seed in seeds]
    with hosts.skewed_time_ns(), ThreadPoolExecutor(AT_ONCE) as threads:
        results = list(threads.map(Crowd.run, crowds))
    return [(each.conditions, len(each.acknowledged), lost) for each, lost in zip(crowds, results, strict=True)]


def main(turns=10_000, first_seed=0):
    start, seeds, size = time.monotonic(), count(first_seed), 2 * AT_ONCE
    acknowledged, sessions, lost = 0, 0, Counter()
    with ProcessPoolExecutor(2) as pool:
        while acknowledged < turns:
            rounds = [[next(seeds) for _ in range(size)] for _ in range(2)]
            for some, results in zip(rounds, pool.map(run_sessions, rounds), strict=True):
                for seed, (conditions, served, missing) in zip(some, results, strict=True):
                    acknowledged, sessions = acknowledged + served, sessions + 1
                    lost.update(missing.values())
                    if missing:
                        print(f"seed {seed}, under {', '.join(conditions)}: {missing}")
            print(f"{time.monotonic() - start:.0f} s: {acknowledged:,} turns", flush=True)
    print(
        f"{lost.total()} of {acknowledged:,} acknowledged turns were lost, in {sessions} sessions. {dict(lost) or ''}"
    )
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
