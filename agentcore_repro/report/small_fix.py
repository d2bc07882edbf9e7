"""A bug's smallest fix, run beside upstream's manager and ours."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from ..errors import require_known
from ..scenarios import trials
from ..scenarios.bugs import CaseClass
from ..scenarios.catalog import BUGS
from ..scenarios.managers import MANAGERS
from ..sweep.changes import BREAKS, compare, request_totals
from ..sweep.pairs import pair_of
from . import handover, rows, tables, words
from .blocks import Listing, Table, code


@dataclass(frozen=True, eq=False)
class Fix:
    bug: str
    cases: pd.DataFrame  # the bug's own, with every manager
    controls: pd.DataFrame  # the whole catalog's, with and without the fix

    @property
    def manager(self) -> str:
        return f"fix-{self.bug}"

    @property
    def results(self) -> pd.DataFrame:
        return rows.joined(self.cases, self.controls)

    @property
    def listing(self) -> Listing:
        module, _, name = MANAGERS[self.manager].partition(":")
        spec = find_spec(module)
        assert spec and spec.origin
        caption = f"Use {name} in place of AgentCoreMemorySessionManager."
        return Listing(Path(spec.origin).read_text(encoding="utf-8"), caption)

    @property
    def table(self) -> Table:
        shown = self.cases.assign(manager=self.cases["manager"].replace(self.manager, "With the small fix"))
        caption = f"Each case on {words.release(pair_of(shown).iloc[0])}, with the kinds of difference in a failure."
        return replace(tables.cases(shown, cell=tables.kinds), caption=f"{caption} {words.CLASSES} {words.TRACE}")

    @property
    def attachments(self) -> list[Listing | Table]:
        """For the comment."""
        return [self.listing, replace(self.table, caption="Each case, with and without the fix", folded=True)]

    def __str__(self) -> str:
        """What it cures, leaves, breaks and costs, in Markdown."""
        changes, own = self._changes(), rows.where(self.cases, manager=self.manager)
        if rows.decided(own).empty:
            return f"It cannot run on {words.release(pair_of(own).iloc[0])}."
        defects = rows.where(changes, scenario=self.bug, baseline_verdict="fail", **{"class": CaseClass.DEFECT})
        controls = rows.where(changes, baseline_verdict="pass", **{"class": CaseClass.CONTROL})
        cured, broken = rows.where(defects, verdict="pass"), rows.where(controls, change=BREAKS)
        sentences = [
            f"It cures {len(cured)} of the {words.count(len(defects), 'case')} that show the bug, and breaks "
            f"{len(broken) or 'none'} of {words.count(len(controls), 'run')} that the SDK gets right."
        ]
        if len(left := rows.failed(own)):
            sentences.append(f"It leaves {words.listing(map(code, left['case']))}, described below.")
        return " ".join([*sentences, self._cost(controls)])

    def _repr_html_(self) -> str:
        return self.listing._repr_html_() + self.table._repr_html_()

    def _changes(self) -> pd.DataFrame:
        before, after = (rows.where(self.results, manager=name) for name in ("upstream", self.manager))
        tried = [trials.trial_of(row) for row in after.to_dict("records")]
        return pd.DataFrame(compare(tried, after.to_dict("records"), before.to_dict("records"), is_named=False))

    def _cost(self, controls: pd.DataFrame) -> str:
        totals = request_totals(controls.to_dict("records"))
        changed = [f"{new:,} {name} calls in place of {old:,}" for name, (old, new) in totals.items() if new != old]
        return f"In those runs it makes {words.listing(changed) if changed else 'as many requests as before'}."


def try_fix(bug: str, sdk: str, managers: Iterable[str] = ("upstream", "fixed")) -> Fix:
    """Each of the bug's cases once, and every control of the catalog."""
    fix = f"fix-{bug}"
    require_known("fix", [fix], [name for name in MANAGERS if name.startswith("fix-")])
    sure = replace(BUGS[bug], cases={name: case for name, case in BUGS[bug].cases.items() if not case.by_chance})
    cases = handover.sweep(trials.once(sure), sdk, ["upstream", fix, *managers])
    controls = handover.sweep(trials.public(), sdk, ["upstream", fix], classes=CaseClass.CONTROL)
    return Fix(bug, cases, controls)
