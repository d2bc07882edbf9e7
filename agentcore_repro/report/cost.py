"""The cost report: what a manager adds to a request, by the length of the session."""

import os
from typing import Annotated
from unittest.mock import patch

import pandas as pd
from matplotlib.ticker import NullLocator
from pydantic import Field

from ..errors import NUMBER, checked
from ..scenarios import cost
from ..scenarios.rows import Row
from ..scenarios.steps import BatchSize
from ..sweep.interpreters import INSTALLED
from . import plots, rows, words
from .blocks import Findings, Plot, Table

_Length = Annotated[int, Field(ge=0, le=100_000), NUMBER]
_ToolCalls = Annotated[int, Field(ge=0, le=100), NUMBER]
_Repeats = Annotated[int, Field(ge=1, le=1000), NUMBER]


def measure(lengths: list[int], managers: list[str], tool_calls: int, batch_size: int, repeats: int) -> pd.DataFrame:
    """In this process, and so on the installed SDK, but with no AWS account in sight."""
    lengths = sorted(checked("a length", length, _Length) for length in lengths)
    tool_calls, batch_size = checked("tool_calls", tool_calls, _ToolCalls), checked("batch_size", batch_size, BatchSize)
    repeats = checked("repeats", repeats, _Repeats)
    with patch.dict(os.environ, INSTALLED.variables(), clear=True):
        measured = cost.measure(lengths, managers, repeats, tool_calls=tool_calls, batch_size=batch_size)
    return pd.DataFrame(measured)


def findings(costs: pd.DataFrame) -> Findings:
    lines = []
    for length in dict.fromkeys(costs["stored_messages"].agg(["min", "max"])):
        runs = {row["manager"]: row for row in rows.where(costs, stored_messages=length).to_dict("records")}
        spent = ". ".join(f"{words.subject(manager)} adds {_spent(row)}" for manager, row in runs.items())
        lines.append(f"**With {words.count(length, 'message')} stored{_ratio(runs)}:** {spent}.")
    first = costs.to_dict("records")[0]
    lines.append(
        f"The request changes the state and has {words.count(first['tool_calls'], 'tool call')}, at batch size "
        f"{first['batch_size']}. The service is a fake with an injected round trip of {cost.ROUND_TRIP * 1000:g} ms, "
        f"and a model call takes {cost.MODEL_CALL * 1000:g} ms. Nothing was run against AWS."
    )
    return Findings(lines)


def _spent(row: Row) -> str:
    reads = f"{words.count(round(row['reads']), 'read')} of {words.count(round(row['events_returned']), 'event')}"
    return f"{row['added_seconds'] * 1000:,.0f} ms ({reads}, {words.count(round(row['writes']), 'event')} written)"


def _ratio(runs: dict[str, Row]) -> str:
    upstream, fixed = (runs[name]["added_seconds"] if name in runs else 0 for name in ("upstream", "fixed"))
    return (
        f", the SDK's manager waits {upstream / fixed:.1f} times as long as FixedSessionManager"
        if min(upstream, fixed) > 0
        else ""
    )


def curves(costs: pd.DataFrame) -> Plot:
    made, axes = plots.figure(5.6, 3, sharex=True)
    styles, lengths = plots.styles(costs["manager"]), costs["stored_messages"].unique()
    measures = {
        "Added wait (ms)": costs["added_seconds"] * 1000,
        "Events written and returned": costs["writes"] + costs["events_returned"],
        "Sent and received (kB)": costs["bytes"] / 1000,
    }
    for [each], (label, values) in zip(axes, measures.items(), strict=True):
        for manager, own in rows.by_manager(costs):
            each.plot(own["stored_messages"], values[own.index], **styles[manager])
        each.set_xscale("symlog", linthresh=1)
        each.set_xticks(lengths, [f"{length:,}" for length in lengths])
        each.xaxis.set_minor_locator(NullLocator())
        each.set_title(label, loc="left", fontsize=10)
        each.set_ylim(0, None)
    each.set_xlabel("Messages stored (log scale)")
    plots.legend(made)
    return Plot(made, "What one request costs beyond the same request with no manager, by the length of the session.")


def table(costs: pd.DataFrame) -> Table:
    frame = pd.DataFrame(
        {
            "Messages stored": costs["stored_messages"].map("{:,}".format),
            "Manager": costs["manager"].map(words.manager),
            "Added wait (ms)": (costs["added_seconds"] * 1000).map("{:,.0f}".format),
            "Reads": costs["reads"].map("{:g}".format),
            "Events returned": costs["events_returned"].map("{:,g}".format),
            "Events written": costs["writes"].map("{:g}".format),
            "Bytes": costs["bytes"].map("{:,.0f}".format),
        }
    )
    return Table(frame, "Medians, with the managers taking turns. Events are billed when written and when returned.")
