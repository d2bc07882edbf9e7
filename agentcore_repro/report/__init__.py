"""What notebooks show, and the pipeline that turns each notebook into a page, a CSV file and a comment."""

from typing import TYPE_CHECKING

from .. import lazy
from .blocks import Findings, Plot, Table, code
from .findings import findings_of
from .handover import publish, require_sound, sweep

if TYPE_CHECKING:
    from .pipeline import run

__all__ = ["Findings", "Plot", "Table", "code", "findings_of", "publish", "require_sound", "run", "sweep"]


# papermill and nbconvert would double the time that a notebook takes to start.
__getattr__ = lazy.exports(__name__, pipeline=["run"])
