"""The lost-history report: what a restore does when a filtered read misses."""

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from ..errors import UsageError
from ..live.probe import wilson
from ..scenarios.catalog import LAGS, Case
from ..sweep.batches import run_jobs
from ..sweep.jobs import Job, choose_cases
from ..sweep.releases import resolve_one
from ..sweep.results import to_frame
from . import handover, plots, rows, tables, words
from .blocks import Findings, Plot, Table, code

SCENARIO = "lost-history"
REMEDIES = {"remedy-patch": "patch sketch", "remedy-workaround": "workaround"}
CASES = {
    "no-lag": "One turn, and no lag: the control",
    "fixed-lag": "One turn; a marker shows after {seconds:g} s".format(**vars(LAGS["fixed-lag"])),
    "heavy-tail": "One turn; each marker lags log-normally, median {median:g} s".format(**vars(LAGS["heavy-tail"])),
    "intermittent": "One turn; {rate:.0%} of filtered reads miss, at any gap".format(**vars(LAGS["intermittent"])),
    "one-turn": "One turn; the AGENT marker is missed",
    "session-missed": "Three turns with state and a window; the SESSION marker is missed",
    "agent-missed": "The same, but the AGENT marker is missed",
    "newest-missed": "The same, but only the newest marker is missed",
    "interrupt": "A tool waits for approval; the AGENT marker is missed",
}


def example(results: pd.DataFrame) -> rows.Row | None:
    return rows.example(results, case="fixed-lag", gap_seconds=150, batch_size=1)


def draw(results: pd.DataFrame, draws: int) -> pd.DataFrame:
    """The lag models at every gap under this many seeds, on one pair: a single run is one throw of the dice."""
    if draws not in range(1, 10_001):
        raise UsageError(f"draws is a whole number from 1 to 10,000, not {draws!r}")
    first, gaps = int(results["seed"].min()), set(results["gap_seconds"])
    cases = [case for seed in range(int(draws)) for case in choose_cases(SCENARIO, gaps, 1, first + seed)]
    return _run(results, list(results["manager"].unique()), [case for case in cases if case.case in LAGS])


def try_remedies(results: pd.DataFrame) -> pd.DataFrame:
    """The cases that leave nothing to luck, at batch size 1 so that the stale-state bug stays out of it."""
    cases = [case for case in choose_cases(SCENARIO, 150, 1) if case.case not in ("heavy-tail", "intermittent")]
    managers = sorted(
        {*results["manager"], *REMEDIES}, key=lambda name: (name != "upstream", name not in REMEDIES, name)
    )
    return _run(results, managers, cases)


def findings(results: pd.DataFrame, remedied: pd.DataFrame) -> Findings:
    lines = [line for manager, own in rows.by_manager(results) for line in _fate(manager, own)]
    lines.append(
        "**The lag is injected.** This shows what a manager does when a filtered read misses, "
        "not how often AWS misses one: every rate here is the model's."
    )
    left = [
        f"its {name} fails {len(rows.failed(own))} of {len(own)} cases"
        + (f" (restoring no message in {lost})" if (lost := len(rows.lost(own))) else " (though it restores messages)")
        for manager, name in REMEDIES.items()
        if len(own := rows.decided(rows.where(remedied, manager=manager)))
    ]
    if left:
        lines.append(f"Of the upstream report's own remedies, {words.listing(left)}.")
    expected = "a restored agent has all that the session holds: messages, state, window and a pending interrupt."
    return words.findings(lines, results, example(results), expected)


def counts(results: pd.DataFrame) -> Plot:
    return plots.counts(results, _telling(results), ("pair", "gap_seconds", "batch_size"))


def rates(drawn: pd.DataFrame) -> Plot:
    """How often the restore comes back empty, by gap, under each lag model."""
    ran = rows.decided(drawn)
    if ran.empty:
        return Plot(None, words.NOTHING_RAN)
    gaps, styles = sorted(set(ran["gap_seconds"])), plots.styles(ran["manager"])
    made, [axes] = plots.figure(3.2, 1, len(LAGS), sharey=True)
    for each, lag in zip(axes, LAGS, strict=True):
        for place, (manager, own) in enumerate(rows.by_manager(rows.where(ran, case=lag))):
            trials = own["gap_seconds"].value_counts().reindex(gaps).to_numpy()
            lost = rows.lost(own)["gap_seconds"].value_counts().reindex(gaps, fill_value=0).to_numpy()
            x = np.arange(len(gaps)) + 0.16 * (place - (len(styles) - 1) / 2)  # so that no interval hides another
            each.plot(x, lost / trials, label=manager, **styles[manager])
            low, high = zip(*map(wilson, lost.tolist(), trials.tolist()), strict=True)
            each.vlines(x, low, high, styles[manager]["color"], alpha=0.35, linewidth=3)
        each.set_title(lag, fontsize=10)
        each.set_xticks(range(len(gaps)), map(words.duration, gaps), rotation=45, ha="right")
        each.set(xlabel="Gap", ylim=(-0.06, 1.06))
    axes[0].set_ylabel("Restores with no history")
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    plots.legend(made)
    runs = f"{words.count(ran['seed'].nunique(), 'seed')} a point on {rows.pairs(ran)[0]}, at batch size 1"
    return Plot(made, f"Loss under three injected lag models: {runs}, with 95% Wilson intervals. None is AWS's rate.")


def remedies(remedied: pd.DataFrame) -> Table:
    """Each case's first difference from the twin, for each manager."""
    lines = [
        {"Case": case} | {row["manager"]: tables.outcome(row) for row in some.to_dict("records")}
        for case, some in remedied.groupby("case", sort=False)
    ]
    row = rows.typical(remedied)
    where = f"{rows.pair_in(row)}, at batch size 1 and a gap of {words.duration(row['gap_seconds'])}"
    return Table(pd.DataFrame(lines), f"The first difference from the twin, on {where}.")


def _fate(manager: str, own: pd.DataFrame) -> list[str]:
    ran = rows.decided(own)
    lost = rows.lost(ran)
    if lost.empty:
        return [words.score(manager, own)]
    first = [words.first_difference(row) for row in lost.to_dict("records")]
    silently = "" if any(text.startswith("raised") for text in first) else ", and raises no error"
    line = (
        f"**{code(manager)} restores no message although an unfiltered read finds them**{silently}: "
        f"in {len(lost):,} of {words.count(len(ran), 'run')}, on {words.reach(lost, own)}."
    )
    if others := len(rows.failed(own)) - len(lost):
        line += f" It fails {others:,} more in other ways."
    if set(rows.where(ran, case="no-lag")["verdict"]) == {"pass"}:
        line += " With no lag it passes."
    return [line]


def _telling(results: pd.DataFrame) -> rows.Row:
    """The run nearest to what the upstream report describes."""
    return rows.typical(results, case="fixed-lag", manager="upstream", verdict="fail", gap_seconds=150, batch_size=1)


def _run(results: pd.DataFrame, managers: list[str], cases: list[Case]) -> pd.DataFrame:
    """As one batch of jobs: a sweep for each seed would load the SDK again each time."""
    pair = resolve_one(rows.pair_in(_telling(results)))
    jobs = [Job(pair, manager, case) for case in cases for manager in managers]
    return to_frame(run_jobs(jobs, journal=handover.journal()))
