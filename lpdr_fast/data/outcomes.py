"""Reads the outcomes whose means are wanted, and the subgroups of their rows."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .columns import common_schema
from .kinds import CATEGORY, BadValuesError
from .pairs import group_codes
from .schema import Schema
from .tables import Coded, Table, read_table

MOST_CATEGORIES, MOST_GROUPS = 200, 2000  # each has a mean of its own


class Outcome(NamedTuple):
    """At the rows whose weight is not zero."""

    name: Hashable
    values: np.ndarray
    categories: tuple | None = None  # if so, the values are places among them

    def series(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Each category, with 1 at its rows; or None, with the numbers."""
        if self.categories is None:
            return iter([(None, self.values)])
        return ((own, 1.0 * (self.values == i)) for i, own in enumerate(self.categories))


def _used_rows(data: Any, label: str, rows: int, weights: np.ndarray | None) -> Table:
    table = read_table(data, label)
    if table.rows != rows:
        raise ValueError(
            f"{label} must hold one value for each of the denominator's {rows:,} rows, "
            f"got shape {(table.rows, len(table.columns))}"
        )
    return table if weights is None else table.take(weights != 0)


def _column(table: Table, i: int, label: str) -> Table:
    return Table(label, None, table.columns[i : i + 1])


def read_outcome(outcome: Any, label: str, rows: int, weights: np.ndarray | None) -> np.ndarray:
    """One column of numbers."""
    return _numbers(_used_rows(outcome, label, rows, weights))


def read_outcomes(data: Any, rows: int, weights: np.ndarray | None) -> list[Outcome]:
    table, found = _used_rows(data, "outcome", rows, weights), []
    for i, name in enumerate(table.names or range(len(table.columns))):
        own = _column(table, i, "outcome" if len(table.columns) == 1 else f"outcome {name!r}")
        found.append(
            Outcome(name, *_categories(own)) if _is_text(own) else Outcome(name, _numbers(own))
        )
    return found


def _numbers(table: Table) -> np.ndarray:
    try:
        return Schema.of_numbers(None, 1).encode(table)[0]
    except BadValuesError as error:
        remark = error.remark or "; leave those rows out before fitting"
        raise BadValuesError(table.label, error.counts, remark) from None


def _is_text(table: Table) -> bool:
    """Text that spells numbers is numbers, unless its type is categorical."""
    [column] = table.columns
    if not isinstance(column, Coded) or column.declared:
        return isinstance(column, Coded)
    try:
        Schema.of_numbers(None, 1).floats(table, 0)
    except BadValuesError:
        return common_schema(table, table).kinds[0] == CATEGORY
    return False


def _coded(table: Table, most: int, what: str) -> tuple[np.ndarray, tuple]:
    """Each row's place among the labels, and those labels. That of any gaps is None."""
    labels, (codes, _) = group_codes([table.columns[0], None])
    if (count := len(labels) - (None in labels[-1:])) > most:
        raise ValueError(
            f"{table.label} has {count:,} {what}, such as {labels[0]!r}; the limit is {most:,}"
        )
    return codes, tuple(labels)


def _categories(table: Table) -> tuple[np.ndarray, tuple]:
    codes, labels = _coded(table, MOST_CATEGORIES, "categories")
    if labels[-1] is None:
        remark = "; leave those rows out before fitting, or give them a label"
        raise BadValuesError(
            table.label, {"missing": int((codes == len(labels) - 1).sum())}, remark
        )
    return codes, labels


def read_groups(by: Any, rows: int, weights: np.ndarray | None) -> tuple[np.ndarray, tuple]:
    """Each row's place among the subgroups, and their labels. That of the gaps is None."""
    table = _used_rows(by, "by", rows, weights)
    if len(table.columns) != 1:
        raise ValueError(f"by must be one column, got {len(table.columns)}; join their labels")
    return _coded(table, MOST_GROUPS, "groups")
