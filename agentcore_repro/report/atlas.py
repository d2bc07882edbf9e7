"""The atlas: each symptom along the line of releases."""

from dataclasses import replace

import pandas as pd

from ..scenarios import trials
from ..scenarios.bugs import Bug, CaseClass
from ..scenarios.trials import Choices
from ..sweep import boundaries
from ..sweep.history import SYMPTOM, without_chance
from . import handover, plots, rows, words
from .blocks import Findings, Plot, Table, code
from .releases import Releases


def findings(releases: Releases, others: pd.DataFrame, scenarios: Choices = None) -> Findings:
    """`others` are the other managers' runs."""
    line, symptoms = without_chance(releases.line), _symptoms(releases)
    shown, tried = rows.affected(line), words.count(len(symptoms), "symptom")
    on_newest = len(rows.where(shown, pair=releases.newest).drop_duplicates(SYMPTOM))
    lines = [
        f"**The SDK's manager shows {len(shown.drop_duplicates(SYMPTOM))} of the {tried} looked for**, on "
        f"{words.count(line['agentcore'].nunique(), 'release')} of bedrock-agentcore. Of those, {on_newest} show on "
        f"the newest pair{'' if releases.is_complete else ' tried'}, {words.release(releases.newest)}."
    ]
    if back := [code("/".join(key)) for key, own in symptoms.items() if len(own.stretches) > 1]:
        lines.append(f"These went and came back: {words.listing(back)}.")
    lines += [words.score(name, own) for name, own in rows.by_manager(others)]
    return Findings([*lines, words.SIMULATED], warning=words.security(rows.bugs(line, scenarios).values()))


def picture(releases: Releases) -> Plot:
    line = without_chance(releases.line)
    return plots.grid(line, line["scenario"] + "/" + line["case"])


def ranges(releases: Releases) -> Table:
    """A scenario's cases share a line where they share a history."""
    lines = []
    for (scenario, case), own in _symptoms(releases).items():
        for brief, runs in _by_batch_size(own).items():
            lines.append({"Scenario": scenario, "Case": case, "Releases": brief, "Setting": _setting(runs, own)})
    if not lines:
        return Table(pd.DataFrame(), words.NO_FAILURE)
    return Table(
        _merged(pd.DataFrame(lines)), f"The releases on which the SDK's manager shows each symptom. {words.TRACE}"
    )


def sweep_controls(releases: Releases, scenarios: Choices = None, seed: int = 0) -> pd.DataFrame:
    """Run upstream's manager on the controls that are not slow, each at its largest batch size, on every release."""
    chosen = [
        replace(bug, cases={name: replace(case, batch_sizes=case.batch_sizes[-1:]) for name, case in bug.cases.items()})
        for bug in map(Bug.sure_and_quick, trials.public(scenarios))
    ]
    return handover.sweep(chosen, rows.pairs(releases.line), "upstream", seed=seed, classes=CaseClass.CONTROL)


def failed_controls(controls: pd.DataFrame) -> Table:
    """Tabulate what the newest release gets right and older ones do not."""
    lines = [
        {"Case": f"{scenario}/{case}", "Releases": words.span(failed, controls), "What goes wrong": words.kinds(failed)}
        for (scenario, case), failed in rows.failed(controls).groupby(SYMPTOM, sort=False)
    ]
    if not lines:
        return Table(pd.DataFrame(), "No release that was tried fails a control.")
    table = pd.DataFrame(lines).groupby("Releases", sort=False).agg({"Case": ", ".join, "What goes wrong": _distinct})
    return Table(table.reset_index(), "The releases on which the SDK's manager fails a control.")


def _distinct(phrases: pd.Series[str]) -> str:
    return ", ".join(dict.fromkeys(", ".join(phrases).split(", ")))


def causes(releases: Releases) -> Table:
    table = boundaries(releases.results)
    if table.empty:
        return Table(table, "No verdict changes between these releases.")
    titled = table.rename(columns=lambda name: name.replace("_", " ").capitalize().replace("strands", "Strands"))
    caption = "Each boundary between two pairs, bedrock-agentcore/Strands, and the verdicts on its crossed pairs"
    return Table(_merged(titled), caption, folded=True)


def _symptoms(releases: Releases) -> dict[tuple[str, str], Releases]:
    cases = without_chance(releases.results)[SYMPTOM].drop_duplicates().to_numpy()
    return {(scenario, case): releases.of(scenario=scenario, case=case) for scenario, case in cases}


def _by_batch_size(own: Releases) -> dict[str, pd.DataFrame]:
    """The runs of the batch sizes that share a history, by its words."""
    sizes: dict[str, list[int]] = {}
    for size in sorted(set(own.line["batch_size"])):
        if (at_size := own.of(batch_size=size)).stretches:
            sizes.setdefault(at_size.in_brief, []).append(size)
    return {brief: rows.where(own.line, batch_size=some) for brief, some in sizes.items()}


def _setting(runs: pd.DataFrame, own: Releases) -> str:
    """Name the runs' batch sizes if others were tried, and those at which the symptom never shows."""
    sizes, tried = set(runs["batch_size"]), set(rows.decided(own.line)["batch_size"])
    if sizes >= tried:
        return ""
    spared = tried - set(own.line[own.line["symptom"]]["batch_size"])
    but_not = f" but not {words.listing(sorted(spared))}" if spared else ""
    return f"at batch size {words.listing(sorted(sizes))}{but_not}"


def _merged(table: pd.DataFrame) -> pd.DataFrame:
    same = [column for column in table if column != "Case"]
    return table.groupby(same, sort=False)["Case"].agg(", ".join).reset_index()[table.columns]
