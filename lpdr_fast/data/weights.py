"""Reads and checks row weights."""

from typing import Any

import numpy as np

from .schema import ONE_NUMBER
from .tables import read_table


def read_weights(weights: Any, rows: int, label: str) -> np.ndarray | None:
    if weights is None:
        return None
    [values] = ONE_NUMBER.encode(read_table(weights, f"{label}_weights"))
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
    """Returns the option `counts` as True or False, or None for "auto"."""
    if isinstance(counts, bool | np.bool_):
        return bool(counts)
    if not (isinstance(counts, str) and counts == "auto"):
        raise ValueError(f"counts must be True, False or 'auto', got {counts!r}")
    return None


def are_whole(weights: np.ndarray | None) -> bool:
    """Returns whether there are weights, and all are whole numbers that a float holds exactly."""
    if weights is None:
        return False
    return not (weights % 1).any() and bool(np.abs(weights).max(initial=0) < 2**53)


def rescaling_factor(mean: float) -> float:
    """Returns 1, or a power of two that brings an extreme `mean` of sampling weights near 1.

    The scale of such weights means nothing, but their squares must not overflow or vanish.
    """
    if 2**-100 < mean < 2**100:
        return 1.0
    exponent = min(-np.frexp(mean)[1], 1023)  # No float holds a higher power of two.
    return float(np.ldexp(1.0, exponent))
