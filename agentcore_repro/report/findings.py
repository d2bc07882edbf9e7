"""What a sweep's rows say of any bug, or of several. Each sentence is true of whatever was run."""

from collections.abc import Iterable, Iterator

import pandas as pd

from ..scenarios.bugs import Bug
from ..scenarios.rows import Row
from ..scenarios.trials import Choices
from ..sweep.pairs import pair_of
from . import rows, tables, words
from .blocks import Findings, code, plain


def findings_of(
    results: pd.DataFrame, scenarios: Choices = None, example: Row | None = None, notes: Iterable[str] = ()
) -> Findings:
    """`scenarios` are those that were swept, `example` is the failing row to quote, and `notes` are further lines."""
    bugs = rows.bugs(results, scenarios)
    lines = [line for manager, own in rows.by_manager(results) for line in _of_manager(manager, own, bugs)]
    links = [f"The issue on {code(bug.name)}: {plain(bug.link)}" for bug in bugs.values() if bug.link]
    return Findings(
        [*lines, *notes, *links, *words.not_run(results), words.SIMULATED],
        words.affected(results),
        words.TWIN,
        words.actual(example or rows.example(results)),
        words.security(bugs.values()),
    )


def _of_manager(manager: str, own: pd.DataFrame, bugs: dict[str, Bug]) -> list[str]:
    counted, shown = rows.counted(own), rows.affected(own)
    if shown.empty:
        lines = [words.score(manager, counted)] if len(counted) else []
    else:
        lines = [f"**{words.subject(manager)} shows the fault:**{''.join(_by_case(shown, counted, bugs))}"]
    if len(shown) and len(others := rows.failed(counted).drop(shown.index)):
        lines.append(f"It fails {words.count(len(others), 'more run')} in other ways, on {words.span(others, own)}.")
    if len(shown) and len(sound := rows.decided(counted[~pair_of(counted).isin(rows.pairs(rows.failed(counted)))])):
        lines.append(f"It passes every run that counts on {words.span(sound, own)}.")
    if len(spared := rows.failed(own.drop(counted.index))):
        cases = words.count(len(spared.drop_duplicates(["scenario", "case"])), "case")
        lines.append(f"Not held against it: {cases} of the SDK's limits, or of our stricter promises.")
    return lines or [words.score(manager, own)]


def _by_case(shown: pd.DataFrame, own: pd.DataFrame, bugs: dict[str, Bug]) -> Iterator[str]:
    for (bug, name), some in shown.groupby(["scenario", "case"], sort=False):
        tried = rows.decided(rows.where(own, scenario=bug, case=name))
        label = code(name if len(bugs) == 1 else f"{bug}/{name}")
        if description := bugs[str(bug)].cases[str(name)].description:
            label += f" ({plain(description)})"
        is_everywhere = len(rows.pairs(some)) == len(rows.pairs(own)) > 1
        where = "every pair tried" if is_everywhere else words.span(some, own)
        yield f"\n    - {label}: on {where}{tables.settings(some, tried)}."
