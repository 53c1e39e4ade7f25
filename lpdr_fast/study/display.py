"""Shows results as tables, in text and in HTML."""

from dataclasses import asdict
from html import escape
from typing import Any

import numpy as np

TableRows = list[dict[str, Any]]


class Record:
    """A dataclass that a notebook shows as a table of one row."""

    def _repr_html_(self: Any) -> str:
        return as_html([asdict(self)])


def as_text(rows: TableRows) -> str:
    padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in _columns(rows)]
    return "\n".join(map("  ".join, zip(*padded, strict=True)))


def as_html(rows: TableRows, caption: str = "") -> str:
    names, *lines = zip(*_columns(rows), strict=True)
    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    body = "".join(_html_row("td", cells) for cells in lines)
    # The classes stop a notebook from reading text between dollar signs as mathematics.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore">{title}'
        f"<thead>{_html_row('th', names)}</thead><tbody>{body}</tbody></table>"
    )


def _html_row(tag: str, cells: tuple[str, ...]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _columns(rows: TableRows) -> list[list[str]]:
    """Returns each column's name and then its cells, leaving out any column that is all NaN."""
    names = [name for name in rows[0] if not all(_is_nan(row[name]) for row in rows)]
    return [[name, *(_cell(row[name]) for row in rows)] for name in names]


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and bool(np.isnan(value))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if np.isnan(value) else f"{value:.3g}"
    return str(value)
