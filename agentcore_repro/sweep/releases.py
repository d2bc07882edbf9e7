"""From what a user types after `--sdk` to pairs of published releases."""

import sys
import tomllib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

from packaging.version import InvalidVersion, Version
from pydantic import StrictStr

from ..errors import UsageError, advice, checked
from ..files import replace_file
from .cache import cache_folder
from .environments import SdkPair
from .installer import Unsatisfiable, index_versions, uv
from .interpreters import AGENTCORE, STRANDS
from .pairs import sides

OLDEST = {AGENTCORE: Version("0.1.3"), STRANDS: Version("1.0.0")}  # the first releases with session managers
MOST_KEPT = 200  # a sweep of more pairs would fill the disk, so it deletes each new environment after use


def resolve(sdks: Iterable[str]) -> list[SdkPair]:
    """The pairs named by `AGENTCORE[/STRANDS]`, where each side is a version, `latest` or `all`."""
    names = [checked("a version", sdk, StrictStr).strip() for sdk in sdks]  # as a number, 1.20 would be 1.2
    pairs = list(dict.fromkeys(pair for name in names for pair in _pairs(name)))
    return [replace(pair, keep=len(pairs) <= MOST_KEPT) for pair in pairs]


def resolve_one(sdk: str) -> SdkPair:
    if "all" in sides(str(sdk)):
        raise UsageError(f"{sdk!r} names many pairs; give one, such as 1.24.0 or 1.24.0/1.58.0")
    return resolve([sdk])[0]


def newest_release(bound: str) -> str | None:
    """The newest bedrock-agentcore within a bound such as `<1.24.2`."""
    try:
        return str(_look_up(f"{AGENTCORE}{bound},>={OLDEST[AGENTCORE]}")["version"])
    except Unsatisfiable:
        return None


def _pairs(sdk: str) -> list[SdkPair]:
    agentcore, slash, strands = ("latest/latest" if sdk == "latest" else sdk).partition("/")
    if not slash:
        versions = _versions(AGENTCORE, agentcore)
        with ThreadPoolExecutor(4) as threads:  # each release that is new to the cache takes three look-ups
            return list(map(SdkPair, versions, threads.map(_strands_of_its_day, versions), strict=True))
    partners = _versions(STRANDS, strands)
    return [SdkPair(version, partner) for version in _versions(AGENTCORE, agentcore) for partner in partners]


def _versions(package: str, name: str) -> list[str]:
    if name == "all":
        return published(package)
    if name == "latest":
        return [_look_up(package)["version"]]
    try:
        return [_release(package, str(Version(name)))[0]]
    except InvalidVersion, Unsatisfiable:
        choices = ["latest", "all", *published(package)]
        raise UsageError(f"unknown {package} version {name!r}; {advice(name, choices)}") from None


def published(package: str) -> list[str]:
    return sorted((version for version in index_versions(package) if Version(version) >= OLDEST[package]), key=Version)


def _release(package: str, version: str) -> list[str]:
    """A release's exact version and upload time. They never change, so the index is asked once."""
    note = cache_folder("releases") / f"{package}-{version}"
    if not note.exists():
        found = _look_up(f"{package}=={version}")
        uploaded = (found.get("wheels") or [found["sdist"]])[0].get("upload-time")
        replace_file(note, f"{found['version']} {uploaded.isoformat() if uploaded else ''}")
    return note.read_text().split(" ")


def _strands_of_its_day(version: str) -> str:
    """The newest Strands when a release was uploaded. The SDK sets no upper bound, and later ones may not import."""
    note = cache_folder("releases") / f"{STRANDS}-for-{version}"
    if not note.exists():
        uploaded = _release(AGENTCORE, version)[1]
        if not uploaded:
            raise UsageError(f"the package index gives no upload times; name a Strands too, as in {version}/latest")
        strands = _look_up(STRANDS, f"--exclude-newer={uploaded}")["version"]
        _release(STRANDS, strands)  # so that the pair can be named in full without the network
        replace_file(note, strands)
    return note.read_text()


def _look_up(requirement: str, *options: str) -> dict[str, Any]:
    command = ["pip", "compile", "-", "--no-deps", "--format=pylock.toml", "--python", sys.executable, *options]
    return dict(tomllib.loads(uv(*command, stdin=requirement))["packages"][0])
