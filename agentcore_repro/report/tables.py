"""The tables that several reports share."""

from collections.abc import Callable
from textwrap import shorten

import pandas as pd

from ..scenarios import trials
from ..scenarios.rows import DECIDED, Row
from ..scenarios.trials import Choices
from ..sweep import trace
from . import rows, words
from .blocks import Table


def tally(some: pd.DataFrame) -> str:
    """One cell for any number of runs."""
    ran, failed = len(rows.decided(some)), len(rows.failed(some))
    others = [f"{runs} {verdict}" for verdict, runs in some["verdict"].value_counts().items() if verdict not in DECIDED]
    return ", ".join([*([f"✗ {failed} of {ran} fail" if failed else f"✓ {ran} pass"] if ran else []), *others])


def outcome(row: Row) -> str:
    """One cell for one run."""
    verdict: str = row["verdict"]
    return {"pass": "✓", "fail": f"✗ {words.first_difference(row)}"}.get(verdict, verdict)


def by_release(results: pd.DataFrame, cells: Callable[[pd.DataFrame], dict[str, str]]) -> pd.DataFrame:
    """A line for each manager and pair. Pairs whose cells are all alike share a line."""
    lines = []
    for manager, own in rows.by_manager(results):
        alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
        for pair in rows.pairs(own):
            alike.setdefault(tuple(cells(rows.where(own, pair=pair)).items()), []).append(pair)
        for line, pairs in alike.items():
            lines.append(
                {"Manager": manager, words.SETTINGS["pair"]: words.span(rows.where(own, pair=pairs), own), **dict(line)}
            )
    return pd.DataFrame(lines)


def verdicts(results: pd.DataFrame) -> Table:
    def cells(some: pd.DataFrame) -> dict[str, str]:
        return {f"Batch {size}": tally(group) for size, group in some.groupby("batch_size")}

    return Table(
        by_release(rows.counted(results), cells),
        f"Runs on each pair, by batch size. Pairs that fare alike share a line. {words.COUNTED}",
    )


def counts(results: pd.DataFrame, case: str) -> Table:
    """One case's messages restored and stored, at every release, batch size and gap."""

    def cells(some: pd.DataFrame) -> dict[str, str]:
        runs = some.sort_values("gap_seconds").to_dict("records")
        return {f"Gap {words.duration(run['gap_seconds'])}" if len(runs) > 1 else "Messages": pair(run) for run in runs}

    def pair(run: Row) -> str:
        if run["verdict"] not in DECIDED or run["restored"] is None:
            return outcome(run)
        found = f"{run['restored']} / {run['unfiltered']}"
        found += "" if run["expected"] == run["unfiltered"] else f", expected {run['expected']}"
        is_beside_counts = run["verdict"] == "fail" and run["restored"] == run["expected"]
        return f"{'✓' if run['verdict'] == 'pass' else '✗'} {found}" + (
            ", fails in another way" if is_beside_counts else ""
        )

    sizes = rows.where(results, case=case).groupby("batch_size")
    lines = pd.concat(by_release(some, cells).assign(Batch=str(size)) for size, some in sizes)
    same = list(lines.columns[:-1])
    frame = lines.groupby(same, sort=False)["Batch"].agg(", ".join).reset_index()[[*same[:2], "Batch", *same[2:]]]
    frame = pd.concat(frame[frame["Manager"] == manager] for manager in frame["Manager"].unique())
    return Table(frame, f"Messages restored / found by an unfiltered read, in the case {case}.")


def cases(results: pd.DataFrame, scenarios: Choices = None) -> Table:
    """Each case with what it does, and each manager's runs of it."""
    bugs = trials.bugs_of(results["scenario"], scenarios)
    lines = [
        {"Case": case if len(bugs) == 1 else f"{bug}/{case}", "Class": some["class"].iloc[0]}
        | {"What happens": bugs[str(bug)].cases[str(case)].description}
        | {manager: tally(own) for manager, own in rows.by_manager(some)}
        for (bug, case), some in results.groupby(["scenario", "case"], sort=False)
    ]
    return Table(pd.DataFrame(lines), f"Runs by case, over all releases and settings. {words.CLASSES}")


def bugs(results: pd.DataFrame, scenarios: Choices = None) -> Table:
    """Each kind of fault, with each manager's runs that count."""
    known, lines = trials.bugs_of(results["scenario"], scenarios), []
    for name, some in rows.counted(results).groupby("scenario", sort=False):
        row = rows.example(some)
        lines.append(
            {"Kind": name, "What is looked for": known[str(name)].title}
            | {manager: tally(own) for manager, own in rows.by_manager(some)}
            | {"A difference from the twin": words.first_difference(row) if row else ""}
        )
    return Table(pd.DataFrame(lines), f"Runs by kind of fault, with failures of any sort. {words.COUNTED}")


def requests(row: Row | None, steps: int = 4, folded: bool = False, scenarios: Choices = None) -> Table:
    """Play a row's run again, and list what the service saw in its first few steps that made requests."""
    if row is None:
        return Table(pd.DataFrame(), words.NO_FAILURE)
    played = trace(row, scenarios=scenarios)
    made = pd.DataFrame(
        played.get("trace", []), columns=["step", "seconds", "operation", "asks", "status", "returned", "fault"]
    )
    shown = made[made["step"].isin(made["step"].unique()[:steps])]
    step = (
        shown["step"].str.replace(r"\(.*", "", regex=True).str.replace(" ", "\xa0").mask(shown["step"].duplicated(), "")
    )
    found = shown["returned"].map(lambda events: words.count(int(events), "event"), na_action="ignore")
    frame = pd.DataFrame(
        {
            "Step": step,
            **({"Second": shown["seconds"].astype(int)} if row["gap_seconds"] else {}),
            "Request": shown["operation"],
            "Reads or writes": shown["asks"].map(lambda asks: shorten(asks, 200)),
            "Reply": found.astype(object).fillna(shown["status"].astype(str)),
            **({"Injected": "✗ " + shown["fault"].dropna()} if shown["fault"].notna().any() else {}),
        }
    )
    more = f" These are the first {len(shown)} of its {len(made)} requests." if len(shown) < len(made) else ""
    return Table(frame, f"{words.run_of(row)}. Outcome: {words.first_difference(played)}.{more}", folded=folded)
