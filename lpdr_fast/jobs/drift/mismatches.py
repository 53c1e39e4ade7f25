"""Finds the columns that only one table has, or that hold another kind of value in each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.judging import judge
from ...data.kinds import CATEGORY, kind_of_array, parsed
from ...data.tables import Column, Table
from ...data.tallies import Tally
from .findings import APPEARED, RETYPED, VANISHED, ColumnChange

_JUDGED_VALUES = 5000  # A column's kind is judged from this many of its commonest values.
# Unreadable cells in a smaller share of the rows are bad cells, which reading names in an error.
_MOST_BAD_CELLS = 0.05
# Labels such as 0, 1 and "2+" still match numbers, unless more than this share of them are words.
_MOST_WORDS = 0.9


def match_columns(new: Table, old: Table) -> tuple[Table, Table, list[ColumnChange]]:
    """Returns both tables cut to the columns that can be compared, and a finding on each other."""
    if not (new.names and old.names) and len(new.columns) != len(old.columns):
        return new, old, []  # Nothing tells which column is absent, so reading will refuse them.
    default_names = new.names or old.names or [f"x{i}" for i in range(len(new.columns))]
    x, y = (dict(zip(t.names or default_names, t.columns, strict=True)) for t in (new, old))
    findings = [_finding(n, VANISHED, "only the old rows have it") for n in y if n not in x]
    for name, column in x.items():
        if name not in y:
            findings.append(_finding(name, APPEARED, "only the new rows have it"))
        elif text := change_of_kind(column, y[name]):
            findings.append(_finding(name, RETYPED, text))
    if not findings or not (x and y):
        return new, old, []
    mismatched = {finding.name for finding in findings}
    names = tuple(name for name in x if name not in mismatched)
    if not names:
        # A constant stands in for the columns, so that the rest of the report can still be made.
        names = (findings[0].name,)
        x, y = ({names[0]: np.zeros(table.rows)} for table in (new, old))
    new = Table(new.label, names, [x[name] for name in names])
    old = Table(old.label, names, [y[name] for name in names])
    return new, old, findings


def without_mismatches(by_column: Any, mismatches: Sequence[ColumnChange]) -> Any:
    """Drops the columns that cannot be compared from an option that maps columns to values."""
    if not hasattr(by_column, "items"):
        return by_column
    mismatched = {finding.name for finding in mismatches}
    return {name: value for name, value in by_column.items() if name not in mismatched}


def change_of_kind(
    new: Column, old: Column, date_formats: Sequence[str] = (), drops: bool = False
) -> str:
    """Returns words such as "holds dates (was numbers)", or nothing if the two can be read alike.

    Another spelling of the same values, such as "7" for 7, is no change. With `drops`, the rows
    that have stray words will be left out.
    """
    are_typed = isinstance(new, np.ndarray) and isinstance(old, np.ndarray)
    if are_typed and kind_of_array(np.asarray(new)) == kind_of_array(np.asarray(old)):
        return ""
    tallies = [Tally.of(column).commonest(_JUDGED_VALUES) for column in (new, old)]
    together = judge(tallies, date_formats)
    if together.kind != CATEGORY and not together.strays:
        return ""
    most_unread = _MOST_WORDS if drops or together.kind == CATEGORY else _MOST_BAD_CELLS
    alone = [judge([tally], date_formats) for tally in tallies]
    # The kind changed if too many of one side's cells cannot be read as the other side's kind.
    for side, tally in enumerate(tallies):
        other = alone[1 - side]
        if other.kind is None or other.kind == CATEGORY or other.strays:
            continue
        values, is_unread = parsed(tally.values, other.kind, other.settled.notation)
        filled_rows = tally.rows @ (is_unread | ~np.isnan(values))
        if tally.rows @ is_unread > most_unread * filled_rows:
            kinds = [f"{verdict.kind}s" for verdict in alone]
            if alone[side].kind in (CATEGORY, other.kind):
                kinds[side] = "text"
            return f"holds {kinds[0]} (was {kinds[1]})"
    return ""


def _finding(name: Any, role: str, description: str) -> ColumnChange:
    return ColumnChange(
        name=name,
        share=0.0,
        role=role,
        follows=None,
        description=description,
        numerator_gaps=float(role == VANISHED),
        denominator_gaps=float(role == APPEARED),
        gaps_changed=False,
        new_levels=(),
        vanished_levels=(),
    )
