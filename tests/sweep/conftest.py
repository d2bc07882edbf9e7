import textwrap

import pytest

# Upstream's manager, which notes each batch size that it is made for and then runs a test's own lines.
RIGGED = """
import os, pathlib, signal, sys, threading
from bedrock_agentcore.memory.integrations.strands.session_manager import AgentCoreMemorySessionManager

class Manager(AgentCoreMemorySessionManager):
    def __init__(self, agentcore_memory_config, *args, **kwargs):
        size = agentcore_memory_config.batch_size
        with open("sizes.log", "a") as log:
            print(size, file=log)
{lines}
        super().__init__(agentcore_memory_config, *args, **kwargs)
"""


class Rig:
    name = "rigged:Manager"

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, lines=""):
        (self.folder / "rigged.py").write_text(RIGGED.format(lines=textwrap.indent(textwrap.dedent(lines), " " * 8)))
        return self.name

    def sizes_run(self):
        """The batch sizes that were really run since the last call."""
        log = self.folder / "sizes.log"
        sizes = set(map(int, log.read_text().split())) if log.exists() else set()
        log.unlink(missing_ok=True)
        return sizes


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Writes a user's manager into a fresh current folder."""
    monkeypatch.chdir(tmp_path)
    return Rig(tmp_path)
