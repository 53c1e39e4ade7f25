"""Defines how a local fit sees rows: their places along its axes, and their class weights.

Under a start r0, and with c the ratio of the samples' sizes, a numerator row is weighted by 1 / (1
+ c r0) and a denominator row by r0 / (1 + c r0). The weighted samples have the density ratio r /
r0, and both weights are bounded however large or small r0 is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Samples
from ...data.schema import Schema
from ..formulas.formula import Formula
from ..formulas.jets import Jets
from ..formulas.start import Start

_MOST_STRATA = 10**15  # Up to here, the strata's keys are exact as floats.


class CommonPoints(NamedTuple):
    """The points that all the fits of a batch share. A shared sample is summed at them once."""

    points: Points
    which: np.ndarray  # Each of the batch's points is this one of the shared points.
    sums: dict[Any, Any]  # This keeps the sums that have been made so far.


@dataclass(frozen=True, eq=False)
class Points:
    """Query points, prepared for a local fit."""

    places: np.ndarray  # (axes, points)
    start: np.ndarray | None  # This is r0 at each point, if there is a start.
    groups: np.ndarray | None = None  # This is each point's stratum, or its pair in a batch.
    common: CommonPoints | None = None

    def __len__(self) -> int:
        return self.places.shape[1]

    def take(self, at: np.ndarray | slice) -> Points:
        start, groups = (
            None if field is None else field[at] for field in (self.start, self.groups)
        )
        return Points(self.places[:, at], start, groups)


@dataclass(frozen=True, eq=False)
class ColumnAxes:
    """Axes that are some of the columns, untransformed, as under a given bandwidth.

    Each combination of levels is a stratum, which is fitted apart. A point past the `limits` in any
    column, whether that is an axis or not, is moved to a place that has no rows.
    """

    columns: np.ndarray
    # (2, all columns): these are low and high. A missing level counts as -1.
    limits: np.ndarray | None = None
    strides: np.ndarray | None = None  # A level of each column adds this much to a stratum's key.
    periods: np.ndarray | None = None  # This is `Schema.column_periods`.

    def values(self, columns: np.ndarray, workers: int = 1) -> np.ndarray:
        """Returns the points' places, of shape (axes, points), as `Formula.values` does."""
        if self.periods is not None:
            columns, is_round = columns.copy(), self.periods > 0
            columns[is_round] %= self.periods[is_round, None]
        if self.limits is None:
            return columns if len(self.columns) == len(columns) else columns[self.columns]
        columns, (low, high) = np.nan_to_num(columns, nan=-1), self.limits[:, :, None]
        places, is_outside = columns[self.columns], (columns < low) | (columns > high)
        if self.periods is not None:
            beyond = (columns - low)[is_round] % self.periods[is_round, None]
            is_outside[is_round] = beyond > (high - low)[is_round]
        places[0, is_outside.any(0)] = low[self.columns[0], 0]
        return places

    def strata(self, columns: np.ndarray) -> np.ndarray:
        """Returns the key of each point's stratum."""
        assert self.strides is not None
        [levels] = self.strides.nonzero()
        return self.strides[levels] @ np.nan_to_num(columns[levels], nan=-1).astype(np.int64)

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        return columns[:, self.columns]

    def view(self, bandwidth: np.ndarray, start: Start | None = None, odds: Any = 1.0) -> LocalView:
        """Returns the view along these axes. `bandwidth` has an entry for every column."""
        periods = None
        if self.periods is not None and self.periods[self.columns].any():
            periods = self.periods[self.columns, None]
        return LocalView(self, 1 / bandwidth[self.columns], start, odds, periods)


def column_axes(schema: Schema, samples: Samples, bandwidth: np.ndarray) -> ColumnAxes:
    """Returns the axes of a fit under a given bandwidth.

    Constant columns and those of infinite bandwidth are not axes, and categories make strata
    instead.
    """
    x, y = samples
    low, high, periods = np.fmin(x.low, y.low), np.fmax(x.high, y.high), schema.column_periods
    if not schema.has_categories and np.count_nonzero(low < high) == len(low):
        return ColumnAxes((bandwidth < np.inf).nonzero()[0], periods=periods)
    is_category = np.array([levels is not None for levels in schema.levels])
    low[is_category] = -1  # This is the code of a missing level.
    high[is_category] = [len(levels) - 1 for levels in schema.levels if levels is not None]
    used = (low < high) & (bandwidth < np.inf)
    if not used.any():
        return ColumnAxes(used.nonzero()[0])
    sizes = np.where(used & is_category, high - low + 1, 1)
    if (combinations := sizes.prod()) > _MOST_STRATA:
        raise ValueError(
            f"the categories and their gaps have {combinations:.3g} combinations; with a given "
            f"bandwidth the limit is {_MOST_STRATA:.0e}"
        )
    numeric = (used & ~is_category).nonzero()[0]
    # Past these limits, on a constant column too, a window is empty.
    limits = np.array([low - 1.001 * bandwidth, high + 1.001 * bandwidth])
    for i, period in schema.periods.items():
        # These limits exclude no angle, and no image of a window at the lower one has rows.
        if used[i] or bandwidth[i] == np.inf:
            limits[:, i] = -2 * period, period
    strides = np.where(sizes > 1, sizes.cumprod() / sizes, 0).astype(np.int64)
    axes = numeric if len(numeric) else used.nonzero()[0][:1]
    return ColumnAxes(axes, limits, strides if strides.any() else None, periods)


def at_groups(value: Any, groups: np.ndarray | None) -> Any:
    """Returns each point's value, from one number or from an array with one for each pair."""
    return value[groups] if isinstance(value, np.ndarray) else value


@dataclass(frozen=True, eq=False)
class LocalView:
    """The axes and the start through which a local fit sees both samples."""

    axes: ColumnAxes | Formula
    metric: np.ndarray  # These factors on the axes give the trees' nodes the shape of the windows.
    start: Start | None = None
    # This is the numerator's size over the denominator's. In a batch, each pair has one.
    odds: Any = 1.0
    # (axes, 1): a straight axis has 0. It is None if all axes are straight.
    periods: np.ndarray | None = None

    @property
    def has_strata(self) -> bool:
        return isinstance(self.axes, ColumnAxes) and self.axes.strides is not None

    def strata(self, columns: np.ndarray) -> np.ndarray:
        assert isinstance(self.axes, ColumnAxes)
        return self.axes.strata(columns)

    def points(self, columns: np.ndarray, workers: int) -> Points:
        ratio = None if self.start is None else self.start.ratio(columns, workers)
        return self.placed(columns, ratio, workers)

    def placed(self, columns: np.ndarray, ratio: np.ndarray | None, workers: int) -> Points:
        """Returns what `points` does, where the start's `ratio` is known already."""
        groups = self.strata(columns) if self.has_strata else None
        return Points(self.axes.values(columns, workers), ratio, groups)

    def class_weights(
        self, ratio: np.ndarray | None, is_numerator: bool, groups: np.ndarray | None = None
    ) -> Any:
        """Returns a sample's class weights, from the start's `ratio` at its rows.

        They are proportional to each row's chance of belonging to the other sample.
        """
        if ratio is None:
            return 1.0
        return (1.0 if is_numerator else ratio) / (1 + at_groups(self.odds, groups) * ratio)
