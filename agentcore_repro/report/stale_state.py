"""The stale-state report: four symptoms of one cause."""

import pandas as pd
from matplotlib.ticker import MaxNLocator

from . import plots, rows, tables, words
from .blocks import Findings, Plot, Table, code

SYMPTOMS = {
    "counter": "Values written to `agent.state` are gone in the next request",
    "window": "The sliding window stops limiting what the model is sent",
    "interrupt": "A pending interrupt cannot be resumed",
    "overflow": "Messages removed after a context overflow come back",
}


def example(results: pd.DataFrame) -> rows.Row | None:
    return rows.example(results, case="counter", batch_size=10)


def findings(results: pd.DataFrame) -> Findings:
    lines = [line for manager, own in rows.by_manager(results) for line in _fate(manager, own)]
    expected = "a restored agent has the state, window and interrupt that it last saved, at any batch size."
    return words.findings(lines, results, example(results), expected)


def _fate(manager: str, own: pd.DataFrame) -> list[str]:
    stale, failed, ran = rows.batching(own), rows.failed(own), rows.decided(own)
    if stale.empty:
        return [words.score(manager, own)]
    lines = [f"**{code(manager)} restores an older state** at batch size {words.listing(_sizes(stale))}:"]
    for case, symptom in SYMPTOMS.items():
        if len(some := rows.where(stale, case=case)):
            lines[0] += f"\n    - {symptom}, on {words.span(some, own)}."
    if len(others := failed.drop(stale.index)):
        lines.append(f"It fails {words.count(len(others), 'more run')} in other ways, on {words.span(others, own)}.")
    places = []
    if good := [size for size in _sizes(ran) if size not in _sizes(failed)]:
        places.append(f"at batch size {words.listing(good)}")
    if len(sound := ran[~rows.pair_of(ran).isin(rows.pairs(failed))]):
        places.append(f"on {words.span(sound, own)}")
    return [*lines, f"{code(manager)} passes every run {', and '.join(places)}."] if places else lines


def _sizes(some: pd.DataFrame) -> list[int]:
    return sorted(set(some["batch_size"]))


def symptoms(results: pd.DataFrame) -> Table:
    """What each symptom looks like on each release."""
    size = _telling(results, "counter")["batch_size"]

    def cells(some: pd.DataFrame) -> dict[str, str]:
        return {_COLUMNS[row["case"]]: _observed(row) for row in some.to_dict("records")}

    frame = tables.by_release(rows.where(results, batch_size=size), cells)
    return Table(frame, f"The four symptoms at batch size {size}.")


_COLUMNS = {
    "counter": "Counter after each request, then restored",
    "window": "Messages sent, with a window of 4",
    "interrupt": "Interrupt",
    "overflow": "Messages after an overflow",
}


def _observed(row: rows.Row) -> str:
    if row["verdict"] not in ("pass", "fail"):
        return row["verdict"]
    facts, passed = row["facts"], row["verdict"] == "pass"
    seen = {
        "counter": f"{_numbers(facts.get('counter', []))}, then {_numbers(facts.get('restored_counter', [])[-1:])}",
        "window": _numbers(facts.get("sent", [])),
        "interrupt": "resumes" if passed else words.first_difference(row),
        "overflow": f"{row['restored']} restored, {row['expected']} expected",
    }
    return f"{'✓' if passed else '✗'} {seen[row['case']]}"


def _numbers(values: list[int | None]) -> str:
    return ", ".join(map(str, values))


def drift(results: pd.DataFrame) -> Plot:
    """The counter and the window, request by request."""
    if rows.decided(results).empty:
        return Plot(None, words.NOTHING_RAN)
    made, [axes] = plots.figure(3.1, 1, 2)
    styles = plots.styles(results["manager"])
    panels = [("counter", "counter", "Counter in agent.state"), ("window", "sent", "Messages sent to the model")]
    for each, (case, fact, label) in zip(axes, panels, strict=True):
        row = _telling(results, case)
        for run in rows.beside(results, row).to_dict("records"):
            values = run["facts"].get(fact, [])
            each.plot(range(1, len(values) + 1), values, label=run["manager"], **styles[run["manager"]])
        each.set(xlabel="Request", ylabel=label, ylim=(0, None))
        each.set_title(f"{rows.pair_in(row)}, batch size {row['batch_size']}", fontsize=10)
        for axis in (each.xaxis, each.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    plots.legend(made)
    return Plot(
        made, "The counter should rise by one a request. With a window of 4, the model should get 5 messages at most."
    )


def counts(results: pd.DataFrame) -> Plot:
    return plots.counts(results, _telling(results, "overflow"))


def _telling(results: pd.DataFrame, case: str) -> rows.Row:
    return rows.typical(rows.where(results, case=case), verdict="fail", batch_size=10)
