"""The share of slips in the installed upstream manager that `verify` catches, beside the SDK's own unit tests.

`python benchmarks/mutation.py [TEXT]` tries the mutants whose names hold the text, or all. Each runs in a forked
process, on the cases that reach its line, and is caught once `verify`'s own comparison gives a `breaks` that counts.
`survivors.toml` says why each survivor survives.
"""

import gc
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tarfile
import threading
import time
import tomllib
import warnings
from collections import Counter
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from mutants import Mutant, mutants

from agentcore_repro.fake.environment import without_aws
from agentcore_repro.scenarios.bugs import OWED
from agentcore_repro.scenarios.rows import new_row
from agentcore_repro.scenarios.runner import run_trial
from agentcore_repro.scenarios.trials import choose
from agentcore_repro.sweep.changes import BREAKS, change

PACKAGE = "bedrock_agentcore.memory.integrations.strands"
MODULES = [import_module(f"{PACKAGE}.{name}") for name in ("bedrock_converter", "session_manager")]
TIMEOUT = 120  # seconds for one mutant, after which it has hung


def install(mutant):
    """Both modules run again, since the second imports from the first."""
    for module in MODULES:
        source = mutant.source if module.__name__ == mutant.module else Path(module.__file__).read_text()
        exec(compile(source, module.__file__, "exec"), vars(module))


def forked(work, *arguments):
    """What the work returns in a child process; None if that hangs or dies."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            signal.alarm(TIMEOUT)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
            writer.send(work(*arguments))
        finally:
            os._exit(0)
    writer.close()
    try:
        return reader.recv()
    except EOFError:
        return None
    finally:
        os.waitpid(child, 0)


def baseline():
    """Each trial that counts with its row and the lines that it reaches, the quickest first."""
    names, found = {module.__file__: module.__name__ for module in MODULES}, []

    def note(frame, *_):
        if name := names.get(frame.f_code.co_filename):
            lines.add((name, frame.f_lineno))
            return note

    threading.settrace(note)
    for trial in choose(classes=OWED):
        if not trial.by_chance:
            lines, start = set(), time.monotonic()
            sys.settrace(note)
            row = new_row(run_trial(trial, "upstream"))
            sys.settrace(None)
            found.append((time.monotonic() - start, trial, row, lines))
    return [each[1:] for each in sorted(found, key=lambda each: each[0])]


def broken_case(mutant):
    install(mutant)
    for trial, before, reached in BASELINE:
        is_reached = not mutant.lines or any((mutant.module, line) in reached for line in mutant.lines)
        if is_reached and change(new_row(run_trial(trial, "upstream")), before) == BREAKS:
            return f"{trial.bug}/{trial.case}"
    return ""


class Failures(list):
    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.append(report.nodeid)


def failing_tests(mutant, *options):
    install(mutant)
    logging.disable(logging.NOTSET)  # some of them read the log
    failures = Failures()
    code = pytest.main([*TESTS, *options, "-q", "--tb=no", "-p", "no:cacheprovider"], [failures])
    if code and not failures:
        return [f"exit code {code}"]
    return list(failures)


def fetch_tests(folder):
    """From the source distribution of the installed release. Its own sources are taken out, to leave ours in use."""
    wanted = f"bedrock-agentcore=={version('bedrock-agentcore')}"
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary=bedrock-agentcore"]
    subprocess.run([*pip, f"--dest={folder}", wanted], check=True)
    with tarfile.open(*Path(folder).glob("*.tar.gz")) as archive:
        archive.extractall(folder, [each for each in archive if "/src/" not in each.name], filter="data")
    os.chdir(*Path(folder).glob("*/"))
    return sorted(map(str, Path("tests", *PACKAGE.split(".")).glob("test_*.py")))


def judge(mutant):
    spared = [f"--deselect={test}" for test in ALWAYS_FAILING]
    return mutant.name, forked(broken_case, mutant), forked(failing_tests, mutant, "-x", *spared) != []


def summarize(results):
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
    groups = {name: group for group, listed in reasons.items() for names in listed.values() for name in names}
    counts = Counter()
    for name, case, by_tests in results:
        group = "caught" if case else groups.get(name, "unexplained")
        counts[group] += 1
        counts[group, "by tests"] += by_tests
        print(f"{group:12} {'tests catch' if by_tests else 'tests miss':12} {name}  {case or ''}", flush=True)
    changing = [group for group in counts if isinstance(group, str) and group != "equivalent"]
    total, by_tests = sum(counts[g] for g in changing), sum(counts[g, "by tests"] for g in changing)
    print(f"\n{total} mutants change behaviour, and {counts['equivalent']} do not. Of the former:")
    print(f"  verify catches {counts['caught']} ({counts['caught'] / total:.1%})")
    print(
        f"  the SDK's tests catch {by_tests} ({by_tests / total:.1%}), without {len(ALWAYS_FAILING)} that always fail"
    )
    for group in changing:
        print(f"  {group}: {counts[group]}, of which the SDK's tests catch {counts[group, 'by tests']}")


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore")
    __file__ = os.path.abspath(__file__)
    every = [each for module in MODULES for each in mutants(module.__name__, Path(module.__file__).read_text())]
    with TemporaryDirectory() as scratch:
        TESTS = fetch_tests(scratch)
        variables = without_aws()
        os.environ.clear()
        os.environ.update(variables)
        BASELINE, ALWAYS_FAILING = forked(baseline), forked(failing_tests, Mutant("", "", range(0), ""))
        import_module("agentcore_repro.scenarios.playing")
        gc.freeze()
        with multiprocessing.get_context("fork").Pool() as pool:
            summarize(pool.imap(judge, [each for each in every if "".join(sys.argv[1:]) in each.name]))
