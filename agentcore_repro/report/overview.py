"""The overview: am I affected, by what, and what do I do?"""

from collections import defaultdict
from dataclasses import replace

import pandas as pd

from ..scenarios import trials
from ..scenarios.bugs import Bug, CaseClass
from ..scenarios.catalog.harm import HARMS, Harm
from ..scenarios.managers import settings_of
from ..scenarios.trials import Choices
from . import handover, plots, rows, tables, words
from .blocks import Findings, Plot, Table, code, plain
from .releases import Releases


def sweep_unbatched(releases: Releases, scenarios: Choices = None) -> pd.DataFrame:
    """Each case that ran with batching, again at batch size 1 on its last bad pair: does it take that setting?"""
    batched = releases.line[releases.line["batch_size"] > 1].drop_duplicates("scenario")
    bugs, by_pair = rows.bugs(batched, scenarios), defaultdict(list)
    for name, case in zip(batched["scenario"], batched["case"], strict=True):
        by_pair[releases.of(scenario=name).last_bad].append(bugs[name].only(case))
    runs = [handover.sweep(trials.once(some), pair, "upstream", batch_sizes=1) for pair, some in by_pair.items()]
    return pd.concat([batched.head(0), *runs])


def findings(releases: Releases, newest: pd.DataFrame, scenarios: Choices = None) -> Findings:
    """`newest` has every manager's runs on the newest pair."""
    bugs = rows.bugs(pd.concat([releases.results, newest]), scenarios)
    defects = rows.decided(rows.where(releases.line, pair=releases.newest, **{"class": CaseClass.DEFECT}))
    which = "newest pair of releases" if releases.is_complete else "newest pair tried"
    shown, tried = rows.affected(defects)["scenario"].nunique(), defects["scenario"].nunique()
    lines = [
        f"**Am I affected?** On the {which}, {words.release(releases.newest)}, the SDK's manager shows {shown} of the "
        f"{words.count(tried, 'defect')} below. Each needs its trigger, and some a setting. "
        f"{code('agentcore-repro verify')} tries them on the releases that you have installed."
    ]
    if not tried:
        lines = ["No defect was tried on the SDK's manager.", *words.not_run(releases.line)]
    for name, bug in _by_harm(bugs):
        if fixed_in := releases.of(scenario=name).fixed_in:
            lines.append(f"**Upgrade** to {fixed_in} or later to be rid of this one: {plain(bug.title)}.")
    lines += [words.score(name, own) for name, own in rows.by_manager(newest) if name != "upstream"]
    return Findings([*lines, words.SIMULATED], warning=words.security(bugs.values()))


def faults(releases: Releases, unbatched: pd.DataFrame, scenarios: Choices = None) -> Table:
    """Tabulate the faults, the most harmful first, each by its plainest case."""
    lines = []
    for name, bug in _by_harm(rows.bugs(releases.results, scenarios)):
        if case := bug.plainest:
            own, harm = releases.of(scenario=name), HARMS.get(name, Harm("", ()))
            setting = _setting(rows.joined(own.line, rows.where(unbatched, scenario=name)), scenarios)
            is_limit = bug.cases[case].case_class == CaseClass.LIMIT
            lines.append(
                {
                    "Fault": f"{bug.title} ({name}{', a limit' if is_limit else ''})",
                    "What is lost": harm.lost,
                    "Shown by": bug.cases[case].description or case,
                    "Setting": setting,
                    "Releases": own.in_brief,
                    "Method at fault": ", ".join(harm.methods),
                }
            )
    caption = (
        "The most harmful first; the order and the methods are model-labelled. Each fault is dated by its plainest "
        "case, from where that first runs and fails, and other cases of it can begin earlier or later. A slow case "
        "runs only on the newest pair; the atlas dates it. A batch size is the one tried, and is named only if the "
        "case passes at 1. A limit is what the SDK documents or fails loudly."
    )
    return Table(pd.DataFrame(lines), caption)


def picture(releases: Releases, scenarios: Choices = None) -> Plot:
    """Plot each fault along the releases, in the order of `faults`."""
    names = [name for name, _ in _by_harm(rows.bugs(releases.line, scenarios))]
    line = releases.line.sort_values("scenario", key=lambda column: column.map(names.index), kind="stable")
    return plots.grid(line, line["scenario"])


def every_case(newest: pd.DataFrame, scenarios: Choices = None) -> Table:
    table = tables.cases(newest, scenarios, tables.kinds)
    caption = f"Every case on {words.release(rows.pairs(newest)[-1])}, with what goes wrong in it. {words.CLASSES}"
    return replace(table, caption=caption, folded=True)


def _by_harm(bugs: dict[str, Bug]) -> list[tuple[str, Bug]]:
    """A user's own come last."""
    return [(name, bugs[name]) for name in dict.fromkeys([*HARMS, *bugs]) if name in bugs]


def _setting(runs: pd.DataFrame, scenarios: Choices) -> str:
    """Of the failing run with the smallest batch."""
    shown = runs[runs["symptom"]].sort_values("batch_size").to_dict("records")
    if not shown:
        return ""
    settings = settings_of(trials.trial_of(shown[0], scenarios).scenario)
    return ", ".join(name if value is True else f"{name}={value}" for name, value in settings.items()) or "the defaults"
