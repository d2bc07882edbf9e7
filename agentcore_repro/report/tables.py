"""The tables that several reports share, and their cells."""

from collections.abc import Callable

import pandas as pd

from ..scenarios import trials
from ..scenarios.rows import DECIDED, Row
from ..scenarios.trials import Choices
from . import rows, words
from .blocks import Table


def tally(some: pd.DataFrame) -> str:
    """Any number of runs, by their verdicts."""
    ran, failed = len(rows.decided(some)), len(rows.failed(some))
    others = [f"{runs} {verdict}" for verdict, runs in some["verdict"].value_counts().items() if verdict not in DECIDED]
    return ", ".join([*([f"✗ {failed} of {ran} fail" if failed else f"✓ {ran} pass"] if ran else []), *others])


def kinds(some: pd.DataFrame) -> str:
    """Runs by the kinds of difference in those that fail, and by their batch sizes if others pass."""
    failed = rows.failed(some)
    if failed.empty:
        return "✓" if len(rows.decided(some)) else some["verdict"].iloc[0]
    return f"✗ {', '.join(sorted(set(' '.join(failed['kinds']).split())))}{settings(failed, rows.decided(some))}"


def sizes(some: pd.DataFrame) -> str:
    """Runs by the batch sizes at which the symptom shows."""
    shown = some[some["symptom"]]
    return f"✗ at {', '.join(map(str, sorted(set(shown['batch_size']))))}" if len(shown) else kinds(some)


def settings(shown: pd.DataFrame, tried: pd.DataFrame) -> str:
    """The batch sizes and gaps at which a case fails, where it was tried at others too."""
    text = ""
    if (sizes := sorted(set(shown["batch_size"]))) != sorted(set(tried["batch_size"])):
        text += f", at batch size {words.listing(sizes)}"
    if (gaps := sorted(set(shown["gap_seconds"]))) != sorted(set(tried["gap_seconds"])):
        text += f", at a gap of {words.listing(map(words.duration, gaps))}"
    return text


def with_counts(results: pd.DataFrame) -> pd.DataFrame:
    """Ready for a pivot: `messages` reads "restored / stored", and managers and gaps are in words."""
    results = pd.concat(own for _, own in rows.by_manager(results))
    return results.assign(
        messages=list(map(_counts, results.to_dict("records"))),
        manager=results["manager"].map(words.manager),
        gap=results["gap_seconds"].map(words.duration),
    )


def _counts(run: Row) -> str:
    if run["verdict"] not in DECIDED:
        return str(run["verdict"])
    mark = "✓" if run["verdict"] == "pass" else "✗"
    return mark if run["restored"] is None else f"{mark} {run['restored']} / {run['unfiltered']}"


def cases(results: pd.DataFrame, scenarios: Choices = None, cell: Callable[[pd.DataFrame], str] = tally) -> Table:
    """Each case with what it does, and each manager's runs of it."""
    bugs = trials.bugs_of(results["scenario"], scenarios)
    lines = [
        {"Case": case if len(bugs) == 1 else f"{bug}/{case}", "Class": some["class"].iloc[0]}
        | {"What happens": bugs[str(bug)].cases[str(case)].description}
        | {words.manager(manager): cell(own) for manager, own in rows.by_manager(some)}
        for (bug, case), some in results.groupby(["scenario", "case"], sort=False)
    ]
    return Table(pd.DataFrame(lines), f"Runs by case, over all releases and settings. {words.CLASSES} {words.TRACE}")
