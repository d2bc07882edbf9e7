"""Hold the fixed manager to its twin over many generated scenarios: `python benchmarks/soak.py [COUNT] [SEED]`."""

import logging
import sys
import time

from agentcore_repro.scenarios.search import search

ROUND = 250  # scenarios a seed


def main(count: int = 10_000, first_seed: int = 0) -> int:
    logging.disable(logging.CRITICAL)  # injected faults are logged by the thousand
    start = time.monotonic()
    for seed, done in enumerate(range(ROUND, count + ROUND, ROUND), first_seed):
        if failure := search("fixed", ROUND, seed):
            print(f"# seed {seed}\n{failure}")
            return 1
        print(f"{done} scenarios, no failure, {time.monotonic() - start:.0f} s", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
