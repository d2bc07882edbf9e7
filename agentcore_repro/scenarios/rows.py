"""A row of results: its columns, its words and its CSV. Without pandas, since live runs work on the base install."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from ..files import replace_file

Row = dict[Any, Any]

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
    "class": TEXT,
    "kinds": TEXT,
    "symptom": "bool",
}
DECIDED = ("pass", "fail")

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
_NEEDS_APOSTROPHE = re.compile(r"['\s=+@-]")


def new_row(*parts: Mapping[str, Any]) -> Row:
    """From what was run, where, and what came of it."""
    row: Row = {"restored": None, "unfiltered": None, "expected": None, "facts": {}, "kinds": "", "symptom": False}
    for part in parts:
        row |= {**part, "facts": row["facts"] | part.get("facts", {})}
    return {"crossed": False} | row | {"detail": printable(row["detail"])}


def printable(text: str) -> str:
    """A detail can quote anything that a manager raised, and ends up in terminals, CSV and XML."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def case_label(row: Mapping[Any, Any]) -> str:
    gap = f", gap {row['gap_seconds']:g} s" if row["gap_seconds"] else ""
    return f"{row['case']}, batch {row['batch_size']}{gap}"


def tally(verdicts: Iterable[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in sorted(Counter(verdicts).items()))


def write_csv(path: str | Path, columns: Iterable[str], rows: Iterable[Mapping]) -> None:
    """UTF-8 CSV. An earlier file stays whole until the new one is."""
    text, names = StringIO(), list(columns)
    csv.writer(text).writerows([names, *([_cell(row[name]) for name in names] for row in rows)])
    replace_file(path, text.getvalue())


def _cell(value: object) -> object:
    if isinstance(value, str) and _NEEDS_APOSTROPHE.match(value):
        return f"'{value}"
    return json.dumps(value) if isinstance(value, dict) else value
