"""A live run's tables as CSV files. Its rows are written as a sweep's, but without pandas."""

import csv
import json
import re
from io import StringIO
from pathlib import Path

from ..manager.codec import Json
from ..sweep.files import replace_file
from .run import Results

SWEEP_COLUMNS = (
    *("scenario", "case", "agentcore", "strands", "manager", "batch_size", "gap_seconds", "seed"),
    *("restored", "unfiltered", "expected", "verdict", "detail", "facts", "crossed"),
)


def write(results: Results, out: Path) -> list[Path]:
    """The rows go to `out`, and the other two tables beside it."""
    tables = {
        out: [{column: row[column] for column in SWEEP_COLUMNS} for row in results.rows],
        out.with_suffix(".probe.csv"): results.miss_rates,
        out.with_suffix(".behaviours.csv"): results.behaviours,
    }
    for path, rows in tables.items():
        if rows:
            replace_file(path, _csv(rows))
    return [path for path, rows in tables.items() if rows]


def _csv(rows: list[Json]) -> str:
    text = StringIO()
    csv.writer(text).writerows([rows[0], *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str) and re.match(r"['\s=+@-]", value):  # a spreadsheet would run it
        return f"'{value}"
    return json.dumps(value) if isinstance(value, dict) else value
