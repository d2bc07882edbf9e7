"""The verify report: what a candidate fixes, leaves and breaks."""

from typing import Any

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ..scenarios.managers import MANAGERS, names_a_class
from ..scenarios.rows import Row
from ..sweep import verification
from ..sweep.changes import NOT_RUN, SKIPPED
from ..sweep.verification import Verification
from . import handover, plots, rows, words
from .blocks import Findings, Plot, Table, code

# The worst first, each with its colour and hatching.
CHANGES = {
    "breaks": (plots.RED, "xxxx"),
    "fails": ("#f0a578", "\\\\\\\\"),
    "leaves": ("#f0a578", "////"),
    NOT_RUN: ("#ffe680", "++"),
    "fixes": (plots.BLUE, ""),
    "passes": ("#b9d8ec", "oo"),
    "keeps": ("#b9d8ec", ".."),
    SKIPPED: ("white", ""),
}
_WORDING = {NOT_RUN: "Cannot run", SKIPPED: "Lacks the feature for", "keeps": "Still passes", "leaves": "Still fails"}


def verify(target: str, scenarios: list[str], against: str, **options: Any) -> Verification:
    """Empty text is no choice, as in a parameters cell."""
    journal = handover.journal()
    return verification.verify(target or None, scenarios, against=against or None, journal=journal, **options)


def example(result: Verification) -> Row | None:
    failures = rows.failed(result.table[list(map(result.is_failure, result.rows))])
    broken = rows.where(failures, change="breaks")
    return rows.typical(broken if len(broken) else failures) if len(failures) else None


def reproducible(result: Verification, target: str) -> Row | None:
    """The failure for `repro.py`. A script pins releases, so it cannot stand for a checkout, a wheel or a git URL."""
    is_pinned = target in ("", *MANAGERS) or names_a_class(target) or result.candidate.startswith("the released SDK")
    return example(result) if is_pinned else None


def findings(result: Verification, scenarios: list[str] | None = None) -> Findings:
    table = result.table
    verdict = ["passes", "fails", "could not be judged"][result.exit_code]
    against = f", compared with {code(result.baseline)}" if result.baseline else ""
    lines = [f"**The candidate {verdict}.** It is {code(result.candidate)}{against}."]
    for change in CHANGES:
        if len(some := rows.where(table, change=change)):
            names = "" if change in ("keeps", "passes") else f": {words.listing(map(code, some['scenario'].unique()))}"
            lines.append(
                f"{_WORDING.get(change, change.capitalize())} {len(some)} of {words.count(len(table), 'case')}{names}."
            )
    if result.spared:
        lines.append(f"Of the failures, {result.spared} are upstream's limits or our promises, and do not count.")
    if changed := [f"{name} {old:,} to {new:,}" for name, (old, new) in result.requests.items() if old != new]:
        lines.append(f"Requests change over the cases that both ran: {words.listing(changed)}.")
    failed, row = rows.failed(table), example(result)
    actual = f"{code(words.first_difference(row))}, in {code(words.case_in(row))}." if row else ""
    affected = f"the candidate, on {words.span(failed, table)}." if row else ""
    warning = words.security(rows.bugs(table, scenarios).values())
    return Findings([*lines, words.SIMULATED], affected, words.TWIN, actual, warning)


def changes(result: Verification) -> Plot:
    table = result.table
    tally = pd.crosstab(table["scenario"], table["change"]).reindex(table["scenario"].unique())
    made, [[axes]] = plots.figure(1.5 + 0.26 * len(tally))
    left = pd.Series(0, tally.index)
    for change, (colour, hatch) in CHANGES.items():
        if change in tally:
            axes.barh(
                tally.index, tally[change], 0.7, left, color=colour, hatch=hatch, edgecolor="#333", lw=0.5, label=change
            )
            left += tally[change]
    axes.set(xlabel="Cases", ylim=(len(tally) - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    plots.legend(made)
    return Plot(made, "What the candidate does to each case of each scenario.")


def differences(result: Verification, *wanted: str, of: str = "") -> Table:
    """The cases with these changes, and their differences from the twin: the candidate's, or `baseline_`'s."""
    lines = []
    for change in wanted:
        alike = rows.where(result.table, change=change).groupby(["scenario", "case", f"{of}detail"], sort=False)
        for (*_, detail), some in alike:
            more = f" and {len(some) - 1} more" if len(some) > 1 else ""
            case = words.case_in(some.to_dict("records")[0]) + more
            mark = change if of else f"✗ {change}"
            lines.append({"Change": mark, "Case": case, "Class": some["class"].iloc[0], "Difference": detail})
    whose = "The baseline's" if of else "The candidate's"
    return Table(pd.DataFrame(lines), f"{whose} differences from the twin. {words.TRACE}" if lines else "None.")
