"""Executes notebooks, and puts their reports in place."""

import sys
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import partial
from io import StringIO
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
from ..sweep.batches import cores
from ..sweep.interpreters import INSTALLED
from ..sweep.processes import ProcessGroup
from . import handover, notebooks, pages
from .handover import Summary
from .notebooks import Notebook
from .privacy import scrub_all

SUFFIXES = ("html", "csv", "md", "png", "repro.py", "failed.ipynb")
_START_KERNEL = "from ipykernel import kernelapp; kernelapp.launch_new_instance()"
_rendering = threading.Lock()  # all pages share one exporter


class _Failed(Exception):
    """A cell raised, or the kernel died."""


class _Prefixed(StringIO):
    """Passes a kernel's standard error on, with its notebook's name before each line."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    def write(self, text: str) -> int:
        return sys.stderr.write("".join(f"{self._name}: {line}\n" for line in text.splitlines() if line))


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
    kernels, failed, headlines = ProcessGroup(), [], {}
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(cores() + 1) as threads:
        report = partial(_report, out=folder, journal=writable(journal or Path(scratch, "journal")), kernels=kernels)
        # A notebook spends much of its time on one core, so most run side by side.
        stages = [[plan] for plan in plans if plan[0].runs_alone] + [[plan for plan in plans if not plan[0].runs_alone]]
        try:
            for stage in stages:
                running = {threads.submit(report, *plan): plan[0].name for plan in stage}
                for done in as_completed(running):
                    name = running[done]
                    try:
                        headlines[name] = done.result().headline
                        print(f"{name}: wrote {Path(out, name)}.html", flush=True)
                    except _Failed as problem:
                        failed.append(name)
                        print(f"{name}: FAILED, see {Path(out, name)}.failed.ipynb: {problem}", file=sys.stderr)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            kernels.end()
    for notebook in chosen:
        if headline := headlines.get(notebook.name):
            print(f"\n{notebook.title}\n{headline}\n  Page: {Path(out, notebook.name)}.html")
    return [notebook.name for notebook in chosen if notebook.name in failed]


def _report(notebook: Notebook, parameters: dict[str, Any], out: Path, journal: Path, kernels: ProcessGroup) -> Summary:
    """Execute a notebook and write its report. The earlier report stays until all of the new one is ready."""
    print(f"{notebook.name}: running\n", end="", flush=True)  # in one write, as threads share the stream
    with TemporaryDirectory(prefix=".draft-", dir=out) as folder, TemporaryDirectory() as scratch:
        draft, executed = Path(folder), Path(scratch, "executed.ipynb")
        variables = {handover.DRAFT: folder, handover.JOURNAL: str(journal)}
        problem = _execute(notebook, parameters, executed, variables, kernels)
        if kernels.ended:
            raise CancelledError
        result = scrub_all(nbformat.read(executed, as_version=4))
        if problem:
            replace_file(out / f"{notebook.name}.failed.ipynb", nbformat.writes(result))
            raise _Failed(problem)
        summary, command = Summary.read(draft), notebook.command(parameters)
        with _rendering:
            replace_file(draft / "html", pages.page(notebook, result, summary, command))
        replace_file(draft / "md", pages.comment(notebook, summary, command))
        for suffix in SUFFIXES:
            new, target = draft / suffix, out / f"{notebook.name}.{suffix}"
            if new.exists():
                new.replace(target)
            else:
                target.unlink(missing_ok=True)  # it belongs to other results
    return summary


def _execute(
    notebook: Notebook, parameters: dict[str, Any], executed: Path, variables: dict[str, str], kernels: ProcessGroup
) -> str | None:
    """Run a notebook through papermill, and return what went wrong if anything did."""

    class OwnPython(AsyncKernelManager):
        """A user's own `python3` kernel may be another environment. Its log is off, as Ctrl-C fills it with noise."""

        kernel_spec = KernelSpec(
            argv=INSTALLED.command(_START_KERNEL, "--log-level=CRITICAL", "-f", "{connection_file}"),
            env=variables,
            metadata={"supported_encryption": ["curve"]},
        )
        transport_encryption = "auto"

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options)
            kernels.adopt(self.provisioner.process)  # type: ignore[union-attr]

    try:
        papermill.execute_notebook(
            notebook.path,
            executed,
            parameters,
            progress_bar=False,
            stderr_file=_Prefixed(notebook.name),  # a sweep's progress
            kernel_manager_class=OwnPython,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == UsageError.__name__:
            raise UsageError(error.evalue) from None
        return f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        return "its kernel died"
    return None
