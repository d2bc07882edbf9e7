"""What a sweep does when a worker, an executor or the user gets in its way."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

import agentcore_repro
from agentcore_repro.cli import main
from agentcore_repro.sweep import read_results, sweep

pytestmark = pytest.mark.index

SDK = "1.24.0/1.58.0"
CLI = [sys.executable, "-c", "import sys, agentcore_repro.cli as cli; sys.exit(cli.main())"]
CASES = [f"stale-state/{case}" for case in ("counter", "window", "interrupt", "overflow")]
SWEEP = ["sweep", *CASES, f"--sdk={SDK}", "--gap=0", "--out=results.csv"]


class Broken(Executor):
    def submit(self, *_):
        future = Future()
        future.set_exception(OSError("machine gone"))
        return future


def small_sweep(managers, batch_sizes=(1,), sdk=SDK, **options):
    return sweep(CASES, sdk, managers, [0], batch_sizes, progress=False, **options)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_crash_or_a_hang_costs_only_its_own_case(rig, capsys):
    manager = rig("""
        print("noise on standard output", sys.stdin.read())
        if size > 1 and not os.path.exists(f"once-{size}"):
            open(f"once-{size}", "w").close()
            os.write(2, b"last words")
            os._exit(7) if size == 2 else threading.Event().wait()
    """)
    sizes = [f"--batch-size={size}" for size in (1, 2, 3)]
    assert main([*SWEEP, f"--manager={manager}", *sizes, "--timeout=4", "--workers=1"]) == 1
    results = read_results("results.csv")
    assert results.query("verdict == 'error'")[["batch_size", "agentcore", "detail"]].to_numpy().tolist() == [
        [2, "1.24.0", "the worker crashed with exit code 7 last words"],
        [3, "1.24.0", "the worker hung: no answer in 4 s"],
    ]
    assert "last words" in capsys.readouterr().err

    rig.sizes_run()
    assert main([*SWEEP, f"--manager={manager}", *sizes]) == 0
    assert rig.sizes_run() == {2, 3}  # only the errors were run again


def test_a_worker_sees_neither_the_hosts_packages_nor_its_aws_settings(rig, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(pd.__file__).parents[1]))
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of the host")
    manager = rig("""
        import importlib.util
        seen = [importlib.util.find_spec("pandas"), os.environ.get("AWS_SESSION_TOKEN")]
        pathlib.Path("seen").write_text(repr(seen))
    """)
    results = small_sweep(manager)
    assert Path("seen").read_text() == "[None, None]"
    assert set(zip(results["agentcore"], results["strands"], strict=True)) == {("1.24.0", "1.58.0")}


def test_a_journal_is_reused_only_for_the_same_code(rig):
    manager = rig()
    first = small_sweep(manager, journal="journal")
    assert rig.sizes_run() == {1}
    second = small_sweep(manager, [1, 2], journal="journal")
    assert rig.sizes_run() == {2}
    pd.testing.assert_frame_equal(second.query("batch_size == 1").reset_index(drop=True), first)

    rig("edited = True")
    small_sweep(manager, journal="journal")
    assert rig.sizes_run() == {1}


def test_a_journal_is_not_reused_after_our_own_code_changed(rig, tmp_path):
    # A copy of the package, in a folder that nothing imports from except through PYTHONPATH.
    copy = shutil.copytree(Path(agentcore_repro.__file__).parent, tmp_path / "a-copy" / "agentcore_repro")
    command = [*CLI, *SWEEP, f"--manager={rig()}", "--batch-size=1", "--journal=journal"]
    assert main(command[len(CLI) :]) == 0
    assert rig.sizes_run() == {1}
    with (copy / "scenarios" / "runner.py").open("a") as file:
        print("# edited", file=file)
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(copy.parent)}, check=True, capture_output=True)
    assert rig.sizes_run() == {1}


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_sweep_leaves_no_process_and_goes_on_later(rig, how, code):
    manager = rig("""
        if size == 2 and not os.path.exists("hanging"):
            open("hanging", "w").close()
            threading.Event().wait()
    """)
    arguments = [*SWEEP, f"--manager={manager}", "--batch-size=1", "--batch-size=2", "--workers=1"]
    Path("results.csv").write_text("earlier results")
    with psutil.Popen([*CLI, *arguments], stderr=subprocess.DEVNULL) as process:
        wait_for(Path("hanging").exists)
        time.sleep(0.2)  # for the last finished row to reach the journal
        [worker] = process.children(recursive=True)
        process.send_signal(how)
        assert process.wait(20) == code
    wait_for(lambda: gone(worker))
    assert Path("results.csv").read_text() == "earlier results"

    kept = small_sweep(manager, [1, 2], journal="results.csv.journal", executor=Broken()).query("verdict != 'error'")
    assert set(kept["batch_size"]) == {1}
    assert main(arguments) == 0
    assert not Path("results.csv.journal").exists()
    results = read_results("results.csv")
    assert len(results) == 8 and set(results["verdict"]) == {"pass", "fail"}


def test_ctrl_c_leaves_no_half_made_environment(rig, tmp_path):
    cache = tmp_path / "cache"
    with psutil.Popen([*CLI, *SWEEP], env={**os.environ, "AGENTCORE_REPRO_CACHE": str(cache)}) as process:
        wait_for(lambda: list(cache.glob("scratch/*/environment/pyvenv.cfg")))
        children = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    assert all(map(gone, children))
    assert not [*cache.glob("environments/*"), *cache.glob("scratch/*")]


def test_a_batch_that_the_executor_gives_up_becomes_error_rows():
    results = small_sweep("upstream", executor=Broken())
    assert len(results) == 4 and set(results["detail"]) == {"the batch was lost: OSError: machine gone"}


def test_dask_gives_the_same_rows_also_after_losing_a_worker(rig):
    manager = rig("""
        if os.path.exists("doomed"):
            doomed = pathlib.Path("doomed").read_text().split()
            os.remove("doomed")
            assert str(os.getppid()) in doomed
            os.kill(os.getppid(), signal.SIGKILL)
            threading.Event().wait()
    """)
    expected = small_sweep([manager, "upstream"], [1, 10])
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
        Path("doomed").write_text(" ".join(str(worker.pid) for worker in workers))
        arguments = [f"--manager={manager}", "--manager=upstream", "--batch-size=1", "--batch-size=10"]
        assert main([*SWEEP, *arguments, f"--scheduler={cluster.scheduler_address}"]) == 0
        assert sum(map(gone, workers)) == 1
    pd.testing.assert_frame_equal(read_results("results.csv"), expected)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["lost-histroy"], "lost-history"),
        (["--manager=fxed"], "choose from upstream, fixed"),
        (["--sdk=1.24.99"], "unknown bedrock-agentcore version '1.24.99'; did you mean 1.24.2 or "),
        (["--sdk=1.24.0/--help"], "unknown strands-agents version"),
        (["--batch-size=0"], "batch"),
        (["--gap=-1"], "gap"),
        (["--timeout=nan"], "timeout"),
        (["--workers=0"], "workers"),
        ([f"--seed={2**70}"], "seed"),
        (["--out=."], "not a regular file"),
        (["--journal=notes.txt"], "cannot use notes.txt as a journal"),
        (["--scheduler=nonsense://x"], "Dask scheduler"),
    ],
)
def test_bad_input_gets_one_line_and_harms_no_file(rig, capsys, arguments, complaint):
    Path("notes.txt").write_text("my notes")
    assert main(["sweep", f"--sdk={SDK}", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert complaint in line
    assert os.listdir() == ["notes.txt"] and Path("notes.txt").read_text() == "my notes"


def test_a_journal_that_cannot_grow_gets_one_line(tmp_path):
    script = (
        "import resource, signal, sys; from agentcore_repro.cli import main, sweep\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(resource.RLIMIT_FSIZE, (16_384, 16_384))\n"
        "sys.exit(main(sys.argv[1:]))"
    )
    arguments = ["sweep", "lost-history/fixed-lag", "--sdk=1.31.0/1.73.0"]
    # A run without the limit compiles the environment. Under it, Python would cut bytecode files short for good.
    assert main(arguments) == 0
    command = [sys.executable, "-B", "-c", script, *arguments, f"--journal={tmp_path / 'journal'}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "as a journal" in done.stderr and "Traceback" not in done.stderr
