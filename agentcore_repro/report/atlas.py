"""The atlas: each symptom along the line of releases."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from ..scenarios.bugs import CaseClass
from ..scenarios.trials import Choices
from ..sweep import affected_ranges, boundaries
from ..sweep.history import SERIES, SYMPTOM, without_chance
from ..sweep.pairs import pair_of
from . import handover, plots, rows, words
from .blocks import Findings, Plot, Table, code
from .findings import findings_of


def sweep(scenarios: Choices, sdks: Iterable[str], managers: Iterable[str], *settings: Any) -> pd.DataFrame:
    """The defects: upstream on every pair and on the crossed ones, and the other managers on the newest."""
    history = handover.sweep(scenarios, sdks, ["upstream"], *settings, classes=[CaseClass.DEFECT], cross=True)
    others = [name for name in managers if name != "upstream"]
    if not others:
        return history
    newest = rows.pairs(rows.decided(line(history)))[-1:] or pair_of(history)[-1:]
    return rows.joined(history, handover.sweep(scenarios, newest, others, *settings, classes=[CaseClass.DEFECT]))


def findings(results: pd.DataFrame, scenarios: Choices = None) -> Findings:
    has_history = len(rows.affected(rows.where(line(results), manager="upstream")))
    return findings_of(line(results), scenarios, notes=_history(results) if has_history else [])


def _history(results: pd.DataFrame) -> list[str]:
    lines = []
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
    some = line(results)
    return plots.grid(some, some["scenario"] + ": " + some["case"], "Symptom")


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


def line(results: pd.DataFrame) -> pd.DataFrame:
    """The runs that date a fault."""
    return without_chance(results[~results["crossed"]])
