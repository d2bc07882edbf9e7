"""The atlas: each symptom along the line of releases."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..scenarios.catalog import REPORTED, SCENARIOS
from ..sweep import affected_ranges, boundaries, symptom_verdicts
from . import handover, plots, rows, words
from .blocks import Findings, Plot, Table, code


def sweep(scenarios: Iterable[str], sdks: Iterable[str], managers: Iterable[str], *settings: Any) -> pd.DataFrame:
    """Upstream on every pair and on the crossed ones, and the other managers on the newest."""
    history = handover.sweep(scenarios, sdks, ["upstream"], *settings, cross=True)
    others = [name for name in managers if name != "upstream"]
    if not others:
        return history
    newest = rows.pair_in(rows.typical(_line(history)))
    return rows.joined(history, handover.sweep(scenarios, [newest], others, *settings))


def example(results: pd.DataFrame) -> rows.Row | None:
    return rows.example(_line(results), case="fixed-lag", gap_seconds=150, batch_size=1)


def findings(results: pd.DataFrame) -> Findings:
    upstream = rows.where(_line(results), manager="upstream")
    lines = _history(results, upstream) if len(rows.failed(upstream)) else [words.score("upstream", upstream)]
    lines += [words.score(manager, own) for manager, own in rows.by_manager(results) if manager != "upstream"]
    lines += [*words.not_run(_line(results)), words.SIMULATED]
    return Findings(
        lines, words.affected(_line(results)), words.TWIN, words.actual(example(results)), words.security(results)
    )


def _history(results: pd.DataFrame, upstream: pd.DataFrame) -> list[str]:
    failed, ranges, newest = rows.failed(upstream), affected_ranges(results), rows.pairs(rows.decided(upstream))[-1]
    stretches = ranges.groupby(["scenario", "case"]).size()
    line = (
        f"**{code('upstream')} has shown {words.count(len(stretches), 'symptom')} over "
        f"{words.count(len(rows.pairs(upstream)), 'SDK pair')}, and {(ranges['last_bad'] == newest).sum()} on the "
        f"newest, {newest}.** Gone and come back at least once: {(stretches > 1).sum()}."
    )
    for name in REPORTED:
        if len(some := rows.where(failed, scenario=name)):
            line += f"\n    - {SCENARIOS[name].title} ({code(name)}): on {words.span(some, upstream)}."
    causes = boundaries(results)["cause"].value_counts()
    blame = words.listing(f"{cause} ({number})" for cause, number in causes.items())
    return [line, *[f"A verdict changes {words.count(causes.sum(), 'time')}. The causes: {blame}."] * bool(len(causes))]


def picture(results: pd.DataFrame) -> Plot:
    panels = {}
    for manager in results["manager"].unique():
        verdicts = symptom_verdicts(results, manager)
        panels[manager] = verdicts.set_axis([f"{scenario}: {case}" for scenario, case in verdicts.index])
    caption = "Each symptom on each release, oldest first. A cell fails if any of its runs does."
    return plots.grid(panels, "Symptom", caption)


def ranges(results: pd.DataFrame) -> Table:
    """A scenario's cases share a line where they share a history."""
    table = affected_ranges(results)
    if table.empty:
        return Table(table, words.NO_FAILURE)
    table = _merged(table).replace({"broken_by": {"": "no earlier pass"}, "fixed_in": {"": "✗ not fixed"}})
    table = table.drop(columns=[name for name in ("fixed_by", "no_verdict") if not table[name].any()])
    return Table(
        _titled(table), "Each stretch of releases on which upstream has a symptom, as bedrock-agentcore/Strands."
    )


def causes(results: pd.DataFrame) -> Table:
    table = boundaries(results)
    if table.empty:
        return Table(table, "No verdict changes between these releases.")
    return Table(
        _titled(_merged(table)), "The evidence: each boundary, and the verdicts on its crossed pairs", folded=True
    )


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    same = [column for column in table if column != "case"]
    return table.groupby(same, sort=False)["case"].agg(", ".join).reset_index()[table.columns]


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=lambda name: name.replace("_", " ").capitalize().replace("strands", "Strands"))


def _line(results: pd.DataFrame) -> pd.DataFrame:
    return results[~results["crossed"]]
