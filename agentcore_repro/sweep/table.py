"""The columns of a result, and rows as CSV. Without pandas, since live runs work on the base install."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from io import StringIO
from pathlib import Path

from .files import replace_file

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


def write_csv(path: str | Path, columns: Iterable[str], rows: Iterable[Mapping]) -> None:
    """UTF-8 CSV. An earlier file stays whole until the new one is."""
    text, names = StringIO(), list(columns)
    csv.writer(text).writerows([names, *([_cell(row[name]) for name in names] for row in rows)])
    replace_file(path, text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, str) and _NEEDS_APOSTROPHE.match(value):
        return f"'{value}"
    return json.dumps(value) if isinstance(value, dict) else value
