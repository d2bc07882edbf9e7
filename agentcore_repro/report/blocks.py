"""What a cell shows: findings, a table, a plot or code. Each looks the same in JupyterLab and on the page."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from io import BytesIO

import pandas as pd
from matplotlib.figure import Figure
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

_LEFT = "text-align: left;"  # JupyterLab aligns cells to the right
_MARKED = "background: #fde8dc; color: #7a2600;"
_NO_MATHS = "tex2jax_ignore mathjax_ignore"  # or JupyterLab would typeset what lies between two dollar signs
_SHORT = 13  # characters in a cell that is never wrapped


def code(text: object) -> str:
    """Any text as inline code in Markdown, where it stays text."""
    line = " ".join(str(text).split())
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def plain(text: str) -> str:
    """Anyone's words in Markdown, where they stay text."""
    return re.sub(r"([\\`*_\[\]#|~$])", r"\\\1", escape(" ".join(text.split()), quote=False))


def fold(summary: str, body: str) -> str:
    """The blank lines let the body be HTML or Markdown."""
    return f"<details><summary>{escape(summary)}</summary>\n\n{body}\n\n</details>"


def _captioned(html: str, caption: str, folded: bool) -> str:
    return fold(caption, html) if folded else f'<p class="caption">{escape(caption)}</p>{html}'


def as_text(html: str) -> str:
    """Wrap HTML so that JupyterLab leaves its text as it is."""
    return f'<div class="{_NO_MATHS}">{html}</div>'


def _breakable(text: str) -> str:
    """Escape text, and let a line break between the words of a long identifier, which could push a table off a page."""
    return re.sub(r"\w{19,}", lambda name: re.sub(r"(?<=[a-z])(?=[_A-Z])", "<wbr>", name[0]), escape(text))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


@dataclass(frozen=True)
class Findings:
    """The top of the page, and the body of the comment. All is Markdown: pass others' text through `code`."""

    lines: Sequence[str]
    affected: str = ""
    expected: str = ""
    actual: str = ""
    warning: str = ""
    heading: str = ""  # in the comment, where it follows other findings

    def _repr_markdown_(self) -> str:
        facts = {"Affected": self.affected, "Expected": self.expected, "Actual": self.actual}
        parts = [
            "\n".join(f"- {line}" for line in self.lines),
            "  \n".join(f"**{name}:** {text}" for name, text in facts.items() if text),
            self.warning and f"> {self.warning}",
        ]
        return "\n\n".join(filter(None, parts))

    def markdown(self) -> str:
        return f"#### {plain(self.heading)}\n\n{self._repr_markdown_()}" if self.heading else self._repr_markdown_()


@dataclass(frozen=True, eq=False)
class Table:
    """A frame's columns, without its index. Cells for which `is_bad` holds are marked, and not by colour alone."""

    frame: pd.DataFrame
    caption: str = ""
    is_bad: Callable[[str], object] = lambda cell: cell.startswith("✗")
    folded: bool = False  # behind its caption

    def _repr_html_(self) -> str:
        if self.frame.empty:
            return f"<p>{escape(self.caption)}</p>"
        names, *lines = self._text()
        head = "".join(f'<th style="{_LEFT}">{_breakable(name)}</th>' for name in names)
        body = "".join(f"<tr>{''.join(map(self._cell, names, line, strict=True))}</tr>" for line in lines)
        table = f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
        return as_text(_captioned(table, self.caption, self.folded))

    def markdown(self) -> str:
        if self.frame.empty:
            return plain(self.caption)
        names, *lines = ([*map(plain, line)] for line in self._text())
        table = "\n".join(f"| {' | '.join(line)} |" for line in [names, ["---"] * len(names), *lines])
        return fold(self.caption, table) if self.folded else f"{plain(self.caption)}\n\n{table}"

    def _text(self) -> list[list[str]]:
        return [list(map(str, line)) for line in [self.frame.columns, *self.frame.astype(object).fillna("").to_numpy()]]

    def _cell(self, name: str, text: str) -> str:
        """On a phone a line becomes a card, in which the label stands for the column's head."""
        style = _LEFT + (_MARKED if self.is_bad(text) else "") + ("white-space: nowrap;" if len(text) <= _SHORT else "")
        return f'<td data-label="{escape(name)}" style="{style}">{_breakable(text)}</td>'


@dataclass(frozen=True)
class Plot:
    """A figure with its caption. Where there is nothing to draw, the caption alone says so."""

    figure: Figure | None
    caption: str

    @cached_property
    def png(self) -> bytes:
        assert self.figure
        image = BytesIO()
        self.figure.savefig(image, format="png", dpi=170, bbox_inches="tight", metadata={"Software": None})
        return image.getvalue()

    def _repr_html_(self) -> str:
        caption = escape(self.caption)
        if not self.figure:
            return f"<p>{caption}</p>"
        source, width = f"data:image/png;base64,{b64encode(self.png).decode()}", self.figure.get_figwidth() * 115
        image = f'<img src="{source}" width="{width:.0f}" alt="{caption}">'
        return as_text(f"<figure>{image}<figcaption>{caption}</figcaption></figure>")


@dataclass(frozen=True)
class Listing:
    """Code or a program's output."""

    text: str
    caption: str = ""
    folded: bool = False  # behind its caption
    language: str = "python"

    def _repr_html_(self) -> str:
        formatter = HtmlFormatter(noclasses=True, prestyles="color: #1c2024; background: #f2f4f6")
        body = highlight(self.text, get_lexer_by_name(self.language), formatter)
        return _captioned(body, self.caption, self.folded)

    def markdown(self) -> str:
        fence = _fence(self.text, 3)
        body = f"{fence}{self.language}\n{self.text.rstrip()}\n{fence}"
        return fold(self.caption, body) if self.folded else f"{plain(self.caption)}\n\n{body}".lstrip()
