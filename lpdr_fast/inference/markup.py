"""Tables for notebooks."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if 1e4 <= abs(cell) < 1e15 else f"{cell:.4g}"


def html_table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Every cell is escaped, and a dollar sign is kept from starting a formula."""

    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (escape(_text(cell)).replace("$", "<span>$</span>") for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def html_facts(facts: Mapping[str, Any]) -> str:
    """The first fact heads the table."""
    first, *others = facts.items()
    return html_table(first, others)


def text_facts(facts: Mapping[str, Any]) -> str:
    width = max(map(len, facts))
    return "\n".join(f"{name:<{width}}  {fact}" for name, fact in facts.items())


def unused_facts(unused: Mapping[Any, str]) -> dict[str, str]:
    """A line for the columns that a result leaves out, if there are any."""
    named = ", ".join(f"{name} (labels of the form {form})" for name, form in unused.items())
    return {"not used": named} if unused else {}
