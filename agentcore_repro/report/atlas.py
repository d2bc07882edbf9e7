"""The atlas: each symptom along the line of releases."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..scenarios.catalog import BY_CHANCE
from ..sweep import affected_ranges, boundaries
from ..sweep.history import SERIES, SYMPTOM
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
    lines += [words.score(manager, own) for manager, own in rows.by_manager(_line(results)) if manager != "upstream"]
    return words.findings(lines, _line(results), example(results))


def _history(results: pd.DataFrame, upstream: pd.DataFrame) -> list[str]:
    failed, newest = rows.failed(upstream), rows.pairs(rows.decided(upstream))[-1]
    ever, still = (len(some.drop_duplicates(SYMPTOM)) for some in (failed, rows.where(failed, pair=newest)))
    lines = [
        f"**{code('upstream')} shows {words.count(ever, 'symptom')} over "
        f"{words.count(len(rows.pairs(upstream)), 'SDK pair')}, and {still} of them on the newest, {newest}.**"
        + words.reported(upstream)
    ]
    stretches = affected_ranges(results)
    stretches = stretches.assign(batch_size=stretches["batch_sizes"].str.split(", ")).explode("batch_size")
    if len(back := stretches[stretches.duplicated(SERIES)].drop_duplicates(SYMPTOM)):
        names = words.listing(map(code, back["scenario"].unique()))
        lines.append(f"{words.count(len(back), 'symptom')} went and came back, in {names}.")
    if len(causes := boundaries(results)["cause"].value_counts()):
        blame = words.listing(f"{cause} ({number})" for cause, number in causes.items())
        lines.append(f"A symptom appears or disappears {words.count(causes.sum(), 'time')}. The cause: {blame}.")
    return lines


def picture(results: pd.DataFrame) -> Plot:
    line = _line(results)
    return plots.grid(line, line["scenario"] + ": " + line["case"], "Symptom")


def ranges(results: pd.DataFrame) -> Table:
    """A scenario's cases share a line where they share a history."""
    table = affected_ranges(results)
    if table.empty:
        return Table(table, words.NO_FAILURE)
    table = _merged(table).replace({"broken_by": {"": "no earlier pass"}, "fixed_in": {"": "✗ not fixed"}})
    table = table.drop(columns=["no_verdict", *([] if table["fixed_by"].any() else ["fixed_by"])])  # in the picture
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
    return results[~results["crossed"] & ~results["case"].isin(BY_CHANCE)]
