"""Writes results as HTML tables for notebooks, and as aligned text."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.4g}"


def html_table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Returns a table in which every cell is escaped."""
    body = "".join(_html_row("td", row) for row in rows)
    return f"<table><thead>{_html_row('th', header)}</thead><tbody>{body}</tbody></table>"


def _html_row(tag: str, cells: Sequence[Any]) -> str:
    # A notebook would read the text between two bare dollar signs as a formula.
    texts = (escape(_text(cell)).replace("$", "<span>$</span>") for cell in cells)
    return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"


def html_note(text: str) -> str:
    """Returns a paragraph to go under a table, or nothing if the text is empty."""
    return f"<p>{escape(text)}</p>" if text else ""


def omitted_note(count: int) -> str:
    """Returns a line that says how many rows a printed table leaves out, if it leaves any."""
    return f"and {count:,} more, in to_frame()" if count > 0 else ""


def html_facts(facts: Mapping[str, Any]) -> str:
    """Returns a table of names and values, with the first pair as its header."""
    first, *others = facts.items()
    return html_table(first, others)


def text_facts(facts: Mapping[str, Any]) -> str:
    """Returns a line for each name and value, with the values aligned."""
    width = max(map(len, facts))
    return "\n".join(f"{name:<{width}}  {fact}" for name, fact in facts.items())


def unused_facts(unused: Mapping[Any, str]) -> dict[str, str]:
    """Returns a fact that lists the columns which a result leaves out, if there are any."""
    named = ", ".join(f"{name} (labels of the form {form})" for name, form in unused.items())
    return {"not used": named} if unused else {}
