"""An executed notebook as a page that loads nothing, and its findings as a comment for GitHub."""

import platform
from datetime import UTC, datetime
from functools import cache
from html import escape
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Template
from matplotlib.figure import Figure
from nbconvert import HTMLExporter
from nbconvert.filters import markdown2html_mistune
from nbformat.v4 import new_notebook

from ..errors import UsageError
from ..files import replace_file
from . import words
from .blocks import Listing, Plot, fold
from .handover import Summary
from .notebooks import Notebook
from .privacy import scrub, scrub_all

LONGEST_COMMENT = 65_536  # GitHub's limit
_MOST_PAIRS = 4  # that are named one by one


def page(notebook: Notebook, executed: Any, summary: Summary, command: str) -> str:
    """A cell tagged `top` goes under the title, and a heading tagged `fold` folds its section."""
    title, *cells = executed.cells
    sections: list[list[Any]] = [[title]]
    for cell in sorted(cells, key=lambda cell: "top" not in _tags(cell)):
        if cell.cell_type == "markdown" and cell.source.startswith("## "):
            sections.append([])
        sections[-1].append(cell)
    body = "".join(map(_section, sections))
    if summary.script and f"{(script := _script(notebook, summary)).caption}</summary>" not in body:
        body += script._repr_html_()
    return _framed(notebook.title, body, _provenance(notebook, summary, command))


def save_page(path: str | Path, title: str, *shown: Any) -> None:
    """Write a page from JupyterLab: findings, tables, plots, runs and DataFrames, in the order given."""
    parts = [f"<h1>{escape(title)}</h1>"]
    for each in shown:
        if isinstance(each, Figure):
            each = Plot(each, "")
        if hasattr(each, "_repr_html_"):
            parts.append(f'<div class="output_html">{each._repr_html_()}</div>')
        elif hasattr(each, "_repr_markdown_"):
            parts.append(markdown2html_mistune(each._repr_markdown_()))
        else:
            raise UsageError(f"a page cannot show a {type(each).__name__}; give findings, tables, plots or runs")
    replace_file(path, _framed(title, scrub_all("".join(parts)), _stamp()))


def comment(notebook: Notebook, summary: Summary, command: str) -> str:
    warning = summary.warning and f"> {summary.warning}\n\n"  # first, for whoever is about to post this
    parts = [
        scrub(f"{warning}### {notebook.title}\n\n{summary.findings}"),
        summary.script and _script(notebook, summary).markdown(),
        f"{words.ABOUT}\n\n{fold('Versions, and how to rerun', _provenance(notebook, summary, command))}",
    ]
    return "\n\n".join(_cut(part, LONGEST_COMMENT // len(parts)) for part in parts if part) + "\n"


def _section(cells: list[Any]) -> str:
    if "fold" not in _tags(cells[0]):
        return "".join(map(_cell, cells))
    heading, _, cells[0].source = cells[0].source.partition("\n")
    return f'<div class="section">{fold(heading.lstrip("# "), "".join(map(_cell, cells)))}</div>'


def _cell(cell: Any) -> str:
    """With its code if it is tagged `show`, and not at all if `hide`."""
    if "hide" in _tags(cell):
        return ""
    if "outputs" in cell:  # progress bars and warnings are no part of a report
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    source = Listing(cell.source)._repr_html_() if "show" in _tags(cell) else ""
    return source + _exporter().from_notebook_node(new_notebook(cells=[cell]))[0]


@cache
def _exporter() -> HTMLExporter:
    hidden = {"exclude_input": True, "exclude_output_prompt": True, "exclude_anchor_links": True}
    return HTMLExporter(template_name="basic", **hidden)


def _tags(cell: Any) -> list[str]:
    return list(cell.metadata.get("tags", []))


def _script(notebook: Notebook, summary: Summary) -> Listing:
    return Listing(summary.script, f"{notebook.name}.repro.py", folded=True)


def _framed(title: str, body: str, foot: str) -> str:
    template = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    heading, end, rest = body.partition("</h1>")
    body = f'{heading}{end}<div class="about">{markdown2html_mistune(words.ABOUT)}</div>{rest}'
    return template.render(title=title, body=body, foot=markdown2html_mistune(foot))


def _stamp() -> str:
    return (
        f"- agentcore-repro {version('agentcore-repro')}, run on {datetime.now(UTC):%Y-%m-%d}\n"
        f"- Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    )


def _provenance(notebook: Notebook, summary: Summary, command: str) -> str:
    pairs = list(map(words.release, summary.pairs))
    if len(pairs) > _MOST_PAIRS:
        pairs = [f"{len(pairs)} pairs, from {pairs[0]} to {pairs[-1]}"]
    caption = f"After make reproduce, this writes the report anew, with its rows in reports/{notebook.name}.csv:"
    rerun = Listing(f".venv/bin/{command}", caption, language="sh")
    return scrub(f"{_stamp()}\n- {'; '.join(pairs)}\n\n{rerun.markdown()}")


def _cut(markdown: str, room: int) -> str:
    """Before any fold or code block, and between lines, so that nothing is left open."""
    ending = "\n\nThe rest is in the HTML report."
    if len(markdown) + len(ending) < room:
        return markdown
    kept = markdown[: room - 2 * len(ending)].rpartition("\n")[0]
    return kept.partition("<details>")[0].partition("\n```")[0] + ending
