"""Rows as a DataFrame and as a CSV file."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..errors import UsageError
from ..scenarios.rows import COLUMNS, TEXT, Row, write_csv


def to_frame(rows: Iterable[Row], crossed: bool = False) -> pd.DataFrame:
    return pd.DataFrame([{**row, "crossed": crossed} for row in rows], columns=list(COLUMNS)).astype(COLUMNS)


def write_results(results: pd.DataFrame, path: str | Path) -> None:
    """Write a sweep's rows as UTF-8 CSV. An earlier file stays whole until the new one is."""
    write_csv(path, results.columns, results.astype(object).where(results.notna(), None).to_dict("records"))


def read_results(path: str | Path) -> pd.DataFrame:
    """The DataFrame that `write_results` was given. Columns that a sweep does not make come back as text."""
    try:
        cells = pd.read_csv(path, dtype=str, keep_default_na=False)
        if "verdict" in cells and cells.columns.intersection(["class", "kinds", "symptom"]).empty:
            # Version 0.1 wrote none of these, and took every failure for the symptom.
            cells[["class", "kinds"]], cells["symptom"] = "", (cells["verdict"] == "fail").astype(str)
        if missing := [column for column in COLUMNS if column not in cells]:
            raise ValueError(f"it has no column {', '.join(missing)}")
        results = cells.map(lambda cell: cell.removeprefix("'")).astype(str)
        for column, kind in COLUMNS.items():
            if kind != TEXT:
                results[column] = pd.Series([_from_cell(cell, kind) for cell in results[column]], dtype=kind)
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read {path} as the results of a sweep: {error}") from None
    return results


def _from_cell(cell: str, kind: str) -> object:
    if kind == "Int64" and not cell:
        return None
    return json.loads(cell.lower() if kind == "bool" else cell)
