"""Messages restored, stored and expected, by release, batch size, manager and gap: as a plot, a table and words."""

from itertools import groupby
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from ..scenarios.rows import DECIDED, Row
from ..sweep.pairs import pair_of
from . import plots, rows, words
from .blocks import Plot, Table

KEY = (
    "Each cell is one run, counted at the scenario's last restore: messages restored / found by an unfiltered read / "
    "expected. ✗ marks a run in which the agent differs from the same agent never restarted, if only in its state or "
    "one turn later. The gap is the time before a restart."
)
_NO_VERDICT = {"unsupported": "not offered", "incompatible": "cannot load", "error": "error"}
_STORED, _TINT, _INK = "#c3c9cf", "#fde8dc", "#1c2024"
_CELL_WIDTH, _CELL_HEIGHT = 0.74, 0.36  # inches
_LABELS = 1.3  # cells' widths for the release and the batch size


class _Grid:
    """Runs laid out with a line for each release and batch size, and a column for each manager and gap."""

    def __init__(self, results: pd.DataFrame) -> None:
        self.runs: dict[tuple[Any, Any], Row] = {}
        self.has_cases = len(results.drop_duplicates(["scenario", "case", "seed"])) > 1
        self.has_seeds = results["seed"].nunique() > 1
        for number, run in zip(results.index, results.to_dict("records"), strict=True):
            line, column = (self._case(run), pair_of(run), run["batch_size"]), (run["manager"], run["gap_seconds"])
            self.runs[line, column] = run | {"number": number}
        cases, pairs = list(dict.fromkeys(line[0] for line, _ in self.runs)), rows.pairs(results)
        managers = list(results["manager"].unique())
        lines, columns = ({key[side] for key in self.runs} for side in (0, 1))
        self.lines = sorted(lines, key=lambda line: (cases.index(line[0]), pairs.index(line[1]), line[2]))
        self.columns = sorted(columns, key=lambda column: (managers.index(column[0]), column[1]))

    def _case(self, run: Row) -> str:
        name = run["case"] if run["scenario"] == words.OWN else f"{run['scenario']}/{run['case']}"
        return name + (f", seed {run['seed']}" if self.has_seeds else "") if self.has_cases else ""


def count_table(results: pd.DataFrame, name: str = "counts") -> Table:
    """Tabulate a sweep's counts. `name` is the variable that holds the results, for the caption."""
    grid, lines = _Grid(results), []
    has_gaps = results["gap_seconds"].nunique() > 1
    for line in grid.lines:
        case, pair, batch_size = line
        cells = {"Case": case} if grid.has_cases else {}
        cells |= {"SDK / Strands": pair, "Batch size": batch_size}
        for manager, gap in grid.columns:
            run = grid.runs.get((line, (manager, gap)))
            title = words.manager(manager) + (f", gap {words.duration(gap)}" if has_gaps else "")
            cells[title] = f"{_in_figures(run)} #{run['number']}" if run else ""
        lines.append(cells)
    return Table(pd.DataFrame(lines), f"Restored / unfiltered / expected. {_legend(results, name)}")


def count_plot(results: pd.DataFrame, name: str = "counts") -> Plot:
    """Plot a sweep's counts. `name` is the variable that holds the results, for the caption."""
    if rows.decided(results).empty:
        return Plot(None, f"{words.NOTHING_RAN} {_legend(results, name)}")
    grid = _Grid(results)
    figure, [[axes]] = plots.figure(1)
    most = max([1, *results[["restored", "unfiltered", "expected"]].stack().dropna()])
    top: dict[Any, float] = {}
    y = 0.0
    for (case, pair), alike in groupby(grid.lines, lambda line: line[:2]):
        lines = list(alike)
        if case:
            axes.text(-_LABELS, y + 0.45, f"{case}:", va="center", fontsize=9.5, style="italic", parse_math=False)
        axes.axhline(y, color=plots.GREY, linewidth=0.8)
        y += 0.8 if case else 0.08
        top |= {line: y + index for index, line in enumerate(lines)}
        agentcore, strands = pair.split("/")
        axes.text(-_LABELS, y + 0.45, agentcore, va="bottom", fontsize=10.5, weight="bold")
        axes.text(-_LABELS, y + 0.5, strands, va="top", fontsize=9.5, color=plots.GREY)
        y += len(lines) + 0.08
    for line in grid.lines:
        axes.text(-0.12, top[line] + 0.5, str(line[2]), ha="right", va="center", fontsize=9.5)
    left = _draw_heads(axes, grid.columns)
    for (line, column), run in grid.runs.items():
        _draw_cell(axes, left[column], top[line], run, most)
    width = max(left.values()) + 1
    axes.set(xlim=(-_LABELS, width), ylim=(y, -1.5))
    axes.set_axis_off()
    figure.set_size_inches(max(4.4, _CELL_WIDTH * (width + _LABELS)), _CELL_HEIGHT * (y + 1.5) + 0.5)
    marks = [
        Patch(color=plots.BLUE, label="restored"),
        Patch(color=_STORED, label="unfiltered"),
        Line2D([], [], color=_INK, marker="|", markersize=11, markeredgewidth=1.6, linestyle="", label="expected"),
        Patch(color=plots.RED, label="✗ fails"),
    ]
    figure.legend(handles=marks, loc="outside upper center", ncols=4, frameon=False, columnspacing=1, handlelength=1.2)
    return Plot(figure, f"{KEY} {_legend(results, name)}")


def in_words(results: pd.DataFrame) -> str:
    """Say in Markdown what each run restored."""
    sentences = []
    for run in results.to_dict("records"):
        if run["verdict"] in DECIDED and run["restored"] is not None:
            outcome = f"restores {run['restored']} of {words.count(run['unfiltered'], 'stored message')}"
        else:
            outcome = words.outcome(run)
        sentences.append(f"{words.subject(run['manager'])} {outcome}.")
    return " ".join(sentences)


def headline(results: pd.DataFrame) -> str:
    """Give one scenario's counts on one pair as lines for a terminal."""
    lines = [f"Messages restored / unfiltered / expected, on {words.release(rows.pairs(results)[-1])}:"]
    for run in results.to_dict("records"):
        lines.append(f"  {words.manager(run['manager']):22} {_counts(run):12} {run['verdict']}")
    return "\n".join(lines)


def _draw_heads(axes: Axes, columns: list[tuple[str, float]]) -> dict[tuple[str, float], float]:
    """Label the columns, and return where each begins."""
    axes.text(-_LABELS, -0.15, "SDK\nStrands", va="bottom", fontsize=9, color=plots.GREY)
    axes.text(-0.12, -0.15, "Batch\nsize", ha="right", va="bottom", fontsize=9, color=plots.GREY)
    left, x = {}, 0.0
    for manager, alike in groupby(columns, lambda column: column[0]):
        own = list(alike)
        span = max(len(own), 2.4)  # room for the manager's name
        axes.text(x, -0.95, words.manager(manager), va="center", fontsize=10, weight="bold", parse_math=False)
        for index, column in enumerate(own):
            left[column] = x + index
            axes.text(x + index + 0.05, -0.15, f"gap {words.duration(column[1])}", va="bottom", fontsize=8.5)
        x += span + 0.15
    return left


def _draw_cell(axes: Axes, x: float, y: float, run: Row, most: int) -> None:
    """Draw the counts over a bullet chart of them, whose full width stands for `most` messages."""
    has_failed = run["verdict"] == "fail"
    if run["verdict"] not in DECIDED:
        axes.text(x + 0.05, y + 0.5, _in_figures(run), va="center", fontsize=7.5, color=plots.GREY)
        return

    def box(left: float, top: float, width: float, height: float, colour: str) -> None:
        axes.add_artist(Rectangle((x + left, y + top), width, height, color=colour, linewidth=0))

    if has_failed:
        box(0, 0.02, 0.98, 0.96, _TINT)
    axes.text(x + 0.04, y + 0.3, _in_figures(run).removeprefix("✓\xa0"), va="center", fontsize=9.5)
    axes.text(x + 0.96, y + 0.76, f"#{run['number']}", ha="right", va="center", fontsize=7.5, color=plots.GREY)
    if run["restored"] is not None:
        unit = 0.5 / most
        box(0.05, 0.58, run["unfiltered"] * unit, 0.32, _STORED)
        box(0.05, 0.65, run["restored"] * unit, 0.18, plots.RED if has_failed else plots.BLUE)
        if run["expected"] is not None:
            box(0.04 + run["expected"] * unit, 0.54, 0.025, 0.4, _INK)


def _in_figures(run: Row) -> str:
    if run["verdict"] not in DECIDED:
        return _NO_VERDICT[run["verdict"]]
    mark = "✓" if run["verdict"] == "pass" else "✗"
    return f"{mark}\xa0{_counts(run)}"


def _counts(run: Row) -> str:
    counts = (run["restored"], run["unfiltered"], run["expected"])
    return "/".join("-" if count is None else str(count) for count in counts)


def _reason(run: Row) -> str:
    if run["manager"] == "fixed" and run["verdict"] == "incompatible" and not rows.is_supported(pair_of(run)):
        return "FixedSessionManager needs a later release"
    return str(run["detail"])


def _legend(results: pd.DataFrame, name: str) -> str:
    """Explain the run numbers, and each word that stands for a run with no verdict."""
    sentences = [f"In the notebook, trace({name}.loc[n]) opens run #n."]
    if rows.decided(results)["restored"].isna().any():
        sentences.append("A run with no counts did not get to that restore.")
    for verdict, word in _NO_VERDICT.items():
        if len(some := rows.where(results, verdict=verdict)):
            reasons = dict.fromkeys(map(_reason, some.to_dict("records")))
            sentences.append(f"“{word.capitalize()}”: {'; '.join(list(reasons)[:2])}.")
    return " ".join(sentences)
