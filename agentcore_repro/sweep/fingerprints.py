"""Digests of code, so that a stored row is reused only for the code that made it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def of_harness() -> str:
    """All of our code that can shape a row."""
    return of_contents(PACKAGE / name for name in ("fake", "fixes", "manager", "scenarios", "sweep"))


def of_contents(folders: Iterable[Path]) -> str:
    """Equal for equal source files, wherever they lie."""
    return digest([(path.relative_to(top).as_posix(), path.read_bytes()) for top in folders for path in _sources(top)])


def of_edits(folders: Iterable[Path]) -> str:
    """Changes when a source file is touched. For trees that are too large to read."""
    stats = ((path, path.stat()) for top in folders for path in _sources(top))
    return digest([(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats])


def _sources(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(filter(str.isidentifier, subfolders))  # nothing can be imported from the others
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(".py"))
        yield from filter(Path.exists, paths)
