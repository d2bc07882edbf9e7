"""One failing row as a script that stands alone."""

from textwrap import fill

from ..scenarios.catalog import SCENARIOS, scenario_of
from ..scenarios.source import as_python
from ..sweep.interpreters import AGENTCORE, STRANDS
from ..sweep.jobs import names_a_class
from .rows import Row, case_of
from .words import SECURITY, case_in

COMMAND = "uv run --with CHECKOUT_OR_GIT_URL {script}"
PLACEHOLDER = (
    "agentcore-repro is on no package index: put the folder of its checkout, or git+URL, for CHECKOUT_OR_GIT_URL."
)


def repro_script(row: Row) -> str:
    entry = SCENARIOS[row["scenario"]]
    paragraphs = [
        f"{entry.title}: {case_in(row)}. Exits non-zero on the bug. It needs no AWS account.",
        f"    {COMMAND.format(script='THIS_FILE')}",
        PLACEHOLDER,
        *(["Put this file beside the module that it imports."] if names_a_class(row["manager"]) else []),
        *([SECURITY] if entry.is_leak else []),
    ]
    header = "\n\n".join(fill(paragraph, 110, break_long_words=False) for paragraph in paragraphs)
    return (
        '# /// script\n# requires-python = ">=3.11"\n'
        f'# dependencies = ["{AGENTCORE}=={row["agentcore"]}", "{STRANDS}=={row["strands"]}"]\n# ///\n'
        f'"""{header}\n"""\n\n{as_python(scenario_of(case_of(row)), row["manager"])}'
    )
