"""The checks of row weights."""

from typing import Any

import numpy as np

from .schema import Schema
from .tables import read_table


def read_weights(weights: Any, rows: int, label: str) -> np.ndarray | None:
    if weights is None:
        return None
    [values] = Schema.of_numbers(None, 1).encode(read_table(weights, f"{label}_weights"))
    check_length(f"{label}_weights", len(values), rows)
    return values


def check_length(label: str, count: int, rows: int) -> None:
    if count != rows:
        raise ValueError(f"{label} has {count:,} values for {rows:,} rows")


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


def taming_factor(size: float) -> float:
    """Sampling weights have no scale, so those of an extreme mean `size` are given another."""
    return 1.0 if 2**-100 < size < 2**100 else float(np.ldexp(1.0, min(-np.frexp(size)[1], 1023)))
