"""One run, laid open."""

import json
from dataclasses import dataclass, replace
from html import escape
from itertools import zip_longest
from typing import Any

import pandas as pd

from ..audit import audit, sessions_in
from ..audit.upstream import upstream_version
from ..scenarios.rows import Row
from ..scenarios.stored import message_count
from ..scenarios.trace import contents_of
from ..scenarios.trials import Choices
from ..sweep import matrix
from ..sweep.pairs import pair_of
from . import audit as audit_report
from . import words
from .blocks import Listing, Plot, Table, as_text, code, fold
from .handover import Unsound

SHOWN = 100  # lines of a table


@dataclass(frozen=True, eq=False)
class Run:
    row: Row
    earlier_verdict: str | None = None  # of the row that it was made from

    @property
    def steps(self) -> Listing:
        return Listing("\n".join(self.row["steps"]), "The scenario's steps", folded=True)

    @property
    def history(self) -> pd.DataFrame:
        """The restored agent beside its twin, at the first restore that differed, or else at the last."""
        if not self.row.get("holdings"):
            return pd.DataFrame()
        restored, twin = self.row["holdings"]
        messages = zip_longest(restored["messages"], twin["messages"], fillvalue="nothing")
        lines = [(f"Message {number}", *both) for number, both in enumerate(messages, 1)]
        for label, key in [("State", "state"), ("Left the window", "removed"), ("Pending interrupts", "interrupts")]:
            if restored[key] or twin[key]:
                lines.append((label, json.dumps(restored[key], sort_keys=True), json.dumps(twin[key], sort_keys=True)))
        marked = [(label, got if got == wanted else f"✗ {got}", wanted) for label, got, wanted in lines]
        return pd.DataFrame(marked, columns=["Holds", "Restored", "Never restarted"])

    @property
    def _held_at(self) -> str:
        step = self.row.get("held_at", "")
        return f"in {step}" if step.startswith("step") else step

    @property
    def requests(self) -> pd.DataFrame:
        lines = [
            {
                "Step": request["step"].partition("(")[0],
                "Request": request["operation"],
                "Reads or writes": request["asks"],
                "Reply": request["status"]
                if request["returned"] is None
                else words.count(request["returned"], "event"),
                "Injected": request["fault"] and f"✗ {request['fault']}",
            }
            for request in self.row.get("trace", [])
        ]
        return pd.DataFrame(lines).dropna(axis="columns", how="all")

    @property
    def events(self) -> pd.DataFrame:
        """What is stored when the run ends, oldest first."""
        stored = enumerate(self.row.get("events", []), 1)
        return pd.DataFrame([{"Event": number, "Holds": contents_of(event)} for number, event in stored])

    @property
    def timeline(self) -> Plot:
        """What an audit makes of those events."""
        if not self.row.get("events"):
            return Plot(None, "Nothing is stored.")
        result = audit(sessions_in(self.row["events"])[0])
        if result.unreadable:
            return Plot(None, f"The audit cannot read the session: {result.unreadable}.")
        plot, kinds = audit_report.timeline(result), dict.fromkeys(finding.kind for finding in result.findings)
        found = f" ({words.listing(kinds)})" if kinds else ""
        return replace(plot, caption=f"The audit calls the session {result.verdict}{found}. {plot.caption}")

    @property
    def after_upgrade(self) -> str:
        """Say in Markdown what the installed SDK's manager restores from the events that this run left."""
        agents = audit(sessions_in(self.row["events"])[0]).agents if self.row.get("events") else []
        if not agents or not (restore := agents[0].upstream):
            return "The run left no session that the installed SDK could read."
        stored, state = sum(map(message_count, self.row["events"])), json.dumps(restore.saved.state)
        return (
            f"From a session of {words.count(stored, 'message')} that {words.release(pair_of(self.row))} wrote, "
            f"{upstream_version()} restores {len(restore.messages)} and the state {code(state)}."
        )

    def __repr__(self) -> str:
        text = f"{words.run_of(self.row)}. Verdict: {self.row['verdict']}"
        if self.earlier_verdict not in (None, self.row["verdict"]):
            text += f", although its row says {self.earlier_verdict}"
        return text + (f" ({words.first_difference(self.row)})" if self.row["detail"] else "")

    def _repr_html_(self) -> str:
        if not self.row.get("trace"):
            return as_text(f"<p>{escape(repr(self))}.</p>")
        differences = pd.DataFrame(self.row["differences"], columns=["step", "kind", "words"])
        blocks = [
            _table(
                self.history, f"The agent as restored {self._held_at}, beside the same agent never restarted", False
            ),
            self.steps,
            _table(differences.set_axis(["When", "Kind", "Difference"], axis="columns"), "Differences"),
            _table(self.requests, "Requests"),
            _table(self.events, "Stored events"),
        ]
        shown = "".join(block._repr_html_() for block in blocks if block)
        return as_text(f"<p>{escape(repr(self))}.</p>{shown}{fold('Audit timeline', self.timeline._repr_html_())}")


def trace(case: Any, sdk: str | None = None, manager: str | None = None, scenarios: Choices = None) -> Run:
    """Run a row of results again, or `NAME/CASE` or a `Scenario`: by default with upstream's manager."""
    earlier = case.get("verdict") if isinstance(case, pd.Series | dict) and not (sdk or manager) else None
    row = matrix.trace(case, sdk, manager, scenarios)
    if row["verdict"] == "error":
        raise Unsound(f"{words.run_of(row)}: {row['detail']}")
    return Run(row, earlier)


def _table(frame: pd.DataFrame, caption: str, folded: bool = True) -> Table | None:
    if frame.empty:
        return None
    if len(frame) > SHOWN:
        caption += f" (the first {SHOWN} of {len(frame):,})"
    return Table(frame.head(SHOWN), caption, folded=folded)
