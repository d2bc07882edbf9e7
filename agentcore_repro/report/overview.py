"""The overview: every kind of fault, on every pair, for every manager."""

import pandas as pd

from ..scenarios.catalog import SCENARIOS
from . import plots, rows, tables, words
from .blocks import Findings, Plot, Table, code


def example(results: pd.DataFrame) -> rows.Row | None:
    return rows.example(results, case="fixed-lag", gap_seconds=150, batch_size=1)


def findings(results: pd.DataFrame) -> Findings:
    lines = [line for manager, own in rows.by_manager(results) for line in _fate(manager, own)]
    return words.findings(lines, results, example(results))


def _fate(manager: str, own: pd.DataFrame) -> list[str]:
    failed = rows.failed(own)
    if failed.empty:
        return [words.score(manager, own)]
    newest = rows.pairs(rows.decided(own))[-1]
    kinds, there = rows.decided(own)["scenario"].nunique(), rows.where(failed, pair=newest)["scenario"].nunique()
    line = (
        f"**{code(manager)} shows {failed['scenario'].nunique()} of the {words.count(kinds, 'kind')} of fault tried**"
    )
    line += f", {there} of them on the newest pair, {newest}." if len(rows.pairs(own)) > 1 else f" on {newest}."
    return [line + words.reported(own)]


def verdicts(results: pd.DataFrame) -> Plot:
    return plots.grid(results, results["scenario"], "Kind of fault")


def kinds(results: pd.DataFrame) -> Table:
    lines = []
    for name, some in results.groupby("scenario", sort=False):
        row = rows.example(some)
        lines.append(
            {"Kind": name, "What goes wrong": SCENARIOS[str(name)].title}
            | {manager: tables.tally(own) for manager, own in rows.by_manager(some)}
            | {"A difference from the twin": words.first_difference(row) if row else ""}
        )
    return Table(pd.DataFrame(lines), "Runs by kind of fault. The difference is from the newest pair that fails.")
