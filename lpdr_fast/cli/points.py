"""Chooses the points at which `lpdr estimate` reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.kinds import DATE, from_floats, kind_of_array
from ..data.tables import Coded
from ..phrases import quoted
from .tables.cells import ColumnCells, ColumnReading
from .tables.libraries import pa

Columns = dict[Any, Any]
_TAIL = 0.01  # The grid leaves out this share of the rows at each end of a column.
_CURVE_POINTS, _SURFACE_POINTS = 101, 21  # These are the defaults of --grid.
_TICKS = 1, 10**6, 86_400 * 10**6  # These are a microsecond, a second and a day.
_MOST_POINTS = 10**7
_MOST_LEVELS = 100  # A column that has more levels is shown at its commonest ones.


def default_points(
    sample: Columns, readings: Mapping[Any, ColumnReading], count: int | None
) -> Columns:
    """Returns a grid over the bulk of the sample, with `count` values along each column.

    With more than two columns, each varies in turn while the others stay at their centres.
    """
    if count is None:
        count = _CURVE_POINTS if len(sample) == 1 else _SURFACE_POINTS
    if count < 2 or count ** (2 if len(sample) == 2 else 1) > _MOST_POINTS:
        raise ValueError(f"--grid must be at least 2 and give at most {_MOST_POINTS:,} points")
    axes, centres = zip(
        *(_axis(values, readings[name].period, count) for name, values in sample.items()),
        strict=True,
    )
    if len(axes) <= 2:
        mesh = np.meshgrid(*axes, indexing="ij")
        return {name: values.ravel() for name, values in zip(sample, mesh, strict=True)}
    return {
        name: np.concatenate(
            [axis if i == j else np.repeat(centre, len(axis)) for j, axis in enumerate(axes)]
        )
        for i, (name, centre) in enumerate(zip(sample, centres, strict=True))
    }


def _axis(values: Any, period: float | None, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a column's values on the grid, and its centre: its median or commonest level."""
    if isinstance(values, Coded):
        ranked = sorted(zip(-values.counts(), map(str, values.values), strict=True))
        commonest = [level for rows, level in ranked[:_MOST_LEVELS] if rows]
        levels = np.array(commonest, object) if commonest else np.full(1, None)
        return np.sort(levels), levels[:1]
    values = values.astype(float) if values.dtype.kind == "f" else values
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return values[:1], values[:1]
    centre = present[[(len(present) - 1) // 2]]
    if len(distinct := np.unique(present)) <= count:
        return distinct, centre
    if period is not None:
        return _one_period(present, period, count), centre
    low, high = np.quantile(present.astype(float), [_TAIL, 1 - _TAIL])
    if low == high:
        low, high = distinct[[0, -1]].astype(float)
    line, step = np.linspace(low, high, count), (high - low) / count
    if values.dtype.kind == "f":
        # Rounding to about a thousandth of a step keeps the table's numbers short.
        return line.round(3 - int(np.log10(step))), centre
    # Times are rounded to whole days or seconds, if the steps are that long.
    tick = max(unit for unit in _TICKS if unit <= max(step, 1))
    return ((line / tick).round() * tick).astype(np.int64).astype(values.dtype), centre


def _one_period(values: np.ndarray, period: float, count: int) -> np.ndarray:
    """Returns `count` values over one period, from zero or, for dates, from the first day."""
    kind = kind_of_array(values)
    first = values[0].astype("M8[D]").astype(float) if kind == DATE else 0.0
    return from_floats(np.linspace(first, first + period, count).round(12), kind)


def typed_points(given: Sequence[Sequence[str]], readings: Mapping[Any, ColumnReading]) -> Columns:
    """Returns the points of --at. If there is only one column, each value is a point."""
    if len(readings) == 1:
        given = [[value] for point in given for value in point]
    for point in given:
        if len(point) != len(readings):
            raise ValueError(
                f"--at {','.join(point)} must have one value for each of {quoted(readings)}"
            )
    points = {}
    for (name, reading), texts in zip(readings.items(), zip(*given, strict=True), strict=True):
        cells = ColumnCells(pa.chunked_array([texts]))
        points[name] = cells.values(reading)
        if cells.faults(reading).any():
            raise ValueError(f"--at needs {reading.kind}s for {name!r}, not {quoted(texts)}")
    return points
