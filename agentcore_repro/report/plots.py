"""The plots that several reports share. Shape or hatching always says what colour says."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..scenarios.rows import Row
from ..sweep.history import OTHERWISE, PRECEDENCE, own_verdicts
from ..sweep.pairs import pair_of
from . import rows, words
from .blocks import Plot

RED, BLUE, GREY = "#c24e00", "#0067a5", "#6b737b"
WIDTH = 9.5  # inches, to fill the page
# A verdict's marker, its colour and its cell's.
VERDICTS = {
    "all runs fail": ("X", "#7a2600", "#f2a474"),
    "some runs fail": ("x", RED, "#fde3d3"),
    OTHERWISE: ("+", RED, "#ffffff"),
    "pass": (".", BLUE, "#e2eff8"),
    "unsupported": ("_", GREY, "#ffffff"),
    "incompatible": ("|", GREY, "#e8eaec"),
    "error": ("*", "#000000", "#ffe680"),
}
_STYLES = {"upstream": (RED, "X", "-"), "fixed": (BLUE, "o", "--")}
_OTHER_STYLES = [("#00785a", "s", ":"), ("#9a4f86", "^", "-."), (GREY, "D", "-")]


def figure(height: float, nrows: int = 1, ncols: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure as wide as the page, and its axes as a two-dimensional array."""
    made = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = made.subplots(nrows, ncols, squeeze=False, **options)
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=9)
    return made, axes


def styles(managers: "pd.Series[str]") -> dict[str, dict[str, Any]]:
    """Each manager's line."""
    others = cycle(_OTHER_STYLES)
    return {
        name: dict(zip(("color", "marker", "linestyle"), _STYLES.get(name) or next(others), strict=True))
        for name in managers.unique()
    }


def legend(made: Figure) -> None:
    """One legend above all the axes."""
    entries = {
        label: handle for each in made.axes for handle, label in zip(*each.get_legend_handles_labels(), strict=True)
    }
    if entries:
        made.legend(entries.values(), entries, loc="outside upper center", ncols=len(entries), frameon=False)


def grid(results: pd.DataFrame, labels: "pd.Series[str]", ylabel: str) -> Plot:
    """Verdicts with a line for each of the rows' labels, a column for each pair, and a panel for each manager."""
    results = counted if len(counted := rows.counted(results)) else results
    results = results.assign(verdict=own_verdicts(results))
    index, panels = labels[results.index].unique(), {}
    for manager, own in rows.by_manager(results):
        cells = own.groupby([labels[own.index], pair_of(own)])["verdict"].agg(_overall)
        panels[manager] = cells.unstack().reindex(index=index, columns=rows.pairs(own))
    widths = [len(panel.columns) for panel in panels.values()]
    is_dense = max(len(index), sum(widths)) > 30
    height = 1.9 + len(index) * (0.16 if is_dense else 0.22)
    made, [axes] = figure(height, 1, len(panels), sharey=True, width_ratios=widths)
    made.set_figwidth(max(WIDTH, 3 + 0.15 * sum(widths)))
    for each, (title, panel) in zip(axes, panels.items(), strict=True):
        _draw_verdicts(each, panel.to_numpy(), 22 if is_dense else 45)
        each.set_title(title, fontsize=11)
        each.set_xticks(range(len(panel.columns)), panel.columns, rotation=90)
        each.tick_params(length=0, labelsize=8 if is_dense else 9)
    axes[0].set_yticks(range(len(index)), index)
    axes[0].set_ylabel(ylabel)
    made.supxlabel(words.SETTINGS["pair"], fontsize=10)
    legend(made)
    return Plot(made, f"Verdicts by release, oldest first. A cell holds all the runs of its line. {words.COUNTED}")


def _overall(verdicts: "pd.Series[str]") -> str:
    worst = min(verdicts, key=PRECEDENCE.index)
    return worst if worst != "fail" else "all runs fail" if set(verdicts) == {"fail"} else "some runs fail"


def _draw_verdicts(axes: Axes, cells: np.ndarray, size: int) -> None:
    colours = np.ones((*cells.shape, 4))
    for verdict, (marker, ink, ground) in VERDICTS.items():
        colours[cells == verdict] = to_rgba(ground)
        if (cells == verdict).any():
            y, x = np.nonzero(cells == verdict)
            axes.scatter(
                x, y, size * (0.6 if marker == "x" else 1), ink, marker=marker, lw=int(marker != "X"), label=verdict
            )
    axes.imshow(colours, aspect="auto", interpolation="nearest")
    axes.hlines(np.arange(cells.shape[0]) - 0.5, -0.5, cells.shape[1] - 0.5, "white", linewidth=1.2)
    axes.vlines(np.arange(cells.shape[1]) - 0.5, -0.5, cells.shape[0] - 0.5, "white", linewidth=1.2)
    axes.spines[:].set_visible(False)


def counts(results: pd.DataFrame, row: Row, vary: tuple[str, ...] = ("pair", "batch_size")) -> Plot:
    """Messages restored, stored and expected: one run, changed in one setting at a time, for each manager."""
    if rows.decided(results).empty:
        return Plot(None, words.NOTHING_RAN)
    lines = {setting: rows.beside(results, row, setting) for setting in vary}
    lines = {setting: some.assign(pair=pair_of(some)) for setting, some in lines.items()}
    managers = styles(results["manager"])
    widths = [some[setting].nunique() + 1 for setting, some in lines.items()]
    made, axes = figure(
        1.7 + 1.2 * len(managers), len(managers), len(vary), sharex="col", sharey=True, width_ratios=widths
    )
    for column, (setting, some) in zip(axes.T, lines.items(), strict=True):
        values: list[Any] = rows.pairs(some) if setting == "pair" else sorted(set(some[setting]))
        for each, manager in zip(column, managers, strict=True):
            _draw_counts(each, rows.where(some, manager=manager).set_index(setting).reindex(values))
        labels = [words.duration(value) if setting == "gap_seconds" else value for value in values]
        column[-1].set_xticks(
            range(len(values)),
            labels,
            rotation=0 if setting == "batch_size" else 45,
            ha="center" if setting == "batch_size" else "right",
        )
        column[-1].set_xlabel(words.SETTINGS[setting])
    for each, manager in zip(axes[:, 0], managers, strict=True):
        each.set_ylabel(f"{manager}\nmessages")
    legend(made)
    gap = f", gap {words.duration(row['gap_seconds'])}" if "gap_seconds" in vary else ""
    base = f"{pair_of(row)}{gap}, batch size {row['batch_size']}"
    when = "at the first restore that differs from the twin, or else at the last"
    return Plot(made, f"Messages in the case {row['case']}, {when}. Each panel changes one setting of {base}.")


def _draw_counts(axes: Axes, runs: pd.DataFrame) -> None:
    x = np.arange(len(runs))
    unfiltered, restored, expected = (runs[name].astype(float) for name in ("unfiltered", "restored", "expected"))
    axes.bar(x - 0.19, unfiltered, 0.36, color="white", edgecolor=GREY, hatch="////", label="stored (unfiltered read)")
    axes.bar(x + 0.19, restored, 0.36, color=BLUE, label="restored")
    axes.hlines(expected, x - 0.45, x + 0.45, "black", linewidth=1.5, label="expected")
    for at, got, wanted, verdict in zip(x.tolist(), restored, expected, runs["verdict"], strict=True):
        if np.isnan(got):
            axes.text(at, 0, f" {verdict}", rotation=90, ha="center", va="bottom", fontsize=8, color=GREY)
        elif got != wanted:
            axes.text(at + 0.22, got, f"{got:g}", ha="center", va="bottom", color=RED, weight="bold")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.margins(y=0.25)
