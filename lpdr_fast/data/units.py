"""Units: groups of rows that depend on each other.

They are the user's clusters; or else rows that are repeated wholesale, or shared by both samples.
"""

from typing import Any

import numpy as np

from .kinds import BadValuesError
from .schema import common_schema
from .tables import Coded, Table, read_table

FEW_TIES = 0.05  # of the smaller sample: so many equal rows change no error by much
_MANY_ROWS = 100_000


def mixed(keys: np.ndarray) -> np.ndarray:
    """Scrambles whole numbers, by the multiplier of Fibonacci hashing."""
    keys = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def row_keys(columns: np.ndarray) -> np.ndarray:
    """A number for each row, equal only for equal rows."""
    keys = np.zeros(columns.shape[1], dtype=np.uint64)
    for column in columns:
        bits = (column + 0.0).view(np.uint64)
        keys = mixed(keys + (bits ^ (bits >> np.uint64(32))))
    return keys


def read_clusters(given: tuple[Any, Any], tables: tuple[Table, Table]) -> list[np.ndarray] | None:
    """Each row's unit. A label that both samples use is one unit; an unlabelled row is its own."""
    if given[0] is None and given[1] is None:
        return None
    read = [
        read_table([] if labels is None else labels, f"{table.label}_clusters")
        for labels, table in zip(given, tables, strict=True)
    ]
    for labels, found, table in zip(given, read, tables, strict=True):
        if labels is not None and (len(found.columns), found.rows) != (1, table.rows):
            raise ValueError(f"{found.label} must hold one label for each of {table.rows:,} rows")
    read = [Table(found.label, None, [as_labels(found.columns[0])]) for found in read]
    schema, units, first = common_schema(read[0], read[1]), [], sum(table.rows for table in tables)
    for labels, found, table in zip(given, read, tables, strict=True):
        [codes] = schema.encode(found)
        if gaps := int(np.isnan(codes).sum()):
            raise BadValuesError(found.label, {"missing": gaps})
        units.append(first + np.arange(table.rows) if labels is None else codes.astype(np.int64))
        if len(np.unique(units[-1])) < 2:
            raise ValueError(f"{found.label} has one cluster; at least 2 are needed")
    return units


def as_labels(column: Any) -> Coded:
    if isinstance(column, Coded):
        return Coded(column.codes, column.values, declared=True)
    if column.dtype.kind in "mM":  # finer units would be listed as whole numbers
        column = column.astype(f"{column.dtype.kind}8[us]")
    values, codes = np.unique(column, return_inverse=True)
    return Coded(np.where(np.isnan(column), -1, codes), values.tolist(), declared=True)


def _are_distinct(x: np.ndarray, y: np.ndarray) -> bool:
    keys = np.sort(np.concatenate([row_keys(x), row_keys(y)]))
    return np.count_nonzero(keys[1:] == keys[:-1]) < FEW_TIES * min(x.shape[1], y.shape[1])


def _some_with_copies(columns: np.ndarray) -> np.ndarray:
    """Those rows whose first cell ends in four given bits. Equal rows are taken together."""
    return columns[:, columns[0].view(np.uint8)[::8] & 15 == 5]


def find_units(x: np.ndarray, y: np.ndarray) -> list[np.ndarray] | None:
    """Units of equal rows, where there are more of those than chance explains."""
    n, smaller = x.shape[1], min(x.shape[1], y.shape[1])
    if smaller > _MANY_ROWS and _are_distinct(_some_with_copies(x), _some_with_copies(y)):
        return None
    if _are_distinct(x, y):
        return None
    keys = np.concatenate([row_keys(x), row_keys(y)])
    distinct, groups = np.unique(keys, return_inverse=True)
    sides = [groups[:n], groups[n:]]
    a, b = (np.bincount(side, minlength=len(distinct)).astype(float) for side in sides)
    # Equal rows of a few whole numbers or levels need be no copies, whichever sample has them.
    is_detailed = len(x) > 2 or bool(np.nan_to_num(x % 1).any())
    if is_detailed and (most := max(_most_copies(a, b), _most_copies(b, a))):
        return [side + len(distinct) * (occurrence(side) // most) for side in sides]
    # Ties across the samples are, by Cauchy and Schwarz, no likelier than ties within them.
    chance = np.sqrt((a * (a - 1)).sum() * (b * (b - 1)).sum())
    if (a * b).sum() - chance < max(0.8 * np.minimum(a, b).sum(), 4 * np.sqrt(chance + 1)):
        return None
    return [side + len(distinct) * occurrence(side) for side in sides]


def _most_copies(own: np.ndarray, other: np.ndarray) -> int:
    """Of a row that is repeated wholesale, or 0. A larger group is a heap of independent rows.

    Discrete data tie across the samples too. Many ties within one alone come of a join.
    """
    alone = own[(own > 0) & (other == 0)]
    if len(alone) < 10 or alone.sum() < 0.5 * own.sum() or np.mean(alone > 1) < 0.1:
        return 0
    return 0 if np.median(alone) > len(alone) else 2 * int(np.quantile(alone, 0.95))


def occurrence(groups: np.ndarray) -> np.ndarray:
    """How many earlier rows are in each row's group."""
    order, earlier = np.argsort(groups, kind="stable"), np.empty_like(groups)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return earlier
