"""The verify report: what a candidate fixes, leaves and breaks."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from ..scenarios.managers import MANAGERS
from ..sweep import verification
from ..sweep.jobs import names_a_class
from ..sweep.verification import NOT_RUN, SKIPPED, Verification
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


def verify(target: str, scenarios: list[str], against: str, seed: int) -> Verification:
    """Empty text is no choice, as in a parameters cell."""
    return verification.verify(
        target or None, scenarios, against=against or None, seed=seed, journal=handover.journal()
    )


def example(result: Verification) -> rows.Row | None:
    return rows.example(result.table, change="breaks")


def reproducible(result: Verification, target: str) -> rows.Row | None:
    """The failure for `repro.py`. A script pins releases, so it cannot stand for a checkout, a wheel or a git URL."""
    is_pinned = target in ("", *MANAGERS) or names_a_class(target) or result.candidate.startswith("the released SDK")
    return example(result) if is_pinned else None


def findings(result: Verification) -> Findings:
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
    failed, row = rows.failed(table), example(result)
    actual = f"{code(words.first_difference(row))}, in {code(words.case_in(row))}." if row else ""
    affected = f"the candidate, on {words.span(failed, table)}." if row else ""
    return Findings([*lines, words.SIMULATED], affected, words.TWIN, actual, words.security(table))


def changes(result: Verification) -> Plot:
    table = result.table
    tally = pd.crosstab(table["scenario"], table["change"]).reindex(table["scenario"].unique())
    made, [[axes]] = plots.figure(1.3 + 0.26 * len(tally))
    left = pd.Series(0, tally.index)
    for change, (colour, hatch) in CHANGES.items():
        if change in tally:
            axes.barh(
                tally.index, tally[change], 0.7, left, color=colour, hatch=hatch, edgecolor="#333", lw=0.5, label=change
            )
            left += tally[change]
    axes.set(xlabel="Cases", ylabel="Scenario", ylim=(len(tally) - 0.4, -0.6))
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
            lines.append({"Change": change if of else f"✗ {change}", "Case": case, "Difference": detail})
    whose = "The baseline's" if of else "The candidate's"
    return Table(pd.DataFrame(lines), f"{whose} differences from the twin." if lines else "None.")
