"""A bug's smallest fix, run beside upstream's manager and ours: what it cures, breaks and costs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from ..errors import require_known
from ..scenarios import trials
from ..scenarios.bugs import Bug, CaseClass
from ..scenarios.catalog import BUGS
from ..scenarios.managers import MANAGERS, SMALL_FIXES
from ..scenarios.rows import Row
from ..scenarios.steps import Say, Scenario, Stored
from ..sweep import matrix
from ..sweep.pairs import pair_of
from . import handover, rows, tables, words
from .blocks import Listing, Table, code
from .releases import Releases

LONG_SESSION = 250  # turns


@dataclass(frozen=True, eq=False)
class Fix:
    manager: str
    cases: pd.DataFrame  # the bug's own, with every manager
    controls: pd.DataFrame  # the catalog's with the fix, and without it those that it fails

    @property
    def results(self) -> pd.DataFrame:
        return rows.joined(self.cases, self.controls)

    @property
    def sdk(self) -> str:
        return rows.pairs(self.cases)[0]

    @property
    def listing(self) -> Listing:
        module, _, name = MANAGERS[self.manager].partition(":")
        spec = find_spec(module)
        assert spec and spec.origin
        caption = f"The small fix: use {name} in place of AgentCoreMemorySessionManager."
        return Listing(Path(spec.origin).read_text(encoding="utf-8"), caption)

    @property
    def table(self) -> Table:
        return tables.outcomes(self.cases, f"Each case on {words.release(self.sdk)}, with and without the fix.")

    @property
    def attachments(self) -> list[Listing | Table]:
        """For the comment."""
        return [self.listing, replace(self.table, folded=True)]

    @cached_property
    def cost(self) -> str:
        """What it reads beside the SDK's manager, on a long session and on a new one."""
        sessions = {"long": Scenario([Stored(LONG_SESSION)]), "new": Scenario([Say()])}
        runs = matrix.traces(sessions, self.sdk, [self.manager, "upstream"])
        if not all(run.get("trace") for run in runs):
            return f"Its cost could not be measured on {words.release(self.sdk)}."
        long_fix, long_sdk = (_reads(run, "at the end") for run in runs[:2])
        new_fix, new_sdk = (_reads(run, "step 1") for run in runs[2:])
        return (
            f"Restoring a session of {2 * LONG_SESSION} messages takes {_amount(long_fix)}, where the SDK takes "
            f"{_amount(long_sdk)}. A new session takes {words.count(len(new_fix), 'read')}, where the SDK takes "
            f"{len(new_sdk)}."
        )

    def __str__(self) -> str:
        """What it cures, leaves and breaks, in Markdown."""
        own = rows.where(self.cases, manager=self.manager)
        if rows.decided(own).empty:
            return f"It cannot run on {words.release(self.sdk)}."
        shown = rows.affected(rows.where(self.cases, manager="upstream"))["case"].tolist()
        cured = rows.where(own, case=shown, verdict="pass")
        cures = f"it cures {len(cured)} of the {words.count(len(shown), 'case')} that show the bug"
        sentences = [f"On {words.release(self.sdk)} {cures if shown else 'no case shows the bug'}."]
        if len(left := rows.failed(own)):
            sentences.append(f"It leaves {words.listing(map(code, left['case']))}, which its table describes.")
        if len(others := rows.decided(rows.where(self.controls, manager=self.manager))):
            broken = _broken(self.controls, self.manager)
            sentences.append(f"It breaks {len(broken) or 'none'} of {len(others)} other runs, of the SDK's features.")
        return " ".join(sentences)

    def _repr_html_(self) -> str:
        return self.listing._repr_html_() + self.table._repr_html_()


def try_fix(bug: str, sdk: str, managers: Iterable[str] = ("upstream", "fixed"), controls: bool = True) -> Fix:
    """Run each of the bug's cases once, and with `controls` the catalog's controls too, except the slow ones."""
    require_known("fix", [bug], SMALL_FIXES)
    fix = SMALL_FIXES[bug]
    cases = handover.sweep(trials.once(BUGS[bug].sure_and_quick()), sdk, ["upstream", fix, *managers])
    if not controls:
        return Fix(fix, cases, cases.head(0))
    catalog = list(map(Bug.sure_and_quick, trials.public()))
    others = handover.sweep(catalog, sdk, fix, classes=CaseClass.CONTROL)
    # Whether the fix broke one takes the SDK's own verdict.
    if failed := [f"{run['scenario']}/{run['case']}" for run in rows.failed(others).to_dict("records")]:
        others = rows.joined(others, handover.sweep(failed, sdk, "upstream"))
    return Fix(fix, cases, others)


def reach(releases: Releases) -> str:
    """Say in Markdown on which of the releases that were run the small fix cures its bug, and whether it does harm."""
    [bug] = releases.line["scenario"].unique()
    own = rows.where(releases.small_fixes, manager=SMALL_FIXES[bug])
    failing = rows.pairs(own[~own["verdict"].isin(["pass", "unsupported"])])
    affected = rows.affected(releases.line)
    curing = set(rows.pairs(rows.where(own, scenario=bug, verdict="pass"))) - set(failing)
    is_cured = pair_of(affected).isin(curing)
    cured, left = affected[is_cured], affected[~is_cured]
    others = releases.line.drop(affected.index)
    harmed = rows.where(others, pair=failing)
    which = "every release" if releases.is_complete else "each of those tried"
    sentences = [f"It was run on {which}, with the plainest case and with an ordinary turn."]
    if len(cured):
        where = words.span(cured, releases.line)
        sentences.append(
            f"Of the pairs of releases that show the bug it cures {len(cured)} of {len(affected)}: {where}."
        )
    if len(left):
        sentences.append(f"**It does not cure {words.span(left, releases.line)}.**")
    if len(harmed):
        sentences.append(f"**It fails on {words.span(harmed, releases.line)}**, where the bug does not show.")
    elif len(others):
        sentences.append(f"It does no harm on the other {len(others) if len(others) > 1 else 'one'}.")
    return " ".join(sentences)


def _broken(controls: pd.DataFrame, fix: str) -> pd.DataFrame:
    """Return the fix's failing runs that upstream's manager passes."""
    passed = rows.where(controls, manager="upstream", verdict="pass")
    return rows.failed(rows.where(controls, manager=fix)).merge(passed[[key for key in rows.RUN if key != "manager"]])


def _reads(run: Row, step: str) -> list[Row]:
    return [each for each in run["trace"] if each["operation"] == "ListEvents" and each["step"].startswith(step)]


def _amount(reads: list[Row]) -> str:
    return f"{words.count(len(reads), 'read')} and {sum(read['bytes'] for read in reads) / 1000:,.0f} kB"
