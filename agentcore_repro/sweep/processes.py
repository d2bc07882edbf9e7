"""Child processes that end with the sweep that started them."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

Process = subprocess.Popen[str]


class ProcessGroup:
    """The children of one sweep, whichever thread started them."""

    def __init__(self) -> None:
        self.ended = False
        self.members: set[Process] = set()
        self.lock = threading.Lock()

    def adopt(self, process: Process) -> None:
        """Take in a process that was started elsewhere."""
        with self.lock:
            self.members.add(process)
            if self.ended:
                kill(process)

    def release(self, process: Process) -> None:
        """Let a process outlive the group."""
        with self.lock:
            self.members.discard(process)

    def end(self) -> None:
        """Kill every member, and let no new one start."""
        with self.lock:
            self.ended = True
            for process in self.members:
                if process.returncode is None:  # the id of one that has been waited for may be another's by now
                    kill(process)


current_group: ContextVar[ProcessGroup] = ContextVar("current_group")


@contextmanager
def child(command: Sequence[str | Path], **options: Any) -> Iterator[Process]:
    """A process that is dead once the block is left."""
    group = current_group.get(ProcessGroup())
    with group.lock:
        if group.ended:
            raise CancelledError
        # In a session of its own Ctrl-C does not reach it, so an interruption is never taken for a crash.
        process = subprocess.Popen(command, encoding="utf-8", errors="replace", start_new_session=True, **options)
        group.members.add(process)
    with suppress(BrokenPipeError), process:  # closing the input of a dead process can raise
        try:
            yield process
        finally:
            with group.lock:
                group.members.discard(process)
                kill(process)


def kill(process: Process) -> None:
    """Kill a child and whatever it started."""
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
