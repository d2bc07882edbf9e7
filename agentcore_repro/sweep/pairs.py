"""A pair of releases by its name, `AGENTCORE/STRANDS`."""

from collections.abc import Iterable
from typing import Any

from packaging.version import Version


def pair_of(rows: Any) -> Any:
    """Of one row, or of each in a DataFrame."""
    return rows["agentcore"] + "/" + rows["strands"]


def sides(pair: str) -> tuple[str, str]:
    agentcore, _, strands = pair.partition("/")
    return agentcore, strands


def oldest_first(pairs: Iterable[str]) -> list[str]:
    return sorted(set(pairs), key=lambda pair: [Version(side) for side in sides(pair) if side])


def crossed(before: str, after: str) -> tuple[str, str]:
    """The pair with only bedrock-agentcore moved across a boundary, and the one with only Strands."""
    (old_agentcore, old_strands), (new_agentcore, new_strands) = sides(before), sides(after)
    return f"{new_agentcore}/{old_strands}", f"{old_agentcore}/{new_strands}"
