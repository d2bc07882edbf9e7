"""An executed notebook as a page that loads nothing, and its findings as a comment for GitHub."""

import platform
import re
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Template
from nbconvert import HTMLExporter
from nbconvert.filters import markdown2html_mistune

from . import repro
from .handover import Summary
from .notebooks import Notebook
from .privacy import scrub

LONGEST_COMMENT = 65_536  # GitHub's limit


def page(title: str, notebook: Any, summary: Summary, command: str) -> str:
    for cell in notebook.cells:
        if "outputs" in cell:  # progress bars and warnings are no part of a report
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    exporter = HTMLExporter(
        template_name="basic", exclude_input=True, exclude_output_prompt=True, exclude_anchor_links=True
    )
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    body = exporter.from_notebook_node(notebook)[0]
    return template.render(title=title, body=body, foot=markdown2html_mistune(_provenance(summary, command)))


def comment(notebook: Notebook, summary: Summary, command: str) -> str:
    provenance = _provenance(summary, command)
    if summary.has_repro:
        script = repro.COMMAND.format(script=f"{notebook.name}.repro.py")
        provenance += f"\n\nOne failing run alone. {repro.PLACEHOLDER}\n\n{_shell(script)}"
    warning = summary.warning and f"> {summary.warning}\n\n"  # first, for whoever is about to post this
    body = _cut(scrub(f"{warning}### {notebook.title}\n\n{summary.findings}"))
    return f"{body}\n\n<details>\n<summary>Versions, and how to rerun</summary>\n\n{_cut(provenance)}\n\n</details>\n"


def _provenance(summary: Summary, command: str) -> str:
    return scrub(
        f"- agentcore-repro {version('agentcore-repro')}, run on {datetime.now(UTC):%Y-%m-%d}\n"
        f"- Python {platform.python_version()} on {platform.system()} {platform.machine()}\n"
        f"- bedrock-agentcore/strands-agents: {', '.join(summary.pairs)}\n\n{_shell(command)}"
    )


def _shell(command: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", command))])
    return f"{fence}\n{command}\n{fence}"


def _cut(markdown: str) -> str:
    """To under half a comment, between lines, so that no code span is left open."""
    longest = LONGEST_COMMENT // 2 - 200
    if len(markdown) <= longest:
        return markdown
    return markdown[:longest].rpartition("\n")[0].rstrip("`") + "\n\nThe rest is in the HTML report."
