"""Which releases have a fault: the runs that date it, and the words for what they show."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd
from packaging.version import Version

from ..errors import UsageError
from ..scenarios import trials
from ..scenarios.bugs import Bug
from ..scenarios.managers import SMALL_FIXES
from ..scenarios.rows import Row
from ..scenarios.trials import Choices
from ..sweep import affected_ranges, boundaries
from ..sweep.batches import cores
from ..sweep.interpreters import AGENTCORE, STRANDS
from ..sweep.pairs import oldest_first, sides
from ..sweep.releases import published
from . import handover, rows, words

_NAMES = {AGENTCORE: AGENTCORE, STRANDS: "Strands"}


@dataclass(frozen=True, eq=False)
class Releases:
    """Runs of upstream's manager along the releases. Its words are of one case; `of` picks one."""

    results: pd.DataFrame
    is_complete: bool  # every release was run
    small_fixes: pd.DataFrame = field(default_factory=pd.DataFrame)  # their runs on the same releases

    def of(self, **wanted: object) -> Releases:
        some = rows.where(self.results, **wanted)
        is_complete = self.is_complete and set(self.line["agentcore"]) <= set(some["agentcore"])
        return replace(self, results=some, is_complete=is_complete)

    @property
    def line(self) -> pd.DataFrame:
        """Without the pairs that were run only to find a cause."""
        return self.results[~self.results["crossed"]]

    @property
    def newest(self) -> str:
        """The newest pair that could run."""
        return (rows.pairs(rows.decided(self.line)) or rows.pairs(self.line))[-1]

    @property
    def last_bad(self) -> str:
        """The newest pair that has the fault, or the newest if none has."""
        return self.stretches[-1]["last_bad"] if self.stretches else self.newest

    @property
    def edges(self) -> list[str]:
        """The pairs on both sides of each boundary, and the newest that has the fault."""
        pairs = rows.pairs(rows.decided(self.line))
        shows = [pair in rows.pairs(self.line[self.line["symptom"]]) for pair in pairs]
        changes = [index for index in range(1, len(pairs)) if shows[index] != shows[index - 1]]
        return oldest_first([self.last_bad, *(pairs[index - side] for index in changes for side in (0, 1))])

    @property
    def fixed_in(self) -> str:
        last = self.stretches[-1] if self.stretches else {}
        return _named(last["fixed_in"], last["fixed_by"]) if last.get("fixed_in") else ""

    @cached_property
    def stretches(self) -> list[Row]:
        """Of the releases on which the case shows its symptom at any batch size."""
        found = affected_ranges(self.results.assign(batch_size=0)).to_dict("records")
        if found and not found[0]["broken_by"] and found[0]["first_bad"] != rows.pairs(self.line)[0]:
            found[0]["broken_by"] = "inseparable"  # no earlier pair passes, and either package may have let it run
        return found

    @property
    def in_brief(self) -> str:
        return self._affected + (f"; fixed in {self.fixed_in}" if self.fixed_in and self.is_complete else "")

    @property
    def _affected(self) -> str:
        if not self.stretches:
            return "none" if self.is_complete else "none of those tried"
        if not self.is_complete:
            return f"{words.span(self.line[self.line['symptom']], self.line)}, of those tried"
        return "; ".join(_range(stretch, self.line) for stretch in self.stretches)

    def __str__(self) -> str:
        """In Markdown."""
        if rows.decided(self.line).empty:
            return " ".join(words.not_run(self.line))
        sentences = [f"It shows on {self._affected}."]
        if self.fixed_in:
            sentences.append(f"**{'Fixed in' if self.is_complete else 'It passes on'} {self.fixed_in}: upgrade.**")
        if self.is_complete and self.stretches:
            sentences += self._evidence()
        return " ".join(sentences)

    _repr_markdown_ = __str__

    def _evidence(self) -> list[str]:
        sentences, last = [], self.stretches[-1]
        if not self.fixed_in:
            sentences.append(f"**Not fixed** in the newest, {words.release(self.newest)}.")
        if last["broken_by"] in _NAMES:
            sentences.append(f"It begins with a change in {_NAMES[last['broken_by']]} alone.")
        total, ran = self.line["agentcore"].nunique(), rows.decided(self.line)["agentcore"].nunique()
        tried = f"The plainest case was tried on all {total} releases of {AGENTCORE}, each with the Strands of its day"
        return [*sentences, f"{tried}." if ran == total else f"{tried}; {total - ran} of them cannot run it."]


def sweep_releases(scenarios: Choices, sdks: Iterable[str] | None = None) -> Releases:
    """Run each bug's plainest case on every release, unless `sdks` are given. So too its small fix, if it has one."""
    quick: list[Bug] = []
    slow: list[Bug] = []
    for bug in trials.once(trials.public(scenarios)):
        if name := bug.plainest:
            is_spared = bug.cases[name].is_slow and not (scenarios or sdks)
            (slow if is_spared else quick).append(bug.only(name))
    # On a release that cannot run the case, a plain turn shows whether the fix does harm.
    fixes = {SMALL_FIXES[bug.name]: [bug, "batched-history/unbatched"] for bug in quick if bug.name in SMALL_FIXES}
    found = sweep_cases(quick or scenarios, sdks, also=fixes)
    if not slow:
        return found
    return replace(found, results=rows.joined(found.results, handover.sweep(slow, found.newest, "upstream")))


def sweep_cases(scenarios: Choices, sdks: Iterable[str] | None, seed: int = 0, **settings: Any) -> Releases:
    """As `sweep` with upstream's manager. On every release, it also finds the package behind each boundary."""
    sdks = trials.listed(sdks) or ["all"]
    if not trials.choose(scenarios, classes=settings.get("classes")):
        raise UsageError("these scenarios have no defect to date")
    if "all" not in sdks:
        results = handover.sweep(scenarios, sdks, "upstream", seed=seed, **settings)
        return _releases(results, scenarios, is_complete=False)
    workers = cores() + 1  # one is often waiting for the installer, or for an injected delay
    results = handover.sweep(
        scenarios, [*sdks, "latest"], "upstream", seed=seed, cross=True, workers=workers, **settings
    )
    bugs, finer = trials.bugs(scenarios), []
    strands = published(STRANDS)
    for boundary in boundaries(rows.public(results, scenarios)).to_dict("records"):
        if boundary["cause"] == STRANDS and (skipped := _skipped(strands, boundary["before"], boundary["after"])):
            alone = bugs[boundary["scenario"]].only(boundary["case"])
            ran = rows.where(results, scenario=alone.name, case=boundary["case"])
            fixes = {
                name: some for name, some in settings.get("also", {}).items() if name == SMALL_FIXES.get(alone.name)
            }
            gaps, sizes = ran["gap_seconds"], ran["batch_size"]
            finer.append(handover.sweep(alone, skipped, "upstream", gaps, sizes, seed, also=fixes))
    return _releases(rows.joined(results, *finer), scenarios, is_complete=True)


def _releases(results: pd.DataFrame, scenarios: Choices, is_complete: bool) -> Releases:
    is_upstream = results["manager"] == "upstream"
    return Releases(rows.public(results[is_upstream], scenarios), is_complete, results[~is_upstream])


def _skipped(strands: list[str], before: str, after: str) -> list[str]:
    """The Strands releases between two neighbouring pairs, each with the older bedrock-agentcore."""
    (agentcore, old), (_, new) = sides(before), sides(after)
    return [f"{agentcore}/{each}" for each in strands if Version(old) < Version(each) < Version(new)]


def _range(stretch: Row, line: pd.DataFrame) -> str:
    text = first = _named(stretch["first_bad"], stretch["broken_by"])
    if not stretch["fixed_in"]:
        text += " and later"
    elif (last := _named(stretch["last_bad"], stretch["fixed_by"])) != first:
        text += f" to {last if ' with ' in first else last.removeprefix(first.split()[0]).strip()}"
    if stretch["no_verdict"]:
        between = rows.where(line, pair=stretch["no_verdict"].split(", "))
        text += f" (not shown on {words.span(between, line).removeprefix(AGENTCORE).strip()})"
    return text


def _named(pair: str, cause: str) -> str:
    """An end of a stretch: by Strands if that moved it, by both if it took both, and else by bedrock-agentcore."""
    agentcore, strands = sides(pair)
    if cause == STRANDS:
        return f"Strands {strands}"
    return f"{AGENTCORE} {agentcore}" if cause in (AGENTCORE, "", "unknown") else words.release(pair)
