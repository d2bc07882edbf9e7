"""An environment for an SDK that is not released."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from . import fingerprints
from .environments import cached_environment, install, scratch_environment
from .interpreters import AGENTCORE, STRANDS, Interpreter
from .releases import newest_release, resolve_one


@contextmanager
def patched_environment(source: str | Path, beside: str) -> Iterator[tuple[Path, str]]:
    """Its interpreter, and the pair whose Strands it has: `beside`, or else the release that it says it is.

    A checkout is installed once, in place, so that a run after an edit need not wait for the installer.
    """
    if isinstance(source, Path):
        key = fingerprints.digest(source, (source / "pyproject.toml").read_bytes(), beside)[:16]
        editable = ["--editable", f"{AGENTCORE} @ {source.as_uri()}"]
        python = cached_environment(f"checkout-{key}", lambda new: _fill(new, editable, beside))
        yield python, _note(python).read_text()
    else:
        with scratch_environment("candidate") as python:
            _fill(python, [f"{AGENTCORE} @ {source}"], beside)
            yield python, _note(python).read_text()


def _fill(python: Path, requirement: list[str], beside: str) -> None:
    install(python, f"--reinstall-package={AGENTCORE}", *requirement)  # never from uv's cache of an earlier build
    folders = [str(folder) for folder in Interpreter(python).import_path()]
    version = next(iter(metadata.distributions(name=AGENTCORE, path=folders))).version.partition("+")[0]
    release = resolve_one(beside or newest_release(f"<={version}") or "latest")
    install(python, *requirement, f"{STRANDS}=={release.strands}")
    _note(python).write_text(str(release))


def _note(python: Path) -> Path:
    return python.parents[1] / "release"
