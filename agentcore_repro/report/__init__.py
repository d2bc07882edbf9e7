"""What notebooks show, and the pipeline that turns each notebook into a page, a CSV file and a comment."""

from .blocks import Findings, Plot, Table, code
from .handover import publish, require_sound, sweep
from .pipeline import run

__all__ = ["Findings", "Plot", "Table", "code", "publish", "require_sound", "run", "sweep"]
