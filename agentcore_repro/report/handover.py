"""A notebook's side of the pipeline: the sweeps that a run shares, and the files that it hands over."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..files import replace_file
from ..scenarios.rows import Row
from ..scenarios.trials import Choices
from ..sweep import matrix
from ..sweep.interpreters import AGENTCORE, STRANDS
from ..sweep.journal import kept_rows
from ..sweep.pairs import pair_of
from ..sweep.results import write_results
from . import rows, words
from .blocks import Findings, Listing, Plot, Table
from .privacy import scrub, scrub_all
from .repro import Script, script_of

DRAFT, JOURNAL = "AGENTCORE_REPRO_DRAFT", "AGENTCORE_REPRO_JOURNAL"  # variables that `run` sets for the kernel


class Unsound(Exception):
    """The fixed manager failed, or the harness broke."""


class Interrupted(KeyboardInterrupt):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the stack."""
        return ["Interrupted. The finished runs are kept, so the cell goes on from here when it is run again."]


@dataclass(frozen=True)
class Summary:
    """What the comment and the page's foot need to know."""

    findings: str = ""
    warning: str = ""
    pairs: list[str] = field(default_factory=lambda: [f"{version(AGENTCORE)}/{version(STRANDS)}"])
    script: str = ""
    headline: str = ""  # for the terminal

    @classmethod
    def read(cls, draft: Path) -> Summary:
        path = draft / "summary"
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls()


def journal() -> Path | None:
    """Finished rows last for a whole `run`. In JupyterLab they are kept in the cache, and outlive the kernel."""
    return Path(os.environ[JOURNAL]) if JOURNAL in os.environ else kept_rows()


@wraps(matrix.sweep, assigned=["__doc__"])
def sweep(*args: Any, **options: Any) -> pd.DataFrame:
    options.setdefault("journal", journal())  # so that no row is computed twice in a run
    try:
        return matrix.sweep(*args, **options)
    except KeyboardInterrupt:
        raise Interrupted from None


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
    example: Row | Script | None = None,
    pairs: Iterable[str] | None = None,
    scenarios: Choices = None,
    attached: Iterable[Findings | Listing | Table] = (),
    headline: str = "",
) -> None:
    """Under `run`, hand over the comment's text, the CSV's rows, the main plot, and a script or a row to make one of.

    `pairs` are the SDKs that ran: by default those in the table, or else the installed one. An example that
    is not from the catalog needs the `scenarios` that were swept. What is `attached` follows the comment's findings,
    and `run` ends by printing the `headline`.
    """
    if DRAFT not in os.environ:
        return
    draft, script = Path(os.environ[DRAFT]), ""
    write_results(table.astype(object).map(scrub_all), draft / "csv")
    if plot and plot.figure:
        (draft / "png").write_bytes(plot.png)
    if isinstance(example, Script):
        script = example.source
    elif example and rows.is_supported(pair_of(example)):  # beside an older pair, uv would override the pins
        script = scrub(script_of(example, scenarios))
    if script:
        replace_file(draft / "repro.py", script)
    pairs = list(pairs or (rows.pairs(table) if {"agentcore", "strands"} <= set(table) else Summary().pairs))
    text = "\n\n".join([replace(findings, warning="")._repr_markdown_(), *(block.markdown() for block in attached)])
    replace_file(draft / "summary", json.dumps(asdict(Summary(text, findings.warning, pairs, script, headline))))
