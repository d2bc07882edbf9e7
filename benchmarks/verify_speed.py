"""The `verify` command on a checkout of a release: its first run, and the next after an edit. Prints Markdown."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from agentcore_repro.sweep import environment

RELEASE = "1.25.0"
CHOICES = [[], ["lost-history"], ["stale-state"], ["voice-transcripts"], ["lost-history/long"]]
PYPROJECT = f"""
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "bedrock-agentcore"
version = "{RELEASE}"
dependencies = ["boto3", "pydantic", "starlette", "uvicorn", "websockets"]
"""


def seconds(checkout, *scenarios):
    with (checkout / "bedrock_agentcore/memory/integrations/strands/session_manager.py").open("a") as source:
        print("# An edit.", file=source)
    command = [Path(sys.executable).with_name("agentcore-repro"), "verify", checkout, *scenarios, "--fail-on=breaks"]
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    print("| Scenarios | First run | After an edit |\n|---|--:|--:|")
    with TemporaryDirectory() as folder:
        cache = os.environ["AGENTCORE_REPRO_CACHE"] = f"{folder}/cache"
        [package] = environment(RELEASE).parents[1].glob("lib/*/site-packages/bedrock_agentcore")
        for number, scenarios in enumerate(CHOICES):
            checkout = Path(folder, f"checkout-{number}")
            shutil.copytree(package, checkout / package.name)
            (checkout / "pyproject.toml").write_text(PYPROJECT)
            Path(cache, "rows.journal").unlink(missing_ok=True)
            first, second = (seconds(checkout, *scenarios) for _ in range(2))
            print(f"| {' '.join(scenarios) or 'The whole catalog'} | {first:.1f} s | {second:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
