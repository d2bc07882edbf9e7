"""What notebooks show, and the pipeline that turns each notebook into a page, a CSV file and a comment."""

from typing import TYPE_CHECKING, Any

from .blocks import Findings, Plot, Table, code
from .handover import publish, require_sound, sweep

if TYPE_CHECKING:
    from .pipeline import run

__all__ = ["Findings", "Plot", "Table", "code", "publish", "require_sound", "run", "sweep"]


def __getattr__(name: str) -> Any:
    if name != "run":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .pipeline import run  # papermill and nbconvert would double the time that a notebook takes to start

    return run
