"""What each manager adds to a request, side by side: `python benchmarks/manager_speed.py`. Prints Markdown."""

import asyncio
import logging
import threading
import time
import tracemalloc
import warnings
from importlib.metadata import version

import wide_cases

from agentcore_repro.fake import FakeMemory, Latency
from agentcore_repro.scenarios.cost import ROUND_TRIP, StoredSession, Workload, measure

MANAGERS = ("upstream", "fixed")
REQUESTS = [
    ("10 messages stored, plain turn", 10, {}),
    ("the same with 3 tool calls", 10, {"tool_calls": 3}),
    ("the same with 3 tool calls, batch 10", 10, {"tool_calls": 3, "batch_size": 10}),
    ("100 messages stored", 100, {}),
    ("100 messages stored, 3 tool calls, batch 10", 100, {"tool_calls": 3, "batch_size": 10}),
    ("1,000 messages stored", 1000, {}),
    ("10,000 messages stored", 10_000, {}),
    ("a cached agent's next turn, 100 messages stored", 100, {"is_cached": True}),
    ("the same with catch_up=False", 100, {"is_cached": True, "catch_up": False}),
    ("10 messages, no shared boto3 session", 10, {"shares_session": False}),
    ("10 messages, async mode", 10, {"async_mode": True}),
    ("10 messages, 1 MB attachment", 10, {"attachment": 1_000_000}),
    ("10 messages, 5 MB attachment", 10, {"attachment": 5_000_000}),
]


def one_request() -> None:
    print("| Request | Upstream | Fixed | Less wait |\n|---|---|---|---|")
    for name, length, workload in REQUESTS:
        rows = measure([length], MANAGERS, repeats=3 if length > 1000 else 7, **workload)
        cells = [
            f"{row['added_seconds'] * 1000:,.0f} ms; {row['reads']}, {row['events_returned']:,}, {row['writes']}"
            for row in rows
        ]
        print(
            f"| {name} | {' | '.join(cells)} | {rows[0]['added_seconds'] / rows[1]['added_seconds']:.1f}x |", flush=True
        )


def memory() -> None:
    print("\n| Peak memory of a request | Upstream | Fixed |\n|---|---|---|")
    for length in (1000, 10_000):
        peaks = []
        for manager in MANAGERS:
            with FakeMemory() as fake:
                fake.recording = False
                session = StoredSession(fake, manager, length)
                tracemalloc.start()
                session.time_request(Workload(), with_manager=True)
                peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
                tracemalloc.stop()
        print(f"| {length:,} messages stored | {' | '.join(peaks)} |", flush=True)


async def serve_all(sessions: list[StoredSession], with_manager: bool) -> tuple[float, int]:
    """Seconds and peak threads for one request to each session at once, built off the loop as upstream advises."""
    workload = Workload(async_mode=True)

    async def request(session: StoredSession) -> None:
        manager = await asyncio.to_thread(session.new_manager, workload) if with_manager else None
        agent = await asyncio.to_thread(session.new_agent, manager)
        agent.state.set("served at", time.time())
        await agent.invoke_async("A question.")
        if manager:
            await asyncio.to_thread(manager.close)

    start, threads = time.perf_counter(), 0
    everything = asyncio.gather(*map(request, sessions))
    while not everything.done():
        threads = max(threads, threading.active_count())
        await asyncio.sleep(0.005)
    await everything
    return time.perf_counter() - start, threads


def many_sessions(count: int = 200) -> None:
    print(f"\n| {count} sessions at once | Added wait | Peak threads | Peak memory |\n|---|---|---|---|")
    for manager in MANAGERS:
        with FakeMemory() as fake:
            fake.recording = False
            sessions = [StoredSession(fake, manager, 10, f"session-{n}") for n in range(count)]
            fake.inject(Latency(ROUND_TRIP))
            bare, _ = asyncio.run(serve_all(sessions, with_manager=False))
            seconds, threads = asyncio.run(serve_all(sessions, with_manager=True))
            tracemalloc.start()
            asyncio.run(serve_all(sessions, with_manager=True))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        print(f"| {manager} | {seconds - bare:.1f} s | {threads} | {peak / 1e6:.0f} MB |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print(f"bedrock-agentcore {version('bedrock-agentcore')}, strands-agents {version('strands-agents')}")
    print("Cells: added wait; reads, events returned, events written.\n")
    one_request()
    wide_cases.print_table()
    memory()
    many_sessions()
