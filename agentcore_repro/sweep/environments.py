"""One uv environment for each pair of releases, cached and safe to share between processes."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from .bytecode import share_bytecode
from .cache import cache_folder
from .installer import InstallError, Unsatisfiable, uv
from .interpreters import AGENTCORE, STRANDS, Interpreter, Unavailable

PYTHON = "Scripts/python.exe" if os.name == "nt" else "bin/python"


@dataclass(frozen=True)
class SdkPair:
    """A published bedrock-agentcore with a published strands-agents."""

    agentcore: str
    strands: str
    keep: bool = field(default=True, compare=False)  # whether a new environment stays in the cache

    def __str__(self) -> str:
        return f"{self.agentcore}/{self.strands}"

    @property
    def _name(self) -> str:
        return f"agentcore-{self.agentcore}-strands-{self.strands}"

    def versions(self) -> dict[str, str]:
        return {"agentcore": self.agentcore, "strands": self.strands}

    def fingerprint(self) -> str:
        return f"{self} {sys.implementation.cache_tag}"

    def build(self) -> Path:
        """The pair's interpreter."""
        return cached_environment(self._name, self._install)

    @contextmanager
    def open(self) -> Iterator[Interpreter]:
        try:
            if self.keep or _python_of(self._name).exists():
                yield Interpreter(self.build(), is_constant=True)
            else:
                with scratch_environment("pair") as python:
                    self._install(python)
                    yield Interpreter(python)
        except InstallError as error:
            raise Unavailable("incompatible" if isinstance(error, Unsatisfiable) else "error", str(error)) from None

    def _install(self, python: Path) -> None:
        install(python, f"{AGENTCORE}=={self.agentcore}", f"{STRANDS}=={self.strands}")
        # Sweeps go through the releases in order, so the latest environments have most in common with this one.
        latest = sorted(cache_folder("environments").iterdir(), key=os.path.getmtime)[-3:]
        for donor in [*latest, Path(sys.prefix)]:
            share_bytecode(_site_packages(donor), _site_packages(python.parents[1]))


def _site_packages(home: Path) -> Path:
    return Path(sysconfig.get_path("purelib", vars={"base": home}))


def cached_environment(name: str, fill: Callable[[Path], None]) -> Path:
    """Its interpreter. Its folder appears in the cache whole, by one rename, or not at all."""
    python = _python_of(name)
    home = python.parents[1]
    if not python.exists():
        with FileLock(cache_folder("locks") / home.name):
            if not python.exists():
                # What a killed build left, or an environment whose base Python is gone.
                for leftover in [home, *cache_folder("scratch").glob(f"{home.name}.*")]:
                    shutil.rmtree(leftover, ignore_errors=True)
                with scratch_environment(home.name) as new:
                    fill(new)
                    new.parents[1].rename(home)
    return python


def _python_of(name: str) -> Path:
    return cache_folder("environments") / f"{name}-{sys.implementation.cache_tag}" / PYTHON


@contextmanager
def scratch_environment(name: str) -> Iterator[Path]:
    """The interpreter of an empty environment that is deleted afterwards."""
    with TemporaryDirectory(prefix=f"{name}.", dir=cache_folder("scratch")) as folder:
        home = Path(folder, "environment")
        uv("venv", "--no-project", "--relocatable", "--python", sys.executable, home)
        yield home / PYTHON


def install(python: Path, *arguments: str) -> None:
    # Not our own package: its version bounds would shut out old releases.
    uv("pip", "install", "--python", python, *arguments)
