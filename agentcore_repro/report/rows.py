"""Picking from a sweep's rows."""

from importlib.metadata import requires
from typing import Any

import pandas as pd
from packaging.requirements import Requirement
from packaging.version import Version

from ..scenarios.catalog import SCENARIOS, Case
from ..sweep.history import DECIDED
from ..sweep.interpreters import AGENTCORE, STRANDS

Row = dict[Any, Any]

CASE = ("scenario", "case", "batch_size", "gap_seconds", "seed")


def pair_of(results: pd.DataFrame) -> "pd.Series[str]":
    return results["agentcore"] + "/" + results["strands"]


def release_order(pair: str) -> list[Version]:
    return [Version(side) for side in pair.split("/") if side]


def pairs(results: pd.DataFrame) -> list[str]:
    """Oldest first."""
    return sorted(set(pair_of(results)), key=release_order)


def where(results: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows with these values, `pair` among them. A list allows any of its items."""
    for column, value in wanted.items():
        values = pair_of(results) if column == "pair" else results[column]
        results = results[values.isin(value if isinstance(value, list) else [value])]
    return results


def decided(results: pd.DataFrame) -> pd.DataFrame:
    return where(results, verdict=list(DECIDED))


def failed(results: pd.DataFrame) -> pd.DataFrame:
    return where(results, verdict="fail")


def lost(results: pd.DataFrame) -> pd.DataFrame:
    """The runs that restored no message although some were stored."""
    return results[((results["restored"] == 0) & (results["unfiltered"] > 0)).fillna(False)]


def batching(results: pd.DataFrame) -> pd.DataFrame:
    """The runs that restore another state, window or interrupt with batching, unless they do without it too."""
    failures = results[results["detail"].str.contains("state is|window offset is|interrupt is")]
    smallest = failures.groupby(["agentcore", "strands", "manager", "case"])["batch_size"].transform("min")
    return failures[smallest > 1]


def unstored(results: pd.DataFrame) -> pd.DataFrame:
    """The runs on those pairs where no run stored a message."""
    ran = decided(results)
    most = ran.groupby(pair_of(ran))["unfiltered"].max().dropna()
    return where(ran, pair=list(most.index[most == 0]))


def is_supported(pair: str) -> bool:
    """Whether this package installs beside that pair."""
    versions = dict(zip((AGENTCORE, STRANDS), pair.split("/"), strict=True))
    needs = map(Requirement, requires("agentcore-repro") or [])
    return all(versions[need.name] in need.specifier for need in needs if need.name in versions)


def by_manager(results: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(str(name), own) for name, own in results.groupby("manager", sort=False)]


def example(results: pd.DataFrame, **preferred: Any) -> Row | None:
    """The failing row to show, if there is one."""
    failures = failed(results)
    return typical(failures, **preferred) if len(failures) else None


def typical(results: pd.DataFrame, **preferred: Any) -> Row:
    """The row that tells most: it ran, and has the preferred values that can be had, on the newest pair."""
    public = [name for name, entry in SCENARIOS.items() if not entry.is_leak]
    wishes = [("verdict", list(DECIDED)), ("scenario", public), *preferred.items(), ("manager", "upstream")]
    for column, value in wishes:
        if len(narrower := where(results, **{column: value})):
            results = narrower
    return where(results, pair=pairs(results)[-1]).to_dict("records")[0]


def pair_in(row: Row) -> str:
    return f"{row['agentcore']}/{row['strands']}"


def case_of(row: Row) -> Case:
    return Case(**{key: row[key] for key in CASE})


def beside(results: pd.DataFrame, row: Row, vary: str = "") -> pd.DataFrame:
    """The same run with every manager, and with every `pair`, `batch_size` or `gap_seconds` if told to vary it."""
    same = {"pair": pair_in(row)} | {key: row[key] for key in CASE}
    return where(results, **{column: value for column, value in same.items() if column != vary})


def joined(*results: pd.DataFrame) -> pd.DataFrame:
    """Several sweeps as one, with each run once."""
    return pd.concat(results).drop_duplicates(["agentcore", "strands", "manager", *CASE], ignore_index=True)
