"""Row weights: their checks, and whether they are counts."""

from typing import Any

import numpy as np

from .schema import Schema
from .tables import read_table
from .units import row_keys


def read_weights(weights: Any, rows: int, label: str) -> np.ndarray | None:
    if weights is None:
        return None
    [values] = Schema.of_numbers(None, 1).encode(read_table(weights, f"{label}_weights"))
    check_weight_count(len(values), rows, label)
    return values


def check_weight_count(count: int, rows: int, label: str) -> None:
    if count != rows:
        raise ValueError(f"{label}_weights has {count:,} values for {rows:,} rows")


def check_rows(rows: int, label: str, total_weight: float | None = None) -> None:
    if rows < 2:
        kind = "rows" if total_weight is None else "rows of positive weight"
        raise ValueError(f"{label} has {rows} {kind}; at least 2 are needed")
    if total_weight is not None and not total_weight > 0:
        raise ValueError(f"{label}_weights must have a positive total, got {total_weight:g}")


def check_counts(counts: Any) -> bool | None:
    """None stands for "auto"."""
    if isinstance(counts, bool | np.bool_):
        return bool(counts)
    if not (isinstance(counts, str) and counts == "auto"):
        raise ValueError(f"counts must be True, False or 'auto', got {counts!r}")
    return None


def are_whole(weights: np.ndarray | None) -> bool:
    if weights is None:
        return False
    return not (weights % 1).any() and bool(np.abs(weights).max(initial=0) < 2**53)


def is_table_of_counts(columns: list[np.ndarray], weights: list[np.ndarray | None]) -> bool:
    """Whether both samples have the same rows, in any order, weighted by whole numbers."""
    if not all(map(are_whole, weights)) or columns[0].shape != columns[1].shape:
        return False
    return np.array_equal(np.sort(row_keys(columns[0])), np.sort(row_keys(columns[1])))


def with_finite_squares(weights: np.ndarray | None) -> np.ndarray | None:
    """Sampling weights have no scale, so extreme ones may be given another."""
    if weights is None or not (exponent := taming_exponent(np.abs(weights).max(initial=0))):
        return weights
    return np.ldexp(weights, exponent)


def taming_exponent(largest: float) -> int:
    return 0 if 2**-100 < largest < 2**100 else -int(np.frexp(largest)[1])
