"""Picking from a sweep's rows."""

from importlib.metadata import requires
from typing import Any

import pandas as pd
from packaging.requirements import Requirement

from ..errors import UsageError
from ..scenarios import trials
from ..scenarios.bugs import OWED, Bug, CaseClass
from ..scenarios.catalog import BUGS
from ..scenarios.rows import DECIDED, Row
from ..scenarios.trials import Choices
from ..sweep.interpreters import AGENTCORE, STRANDS
from ..sweep.pairs import oldest_first, pair_of, sides

RUN = ["scenario", "case", "batch_size", "gap_seconds", "seed", "agentcore", "strands", "manager"]


def pairs(results: pd.DataFrame) -> list[str]:
    return oldest_first(pair_of(results))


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


def counted(results: pd.DataFrame) -> pd.DataFrame:
    """The defects and controls, and all of the fixed manager's runs. Results of version 0.1 have no classes."""
    return results[results["class"].isin([*OWED, ""]) | (results["manager"] == "fixed")]


def affected(results: pd.DataFrame) -> pd.DataFrame:
    """The runs of a defect in which its own symptom shows."""
    return results[results["symptom"] & results["class"].isin([CaseClass.DEFECT, ""])]


def public(results: pd.DataFrame, scenarios: Choices) -> pd.DataFrame:
    """Without a leak, unless it is among the `scenarios` that were named."""
    return where(results, scenario=[bug.name for bug in trials.public(scenarios)])


def is_supported(pair: str) -> bool:
    """Whether this package installs beside that pair."""
    versions = dict(zip((AGENTCORE, STRANDS), sides(pair), strict=True))
    needs = map(Requirement, requires("agentcore-repro") or [])
    return all(versions[need.name] in need.specifier for need in needs if need.name in versions)


def by_manager(results: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [(str(name), own) for name, own in results.groupby("manager", sort=False)]


def bugs(results: pd.DataFrame, scenarios: Choices = None) -> dict[str, Bug]:
    """Return the bugs behind the rows, by name."""
    return trials.bugs_of(results.drop_duplicates(["scenario", "case"]).to_dict("records"), scenarios)


def example(results: pd.DataFrame) -> Row | None:
    """The failing row to show, if there is one."""
    failures = failed(counted(results))
    return typical(failures) if len(failures) else None


def typical(results: pd.DataFrame, **wanted: Any) -> Row:
    """Of the rows with these values, return the one that tells most: if possible, upstream's on the newest pair."""
    results = where(results, **wanted)
    if results.empty:
        raise UsageError(f"no row has {', '.join(f'{name}={value!r}' for name, value in wanted.items()) or 'been run'}")
    no_leak = [name for name in set(results["scenario"]) if not (name in BUGS and BUGS[name].is_leak)]
    telling = {"manager": "upstream", "class": CaseClass.DEFECT, "symptom": True}
    for column, value in [("verdict", list(DECIDED)), ("scenario", no_leak), *telling.items()]:
        if len(narrower := where(results, **{column: value})):
            results = narrower
    return where(results, pair=pairs(results)[-1]).to_dict("records")[0]


def joined(*results: pd.DataFrame) -> pd.DataFrame:
    """Several sweeps as one, with each run once."""
    return pd.concat(results).drop_duplicates(RUN, ignore_index=True)


def labelled(**results: pd.DataFrame) -> pd.DataFrame:
    """A page's sweeps as one table, in which `used_in` says which figure each row is behind."""
    return pd.concat([some.assign(used_in=name) for name, some in results.items()], ignore_index=True)
