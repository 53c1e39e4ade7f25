"""Finds the columns that only one table has, or that hold another kind of value in each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.judging import judge
from ...data.kinds import CATEGORY, kind_of_array, parsed
from ...data.tables import Column, Table
from ...data.tallies import Tally
from .findings import APPEARED, RETYPED, VANISHED, ColumnChange

_JUDGED_VALUES = 5000  # of each sample, the commonest first
_SLIPS = 0.05  # of the rows: fewer unreadable cells are bad cells, which reading names in an error
_WORDS = 0.9  # of the rows: with fewer, labels such as 0, 1 and "2+" still match numbers


def match_columns(new: Table, old: Table) -> tuple[Table, Table, list[ColumnChange]]:
    """Both tables with only the columns that can be compared, and a finding for each other one."""
    if not (new.names and old.names) and len(new.columns) != len(old.columns):
        return new, old, []  # nothing tells which column is missing, so reading refuses them
    plain = new.names or old.names or [f"x{i}" for i in range(len(new.columns))]
    x, y = (dict(zip(table.names or plain, table.columns, strict=True)) for table in (new, old))
    found = [_finding(name, VANISHED, "only the old rows have it") for name in y if name not in x]
    for name, column in x.items():
        if name not in y:
            found.append(_finding(name, APPEARED, "only the new rows have it"))
        elif text := change_of_kind(column, y[name]):
            found.append(_finding(name, RETYPED, text))
    if not found or not (x and y):
        return new, old, []
    unmatched = {finding.name for finding in found}
    if not (names := tuple(name for name in x if name not in unmatched)):
        # A constant stands in for the columns, so that the rest of the report can still be made.
        names = (found[0].name,)
        x, y = ({names[0]: np.zeros(table.rows)} for table in (new, old))
    return (
        Table(new.label, names, [x[name] for name in names]),
        Table(old.label, names, [y[name] for name in names]),
        found,
    )


def without_mismatches(by_column: Any, mismatches: Sequence[ColumnChange]) -> Any:
    """An option that goes by column, less the columns that cannot be compared."""
    if not hasattr(by_column, "items"):
        return by_column
    unmatched = {finding.name for finding in mismatches}
    return {name: own for name, own in by_column.items() if name not in unmatched}


def change_of_kind(
    new: Column, old: Column, date_formats: Sequence[str] = (), drops: bool = False
) -> str:
    """Words such as "holds dates (was numbers)", or nothing if the two can be read alike.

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
    alone = [judge([tally], date_formats) for tally in tallies]
    for side, (tally, other) in enumerate(zip(tallies, alone[::-1], strict=True)):
        if other.kind is None or other.kind == CATEGORY or other.strays:
            continue
        values, is_unread = parsed(tally.values, other.kind, other.settled.notation)
        filled = tally.rows @ (is_unread | ~np.isnan(values))
        if tally.rows @ is_unread > filled * (
            _WORDS if drops or together.kind == CATEGORY else _SLIPS
        ):
            kinds = [f"{verdict.kind}s" for verdict in alone]
            if alone[side].kind in (CATEGORY, other.kind):
                kinds[side] = "text"
            return f"holds {kinds[0]} (was {kinds[1]})"
    return ""


def _finding(name: Any, role: str, description: str) -> ColumnChange:
    gaps = float(role == VANISHED), float(role == APPEARED)
    return ColumnChange(name, 0.0, role, None, description, *gaps, False, (), ())
