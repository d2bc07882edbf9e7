"""A notebook's side of the pipeline: the sweeps that a run shares, and the files that it hands over."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from ..files import replace_file
from ..scenarios.rows import Row
from ..scenarios.trials import Choices
from ..sweep import matrix
from ..sweep.interpreters import AGENTCORE, STRANDS
from ..sweep.pairs import pair_of
from ..sweep.results import write_results
from . import rows, words
from .blocks import Findings, Plot
from .privacy import scrub
from .repro import repro_script

DRAFT, JOURNAL = "AGENTCORE_REPRO_DRAFT", "AGENTCORE_REPRO_JOURNAL"  # variables that `run` sets for the kernel


class Unsound(Exception):
    """The fixed manager failed, or the harness broke."""


@dataclass(frozen=True)
class Summary:
    """What the comment and the page's foot need to know."""

    findings: str = ""
    warning: str = ""
    pairs: list[str] = field(default_factory=lambda: [f"{version(AGENTCORE)}/{version(STRANDS)}"])
    has_repro: bool = False

    @classmethod
    def read(cls, draft: Path) -> "Summary":
        path = draft / "summary"
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls()


def journal() -> Path:
    """Finished rows last for a whole `run`, or in JupyterLab for as long as the kernel."""
    return Path(os.environ.get(JOURNAL) or Path(_kernel_folder().name, "journal"))


def sweep(*args: Any, **options: Any) -> pd.DataFrame:
    """As `agentcore_repro.sweep.sweep`, but no row is computed twice in a run."""
    return matrix.sweep(*args, **options, journal=journal())


def require_sound(results: pd.DataFrame) -> None:
    """Fail the notebook if the harness broke, or if the fixed manager fails or does not import where it should."""
    verdicts = results["verdict"]
    should_import = pair_of(results).isin(filter(rows.is_supported, rows.pairs(rows.decided(results))))
    is_wrong = (verdicts == "fail") | (verdicts == "incompatible") & should_import
    bad = results[(verdicts == "error") | (results["manager"] == "fixed") & is_wrong]
    if len(bad):
        row = bad.to_dict("records")[0]
        first = f"{words.run_of(row)}: {row['verdict']}: {row['detail']}"
        raise Unsound(f"{len(bad)} of {len(results)} runs; the first is {first}")


def publish(
    findings: Findings,
    table: pd.DataFrame,
    plot: Plot | None = None,
    example: Row | None = None,
    pairs: Iterable[str] | None = None,
    scenarios: Choices = None,
) -> None:
    """Under `run`, hand over the comment's text, the CSV's rows, the main plot, and a failing row for `repro.py`.

    `pairs` are the SDKs that ran: by default those in the table, or else the installed one. An example that
    is not from the catalog needs the `scenarios` that were swept.
    """
    if DRAFT not in os.environ:
        return
    draft = Path(os.environ[DRAFT])
    write_results(table.astype(object).map(lambda cell: scrub(cell) if isinstance(cell, str) else cell), draft / "csv")
    if plot and plot.figure:
        (draft / "png").write_bytes(plot.png)
    if example and rows.is_supported(pair_of(example)):  # beside an older pair, uv would override the pins
        replace_file(draft / "repro.py", scrub(repro_script(example, scenarios)))
    pairs = list(pairs or (rows.pairs(table) if {"agentcore", "strands"} <= set(table) else Summary().pairs))
    summary = Summary(
        replace(findings, warning="")._repr_markdown_(), findings.warning, pairs, (draft / "repro.py").exists()
    )
    replace_file(draft / "summary", json.dumps(asdict(summary)))


@cache
def _kernel_folder() -> TemporaryDirectory[str]:
    return TemporaryDirectory()
