"""Since when, until when, and whose doing: what a sweep's rows say about a line of releases.

A symptom is a scenario's case, at any batch size or gap. Every release is run, since a symptom can come back.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise

import pandas as pd
from packaging.version import Version

from .interpreters import AGENTCORE, STRANDS

SYMPTOM = ["scenario", "case"]
PRECEDENCE = ["fail", "error", "pass", "incompatible", "unsupported"]  # among the rows of one symptom on one pair
DECIDED = ("pass", "fail")
NOT_RUN = "not run"


def symptom_verdicts(results: pd.DataFrame, manager: str = "upstream") -> pd.DataFrame:
    """A verdict for each symptom (rows) on each `agentcore/strands` pair (columns, oldest first).

    The pairs that were run only to cross a boundary are left out.
    """
    return _verdicts(results[~results["crossed"]], manager)


def boundaries(results: pd.DataFrame, manager: str = "upstream") -> pd.DataFrame:
    """Each place where a symptom `appears` or `disappears`, the verdicts on the two crossed pairs, and the cause."""
    on_every_pair = dict(_lines(_verdicts(results, manager)))
    rows = []
    for symptom, line in _lines(symptom_verdicts(results, manager)):
        for before, after in pairwise(pair for pair in line if line[pair] in DECIDED):
            if line[before] != line[after]:
                alone = [on_every_pair[symptom].get(pair, NOT_RUN) for pair in crossed_pairs(before, after)]
                change = "appears" if line[after] == "fail" else "disappears"
                rows.append([*symptom, change, before, after, *alone, _cause(line[after], *alone)])
    columns = [*SYMPTOM, "change", "before", "after", "new_agentcore_only", "new_strands_only", "cause"]
    return pd.DataFrame(rows, columns=columns)


def affected_ranges(results: pd.DataFrame, manager: str = "upstream") -> pd.DataFrame:
    """One row for each stretch of pairs on which a symptom shows.

    `broken_by` is empty where no earlier pair passes, `fixed_in` and `fixed_by` where no later one does.
    A pair that neither passes nor fails ends no stretch; those between its first and last are named in `no_verdict`.
    """
    changes = boundaries(results, manager)
    causes = changes.set_index([*SYMPTOM, "after"])["cause"].to_dict()
    rows = []
    for symptom, line in _lines(symptom_verdicts(results, manager)):
        pairs = list(line)
        decided = [pair for pair in pairs if line[pair] in DECIDED]
        following = dict(pairwise(decided))
        for bad in [list(stretch) for verdict, stretch in groupby(decided, line.get) if verdict == "fail"]:
            first, last, fixed = bad[0], bad[-1], following.get(bad[-1], "")
            unknown = ", ".join(pair for pair in pairs[pairs.index(first) : pairs.index(last)] if pair not in bad)
            broken_by, fixed_by = (causes.get((*symptom, pair), "") for pair in (first, fixed))
            rows.append([*symptom, first, broken_by, last, fixed, fixed_by, unknown])
    columns = [*SYMPTOM, "first_bad", "broken_by", "last_bad", "fixed_in", "fixed_by", "no_verdict"]
    return pd.DataFrame(rows, columns=columns)


def crossed_pairs(before: str, after: str) -> tuple[str, str]:
    """The pair with only bedrock-agentcore moved across a boundary, and the one with only Strands."""
    (old_agentcore, old_strands), (new_agentcore, new_strands) = before.split("/"), after.split("/")
    return f"{new_agentcore}/{old_strands}", f"{old_agentcore}/{new_strands}"


def _cause(new: str, new_agentcore_only: str, new_strands_only: str) -> str:
    """The package whose release changes the verdict while the other package is held still."""
    if new_agentcore_only == new_strands_only and new_strands_only in DECIDED:
        return "either alone" if new_strands_only == new else "both together"
    if new_agentcore_only in DECIDED:
        return AGENTCORE if new_agentcore_only == new else STRANDS
    if new_strands_only in DECIDED:
        return STRANDS if new_strands_only == new else AGENTCORE
    return "unknown" if {new_agentcore_only, new_strands_only} & {NOT_RUN, "error"} else "inseparable"


def _verdicts(results: pd.DataFrame, manager: str) -> pd.DataFrame:
    rows = results[results["manager"] == manager]
    rows = rows.assign(sdk=rows["agentcore"] + "/" + rows["strands"])
    worst = rows.groupby([*SYMPTOM, "sdk"])["verdict"].agg(lambda verdicts: min(verdicts, key=PRECEDENCE.index))
    symptoms = pd.MultiIndex.from_frame(rows[SYMPTOM].drop_duplicates())
    pairs = sorted(set(rows["sdk"]), key=lambda pair: [Version(version) for version in pair.split("/")])
    return worst.unstack().reindex(index=symptoms, columns=pairs).fillna(NOT_RUN)


def _lines(verdicts: pd.DataFrame) -> Iterator[tuple[tuple[str, str], dict[str, str]]]:
    for symptom, line in zip(verdicts.index, verdicts.to_numpy(), strict=True):
        yield symptom, dict(zip(verdicts.columns, line, strict=True))
