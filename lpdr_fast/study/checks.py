"""Checks and converts the arguments that the study kit's functions share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Any]
Seed = int | np.random.Generator | np.random.SeedSequence | None


def as_points(points: ArrayLike, d: int) -> Array:
    """Returns shape (rows, d). A flat array is many points when d = 1, and one point otherwise."""
    array = np.asarray(points, dtype=float)
    if array.ndim < 2 and (d == 1 or array.size == d):
        return array.reshape(-1, d)
    if array.ndim != 2 or array.shape[1] != d:
        raise ValueError(f"points must have shape (rows, {d}), not {array.shape}")
    return array


def as_values(answer: Any, rows: int, name: str) -> Array:
    """Returns a float for each row, from an array, a constant, or a result that has a `value`."""
    answer = getattr(answer, "value", answer)
    if answer is None or callable(answer):
        raise TypeError(f"{name} must give numbers, but gave {answer!r}")
    values = np.asarray(answer, dtype=float)
    if values.ndim == 0:
        return np.full(rows, values)
    if values.shape not in {(rows,), (rows, 1)}:
        raise ValueError(f"{name} must give one value for each of {rows} points: {values.shape}")
    return values.reshape(rows)


def evaluate(function: Function, points: Array, name: str) -> Array:
    if not callable(function):
        raise TypeError(f"{name} must be a function of points, not {type(function).__name__}")
    return as_values(function(points), len(points), name)
