"""The tables that several reports share, and their cells."""

from collections.abc import Callable

import pandas as pd

from ..scenarios.rows import DECIDED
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
    return f"✗ {words.kinds(failed)}{settings(failed, rows.decided(some))}"


def settings(shown: pd.DataFrame, tried: pd.DataFrame) -> str:
    """The batch sizes and gaps at which a case fails, where it was tried at others too."""
    text = ""
    sizes = set(shown["batch_size"])
    if others := set(tried["batch_size"]) - sizes:
        text += f", at batch size {words.listing(sorted(sizes))} but not {words.listing(sorted(others))}"
    if (gaps := sorted(set(shown["gap_seconds"]))) != sorted(set(tried["gap_seconds"])):
        text += f", at a gap of {words.listing(map(words.duration, gaps))}"
    return text


def cases(results: pd.DataFrame, scenarios: Choices = None, cell: Callable[[pd.DataFrame], str] = tally) -> Table:
    """Each case with what it does, and each manager's runs of it."""
    bugs = rows.bugs(results, scenarios)
    lines = [
        {"Case": case if len(bugs) == 1 else f"{bug}/{case}", "Class": some["class"].iloc[0]}
        | {"What happens": bugs[str(bug)].cases[str(case)].description}
        | {words.manager(manager): cell(own) for manager, own in rows.by_manager(some)}
        for (bug, case), some in results.groupby(["scenario", "case"], sort=False)
    ]
    return Table(pd.DataFrame(lines), f"Runs by case, over all releases and settings. {words.CLASSES} {words.TRACE}")


def outcomes(results: pd.DataFrame, caption: str, scenarios: Choices = None) -> Table:
    """As `cases`, with what goes wrong in each, for a reader who knows none of our terms."""
    frame = cases(results, scenarios, kinds).frame.drop(columns="Class")
    return Table(frame, f"{caption} ✗ is how the restored agent differs from the same agent never restarted.")


def by_release(results: pd.DataFrame, caption: str) -> Table:
    """Tabulate what goes wrong in each case, with a line for each pair of releases."""
    lines = [
        {"SDK / Strands": pair}
        | {case: kinds(runs) for case, runs in rows.where(results, pair=pair).groupby("case", sort=False)}
        for pair in rows.pairs(results)
    ]
    return Table(pd.DataFrame(lines), caption)
