"""How much sooner is a whole memory audited with the default workers than one session at a time?

Runs the command against `serve`, in a process of its own, with each request taking 60 ms.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import boto3

from agentcore_repro.fake.environment import without_aws
from agentcore_repro.scenarios import play
from agentcore_repro.scenarios.trials import choose

COMMAND = Path(sys.executable).with_name("agentcore-repro")
LATENCY = [f"--fault=Latency(0.06, {operation})" for operation in ("ListEvents", "ListSessions", "ListActors")]


def fill(memory_id: str, sessions: int) -> None:
    """Ten sessions an actor, as upstream's manager wrote them. One in a hundred is damaged."""
    healthy, damaged = (play(choose(f"lost-history/{case}")[0].scenario, "upstream") for case in ("no-lag", "one-turn"))
    client = boto3.client("bedrock-agentcore")
    for number in range(sessions):
        for event in (healthy if number % 100 else damaged).events:
            params = {key: event[key] for key in ("eventTimestamp", "payload", "metadata") if key in event}
            client.create_event(memoryId=memory_id, actorId=f"a{number // 10}", sessionId=f"s{number}", **params)


def audit(memory_id: str, *options: str) -> float:
    start = time.perf_counter()
    command = [COMMAND, "audit", "--memory-id", memory_id, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        summary = process.stdout.read().splitlines()[-1]
        seconds = time.perf_counter() - start
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    print(f"{' '.join(options) or 'default':16}{seconds:6.1f} s, {peak:4.0f} MB at most. {summary}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=5000)
    sessions = parser.parse_args().sessions
    with subprocess.Popen([COMMAND, "serve", "--port=0", *LATENCY], stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()
            url, memory_id = re.search(r"URL=(\S+).*MEMORY_ID=(\S+)", server.stdout.readline()).groups()
            variables = without_aws(url)
            os.environ.clear()
            os.environ.update(variables)
            fill(memory_id, sessions)
            side_by_side, one_at_a_time = audit(memory_id), audit(memory_id, "--workers=1")
            print(f"ratio {one_at_a_time / side_by_side:.1f}, goal at least 5")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
