"""The points at which `lpdr estimate` reports."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .messages import listing

Columns = dict[Any, np.ndarray]
_TAIL = 0.01
_MOST_POINTS = 10**7


def default_points(sample: Columns, count: int | None) -> Columns:
    """A grid over the bulk of the sample; beyond two columns, a line along each of them."""
    count = (101 if len(sample) == 1 else 21) if count is None else count
    if count < 2 or count ** (2 if len(sample) == 2 else 1) > _MOST_POINTS:
        raise ValueError(f"--grid must be at least 2 and give at most {_MOST_POINTS:,} points")
    axes = [_axis(values, count) for values in sample.values()]
    if len(axes) <= 2:
        mesh = np.meshgrid(*axes, indexing="ij")
        return {name: values.ravel() for name, values in zip(sample, mesh, strict=True)}
    return {
        name: np.concatenate(
            [axis if i == j else np.repeat(centre, len(axis)) for j, axis in enumerate(axes)]
        )
        for i, (name, centre) in enumerate(zip(sample, map(_centre, sample.values()), strict=True))
    }


def _axis(values: np.ndarray, count: int) -> np.ndarray:
    if values.dtype == object:
        return np.array(sorted(set(values)), dtype=object)
    if len(distinct := np.unique(values)) <= count:
        return distinct
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL])
    if low == high:
        low, high = distinct[[0, -1]]
    # Rounded to a thousandth of a step, for short numbers in the table.
    return np.linspace(low, high, count).round(3 - int(np.log10((high - low) / count)))


def _centre(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return np.quantile(values, [0.5], method="lower")
    levels, counts = np.unique(values, return_counts=True)
    return levels[[counts.argmax()]]


def typed_points(given: Sequence[Sequence[str]], sample: Columns) -> Columns:
    """The points of --at. With one column, each value is a point."""
    if len(sample) == 1:
        given = [[value] for point in given for value in point]
    for point in given:
        if len(point) != len(sample):
            raise ValueError(
                f"--at {','.join(point)} must have one value for each of {listing(sample)}"
            )
    points = {}
    for (name, known), texts in zip(sample.items(), zip(*given, strict=True), strict=True):
        try:
            points[name] = np.array(texts, dtype=known.dtype)
        except ValueError:
            raise ValueError(f"--at needs numbers for {name!r}, not {listing(texts)}") from None
    return points
