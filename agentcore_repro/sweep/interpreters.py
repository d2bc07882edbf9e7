"""An interpreter that holds an SDK, and the long-lived worker process that runs cases in it."""

import json
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Protocol

from ..errors import UsageError
from ..fake.environment import without_aws
from . import fingerprints
from .processes import Process, child, kill

AGENTCORE, STRANDS = "bedrock-agentcore", "strands-agents"


class Sdk(Protocol):
    """Somewhere to run cases: a pair of releases, a built candidate, or the user's own environment."""

    def __hash__(self) -> int: ...

    def versions(self) -> dict[str, str]:
        """What is known of them before a worker reports what it imported."""

    def open(self) -> AbstractContextManager[Interpreter]:
        """Set it up, or raise `Unavailable`."""

    def fingerprint(self) -> str:
        """Equal only where the SDK's code is."""


class Unavailable(Exception):
    """An SDK cannot be installed, and each of its cases gets this verdict."""

    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict


@dataclass(frozen=True)
class Interpreter:
    python: Path = Path(sys.executable)
    isolated: bool = True  # from the user's PYTHONPATH and other PYTHON* settings
    is_constant: bool = False  # what is installed there stays, and stays as it is

    def versions(self) -> dict[str, str]:
        return {"agentcore": "", "strands": ""}

    def open(self) -> AbstractContextManager[Interpreter]:
        return nullcontext(self)

    def fingerprint(self) -> str:
        folders = self.import_path()
        sdks = [folder / name for folder in folders for name in ("bedrock_agentcore", "strands")]
        others = sorted(found.name for folder in folders for found in folder.glob("*.dist-info"))
        return fingerprints.digest(sys.implementation.cache_tag, others, fingerprints.of_contents(sdks))

    def import_path(self) -> list[Path]:
        command = self.command("import json, sys; print(json.dumps(sys.path))")
        output = subprocess.run(command, env=self.variables(), capture_output=True, check=True).stdout
        return [Path(folder) for folder in json.loads(output.splitlines()[-1])]

    def command(self, code: str, *arguments: str | Path) -> list[str]:
        """Return a command that runs code without the current folder on the import path."""
        return [str(self.python), "-P", "-c", code, *map(str, arguments)]

    def variables(self) -> dict[str, str]:
        dropped = ("BEDROCK_", "OTEL_", *(["PYTHON"] if self.isolated else []))
        kept = {name: value for name, value in without_aws().items() if not name.startswith(dropped)}
        return kept | {"PYTHONHASHSEED": "0"}


INSTALLED = Interpreter(isolated=False)


class WorkerFailed(Exception):
    """A worker crashed, hung, or could not do what was asked."""


class Worker(ExitStack):
    """Calls the functions of `worker.py`, one at a time. After a crash or a hang the next call starts afresh."""

    def __init__(self, interpreter: Interpreter, folder: Path | None = None) -> None:
        """`folder` is where a `module:Class` manager is imported from."""
        super().__init__()
        self.versions: dict[str, str] = {}
        self._interpreter, self._folder = interpreter, folder
        self._running: tuple[Process, IO[bytes]] | None = None

    @property
    def process(self) -> Process | None:
        return self._running[0] if self._running else None

    def call(self, function: str, timeout: float, **arguments: Any) -> Any:
        if self._running is None:
            self._running = self.enter_context(self._start())
            self.versions = self.call("versions", max(timeout, 120))  # loading the SDK is not the case's time
        process, log = self._running
        assert process.stdin and process.stdout
        with _deadline(process, timeout) as expired:
            with suppress(OSError):  # a dead worker shows below, as an empty reply
                print(pickle.dumps([function, arguments]).hex(), file=process.stdin, flush=True)
            line = process.stdout.readline()
        if not line.endswith("\n") or expired.is_set():
            log.seek(0)
            last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
            self.close()
            self._running = None
            if expired.is_set():
                raise WorkerFailed(f"the worker hung: no answer in {timeout:g} s")
            raise WorkerFailed(f"the worker crashed with exit code {process.returncode} {last_words}".strip())
        reply = json.loads(line)
        if "refusal" in reply:
            raise UsageError(reply["refusal"])
        if "error" in reply:
            raise WorkerFailed(reply["error"])
        return reply["result"]

    @contextmanager
    def _start(self) -> Iterator[tuple[Process, IO[bytes]]]:
        script = Path(__file__).with_name("worker.py")
        run_script = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
        command = self._interpreter.command(run_script, script, self._folder or "")
        with (
            TemporaryFile() as log,
            child(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=self._interpreter.variables()
            ) as process,
        ):
            yield process, log


@contextmanager
def _deadline(process: Process, seconds: float) -> Iterator[threading.Event]:
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        kill(process)

    timer = threading.Timer(seconds, expire)
    timer.start()
    try:
        yield expired
    finally:
        timer.cancel()
