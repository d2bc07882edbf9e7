import os
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
from packaging.version import Version

from agentcore_repro.errors import UsageError
from agentcore_repro.sweep import environment
from agentcore_repro.sweep.releases import resolve

pytestmark = pytest.mark.index

VERSIONS = "from importlib.metadata import version as v; print(v('bedrock-agentcore'), v('strands-agents'), sep='/')"


def installed(python):
    return subprocess.check_output([python, "-I", "-c", VERSIONS], text=True).strip()


def test_a_release_alone_gets_the_strands_of_its_day():
    assert list(map(str, resolve(["1.23.0", "1.23.1", "1.23.1/1.56"]))) == ["1.23.0/1.55.1", "1.23.1/1.56.0"]


def test_all_runs_from_the_first_release_with_the_manager_to_the_latest():
    [latest], pairs = resolve(["latest"]), resolve(["all/1.58.0"])
    versions = [pair.agentcore for pair in pairs]
    assert (versions[0], versions[-1]) == ("0.1.3", latest.agentcore)
    assert versions == sorted(versions, key=Version) and {"1.9.1", "1.10.0", "1.24.2"} < set(versions)
    assert Version(latest.strands) >= Version("1.72.0")


def test_the_full_cross_has_thousands_of_pairs_and_does_not_fill_the_cache():
    pairs = resolve(["all/all"])
    assert len(pairs) > 2000 and not any(pair.keep for pair in pairs)


def test_a_cached_pair_needs_no_network(monkeypatch):
    python = environment("1.24.0")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_NO_CACHE", "1")
    assert environment("1.24.0") == environment("1.24.0/1.57.1") == python
    with pytest.raises(UsageError, match="network was disabled"):  # and is not taken for an unknown version
        environment("1.24.0/0.1.9.post9")


def test_processes_that_want_one_environment_at_once_share_it(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTCORE_REPRO_CACHE", str(tmp_path))
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        [python] = set(pool.map(environment, ["1.24.0/1.58.0"] * 2))
    assert installed(python) == "1.24.0/1.58.0"
    assert list((tmp_path / "environments").iterdir()) == [python.parents[1]]
    assert not list((tmp_path / "scratch").iterdir())


def test_uv_is_sent_to_a_mirror_that_only_pip_knows(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        mirror = f"http://127.0.0.1:{closed.getsockname()[1]}/simple"
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    variables |= {"PIP_INDEX_URL": mirror, "AGENTCORE_REPRO_CACHE": str(tmp_path), "UV_HTTP_RETRIES": "0"}
    command = [Path(sys.executable).with_name("agentcore-repro"), "sweep", "text/cjk", "--sdk=latest"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 2 and mirror in done.stderr
