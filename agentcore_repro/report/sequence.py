"""A run's requests as a sequence diagram."""

from itertools import groupby
from operator import itemgetter
from textwrap import shorten

from matplotlib.axes import Axes

from ..scenarios.rows import Row
from ..sweep.pairs import pair_of
from . import plots, words
from .blocks import Plot
from .runs import Run

MOST = 24  # requests


def sequence_diagram(run: Run) -> Plot:
    """Down to the end of the scenario's own steps."""
    made = [request for request in run.row.get("trace", []) if not request["step"].startswith("one turn later")]
    if not made:
        return Plot(None, words.NOTHING_RAN)
    figure, [[axes]] = plots.figure(1)
    y = 0.0
    for step, requests in groupby(made[:MOST], itemgetter("step")):
        label = step.partition(": ")[2]
        if label in ("Restart()", "Crash()") and run.row["gap_seconds"]:
            label += f" after {words.duration(run.row['gap_seconds'])}"
        _band(axes, y + 0.7, label, "#e8eaec")
        y += 1.1
        for request in requests:
            y = _exchange(axes, y, request)
    if run.row["restored"] is not None:
        y += 0.9
        outcome = f"Restored {run.row['restored']} of {words.count(run.row['unfiltered'], 'stored message')}"
        _band(axes, y, outcome, "#fde8dc" if run.row["verdict"] == "fail" else "#e2eff8")
    axes.vlines([0, 1], 0, y + 0.4, plots.GREY, linewidth=1.5, zorder=0)
    axes.text(0, -0.2, words.manager(run.row["manager"]), weight="bold", parse_math=False)
    axes.text(1, -0.2, "AgentCore Memory", weight="bold", ha="right")
    axes.set(xlim=(-0.01, 1.01), ylim=(y + 0.6, -1))
    axes.set_axis_off()
    figure.set_size_inches(4.4, 0.25 * (y + 2))
    some = f"The first {MOST} of {len(made)}" if len(made) > MOST else "The"
    return Plot(figure, f"{some} requests of one run, on {words.release(pair_of(run.row))}.")


def _exchange(axes: Axes, y: float, request: Row) -> float:
    """A request, and its reply if it read or failed. Returns where they end."""
    _arrow(axes, y + 1, f"{request['operation']}, {request['asks']}", is_reply=False)
    if request["returned"] is None and not request["fault"]:
        return y + 1
    reply = f"status {request['status']}" if request["returned"] is None else words.count(request["returned"], "event")
    if request["fault"]:
        reply = f"✗ {reply} (injected: {request['fault']})"
    _arrow(axes, y + 1.9, reply, is_reply=True, colour=plots.RED if request["fault"] else plots.GREY)
    return y + 1.9


def _arrow(axes: Axes, y: float, label: str, is_reply: bool, colour: str = "#1c2024") -> None:
    tail, head = (1, 0) if is_reply else (0, 1)
    style = {"arrowstyle": "-|>", "color": colour, "linestyle": "--" if is_reply else "-", "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (head, y), (tail, y), arrowprops=style)
    x, side = (0.98, "right") if is_reply else (0.02, "left")
    axes.text(x, y - 0.18, shorten(label, 58, placeholder=" …"), ha=side, color=colour, fontsize=9.5, parse_math=False)


def _band(axes: Axes, y: float, text: str, colour: str) -> None:
    axes.axhspan(y - 0.4, y + 0.4, color=colour, zorder=1)
    label = shorten(text, 46, placeholder=" …")
    axes.text(0.5, y, label, ha="center", va="center", weight="bold", fontsize=10, parse_math=False)
