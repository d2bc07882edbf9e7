"""Scripts that show a bug: one that needs only the SDK, or one made from any failing row."""

import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from textwrap import fill

from ..errors import UsageError
from ..scenarios.managers import names_a_class
from ..scenarios.rows import Row
from ..scenarios.source import as_python
from ..scenarios.trials import Choices, bugs_of, trial_of
from ..sweep import environment
from ..sweep.interpreters import AGENTCORE, STRANDS, Interpreter
from . import notebooks, words
from .blocks import Listing, code

SHOWS_THE_BUG = 3  # a script's exit code; Python's own for any error is 1


@dataclass(frozen=True)
class Script:
    """`NAME.repro.py` from beside the notebooks. It shows its source, and its output on the pair that it pins."""

    name: str

    @cached_property
    def source(self) -> str:
        try:
            return (notebooks.FOLDER / self._file).read_text(encoding="utf-8")
        except OSError as error:
            raise UsageError(f"cannot read {self._file} beside the notebooks: {error.strerror}") from None

    @property
    def sdk(self) -> str:
        return "/".join(re.findall(rf'"(?:{AGENTCORE}|{STRANDS})==(.+?)"', self.source))

    def __str__(self) -> str:
        """In Markdown."""
        ending = {0: "passes", SHOWS_THE_BUG: "shows the bug"}.get(self._ran.returncode, "cannot run")
        return (
            f"Save the script {code(self._file)} from this report, and {code('uv run')} it. It needs only the SDK and "
            f"Strands, no AWS account, and {ending} on {words.release(self.sdk)}."
        )

    def _repr_html_(self) -> str:
        printed = "\n".join([*self._ran.stdout.splitlines(), *self._ran.stderr.splitlines()[-1:]])
        output = Listing(printed, f"What it prints on {words.release(self.sdk)}:", language="text")
        return Listing(self.source, self._file, folded=True)._repr_html_() + output._repr_html_()

    @property
    def _file(self) -> str:
        return f"{self.name}.repro.py"

    @cached_property
    def _ran(self) -> subprocess.CompletedProcess[str]:
        pinned = Interpreter(environment(self.sdk))
        command = [str(pinned.python), "-I", "-W", "ignore", "-"]
        return subprocess.run(command, input=self.source, env=pinned.variables(), capture_output=True, encoding="utf-8")


def script_of(row: Row, scenarios: Choices = None) -> str:
    [bug] = bugs_of([row], scenarios).values()
    paragraphs = [
        f"{bug.title}: {words.case_in(row)}. Exits non-zero on the bug. It needs no AWS account.",
        "    uv run --with ./path/to/agentcore-repro THIS_FILE",
        "agentcore-repro is on no package index: give the folder of its checkout.",
        *(["Put this file beside the module that it imports."] if names_a_class(row["manager"]) else []),
        *([words.SECURITY] if bug.is_leak else []),
    ]
    header = "\n\n".join(fill(paragraph, 110, break_long_words=False) for paragraph in paragraphs)
    header = header.replace("\\", "\\\\").replace('"""', r"\"\"\"")  # a title can be anyone's
    return (
        '# /// script\n# requires-python = ">=3.15"\n'
        f'# dependencies = ["{AGENTCORE}=={row["agentcore"]}", "{STRANDS}=={row["strands"]}"]\n# ///\n'
        f'"""{header}\n"""\n\n{as_python(trial_of(row, scenarios).scenario, row["manager"])}'
    )
