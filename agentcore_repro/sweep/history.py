"""Since when, until when, and whose doing: what a sweep's rows say about a line of releases.

A symptom is a scenario's case, at any gap. Each batch size has a history of its own: a fault of batching that is
older would otherwise hide the release that broke the same case for everyone.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import pandas as pd

from ..scenarios.bugs import CaseClass
from ..scenarios.catalog import BUGS
from ..scenarios.differences import Kind
from ..scenarios.rows import DECIDED, Row
from ..scenarios.trials import Trial
from .interpreters import AGENTCORE, STRANDS
from .pairs import crossed, oldest_first, pair_of

SYMPTOM = ["scenario", "case"]
SERIES = [*SYMPTOM, "batch_size"]
OTHERWISE = "fails otherwise"  # without the bug's own symptom, so it is not affected, and dates nothing
PRECEDENCE = ["fail", "error", OTHERWISE, "pass", "incompatible", "unsupported"]  # among one symptom's rows on a pair
NOT_RUN = "not run"

Verdicts = dict[Any, str]  # by pair


def symptom_verdicts(results: pd.DataFrame, manager: str = "upstream") -> pd.DataFrame:
    """The worst verdict of each symptom (rows) on each `agentcore/strands` pair (columns, oldest first).

    The pairs that were run only to cross a boundary are left out.
    """
    return _verdicts(results[~results["crossed"]], manager, SYMPTOM)


def boundaries(results: pd.DataFrame, manager: str = "upstream") -> pd.DataFrame:
    """Each place where a symptom `appears` or `disappears`, the verdicts on the two crossed pairs, and the cause."""
    rows = []
    for series, line, on_every_pair in _lines(results, manager):
        for before, after in pairwise(pair for pair in line if line[pair] in DECIDED):
            if line[before] != line[after]:
                change = "appears" if line[after] == "fail" else "disappears"
                alone = [on_every_pair.get(pair, NOT_RUN) for pair in crossed(before, after)]
                rows.append([*series, change, before, after, *alone, _cause(before, after, on_every_pair)])
    return _merge_batch_sizes(rows, ["change", "before", "after", "new_agentcore_only", "new_strands_only", "cause"])


def affected_ranges(results: pd.DataFrame, manager: str = "upstream") -> pd.DataFrame:
    """One row for each stretch of pairs on which a symptom shows.

    `broken_by` is empty where no earlier pair passes, `fixed_in` and `fixed_by` where no later one does.
    A pair that neither passes nor fails ends no stretch; those between its first and last are named in `no_verdict`.
    """
    rows = []
    for series, line, on_every_pair in _lines(results, manager):
        pairs = list(line)
        decided = [pair for pair in pairs if line[pair] in DECIDED]
        for bad in [list(stretch) for verdict, stretch in groupby(decided, line.get) if verdict == "fail"]:
            first, last = bad[0], bad[-1]
            last_good, fixed = ["", *decided][decided.index(first)], [*decided, ""][decided.index(last) + 1]
            broken_by = last_good and _cause(last_good, first, on_every_pair)
            fixed_by = fixed and _cause(last, fixed, on_every_pair)
            unknown = ", ".join(pair for pair in pairs[pairs.index(first) : pairs.index(last)] if pair not in bad)
            rows.append([*series, first, broken_by, last, fixed, fixed_by, unknown])
    return _merge_batch_sizes(rows, ["first_bad", "broken_by", "last_bad", "fixed_in", "fixed_by", "no_verdict"])


def blame_total_loss(runs: list[tuple[Trial, Row]]) -> None:
    """Where a release restores no batched history at all, lost messages at a batch size above 1 are that bug's.

    They are then no symptom of any other, so a row keeps `symptom` only for another kind of difference.
    """
    where = itemgetter("agentcore", "strands", "manager")
    hit = {where(row) for _, row in runs if row["scenario"] == "batched-history" and row["symptom"]}
    for trial, row in runs:
        if row["symptom"] and where(row) in hit and row["batch_size"] > 1 and row["scenario"] != "batched-history":
            row["symptom"] = any(kind in trial.symptom for kind in row["kinds"].split() if kind != Kind.LOST)


def own_verdicts(results: pd.DataFrame) -> pd.Series[str]:
    """The rows' verdicts, with `fail` only where the bug's own symptom shows."""
    return results["verdict"].mask((results["verdict"] == "fail") & ~results["symptom"], OTHERWISE)


def without_chance(results: pd.DataFrame) -> pd.DataFrame:
    lucky = [(bug.name, name) for bug in BUGS.values() for name, case in bug.cases.items() if case.by_chance]
    return results[~pd.MultiIndex.from_frame(results[SYMPTOM]).isin(lucky)]


def _cause(before: str, after: str, verdicts: Verdicts) -> str:
    """The package whose release changes the verdict while the other package is held still."""
    new = verdicts[after]
    new_agentcore_only, new_strands_only = (verdicts.get(pair, NOT_RUN) for pair in crossed(before, after))
    if new_agentcore_only == new_strands_only and new_strands_only in DECIDED:
        return "either alone" if new_strands_only == new else "both together"
    if new_agentcore_only in DECIDED:
        return AGENTCORE if new_agentcore_only == new else STRANDS
    if new_strands_only in DECIDED:
        return STRANDS if new_strands_only == new else AGENTCORE
    return "unknown" if {new_agentcore_only, new_strands_only} & {NOT_RUN, "error"} else "inseparable"


def _verdicts(results: pd.DataFrame, manager: str, by: list[str]) -> pd.DataFrame:
    rows = results[results["manager"] == manager]
    rows = rows.assign(sdk=pair_of(rows), verdict=own_verdicts(rows))
    worst = rows.groupby([*by, "sdk"])["verdict"].agg(lambda verdicts: min(verdicts, key=PRECEDENCE.index))
    symptoms = pd.MultiIndex.from_frame(rows[by].drop_duplicates())
    return worst.unstack().reindex(index=symptoms, columns=oldest_first(rows["sdk"])).fillna(NOT_RUN)


def _lines(results: pd.DataFrame, manager: str) -> Iterator[tuple[Any, Verdicts, Verdicts]]:
    """For each symptom and batch size, the verdicts along the line of releases, and those with the crossed pairs."""
    is_owed = ~results["class"].isin([CaseClass.LIMIT, CaseClass.PROMISE])
    results = without_chance(results[is_owed] if is_owed.any() else results)
    line, every = (
        _verdicts(rows, manager, SERIES).to_dict("index") for rows in (results[~results["crossed"]], results)
    )
    for series, verdicts in line.items():
        yield series, verdicts, every[series]


def _merge_batch_sizes(rows: list[list[Any]], columns: list[str]) -> pd.DataFrame:
    """Rows that differ only in their batch size become one."""
    sizes = defaultdict(list)
    for scenario, case, size, *rest in rows:
        key = (scenario, case, *rest)
        sizes[key].append(str(size))
    merged = [[scenario, case, ", ".join(at), *rest] for (scenario, case, *rest), at in sizes.items()]
    return pd.DataFrame(merged, columns=[*SYMPTOM, "batch_sizes", *columns])
