"""Reads the outcomes whose means are wanted, and the subgroups of their rows."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .columns import common_schema
from .kinds import CATEGORY, BadValuesError
from .pairs import group_codes
from .schema import ONE_NUMBER
from .tables import Coded, Table, read_table

# Each category of an outcome, and each subgroup, has a mean of its own.
MOST_CATEGORIES = 200
MOST_GROUPS = 2000


class Outcome(NamedTuple):
    """One outcome's values at the denominator's rows whose weight is not zero."""

    name: Hashable
    values: np.ndarray
    categories: tuple | None = None  # If there are any, the values are indices into them.

    def series(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Yields each category with its indicator, or for numbers None with the values."""
        if self.categories is None:
            return iter([(None, self.values)])
        return ((label, 1.0 * (self.values == i)) for i, label in enumerate(self.categories))


def _used_rows(data: Any, label: str, rows: int, weights: np.ndarray | None) -> Table:
    table = read_table(data, label)
    if table.rows != rows:
        raise ValueError(
            f"{label} must hold one value for each of the denominator's {rows:,} rows, "
            f"got shape {(table.rows, len(table.columns))}"
        )
    return table if weights is None else table.take(weights != 0)


def read_outcome(outcome: Any, label: str, rows: int, weights: np.ndarray | None) -> np.ndarray:
    """Returns one column of numbers, at the rows whose weight is not zero."""
    return _numbers(_used_rows(outcome, label, rows, weights))


def read_outcomes(data: Any, rows: int, weights: np.ndarray | None) -> list[Outcome]:
    """Returns an outcome for each column of `data`, which may hold numbers or labels."""
    table = _used_rows(data, "outcome", rows, weights)
    outcomes = []
    for i, name in enumerate(table.names or range(len(table.columns))):
        label = "outcome" if len(table.columns) == 1 else f"outcome {name!r}"
        column = Table(label, None, table.columns[i : i + 1])
        if _holds_labels(column):
            outcomes.append(Outcome(name, *_categories(column)))
        else:
            outcomes.append(Outcome(name, _numbers(column)))
    return outcomes


def _numbers(table: Table) -> np.ndarray:
    try:
        return ONE_NUMBER.encode(table)[0]
    except BadValuesError as error:
        remark = error.remark or "; leave those rows out before fitting"
        raise BadValuesError(table.label, error.counts, remark) from None


def _holds_labels(table: Table) -> bool:
    """Returns whether the one column holds labels. Text that spells numbers does not."""
    [column] = table.columns
    if not isinstance(column, Coded):
        return False
    if column.declared:
        return True
    try:
        ONE_NUMBER.floats(table, 0)
    except BadValuesError:
        return common_schema(table, table).kinds[0] == CATEGORY
    return False


def _coded(table: Table, most: int, what: str) -> tuple[np.ndarray, tuple]:
    """Returns each row's index among the labels, and the labels. None labels missing values."""
    labels, (codes, _) = group_codes([table.columns[0], None])
    count = sum(label is not None for label in labels)
    if count > most:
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
    """Returns each row's subgroup as an index, and the labels. Missing values are labelled None."""
    table = _used_rows(by, "by", rows, weights)
    if len(table.columns) != 1:
        raise ValueError(f"by must be one column, got {len(table.columns)}; join their labels")
    return _coded(table, MOST_GROUPS, "groups")
