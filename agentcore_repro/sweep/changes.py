"""What a candidate changes, case by case. Pure."""

from collections import Counter

from ..scenarios.rows import DECIDED, Row
from ..scenarios.trials import Trial

BREAKS, SKIPPED, NOT_RUN = "breaks", "skipped", "not run"
WORST_LAST = ("keeps", "passes", "fixes", SKIPPED, NOT_RUN, "leaves", "fails", BREAKS)

_NO_BASELINE: Row = {"verdict": "", "detail": "", "kinds": "", "facts": {}}


def compare(chosen: list[Trial], after: list[Row], before: list[Row], is_named: bool) -> list[Row]:
    """The candidate's rows, each with its `change` and the baseline's outcome."""
    has_run = {row["scenario"] for row in after if row["verdict"] != "unsupported"}
    first_affected = {row["scenario"]: row for row in reversed(before) if row["symptom"]}
    rows = []
    for trial, row, old in zip(chosen, after, before or [_NO_BASELINE] * len(after), strict=True):
        # A patch that reads more or less draws other luck, which is no change if the baseline has the bug.
        was_lucky = trial.by_chance and old["verdict"] == "pass" and row["verdict"] != "pass"
        found = change(row, first_affected.get(trial.bug, old) if was_lucky else old)
        if found == SKIPPED and is_named and trial.bug not in has_run:
            found = NOT_RUN
        beside = {f"baseline_{key}": old[key] for key in ("verdict", "detail")}
        rows.append({**row, "change": found, **beside, "baseline_requests": old["facts"].get("requests", {})})
    return rows


def request_totals(compared: list[Row]) -> dict[str, tuple[int, int]]:
    """For each operation the baseline's requests and the candidate's, over the cases that both ran."""
    both = [row for row in compared if row["verdict"] in DECIDED and row["baseline_verdict"] in DECIDED]
    before = sum((Counter(row["baseline_requests"]) for row in both), Counter[str]())
    after = sum((Counter(row["facts"]["requests"]) for row in both), Counter[str]())
    return {operation: (before[operation], after[operation]) for operation in sorted(before | after)}


def change(row: Row, baseline: Row) -> str:
    before, after = baseline["verdict"], row["verdict"]
    if after == "unsupported":
        return BREAKS if before in DECIDED else SKIPPED  # it has lost a feature
    if after not in DECIDED:
        return NOT_RUN
    if before not in DECIDED:
        return "passes" if after == "pass" else "fails"
    if after == "pass":
        return "keeps" if before == "pass" else "fixes"
    return "leaves" if set(row["kinds"].split()) <= set(baseline["kinds"].split()) else BREAKS
