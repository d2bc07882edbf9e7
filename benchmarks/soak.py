"""Hold the fixed manager to its twin and to upstream's in generated scenarios: `benchmarks/soak.py [COUNT] [SEED]`."""

import logging
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from agentcore_repro.scenarios.baseline import Baseline
from agentcore_repro.scenarios.search import search
from agentcore_repro.scenarios.source import as_python

ROUND = 250  # scenarios a seed


def play_round(seed: int) -> tuple[str | None, int]:
    """The first failure, and how many scenarios upstream's manager got right."""
    logging.disable(logging.CRITICAL)  # injected faults are logged by the thousand
    baseline = Baseline("upstream")

    def findings(scenario):
        return baseline.shortfalls(scenario, "fixed")

    failing = search(findings, ROUND, seed)
    return failing and f"# {findings(failing)[:3]}\n{as_python(failing, 'fixed')}", baseline.right


def main(count: int = 10_000, first_seed: int = 0) -> int:
    start, seeds = time.monotonic(), range(first_seed, first_seed + max(count // ROUND, 1))
    failures = compared = 0
    with ProcessPoolExecutor() as pool:
        for seed, (failure, right) in zip(seeds, pool.map(play_round, seeds), strict=True):
            failures, compared = failures + bool(failure), compared + right
            print(f"seed {seed}, {time.monotonic() - start:.0f} s: {failure or 'no failure'}", flush=True)
    print(f"{failures} of {len(seeds)} rounds of {ROUND} failed. Upstream's manager got {compared:,} scenarios right.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
