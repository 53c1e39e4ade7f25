"""Shows results as tables, in text and in HTML."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..inference.markup import html_note, html_table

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
    return html_note(caption) + html_table(names, lines)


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
