"""The voice-transcripts report: what was spoken, against what was stored."""

import pandas as pd
from matplotlib.axes import Axes

from . import plots, rows, words
from .blocks import Findings, Plot, code

CASES = {
    "in-order": "Four turns, each finished before the next starts",
    "reply-first": "The reply finishes before the caller's words are written down",
    "unfinished": "One turn never finishes, and must block nothing",
    "close": "The same, and close() comes while the call is up",
    "async": "As reply-first, with async_mode",
    "reasoning": "Reasoning must be restored, but kept from long-term extraction",
    "slow-write": "Writes hang, and the audio must not wait for them",
    "failed-write": "One write is refused, and the call must go on",
}


def example(results: pd.DataFrame) -> rows.Row | None:
    return rows.example(results, unfiltered=0, case="in-order", batch_size=1)


def findings(results: pd.DataFrame) -> Findings:
    lines = [line for manager, own in rows.by_manager(results) for line in _fate(manager, own)]
    expected = "every finished turn is stored once, and restored in the order of the agent's history."
    return words.findings(lines, results, example(results), expected)


def _fate(manager: str, own: pd.DataFrame) -> list[str]:
    ran = rows.decided(own)
    mute = rows.unstored(ran)
    rest = ran.drop(mute.index)
    if mute.empty and rows.failed(rest).empty:
        return [words.score(manager, own)]
    lines = [f"**{code(manager)} stores no word of any call** on {words.reach(mute, own)}."] * bool(len(mute))
    if len(failed := rows.failed(rest)):
        sizes = {size: tuple(some["case"].unique()) for size, some in failed.groupby("batch_size")}
        parts = [
            f"at batch size {words.listing(size for size, failing in sizes.items() if failing == cases)}, "
            + ("every case" if set(cases) == set(rest["case"]) else words.listing(map(code, cases)))
            for cases in dict.fromkeys(sizes.values())
        ]
        lines.append(
            f"On {words.span(rest, own)}, {code(manager)} fails {len(failed):,} of "
            f"{words.count(len(rest), 'run')}{' in other ways' * bool(lines)}: {'; '.join(parts)}."
        )
    return lines


def timeline(results: pd.DataFrame) -> Plot:
    """One call, for each manager: when each turn was spoken, and when its words were first in the store."""
    row = rows.typical(results, case="reply-first", batch_size=1, unfiltered=0)
    runs = [run for run in rows.beside(results, row).to_dict("records") if run["facts"].get("timeline")]
    if not runs:
        return Plot(None, words.NOTHING_RAN)
    made, axes = plots.figure(0.8 + 1.45 * len(runs), len(runs), sharex=True)
    for [each], run in zip(axes, runs, strict=True):
        _draw_call(each, run["facts"]["timeline"])
        each.set_title(
            f"{run['manager']}: {run['restored']} of {run['expected']} turns restored", loc="left", fontsize=11
        )
    axes[-1, 0].set_xlabel("Seconds into the scripted call")
    plots.legend(made)
    where = f"{rows.pair_in(row)}, batch size {row['batch_size']}"
    return Plot(made, f"Spoken against stored, on {where}. {CASES[row['case']]}.")


def _draw_call(axes: Axes, turns: list[rows.Row]) -> None:
    end = max(turn["finishes"] or turn["starts"] for turn in turns) + 1
    for y, turn in enumerate(turns):
        length = (turn["finishes"] or end) - turn["starts"]
        axes.barh(y, length, 0.55, turn["starts"], color="#dfe3e7", edgecolor=plots.GREY, label="spoken")
        if turn["stored"] is None:
            axes.scatter(end, y, 70, plots.RED, marker="X", label="never stored")
        else:
            axes.scatter(turn["stored"], y, 70, plots.BLUE, marker="o", label="stored", zorder=3)
    axes.set_yticks(range(len(turns)), [f"{turn['role']}: {turn['text']}" for turn in turns])
    axes.set(xlim=(0, end + 0.5), ylim=(len(turns) - 0.4, -0.6), ylabel="Turn")


def counts(results: pd.DataFrame) -> Plot:
    return plots.counts(results, rows.typical(results, case="in-order", batch_size=1, unfiltered=0))
