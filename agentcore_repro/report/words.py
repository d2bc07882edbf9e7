"""Sentences about a sweep's rows. Each is true of whatever was run."""

from collections.abc import Iterable
from itertools import groupby

import pandas as pd

from ..scenarios.catalog import REPORTED, SCENARIOS
from ..sweep.jobs import case_label
from . import rows
from .blocks import Findings, code

SECURITY = (
    "The redaction scenario looks for a leak. A leak goes to AWS's security contact (aws-security@amazon.com) "
    "before any public issue: until then, post nothing that shows one."
)
SETTINGS = {"pair": "bedrock-agentcore / Strands", "gap_seconds": "Gap", "batch_size": "Batch size"}
TWIN = "a restored agent equals its twin: the same agent, never restarted."
SIMULATED = "The SDKs are real, the service is a fake, and any fault of it is injected. Nothing was run against AWS."
NO_FAILURE = "No run failed, so there is none to show."
NOTHING_RAN = "No run reached a verdict, so there is nothing to show."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object]) -> str:
    *others, last = [*map(str, items)] or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def duration(seconds: float) -> str:
    unit, size = next(
        (u, s) for u, s in (("h", 3600), ("min", 60), ("s", 1)) if s == 1 or (seconds >= s and not seconds % s)
    )
    return f"{seconds / size:g}\xa0{unit}"


def span(some: pd.DataFrame, results: pd.DataFrame) -> str:
    """The pairs of `some` rows. A range holds every pair of `results` that lies between its ends, and no other."""
    chosen, tried = set(rows.pairs(some)), rows.pairs(results)
    stretches = [list(stretch) for is_chosen, stretch in groupby(tried, chosen.__contains__) if is_chosen]
    return listing(part for s in stretches for part in ([f"{s[0]} to {s[-1]}"] if len(s) > 2 else s))


def reach(some: pd.DataFrame, results: pd.DataFrame) -> str:
    """As `span`, and how many of the pairs that is."""
    number, total = len(rows.pairs(some)), len(rows.pairs(results))
    share = f"{number} of the {total}" if number < total else "both" if total == 2 else f"all {total}"
    return span(some, results) + (f" ({share} pairs tried)" if total > 1 else "")


def score(manager: str, own: pd.DataFrame) -> str:
    """How one manager fared."""
    ran, failed = rows.decided(own), rows.failed(own)
    if ran.empty:
        return f"{code(manager)} could run no case."
    if failed.empty:
        return f"**{code(manager)} passes {len(ran):,} of {count(len(ran), 'run')}**, on {reach(ran, own)}."
    return f"{code(manager)} fails {len(failed):,} of {count(len(ran), 'run')}, on {reach(failed, own)}."


def reported(own: pd.DataFrame) -> str:
    """A nested list of where one manager has the three reported bugs: the symptom itself, then any other failure."""
    text = ""
    for name, pick in zip(REPORTED, (rows.lost, rows.batching, rows.unstored), strict=True):
        runs = rows.where(own, scenario=name)
        shown, failed = pick(runs), rows.failed(runs)
        others = failed[~rows.pair_of(failed).isin(rows.pairs(shown))]
        if len(failed):
            text += (
                f"\n    - {SCENARIOS[name].title} ({code(name)}): on {span(shown, own) if len(shown) else 'no pair'}."
            )
            text += f" The scenario fails in other ways on {span(others, own)}." if len(others) else ""
    return text


def not_run(results: pd.DataFrame) -> list[str]:
    """A line on the rows that have no verdict, if there are any."""
    reasons = {"incompatible": "do not install or import", "unsupported": "need a feature that the release lacks"}
    parts = [
        f"{len(some):,} {reason} ({span(some, results)})"
        for verdict, reason in (reasons | {"error": "broke the harness"}).items()
        if len(some := rows.where(results, verdict=verdict))
    ]
    return [f"Runs with no verdict: {'; '.join(parts)}."] if parts else []


def affected(results: pd.DataFrame) -> str:
    """The pairs on which upstream fails. Empty if it was not run."""
    upstream = rows.where(results, manager="upstream")
    if rows.decided(upstream).empty:
        return ""
    failed = rows.failed(upstream)
    return f"bedrock-agentcore/strands-agents {reach(failed, upstream)}." if len(failed) else "none of the pairs tried."


def case_in(row: rows.Row) -> str:
    return f"{row['scenario']} ({case_label(row)})"


def run_of(row: rows.Row) -> str:
    return f"{row['manager']} on {rows.pair_in(row)}, {case_in(row)}"


def first_difference(row: rows.Row) -> str:
    """Without the step at which it showed."""
    first = row["detail"].split("; ")[0]
    return first.partition(": ")[2] if row["verdict"] == "fail" else first


def actual(row: rows.Row | None) -> str:
    return (
        f"{code(first_difference(row))}, from {code(row['manager'])} on {rows.pair_in(row)}, in {case_in(row)}."
        if row
        else ""
    )


def findings(lines: list[str], results: pd.DataFrame, example: rows.Row | None, expected: str = TWIN) -> Findings:
    """A report's own lines, and what every report on a sweep says after them."""
    return Findings(
        [*lines, *not_run(results), SIMULATED], affected(results), expected, actual(example), security(results)
    )


def security(results: pd.DataFrame) -> str:
    return SECURITY if any(SCENARIOS[name].is_leak for name in set(results["scenario"])) else ""
