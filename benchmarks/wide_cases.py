"""Uses that stretch one dimension, each at its usual size and at ten times that. `manager_speed.py` prints them.

A case sets a session up, and returns the work that is timed.
"""

import gc
import threading
import time
from statistics import median

from bedrock_agentcore.memory.integrations.strands.config import AgentCoreMemoryConfig, RetrievalConfig
from strands import Agent
from strands.agent.conversation_manager import SlidingWindowConversationManager
from strands.types.session import SessionMessage

from agentcore_repro.fake import FakeMemory, Latency
from agentcore_repro.scenarios import managers, model
from agentcore_repro.scenarios.cost import ROUND_TRIP


class App:
    """One manager class on a new fake. Its model answers at once."""

    def __init__(self, manager):
        self.fake, self._class = FakeMemory(), managers.load(manager)
        self.boto = self.fake.boto_session()
        self.afterwards = lambda: None

    def manager(self, session_id="session", **settings):
        config = AgentCoreMemoryConfig(memory_id=self.fake.memory_id, actor_id="a", session_id=session_id, **settings)
        return self._class(config, self.fake.region, self.boto)

    def agent(self, manager=None, **options):
        return Agent(model.ScriptedModel(), session_manager=manager or self.manager(), callback_handler=None, **options)


def messages(count):
    text = "Message {}, of about the length of a short question or answer."
    return [{"role": ("user", "assistant")[n % 2], "content": [{"text": text.format(n)}]} for n in range(count)]


def take_turns(agent, count=1):
    for _ in range(count):
        agent.state.set("turns", (agent.state.get("turns") or 0) + 1)
        agent("A question.")


def recall(app, turns):
    for number in range(10):
        app.fake.add_record(f"Fact {number}, of about the length of a sentence.", "/facts/")
    agent = app.agent(app.manager(retrieval_config={"/facts/": RetrievalConfig()}))
    return lambda: take_turns(agent, turns)


def preload(app, length):
    def work():
        with app.manager(batch_size=100) as manager:
            app.agent(manager, messages=messages(length))

    return work


def imported(app, length):
    with app.manager(batch_size=100) as manager:
        app.agent(manager)
        for message in messages(length):
            manager.create_message("session", "default", SessionMessage(message, 0))
    return app.agent


def large_state(app, kilobytes):
    take_turns(app.agent(state={f"note {number}": "x" * 1000 for number in range(kilobytes)}), 10)
    return lambda: take_turns(app.agent())


def many_agents(app, count, shared=None):
    agents = [app.agent(shared, agent_id=f"agent-{number}") for number in range(count)]
    for agent in agents:
        take_turns(agent)
    return lambda: list(map(take_turns, agents))


def many_agents_on_one_manager(app, count):
    return many_agents(app, count, app.manager())


def pins(app, length):
    def build():
        return app.agent(conversation_manager=SlidingWindowConversationManager(40, pin_first=2))

    take_turns(build(), length // 2)
    return lambda: take_turns(build())


def slow_neighbours(app, count):
    def hang(**_):
        waiting.release()
        is_over.wait()

    is_over, waiting, threads = threading.Event(), threading.Semaphore(0), []
    take_turns(app.agent())
    for number in range(count):
        manager = app.manager(f"slow-{number}")
        agent = app.agent(manager)
        manager.close()
        manager.memory_client.gmdp_client.meta.events.register("before-call.*.CreateEvent", hang)
        threads.append(threading.Thread(target=take_turns, args=[agent]))
        threads[-1].start()
        waiting.acquire()
    giving_up = threading.Timer(4, is_over.set)
    giving_up.start()
    app.afterwards = lambda: (giving_up.cancel(), is_over.set(), [thread.join() for thread in threads])
    return lambda: take_turns(app.agent())


CASES = [
    ("{:,} turns of a cached agent, with recall on each", recall, 10),
    ("Building an agent with {:,} messages, batch 100", preload, 200),
    ("A restore after {:,} calls of `create_message`", imported, 800),
    ("A request with {:,} kB of state", large_state, 100),
    ("A turn each for {:,} cached agents on one manager", many_agents_on_one_manager, 5),
    ("A turn each for {:,} cached agents, a manager each", many_agents, 5),
    ("A request with two pins, {:,} messages stored", pins, 100),
    ("A request beside {:,} sessions whose writes hang", slow_neighbours, 7),
]


def measure(case, manager, size):
    """Return the seconds and the bytes received."""
    app = App(manager)
    work = case(app, size)
    app.fake.inject(Latency(ROUND_TRIP))
    app.fake.requests.clear()
    gc.collect()
    start = time.perf_counter()
    work()
    seconds, received = time.perf_counter() - start, sum(request.received_bytes for request in app.fake.requests)
    app.afterwards()
    return seconds, received


def print_table(repeats=3):
    print("\n| Work | Upstream | Fixed | Upstream receives | Fixed receives |\n|---|--:|--:|--:|--:|")
    for name, case, usual in CASES:
        for size in (usual, 10 * usual):
            runs = [[measure(case, manager, size) for manager in ("upstream", "fixed")] for _ in range(repeats)]
            seconds, received = ([median(run[side][what] for run in runs) for side in (0, 1)] for what in (0, 1))
            cells = [*(f"{each * 1000:,.0f} ms" for each in seconds), *(f"{each / 1000:,.0f} kB" for each in received)]
            print(f"| {name.format(size)} | {' | '.join(cells)} |", flush=True)
