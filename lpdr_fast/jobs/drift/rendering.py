"""Writes a drift report or a monitor's result as a page, as text, or in the types of JSON."""

import math
import os
from functools import cache
from typing import Any

from ...files import replacing
from ...inference.markup import html_table
from ...plots.profiles import lay_out_bars, lay_out_histogram
from .wording import percent


@cache
def _environment(package: str) -> Any:
    """Returns a Jinja environment that finds the templates of `package` and of the drift report."""
    try:
        import jinja2
    except ImportError as error:
        raise ImportError("the page needs Jinja2: install the extra lpdr-fast[report]") from error

    loaders = [jinja2.PackageLoader(package), jinja2.PackageLoader(__package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "histogram": lay_out_histogram,
        "bars": lay_out_bars,
    }
    return environment


def write_page(
    package: str, template: str, path: str | os.PathLike[str] | None, **facts: Any
) -> str:
    """Fills a template with escaped `facts`. Returns the page, and writes it to any `path`."""
    page = _environment(package).get_template(template).render(**facts)
    if path is not None:
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
    return page


def notebook_html(lines: list[str], *tables: list[list[str]]) -> str:
    """Returns some lines, headed by the first, and then each table that is not empty.

    A table's first row is its header.
    """
    parts = [html_table(lines[:1], [[line] for line in lines[1:]])]
    parts += [html_table(rows[0], rows[1:]) for rows in tables if rows]
    return f"<div>{''.join(parts)}</div>"


def text_table(rows: list[list[str]]) -> list[str]:
    """Returns the lines of a table whose cells are aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def json_types(value: Any) -> Any:
    """Converts a value to the types of JSON. NaN and infinity become None, and other types text."""
    if isinstance(value, dict):
        return {str(key): json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(json_types, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
