"""What a cell shows: findings, a table or a plot. Each looks the same in JupyterLab and on the page."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from html import escape
from io import BytesIO

import pandas as pd
from matplotlib.figure import Figure


def code(text: object) -> str:
    """Any text as inline code in Markdown, where it stays text."""
    line = " ".join(str(text).split())
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


@dataclass(frozen=True)
class Findings:
    """The top of the page, and the body of the comment. All is Markdown: pass others' text through `code`."""

    lines: Sequence[str]
    affected: str = ""
    expected: str = ""
    actual: str = ""
    warning: str = ""

    def _repr_markdown_(self) -> str:
        facts = {"Affected": self.affected, "Expected": self.expected, "Actual": self.actual}
        parts = [
            "\n".join(f"- {line}" for line in self.lines),
            "  \n".join(f"**{name}:** {text}" for name, text in facts.items() if text),
            self.warning and f"> {self.warning}",
        ]
        return "\n\n".join(filter(None, parts))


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
        cells = self.frame.astype(object).fillna("").map(str).reset_index(drop=True)
        styler = cells.style.set_uuid(f"{pd.util.hash_pandas_object(cells).sum():x}").hide().format(escape="html")
        styler = styler.format_index(escape="html", axis="columns").map(self._style)
        styler = styler.set_table_styles([{"selector": "th, td", "props": "text-align: left"}])
        table, caption = f'<div class="table">{styler.to_html()}</div>', escape(self.caption)
        if self.folded:
            return f"<details><summary>{caption}</summary>{table}</details>"
        return f'<p class="caption">{caption}</p>{table}'

    def _style(self, cell: object) -> str:
        marked = "background: #fde8dc; color: #7a2600;" if self.is_bad(str(cell)) else ""
        return marked + ("white-space: nowrap;" if len(str(cell)) <= 20 else "")


@dataclass(frozen=True)
class Plot:
    """A figure with its caption. Where there is nothing to draw, the caption alone says so."""

    figure: Figure | None
    caption: str

    @cached_property
    def png(self) -> bytes:
        assert self.figure
        image = BytesIO()
        self.figure.savefig(image, format="png", dpi=130, bbox_inches="tight", metadata={"Software": None})
        return image.getvalue()

    def _repr_html_(self) -> str:
        caption = escape(self.caption)
        if not self.figure:
            return f"<p>{caption}</p>"
        image = f'<img src="data:image/png;base64,{b64encode(self.png).decode()}" alt="{caption}">'
        return f"<figure>{image}<figcaption>{caption}</figcaption></figure>"
