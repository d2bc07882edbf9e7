"""Sentences about a sweep's rows. Each is true of whatever was run."""

import re
from collections.abc import Iterable
from html import escape
from itertools import groupby

import pandas as pd

from ..scenarios.bugs import Bug
from ..scenarios.rows import Row, case_label
from ..sweep.pairs import pair_of
from . import rows
from .blocks import code

SECURITY = (
    "The redaction scenario looks for a leak. A leak goes to AWS's security contact (aws-security@amazon.com) "
    "before any public issue: until then, post nothing that shows one."
)
SETTINGS = {"pair": "bedrock-agentcore / Strands", "gap_seconds": "Gap", "batch_size": "Batch size"}
TWIN = "a restored agent equals its twin: the same agent, never restarted."
SIMULATED = "The SDKs are real, the service is a fake, and any fault of it is injected. Nothing was run against AWS."
CLASSES = "A control is what upstream gets right, a limit what it documents, and a promise is a stricter one of ours."
COUNTED = "Upstream's documented limits and our stricter promises count only for the fixed manager."
NO_FAILURE = "No run failed, so there is none to show."
NOTHING_RAN = "No run reached a verdict, so there is nothing to show."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def plain(text: str) -> str:
    """Anyone's words in Markdown, where they stay text."""
    return re.sub(r"([\\`*_\[\]#|~$])", r"\\\1", escape(" ".join(text.split()), quote=False))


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
    """The pairs on which upstream shows a defect's own symptom. Empty if it was not run."""
    upstream = rows.where(results, manager="upstream")
    if rows.decided(upstream).empty:
        return ""
    shown = rows.affected(upstream)
    return f"bedrock-agentcore/strands-agents {reach(shown, upstream)}." if len(shown) else "none of the pairs tried."


def case_in(row: Row) -> str:
    return f"{row['scenario']} ({case_label(row)})"


def run_of(row: Row) -> str:
    return f"{row['manager']} on {pair_of(row)}, {case_in(row)}"


def first_difference(row: Row) -> str:
    """Without the step at which it showed."""
    first = row["detail"].split("; ")[0]
    return first.partition(": ")[2] if row["verdict"] == "fail" else first


def actual(row: Row | None) -> str:
    return (
        f"{code(first_difference(row))}, from {code(row['manager'])} on {pair_of(row)}, in {code(case_in(row))}."
        if row
        else ""
    )


def security(bugs: Iterable[Bug]) -> str:
    return SECURITY if any(bug.is_leak for bug in bugs) else ""
