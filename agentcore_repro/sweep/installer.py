"""The only callers of uv and pip."""

import json
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from subprocess import PIPE

from uv import find_uv_bin

from ..errors import UsageError, without_credentials
from .cache import cache_folder
from .processes import child


class InstallError(UsageError):
    """The installer could not do what was asked."""


class Unsatisfiable(InstallError):
    """The index answered, and no set of releases meets the requirements."""


def uv(*arguments: str | Path, stdin: str = "") -> str:
    return _run("uv", [find_uv_bin(), "--quiet", "--color=never", *arguments], stdin, _pips_index() | os.environ)


def index_versions(package: str) -> list[str]:
    """Every final release that is not yanked. uv has no command that lists them."""
    command = [sys.executable, "-m", "pip", "index", "versions", "--json", "--retries=1", package]
    return list(json.loads(_run("pip", command))["versions"])


@cache
def _pips_index() -> dict[str, str]:
    """uv reads none of pip's settings, and would pass by a mirror that is set up for pip alone."""
    listed = _run("pip", [sys.executable, "-m", "pip", "config", "list"])
    urls = dict(re.findall(r"^(\S+)\.index-url='(.+)'$", listed, re.MULTILINE))
    url = urls.get(":env:") or urls.get("install") or urls.get("global")
    return {"UV_DEFAULT_INDEX": url} if url and "UV_INDEX_URL" not in os.environ else {}


def _run(tool: str, command: Sequence[str | Path], stdin: str = "", variables: dict[str, str] | None = None) -> str:
    # Away from the user's project, whose own uv overrides must not shape our environments.
    with child(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=cache_folder(""), env=variables) as process:
        output, complaint = process.communicate(stdin)
    if process.returncode == 0:
        return output
    complaint = without_credentials(" ".join(complaint.split()))
    # Offline, or refused by the index, uv finds no solution either; that says nothing about the releases.
    unanswered = re.search(r"network was disabled|not found in the|could not be queried", complaint)
    kind = Unsatisfiable if "No solution found" in complaint and not unanswered else InstallError
    raise kind(f"{tool} failed: {complaint[:600]}")
