"""What notebooks show, and the pipeline that turns each notebook into a page, a CSV file and a comment."""

from ..sweep.matrix import require_valid
from .blocks import Findings, Listing, Plot, Table, code
from .counts import count_plot, count_table
from .findings import findings_of
from .handover import publish, require_sound, sweep
from .releases import sweep_releases
from .repro import Script
from .runs import trace
from .small_fix import try_fix

# papermill and nbconvert would double the time that a notebook takes to start.
lazy from .pages import save_page
lazy from .pipeline import run

__all__ = [
    "Findings",
    "Listing",
    "Plot",
    "Script",
    "Table",
    "code",
    "count_plot",
    "count_table",
    "findings_of",
    "publish",
    "require_sound",
    "require_valid",
    "run",
    "save_page",
    "sweep",
    "sweep_releases",
    "trace",
    "try_fix",
]
