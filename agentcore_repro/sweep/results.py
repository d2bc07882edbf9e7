"""Rows as a DataFrame and as a CSV file."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ..errors import UsageError
from .files import replace_file
from .jobs import Row

TEXT = "str"
COLUMNS = {
    "scenario": TEXT,
    "case": TEXT,
    "agentcore": TEXT,
    "strands": TEXT,
    "manager": TEXT,
    "batch_size": "int64",
    "gap_seconds": "float64",
    "seed": "int64",
    "restored": "Int64",
    "unfiltered": "Int64",
    "expected": "Int64",
    "verdict": TEXT,
    "detail": TEXT,
    "facts": "object",
    "crossed": "bool",
}

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_NEEDS_APOSTROPHE = re.compile(r"['\s=+@-]")


def to_frame(rows: Iterable[Row], crossed: bool = False) -> pd.DataFrame:
    return pd.DataFrame([{**row, "crossed": crossed} for row in rows], columns=list(COLUMNS)).astype(COLUMNS)


def write_results(results: pd.DataFrame, path: str | Path) -> None:
    """Write a sweep's rows as UTF-8 CSV. An earlier file stays whole until the new one is."""
    cells = results.astype(object).map(_to_cell)
    replace_file(path, cells.to_csv(index=False, lineterminator="\r\n"))


def read_results(path: str | Path) -> pd.DataFrame:
    """The DataFrame that `write_results` was given. Columns that a sweep does not make come back as text."""
    try:
        cells = pd.read_csv(path, dtype=str, keep_default_na=False)
        if missing := [column for column in COLUMNS if column not in cells]:
            raise ValueError(f"it has no column {', '.join(missing)}")
        results = cells.map(lambda cell: cell.removeprefix("'")).astype(str)
        for column, kind in COLUMNS.items():
            if kind != TEXT:
                results[column] = pd.Series([_from_cell(cell, kind) for cell in results[column]], dtype=kind)
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read {path} as the results of a sweep: {error}") from None
    return results


def _to_cell(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(value)
    if isinstance(value, str):
        return f"'{value}" if _NEEDS_APOSTROPHE.match(value) else value
    return "" if pd.isna(value) else str(value)


def _from_cell(cell: str, kind: str) -> object:
    if kind == "Int64" and not cell:
        return None
    return json.loads(cell.lower() if kind == "bool" else cell)
