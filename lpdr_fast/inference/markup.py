"""Tables for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any


def html_table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """Every cell is escaped, and a dollar sign is kept from starting a formula."""

    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = (escape(str(cell)).replace("$", "<span>$</span>") for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
