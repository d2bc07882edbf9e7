"""The live report: what a real memory does, beside what the fake assumes."""

import logging
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from ..errors import UsageError
from ..fake import FakeMemory, Misses
from ..fake.loopback import on_loopback
from ..live import Plan, Results
from ..live.probe import READS
from ..scenarios.catalog import BUGS
from ..scenarios.rows import Row
from ..sweep.results import to_frame
from . import plots, rows, tables, words
from .blocks import Findings, Plot, Table, code

PRACTICE_MISSES, PRACTICE_GAPS, PRACTICE_RATE = Misses(0.25, on="agent"), [0, 1, 3], 200
PRACTICE = (
    "No `memory_id` was given, so nothing here is AWS's. This run was against the fake on loopback, where "
    f"{PRACTICE_MISSES.rate:.0%} of the reads that filter for an agent were made to miss."
)
_STYLES = dict(zip(READS, [(plots.RED, "X"), ("#9a4f86", "s"), (plots.BLUE, "o")], strict=True))


@dataclass
class Run:
    plan: Plan
    results: Results
    is_practice: bool

    @property
    def frame(self) -> pd.DataFrame:
        return to_frame(self.results.rows)


def run(memory_id: str, region: str, gaps: list[Any], rate: float, **options: Any) -> Run:
    """On the memory, or without one on a loopback fake with injected misses and short gaps."""
    if region and not memory_id:
        raise UsageError("region is set but memory_id is not")
    try:
        gaps = [float(gap) for gap in gaps]  # an empty default gives `-p` no type to read them as
    except ValueError:
        raise UsageError(f"the parameter gaps takes numbers, not {gaps!r}") from None
    logging.getLogger("bedrock_agentcore").addHandler(logging.NullHandler())  # the rows say what went wrong
    with nullcontext() if memory_id else on_loopback(FakeMemory(PRACTICE_MISSES)) as fake:
        if fake:
            plan = Plan(fake.memory_id, gaps=gaps or PRACTICE_GAPS, rate=PRACTICE_RATE, **options)
        else:
            plan = Plan(memory_id, region or None, gaps=gaps, rate=rate, **options)
        print(f"{PRACTICE}\n{plan}" if fake else plan, file=sys.stderr, flush=True)
        results = plan.run()
    results.check()
    return Run(plan, results, is_practice=not memory_id)


def findings(run: Run) -> Findings:
    results, lines = run.results, []
    for name, is_filtered in (("Filtered", True), ("Unfiltered", False)):
        if some := [row for row in results.miss_rates if (row["read"] != "unfiltered") == is_filtered and row["reads"]]:
            misses, reads = (sum(row[column] for row in some) for column in ("misses", "reads"))
            worst = max(some, key=lambda row: (row["rate"], row["high"]))
            lines.append(
                f"**{name} reads missed a stored event {misses:,} times in {reads:,}.** "
                + (
                    f"The most was {worst['misses']} of {worst['reads']}, by the {worst['read']} read after "
                    f"{words.duration(worst['gap_seconds'])} (95% interval {_interval(worst)})."
                    if misses
                    else f"At any one gap, that leaves a rate of up to {worst['high']:.0%} possible (95% interval)."
                )
            )
    lines += [words.score(manager, own) for manager, own in rows.by_manager(rows.counted(run.frame))]
    others = [row for row in results.behaviours if row["verdict"] != "agrees"]
    total = len(results.behaviours)
    line = f"The service agrees with the fake on {total - len(others)} of {total} behaviours."
    lines.append(line + "".join(f"\n    - {row['verdict'].capitalize()}: {code(row['behaviour'])}" for row in others))
    where = "on loopback" if run.is_practice else f"in {code(run.plan.region)}"
    lines.append(f"It made {results.requests:,} requests {where}, and then deleted its {results.deleted:,} events.")
    bugs = [BUGS[name] for name in set(run.frame["scenario"]) if name in BUGS]
    warnings = [PRACTICE if run.is_practice else "", words.security(bugs)]
    return Findings([*lines, *words.not_run(run.frame)], warning=" ".join(warnings).strip())


def miss_plot(run: Run) -> Plot:
    if not run.results.miss_rates:
        return Plot(None, "No probe was run.")
    made, [[axes]] = plots.figure(3.2)
    table, gaps = pd.DataFrame(run.results.miss_rates).astype({"rate": float}), run.plan.gaps
    for shift, (read, (colour, marker)) in enumerate(_STYLES.items(), -1):
        some = table[table["read"] == read]
        spread = np.array([some["rate"] - some["low"], some["high"] - some["rate"]]).clip(0)
        at = np.arange(len(gaps)) + 0.12 * shift
        axes.errorbar(at, some["rate"], spread, fmt=marker, color=colour, capsize=3, label=read, clip_on=False)
    axes.set_xticks(range(len(gaps)), map(words.duration, gaps))
    axes.set(xlabel="Gap since the write", ylabel="Reads that missed", xlim=(-0.5, len(gaps) - 0.5), ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if run.is_practice:  # the picture is posted alone too
        axes.set_title("Injected on the fake; not AWS", fontsize=10)
    plots.legend(made)
    return Plot(made, f"Miss rate by gap, over {words.count(run.plan.probes, 'session')}, with 95% Wilson intervals.")


def miss_table(run: Run) -> Table:
    lines = [
        {
            "Gap": words.duration(row["gap_seconds"]),
            "Measured, median": f"{row['measured_seconds']:.1f} s",
            "Read": row["read"],
            "Missed": f"{'✗ ' if row['misses'] else ''}{row['misses']} of {row['reads']}",
            "95% interval": _interval(row),
            "Failed, not counted": row["failed"],
        }
        for row in run.results.miss_rates
    ]
    return Table(pd.DataFrame(lines), "The probe's counts." if lines else "")


def verdicts(run: Run) -> Table:
    lines = [
        {"Scenario": scenario} | {words.manager(manager): tables.tally(own) for manager, own in rows.by_manager(some)}
        for scenario, some in run.frame.groupby("scenario", sort=False)
    ]
    return Table(pd.DataFrame(lines), "Runs by scenario, over all gaps and batch sizes.")


def surprises(run: Run) -> Table:
    lines = [
        {
            "Run": words.run_of(row),
            "On the fake": row["on_fake"],
            "Here": row["verdict"],
            "Why": words.first_difference(row),
        }
        for row in run.results.rows
        if row["verdict"] != row["on_fake"]
    ]
    return Table(pd.DataFrame(lines), f"{words.count(len(lines), 'run')} ended otherwise than on a fake with no fault.")


def behaviours(run: Run) -> Table:
    marks = {"agrees": "✓ agrees", "disagrees": "✗ disagrees", "inconclusive": "inconclusive"}
    lines = [
        {
            "The fake assumes": row["behaviour"],
            "The service": marks[row["verdict"]],
            "Seen on the fake": row["fake"],
            "Seen on the service": "the same" if row["verdict"] == "agrees" else row["service"],
        }
        for row in run.results.behaviours
    ]
    return Table(
        pd.DataFrame(lines), "The same experiment on both. A bare number such as 400 is the status of a refusal."
    )


def _interval(row: Row) -> str:
    return f"{row['low']:.0%} to {row['high']:.0%}"
