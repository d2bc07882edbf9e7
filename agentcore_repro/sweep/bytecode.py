"""Shares compiled modules between environments. Compiling them is most of the cost of a new environment."""

import os
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path


def share_bytecode(donor: Path, receiver: Path) -> None:
    """Link each `.pyc` under one site-packages into another, where both have the very same source file.

    uv installs by hard links from its cache, so a package of one version is the same files everywhere.
    """
    for folder, subfolders, names in os.walk(donor):
        subfolders[:] = filter(str.isidentifier, subfolders)
        target = receiver / Path(folder).relative_to(donor)
        if target.name != "__pycache__":
            if not target.is_dir():
                subfolders.clear()  # a package that the receiver does not have
            continue
        for name in names:
            compiled, link = os.path.join(folder, name), os.path.join(target, name)
            with suppress(OSError, ValueError):  # Python compiles whatever is not linked
                if os.path.samefile(source_from_cache(compiled), source_from_cache(link)):
                    target.mkdir(exist_ok=True)
                    os.link(compiled, link)
