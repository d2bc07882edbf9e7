"""What makes sweeps quick must not change what they find."""

import compileall
import os
import subprocess
import sys

import pytest

from agentcore_repro.sweep.bytecode import share_bytecode

# Sweeps as a notebook's kernel does, and prints the ids of the workers that are left after each.
IN_A_KERNEL = """
import ipykernel.kernelapp, psutil
from agentcore_repro.sweep import sweep

def workers_after_a_sweep():
    assert list(sweep("clocks/behind", "1.31.0/1.73.0", "fixed", progress=False)["verdict"]) == ["pass"]
    [worker] = psutil.Process().children()
    print(worker.pid)
    return worker

workers_after_a_sweep()
worker = workers_after_a_sweep()
worker.kill()
worker.wait()
workers_after_a_sweep()
"""


def test_bytecode_is_shared_only_for_the_very_same_source(tmp_path):
    donor, receiver = tmp_path / "donor" / "package", tmp_path / "receiver" / "package"
    for folder in (donor, receiver):
        folder.mkdir(parents=True)
        (folder / "changed.py").write_text(f"WHERE = {len(folder.parent.name)}")
        os.utime(folder / "changed.py", (0, 0))  # so that Python itself could not tell the two apart
    (donor / "same.py").write_text("")
    os.link(donor / "same.py", receiver / "same.py")
    compileall.compile_dir(donor, quiet=1)

    share_bytecode(donor.parent, receiver.parent)

    assert [path.name.partition(".")[0] for path in (receiver / "__pycache__").iterdir()] == ["same"]


@pytest.mark.index
def test_a_notebook_keeps_its_worker_and_replaces_one_that_died():
    first, second, third = subprocess.check_output([sys.executable, "-c", IN_A_KERNEL], text=True).split()
    assert first == second != third
