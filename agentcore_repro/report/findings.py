"""What a sweep's rows say of any bug, or of several. Each sentence is true of whatever was run."""

from collections.abc import Iterable

import pandas as pd

from ..scenarios import trials
from ..scenarios.bugs import Bug, CaseClass
from ..scenarios.rows import Row
from ..scenarios.trials import Choices
from ..sweep.pairs import pair_of
from . import rows, words
from .blocks import Findings, code


def findings_of(
    results: pd.DataFrame, scenarios: Choices = None, example: Row | None = None, notes: Iterable[str] = ()
) -> Findings:
    """`scenarios` are those that were swept, `example` is the failing row to quote, and `notes` are further lines."""
    bugs = trials.bugs_of(results["scenario"], scenarios)
    lines = [line for manager, own in rows.by_manager(results) for line in _of_manager(manager, own, bugs)]
    return Findings(
        [*lines, *notes, *words.not_run(results), words.SIMULATED],
        words.affected(results),
        words.TWIN,
        words.actual(example or rows.example(results)),
        words.security(bugs.values()),
    )


def _of_manager(manager: str, own: pd.DataFrame, bugs: dict[str, Bug]) -> list[str]:
    counted, shown = rows.counted(own), rows.affected(own)
    if shown.empty:
        lines = [words.score(manager, counted)] if len(counted) else []
    elif len(bugs) == 1:
        lines = [_by_case(manager, shown, counted, *bugs.values())]
    else:
        lines = [_by_bug(manager, shown, counted, bugs)]
    if len(shown) and len(others := rows.failed(counted).drop(shown.index)):
        lines.append(f"It fails {words.count(len(others), 'more run')} in other ways, on {words.span(others, own)}.")
    if len(shown) and len(sound := rows.decided(counted[~pair_of(counted).isin(rows.pairs(rows.failed(counted)))])):
        lines.append(f"It passes every defect and control on {words.span(sound, own)}.")
    if len(spared := rows.failed(own.drop(counted.index))):
        cases = words.count(len(spared.drop_duplicates(["scenario", "case"])), "case")
        lines.append(
            f"Not held against {code(manager)}: {cases} of its documented limits, or of our stricter promises."
        )
    return lines or [words.score(manager, own)]


def _by_case(manager: str, shown: pd.DataFrame, own: pd.DataFrame, bug: Bug) -> str:
    line = f"**{code(manager)} shows the fault** on {words.reach(shown, own)}:"
    for name, some in shown.groupby("case", sort=False):
        tried = rows.decided(rows.where(own, case=name))
        description = bug.cases[str(name)].description
        line += f"\n    - {code(name)}{f' ({words.plain(description)})' if description else ''}: "
        line += f"{_where(some, own)}{_settings(some, tried)}."
    return line


def _by_bug(manager: str, shown: pd.DataFrame, own: pd.DataFrame, bugs: dict[str, Bug]) -> str:
    tried = rows.decided(rows.where(own, **{"class": CaseClass.DEFECT}))["scenario"].nunique()
    newest = rows.pairs(rows.decided(own))[-1]
    line = (
        f"**{code(manager)} shows {shown['scenario'].nunique()} of the {words.count(tried, 'kind')} of defect tried**"
    )
    there = rows.where(shown, pair=newest)["scenario"].nunique()
    line += f", {there} of them on the newest pair, {newest}:" if len(rows.pairs(own)) > 1 else f" on {newest}:"
    for name, some in shown.groupby("scenario", sort=False):
        line += f"\n    - {words.plain(bugs[str(name)].title)} ({code(name)}): on {_where(some, own)}."
    return line


def _where(shown: pd.DataFrame, own: pd.DataFrame) -> str:
    return "every pair" if len(rows.pairs(shown)) == len(rows.pairs(own)) > 1 else words.span(shown, own)


def _settings(shown: pd.DataFrame, tried: pd.DataFrame) -> str:
    """The batch sizes and gaps at which a case fails, where it was tried at others too."""
    text = ""
    if (sizes := sorted(set(shown["batch_size"]))) != sorted(set(tried["batch_size"])):
        text += f", at batch size {words.listing(sizes)}"
    if (gaps := sorted(set(shown["gap_seconds"]))) != sorted(set(tried["gap_seconds"])):
        text += f", at a gap of {words.listing(map(words.duration, gaps))}"
    return text
