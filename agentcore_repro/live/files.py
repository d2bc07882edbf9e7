"""A live run's tables as CSV files."""

from pathlib import Path

from ..scenarios.rows import COLUMNS, write_csv
from .run import Results


def write(results: Results, out: Path) -> list[Path]:
    """The rows go to `out`, with a sweep's columns, and the other two tables beside it."""
    tables = {
        out: results.rows,
        out.with_suffix(".probe.csv"): results.miss_rates,
        out.with_suffix(".behaviours.csv"): results.behaviours,
    }
    for path, rows in tables.items():
        if rows:
            write_csv(path, COLUMNS if path is out else rows[0], rows)
    return [path for path, rows in tables.items() if rows]
