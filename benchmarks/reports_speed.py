"""`make reproduce` beside its floor, and `make reports` beside an older commit's. Prints Markdown.

    python benchmarks/reports_speed.py reproduce
    python benchmarks/reports_speed.py reports

Each side gets a clone of what is committed, and empty caches for uv, pip and the releases.
"""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

CHECKOUT = Path(__file__).parents[1]
OLDER = "320e7ae"
BUGS = ("lost-history", "stale-state", "voice-transcripts")


@contextmanager
def new_machine(commit):
    """Yield a function that times commands in a clone of the commit."""
    with TemporaryDirectory() as folder:
        clone = Path(folder, "clone")
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", CHECKOUT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=clone, check=True)
        variables = {name: value for name, value in os.environ.items() if not name.endswith(("_CACHE", "_CACHE_DIR"))}
        variables["XDG_CACHE_HOME"] = f"{folder}/cache"

        def seconds(*commands, exit_codes=(0,)):
            start = time.perf_counter()
            for command in commands:
                ran = subprocess.run(command, cwd=clone, env=variables, capture_output=True, text=True)
                assert ran.returncode in exit_codes, ran.stderr
            return time.perf_counter() - start

        yield seconds


def reproduce():
    uv = find_uv_bin()
    with new_machine("HEAD") as seconds:
        install = [uv, "pip", "install", "--python", ".venv", "--constraint", "constraints.txt", "--editable", ".[dev]"]
        floor = seconds([uv, "venv", "--python", sys.executable], install)
        floor += seconds(*([uv, "run", f"notebooks/{bug}.repro.py"] for bug in BUGS), exit_codes=[3])
    with new_machine("HEAD") as seconds:
        cold, cached = (seconds(["make", "reproduce"]) for _ in range(2))
    print("| Floor | `make reproduce` | Ratio | Again |\n|--:|--:|--:|--:|")
    print(f"| {floor:.0f} s | {cold:.0f} s | {cold / floor:.1f} | {cached:.0f} s |")


def reports():
    print("| Commit | Cold | Cached |\n|---|--:|--:|")
    for commit in (OLDER, "HEAD"):
        with new_machine(commit) as seconds:
            cold, cached = (seconds(["make", "reports"]) for _ in range(2))
        print(f"| {commit} | {cold:.0f} s | {cached:.0f} s |", flush=True)


if __name__ == "__main__":
    {"reproduce": reproduce, "reports": reports}[sys.argv[1]]()
