"""Sentences about a sweep's rows. Each is true of whatever was run."""

from collections.abc import Iterable
from itertools import groupby

import pandas as pd

from ..scenarios.bugs import Bug
from ..scenarios.differences import Kind
from ..scenarios.managers import SMALL_FIXES
from ..scenarios.rows import Row, case_label
from ..scenarios.trials import OWN
from ..sweep.interpreters import AGENTCORE
from ..sweep.pairs import pair_of, sides
from . import rows
from .blocks import code

SECURITY = (
    "The redaction scenario looks for a leak. A leak goes to AWS's security contact (aws-security@amazon.com) "
    "before any public issue: until then, post nothing that shows one."
)
TWIN = "a restored agent equals its twin: the same agent, never restarted."
SIMULATED = "The SDKs are real, the service is a fake, and any fault of it is injected. Nothing was run against AWS."
CLASSES = (
    "A defect is what the SDK gets wrong, a control what it gets right, a limit what it documents or fails loudly, "
    "and a promise is a stricter one of FixedSessionManager."
)
TRACE = "In the notebook, trace(row) shows the run behind any row of results."
ABOUT = (
    "From agentcore-repro, a workbook that reproduces faults of the `bedrock-agentcore` SDK's session manager on real "
    "releases, against a fake AgentCore Memory. `FixedSessionManager` is its drop-in replacement for that manager, and "
    "was tuned on these cases. The project is on no package index. In a checkout, `make reproduce` sets it up and "
    "reruns the three reported bugs."
)
NO_FAILURE = "No run failed, so there is none to show."
NOTHING_RAN = "No run reached a verdict, so there is nothing to show."

_MANAGERS = {
    "upstream": "The SDK's manager",
    "fixed": "FixedSessionManager",
    **dict.fromkeys(SMALL_FIXES.values(), "The small fix"),
    "remedy-patch": "The sketched patch",
    "remedy-workaround": "The workaround",
    "remedy-retry": "The retry",
    "remedy-waiting-list": "The proposed design",
}
_KINDS = {
    Kind.LOST: "messages lost",
    Kind.DOUBLED: "messages doubled",
    Kind.UNEXPECTED: "extra messages",
    Kind.ORDER: "wrong order",
    Kind.INVALID: "invalid history",
    Kind.STATE: "wrong state",
    Kind.WINDOW: "wrong window",
    Kind.INTERRUPT: "interrupt lost",
    Kind.RAISED: "raises",
    Kind.LEAK: "removed text stays stored",
    Kind.LATE: "waits for a write, or writes too late",
    Kind.EXTRACTION: "wrong input to long-term memory",
    Kind.RECALL: "context not recalled",
    Kind.ESCAPE: "context escapes its tag",
    Kind.METADATA: "wrong metadata",
    Kind.TIMER: "timer left running",
    Kind.CONTRACT: "not as documented",
    Kind.REPEAT: "context sent twice",
    Kind.PROMPT: "caller's prompt changed",
    Kind.MARKER: "false new session",
    Kind.THREAD: "thread left running",
    Kind.REASONING: "reasoning lost or extracted",
}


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


def manager(name: str) -> str:
    """To a reader who has not seen our names, "`fixed` passes" would say that the SDK is fixed."""
    return _MANAGERS.get(name, name)


def subject(name: str) -> str:
    """A manager at the start of a sentence in Markdown."""
    return _MANAGERS.get(name) or code(name)


def release(pair: str) -> str:
    agentcore, strands = sides(pair)
    return f"{AGENTCORE} {agentcore} with Strands {strands}"


def span(some: pd.DataFrame, results: pd.DataFrame) -> str:
    """The releases of `some` rows. A range holds every pair of `results` that lies between its ends, and no other."""
    chosen, tried = set(rows.pairs(some)), rows.pairs(results)
    stretches = [list(stretch) for is_chosen, stretch in groupby(tried, chosen.__contains__) if is_chosen]
    parts = [part for pairs in stretches for part in ([pairs] if len(pairs) > 2 else [[pair] for pair in pairs])]
    return f"{AGENTCORE} {listing(map(_stretch, parts))}"


def _stretch(pairs: list[str]) -> str:
    ends = zip(sides(pairs[0]), sides(pairs[-1]), strict=True)
    agentcore, strands = (" to ".join(dict.fromkeys(side)) for side in ends)
    return f"{agentcore} with Strands {strands}"


def reach(some: pd.DataFrame, results: pd.DataFrame) -> str:
    """As `span`, and how many of the pairs that is."""
    number, total = len(rows.pairs(some)), len(rows.pairs(results))
    share = f"{number} of the {total}" if number < total else "both" if total == 2 else f"all {total}"
    return span(some, results) + (f" ({share} pairs tried)" if total > 1 else "")


def score(name: str, own: pd.DataFrame) -> str:
    """How one manager fared."""
    ran, failed = rows.decided(own), rows.failed(own)
    if ran.empty:
        return f"{subject(name)} could run no case."
    if failed.empty:
        return f"**{subject(name)} passes {len(ran):,} of {count(len(ran), 'run')}**, on {reach(ran, own)}."
    return f"{subject(name)} fails {len(failed):,} of {count(len(ran), 'run')}, on {reach(failed, own)}."


def not_run(results: pd.DataFrame) -> list[str]:
    """A line on the rows that have no verdict, if there are any."""
    reasons = {
        "incompatible": "where the releases or the manager do not install or import",
        "unsupported": "that need a feature that the release lacks",
        "error": "that broke the harness",
    }
    parts = [
        f"{len(some):,} {reason}, such as {code(some['detail'].iloc[-1])} on {release(pair_of(some).iloc[-1])}"
        for verdict, reason in reasons.items()
        if len(some := rows.where(results, verdict=verdict))
    ]
    return [f"Runs with no verdict: {'; '.join(parts)}."] if parts else []


def affected(results: pd.DataFrame) -> str:
    """The pairs on which upstream shows a defect's own symptom. Empty if it was not run."""
    upstream = rows.where(results, manager="upstream")
    if rows.decided(upstream).empty:
        return ""
    shown = rows.affected(upstream)
    return f"of those tried, {span(shown, upstream)}." if len(shown) else "none of those tried."


def case_in(row: Row) -> str:
    return f"{'the scenario' if row['scenario'] == OWN else row['scenario']} ({case_label(row)})"


def run_of(row: Row) -> str:
    return f"{manager(row['manager'])} on {release(pair_of(row))}, {case_in(row)}"


def first_difference(row: Row) -> str:
    """Without the step at which it showed."""
    first = row["detail"].split("; ")[0]
    return first.partition(": ")[2] if row["verdict"] == "fail" else first


def kinds(runs: pd.DataFrame) -> str:
    """Name the kinds of difference in these runs."""
    found = " ".join(runs["kinds"]).split()
    return ", ".join(phrase for kind, phrase in _KINDS.items() if kind in found)


def outcome(run: Row) -> str:
    """Say in Markdown how one run ended, to follow its subject."""
    if run["verdict"] == "pass":
        return "passes"
    return f"{'fails' if run['verdict'] == 'fail' else 'could not run'}: {code(first_difference(run))}"


def tally(runs: pd.DataFrame) -> str:
    """Say how one manager fared in some cases, to follow its subject."""
    ran, failed = rows.decided(runs), rows.failed(runs)
    if ran.empty:
        return "could not run"
    text = f"passes {len(ran) - len(failed)} of {count(len(ran), 'case')}"
    return f"{text} ({kinds(failed)})" if len(failed) else text


def actual(row: Row | None) -> str:
    return f"{code(first_difference(row))}, from {code(run_of(row))}." if row else ""


def security(bugs: Iterable[Bug]) -> str:
    return SECURITY if any(bug.is_leak for bug in bugs) else ""
