"""Executes notebooks, and puts their reports in place."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from ..errors import UsageError, require_known
from ..files import replace_file, writable
from ..sweep.interpreters import INSTALLED
from . import handover, notebooks, pages
from .notebooks import Notebook
from .privacy import scrub_all

SUFFIXES = ("html", "csv", "md", "png", "repro.py", "failed.ipynb")
_START_KERNEL = "from ipykernel import kernelapp; kernelapp.launch_new_instance()"


def run(
    names: Iterable[str] | None = None,
    parameters: Mapping[str, Any] | None = None,
    out: str | Path = "reports",
    journal: str | Path | None = None,
) -> list[str]:
    """Execute notebooks and write their reports into `out`. Returns the names of those that failed.

    Args:
        names: Notebooks by name; those of the default run if there are none.
        parameters: Each goes to every notebook that has it.
        journal: As for `sweep`. By default the notebooks share one that lasts for this run.
    """
    chosen, parameters = notebooks.choose(names), parameters or {}
    require_known("parameter", parameters, dict.fromkeys(name for each in chosen for name in each.defaults))
    plans = [(notebook, notebook.take(parameters)) for notebook in chosen]
    for notebook in chosen:
        folder = writable(Path(out, f"{notebook.name}.html")).parent
    failed = []
    with TemporaryDirectory() as scratch:
        journal = writable(journal or Path(scratch, "journal"))
        for notebook, own in plans:
            print(f"{notebook.name}: running", flush=True)
            if problem := _report(notebook, own, folder, journal):
                failed.append(notebook.name)
                kept = Path(out, f"{notebook.name}.failed.ipynb")
                print(f"{notebook.name}: FAILED, see {kept}: {problem}", file=sys.stderr)
            else:
                print(f"{notebook.name}: wrote {Path(out, notebook.name)}.html")
    return failed


def _report(notebook: Notebook, parameters: dict[str, Any], out: Path, journal: Path) -> str | None:
    """Returns what went wrong, if anything did. The earlier report stays until all of the new one is ready."""
    with TemporaryDirectory(prefix=".draft-", dir=out) as folder, TemporaryDirectory() as scratch:
        draft, executed = Path(folder), Path(scratch, "executed.ipynb")
        problem = _execute(notebook, parameters, executed, {handover.DRAFT: folder, handover.JOURNAL: str(journal)})
        result = scrub_all(nbformat.read(executed, as_version=4))
        if problem:
            replace_file(out / f"{notebook.name}.failed.ipynb", nbformat.writes(result))
            return problem
        summary, command = handover.Summary.read(draft), notebook.command(parameters)
        replace_file(draft / "html", pages.page(notebook, result, summary, command))
        replace_file(draft / "md", pages.comment(notebook, summary, command))
        for suffix in SUFFIXES:
            new, target = draft / suffix, out / f"{notebook.name}.{suffix}"
            if new.exists():
                new.replace(target)
            else:
                target.unlink(missing_ok=True)  # it belongs to other results
    return None


def _execute(notebook: Notebook, parameters: dict[str, Any], executed: Path, variables: dict[str, str]) -> str | None:
    class OwnPython(AsyncKernelManager):
        """A user's own `python3` kernel may be another environment. Its log is off, as Ctrl-C fills it with noise."""

        kernel_spec = KernelSpec(
            argv=INSTALLED.command(_START_KERNEL, "--log-level=CRITICAL", "-f", "{connection_file}"),
            env=variables,
            metadata={"supported_encryption": ["curve"]},
        )
        transport_encryption = "auto"

    try:
        papermill.execute_notebook(
            notebook.path,
            executed,
            parameters,
            progress_bar=False,
            stderr_file=sys.stderr,  # a sweep's progress
            kernel_manager_class=OwnPython,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == UsageError.__name__:
            raise UsageError(error.evalue) from None
        return f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        return "its kernel died"
    return None
