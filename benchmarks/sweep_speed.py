"""A sweep's time per case beside one fresh process per case, on the same cases with the environment cached."""

import argparse
import random
import resource
import time

from agentcore_repro.scenarios.trials import choose
from agentcore_repro.sweep import sweep
from agentcore_repro.sweep.batches import run_jobs
from agentcore_repro.sweep.jobs import Job
from agentcore_repro.sweep.matrix import DEFAULT_MANAGERS
from agentcore_repro.sweep.releases import resolve_one


def measure(title, work):
    """Seconds per case. CPU time is shown too, because other load on the machine disturbs it less."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    count = len(work())
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{title:24}{count:5} cases {1000 * wall / count:7.0f} ms each {1000 * cpu / count:7.0f} ms of CPU each")
    return wall / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["lost-history", "stale-state", "voice-transcripts"])
    parser.add_argument("--sdk", default="1.24.0/1.58.0")
    parser.add_argument("--sample", type=int, default=20, help="how many of the cases also get a fresh process")
    args = parser.parse_args()
    jobs = [Job(resolve_one(args.sdk), name, trial) for trial in choose(args.scenarios) for name in DEFAULT_MANAGERS]
    sample = random.Random(0).sample(jobs, min(args.sample, len(jobs)))
    run_jobs(sample)  # so that neither side pays for compiling bytecode

    fresh = measure("a process per case", lambda: [run_jobs([job]) for job in sample])
    single = measure("sweep, one worker", lambda: sweep(args.scenarios, args.sdk, workers=1, progress=False))
    spread = measure("sweep, every core", lambda: sweep(args.scenarios, args.sdk, progress=False))
    print(f"{fresh / single:.1f}x less per case with one worker, {fresh / spread:.1f}x with every core")


if __name__ == "__main__":
    main()
