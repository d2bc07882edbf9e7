"""One failing row as a script that stands alone."""

from textwrap import fill

from ..scenarios.managers import names_a_class
from ..scenarios.rows import Row
from ..scenarios.source import as_python
from ..scenarios.trials import Choices, bugs_of, trial_of
from ..sweep.interpreters import AGENTCORE, STRANDS
from .words import SECURITY, case_in

COMMAND = "uv run --with CHECKOUT_OR_GIT_URL {script}"
PLACEHOLDER = (
    "agentcore-repro is on no package index: put the folder of its checkout, or git+URL, for CHECKOUT_OR_GIT_URL."
)


def repro_script(row: Row, scenarios: Choices = None) -> str:
    [bug] = bugs_of([row["scenario"]], scenarios).values()
    paragraphs = [
        f"{bug.title}: {case_in(row)}. Exits non-zero on the bug. It needs no AWS account.",
        f"    {COMMAND.format(script='THIS_FILE')}",
        PLACEHOLDER,
        *(["Put this file beside the module that it imports."] if names_a_class(row["manager"]) else []),
        *([SECURITY] if bug.is_leak else []),
    ]
    header = "\n\n".join(fill(paragraph, 110, break_long_words=False) for paragraph in paragraphs)
    header = header.replace("\\", "\\\\").replace('"""', r"\"\"\"")  # a title can be anyone's
    return (
        '# /// script\n# requires-python = ">=3.11"\n'
        f'# dependencies = ["{AGENTCORE}=={row["agentcore"]}", "{STRANDS}=={row["strands"]}"]\n# ///\n'
        f'"""{header}\n"""\n\n{as_python(trial_of(row, scenarios).scenario, row["manager"])}'
    )
