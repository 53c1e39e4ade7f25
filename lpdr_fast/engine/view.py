"""How a local fit sees rows: their places along its axes, and its start's tilt."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Samples
from ..data.schema import Schema
from .formula import Formula
from .jets import Jets
from .start import Start

_MOST_STRATA = 10**15  # their keys are exact as floats


class CommonPoints(NamedTuple):
    """The points that all the fits of a batch share. A shared sample is summed at them once."""

    points: "Points"
    which: np.ndarray  # of them each of the batch's points is
    sums: dict[Any, Any]  # those made so far


@dataclass(frozen=True, eq=False)
class Points:
    places: np.ndarray  # (axes, points)
    start: np.ndarray | None  # r0 at each, where there is a start
    groups: np.ndarray | None = None  # each one's stratum, or its fit in a batch
    common: CommonPoints | None = None

    def __len__(self) -> int:
        return self.places.shape[1]

    def take(self, at: np.ndarray | slice) -> "Points":
        start, groups = (None if own is None else own[at] for own in (self.start, self.groups))
        return Points(self.places[:, at], start, groups)


@dataclass(frozen=True, eq=False)
class OwnAxes:
    """Some of the columns, as they are. Each combination of levels is a stratum, fitted apart.

    A point past the `limits` in any column, an axis or not, is put in a place with no rows.
    """

    columns: np.ndarray
    limits: np.ndarray | None = None  # (2, all columns): low and high. A gap counts as -1
    strides: np.ndarray | None = None  # for each column: what a level adds to a stratum's key
    periods: np.ndarray | None = None  # for each column, as in Schema.column_periods

    def values(self, columns: np.ndarray, workers: int = 1) -> np.ndarray:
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
        assert self.strides is not None
        [levels] = self.strides.nonzero()
        return self.strides[levels] @ np.nan_to_num(columns[levels], nan=-1).astype(np.int64)

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        return columns[:, self.columns]

    def view(self, bandwidth: np.ndarray, start: Start | None = None, odds: Any = 1.0) -> "View":
        """`bandwidth` is that of every column."""
        periods = None
        if self.periods is not None and self.periods[self.columns].any():
            periods = self.periods[self.columns, None]
        return View(self, 1 / bandwidth[self.columns], start, odds, periods)


def own_axes(schema: Schema, samples: Samples, bandwidth: np.ndarray) -> OwnAxes:
    """Constant columns and those of infinite bandwidth play no part; categories get no terms."""
    x, y = samples
    low, high, periods = np.fmin(x.low, y.low), np.fmax(x.high, y.high), schema.column_periods
    if not schema.has_categories and np.count_nonzero(low < high) == len(low):
        return OwnAxes((bandwidth < np.inf).nonzero()[0], periods=periods)
    is_category = np.array([levels is not None for levels in schema.levels])
    low[is_category] = -1  # a gap's code
    high[is_category] = [len(levels) - 1 for levels in schema.levels if levels is not None]
    used = (low < high) & (bandwidth < np.inf)
    if not used.any():
        return OwnAxes(used.nonzero()[0])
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
        if used[i] or bandwidth[i] == np.inf:  # no image of a window at the lower limit has rows
            limits[:, i] = -2 * period, period
    strides = np.where(sizes > 1, sizes.cumprod() / sizes, 0).astype(np.int64)
    axes = numeric if len(numeric) else used.nonzero()[0][:1]
    return OwnAxes(axes, limits, strides if strides.any() else None, periods)


def at_groups(value: Any, groups: np.ndarray | None) -> Any:
    """One number as it is; or, of a number for each pair in a batch, each point's own."""
    return value[groups] if isinstance(value, np.ndarray) else value


@dataclass(frozen=True, eq=False)
class View:
    axes: OwnAxes | Formula
    metric: np.ndarray  # shapes the trees' nodes like the windows
    start: Start | None = None
    odds: Any = 1.0  # numerator rows to denominator rows; in a batch, for each pair
    periods: np.ndarray | None = None  # (axes, 1), with 0 for a straight axis; None if all are

    @property
    def has_strata(self) -> bool:
        return isinstance(self.axes, OwnAxes) and self.axes.strides is not None

    def strata(self, columns: np.ndarray) -> np.ndarray:
        assert isinstance(self.axes, OwnAxes)
        return self.axes.strata(columns)

    def points(self, columns: np.ndarray, workers: int) -> Points:
        ratio = None if self.start is None else self.start.ratio(columns, workers)
        return self.placed(columns, ratio, workers)

    def placed(self, columns: np.ndarray, ratio: np.ndarray | None, workers: int) -> Points:
        """Where the start's `ratio` is known already."""
        groups = self.strata(columns) if self.has_strata else None
        return Points(self.axes.values(columns, workers), ratio, groups)

    def class_weights(
        self, ratio: np.ndarray | None, is_numerator: bool, groups: np.ndarray | None = None
    ) -> Any:
        """Row weights that make the samples' ratio r / r0: each row's chance of the other class."""
        if ratio is None:
            return 1.0
        return (1.0 if is_numerator else ratio) / (1 + at_groups(self.odds, groups) * ratio)
