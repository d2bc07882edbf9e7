"""The plots that several reports share. Shape or hatching always says what colour says."""

from itertools import cycle
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..sweep.history import OTHERWISE, PRECEDENCE, own_verdicts
from ..sweep.pairs import pair_of, sides
from . import rows, words
from .blocks import Plot

RED, BLUE, GREY = "#c24e00", "#0067a5", "#6b737b"
WIDTH = 5.4  # inches; any wider, and a phone shrinks the labels past reading
# A verdict's colour, and the height of its bar.
VERDICTS = {
    "fail": (RED, 0.8),
    "some runs fail": ("#e8935a", 0.55),
    OTHERWISE: (GREY, 0.35),
    "pass": (BLUE, 0.12),
    "error": ("black", 1),
}
_MOST_TICKS = 12
_STYLES = {"upstream": (RED, "X", "-"), "fixed": (BLUE, "o", "--")}
_OTHER_STYLES = [("#00785a", "s", ":"), ("#9a4f86", "^", "-."), (GREY, "D", "-")]


def figure(height: float, nrows: int = 1, ncols: int = 1, **options: Any) -> tuple[Figure, Any]:
    """A figure that fits a phone, and its axes as a two-dimensional array."""
    made = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = made.subplots(nrows, ncols, squeeze=False, **options)
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
    return made, axes


def styles(managers: pd.Series[str]) -> dict[str, dict[str, Any]]:
    """Each manager's line."""
    others = cycle(_OTHER_STYLES)
    return {
        name: dict(zip(("color", "marker", "linestyle"), _STYLES.get(name) or next(others), strict=True))
        | {"label": words.manager(name)}
        for name in managers.unique()
    }


def legend(made: Figure) -> None:
    """One legend above all the axes."""
    entries = {
        label: handle for each in made.axes for handle, label in zip(*each.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = len(entries) if sum(len(label) + 6 for label in entries) < 64 else 2
        made.legend(entries.values(), entries, loc="outside upper center", ncols=columns, frameon=False)


def grid(results: pd.DataFrame, labels: pd.Series[str]) -> Plot:
    """Verdicts along the releases: a strip for each of the rows' labels, and a panel for each manager."""
    panels = {
        manager: own_verdicts(own)
        .groupby([labels[own.index], pair_of(own)], sort=False)
        .agg(_overall)
        .unstack(sort=False)
        for manager, own in rows.by_manager(results)
    }
    # A pair that was run for only a few of the lines would be a hole in all the others.
    lines_run = labels[results.index].groupby(pair_of(results)).nunique()
    pairs = [pair for pair in rows.pairs(results) if lines_run[pair] > lines_run.max() / 2]
    heights = [len(panel) + 1 for panel in panels.values()]
    made, axes = figure(1.6 + 0.22 * sum(heights), len(panels), sharex=True, height_ratios=heights)
    for [each], (manager, panel) in zip(axes, panels.items(), strict=True):
        cells = panel.reindex(columns=pairs).to_numpy()
        for verdict, (colour, height) in VERDICTS.items():
            y, x = np.nonzero(cells == verdict)
            if len(x):
                each.bar(
                    x,
                    height,
                    1 if len(pairs) > _MOST_TICKS else 0.9,
                    y - height / 2,
                    color=colour,
                    label=verdict,
                    snap=True,
                )
        each.set_yticks(range(len(panel)), panel.index, fontsize=9.5, parse_math=False)
        each.set(xlim=(-0.5, len(pairs) - 0.5), ylim=(len(panel) - 0.4, -0.6))
        each.set_title(words.manager(manager), loc="left", fontsize=10, weight="bold")
    ticks = np.unique(np.linspace(0, len(pairs) - 1, _MOST_TICKS).round().astype(int))
    names = [sides(pairs[at])[0] if len(pairs) > _MOST_TICKS else pairs[at].replace("/", "\n") for at in ticks]
    each.set_xticks(ticks, names, rotation=90, fontsize=9.5)
    each.set_xlabel("bedrock-agentcore" if len(pairs) > _MOST_TICKS else "bedrock-agentcore and Strands")
    legend(made)
    return Plot(made, "Verdicts by release, oldest first. A blank is a case that a release cannot run, or did not.")


def rates(results: pd.DataFrame) -> Plot:
    """Plot in how many of its seeds each case shows its symptom, by the gap."""
    ran = rows.decided(results)
    if ran.empty:
        return Plot(None, words.NOTHING_RAN)
    shown = ran.pivot_table("symptom", "gap_seconds", "case", aggfunc="sum").rename(index=words.duration)
    made, [[axes]] = figure(2.8)
    seeds = ran["seed"].nunique()
    shown.plot(ax=axes, style=["o-", "s--"], xlabel="Gap", ylabel=f"Runs of {seeds} that lose history")
    axes.set(ylim=(0, seeds + 1), xticks=range(len(shown)), xticklabels=shown.index)
    axes.locator_params(axis="y", integer=True)
    caption = f"The SDK's manager on {words.release(rows.pairs(ran)[-1])}. These are the models' rates, not AWS's."
    return Plot(made, caption)


def call(results: pd.DataFrame) -> Plot:
    """Plot when each turn of a voice call is spoken and stored, with a panel for each run."""
    runs = [run for run in results.to_dict("records") if run["facts"].get("timeline")]
    if not runs:
        return Plot(None, "No call was played, so there is nothing to show.")
    made, panels = figure(0.9 + sum(0.4 + 0.22 * len(run["facts"]["timeline"]) for run in runs), len(runs), sharex=True)
    for [axes], run in zip(panels, runs, strict=True):
        turns = pd.DataFrame(run["facts"]["timeline"])
        ends = turns["finishes"].astype(float).fillna(turns["starts"])
        is_lost = turns["stored"].isna()
        axes.barh(turns.index, ends - turns["starts"], 0.55, turns["starts"], color="#ccd2d8", label="spoken")
        axes.scatter(turns["stored"][~is_lost], turns.index[~is_lost], 60, BLUE, marker="o", label="stored")
        axes.scatter(ends[is_lost], turns.index[is_lost], 60, RED, marker="X", label="never stored")
        axes.set_yticks(turns.index, [shorten(text, 24, placeholder=" …") for text in turns["text"]], parse_math=False)
        axes.set(title=words.manager(run["manager"]), ylim=(len(turns) - 0.4, -0.6))
    axes.set_xlabel("Seconds into the scripted call")
    legend(made)
    return Plot(made, f"When each turn is spoken and stored, on {words.release(pair_of(runs[0]))}.")


def _overall(verdicts: pd.Series[str]) -> str:
    worst = min(verdicts, key=PRECEDENCE.index)
    return "some runs fail" if worst == "fail" and "pass" in set(verdicts) else worst
