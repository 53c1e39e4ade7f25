"""Tells the user of columns that are not used, or that are read in a doubtful way."""

import inspect
import warnings
from collections.abc import Iterable

from .schema import Schema


class ColumnWarning(UserWarning):
    """A column is not used, or is read in a way that its cells leave in doubt.

    A column is unused if its labels are mostly too rare to learn from, as are identifiers, or
    numbers and dates in a spelling that is not known. Results list such columns in
    `unused_columns`.
    """


def unused_message(schema: Schema, i: int, consequence: str) -> str:
    cause = f" It {schema.remarks[i]}." if i in schema.remarks else ""
    return (
        f"column {(schema.names or schema.labels)[i]!r} holds labels of the form "
        f"{schema.unused[i]!r}, most of them too rare to learn from, so {consequence}.{cause} If "
        "they stand for numbers or dates, convert them; if they are categories, group them; "
        "otherwise leave the column out"
    )


def warn_of_columns(schemas: Iterable[Schema]) -> None:
    """Warns once of each unused or doubtful column, at the line that called the package."""
    messages = {}
    for schema in schemas:
        for i in sorted({*schema.remarks, *schema.unused}):
            name = (schema.names or schema.labels)[i]
            if i in schema.unused:
                used = "only the common ones are used" if schema.levels[i] else "it is not used"
                messages[name] = unused_message(schema, i, used)
            else:
                messages.setdefault(name, f"column {name!r} {schema.remarks[i]}")
    level, frame = 1, inspect.currentframe()
    while messages and frame and frame.f_globals.get("__name__", "").startswith("lpdr_fast."):
        level, frame = level + 1, frame.f_back
    for message in messages.values():
        warnings.warn(message, ColumnWarning, stacklevel=level)
