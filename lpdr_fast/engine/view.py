"""How a local fit sees rows: their places along its axes, and its start's tilt."""

from dataclasses import dataclass

import numpy as np

from ..data.samples import Samples
from ..data.schema import Schema
from .formula import Formula
from .jets import Jets
from .start import Start

_MOST_STRATA = 10**6  # each power of ten costs the first axis a digit


@dataclass(frozen=True, eq=False)
class Points:
    places: np.ndarray  # (axes, points)
    start: np.ndarray | None  # r0 at each, where there is a start

    def __len__(self) -> int:
        return self.places.shape[1]

    def take(self, at: np.ndarray | slice) -> "Points":
        return Points(self.places[:, at], None if self.start is None else self.start[at])


@dataclass(frozen=True, eq=False)
class OwnAxes:
    """Some of the columns, as they are.

    With `limits`, each combination of levels is moved to a stretch of the first axis that no other
    one's windows reach, and a point past the limits in any column to a place with no rows.
    """

    columns: np.ndarray
    limits: np.ndarray | None = None  # (2, all columns): low and high. A gap counts as -1
    strata: np.ndarray | None = None  # for each column: how far it moves a row along the first axis

    def values(self, columns: np.ndarray, workers: int = 1) -> np.ndarray:
        if self.limits is None or self.strata is None:
            return columns if len(self.columns) == len(columns) else columns[self.columns]
        columns, (low, high) = np.nan_to_num(columns, nan=-1), self.limits[:, :, None]
        places = columns[self.columns].clip(low[self.columns], high[self.columns])
        places[0] += np.einsum("a,ar->r", self.strata, columns)
        places[0, ((columns < low) | (columns > high)).any(0)] = (
            low[self.columns[0], 0] - self.offset
        )
        return places

    @property
    def offset(self) -> float:
        """So that a stratum of gaps, at -1, is not that empty place."""
        return 0.0 if self.strata is None else float(self.strata.sum())

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        return columns[:, self.columns]


def own_axes(schema: Schema, samples: Samples, bandwidth: np.ndarray) -> OwnAxes:
    """Constant columns and those of infinite bandwidth play no part; categories get no terms."""
    x, y = samples
    low, high = np.fmin(x.low, y.low), np.fmax(x.high, y.high)
    is_category = np.array([levels is not None for levels in schema.levels])
    if is_category.any():
        low[is_category] = -1  # a gap's code
        high[is_category] = [len(levels) - 1 for levels in schema.levels if levels is not None]
    used = (low < high) & (bandwidth < np.inf)
    if not used.any() or ((low < high).all() and not is_category.any()):
        return OwnAxes(used.nonzero()[0])
    sizes = np.where(used & is_category, high - low + 1, 1)
    if (combinations := np.maximum(sizes - 1, 1).prod()) > _MOST_STRATA:
        raise ValueError(
            f"the categories have {combinations:,.0f} combinations; with a given bandwidth the "
            f"limit is {_MOST_STRATA:,}"
        )
    numeric = (used & ~is_category).nonzero()[0]
    axes = numeric if len(numeric) else used.nonzero()[0][:1]
    # Past these limits, on a constant column too, a window is empty.
    limits = np.array([low - 1.001 * bandwidth, high + 1.001 * bandwidth])
    strata = np.where(sizes > 1, sizes.cumprod() / sizes, 0) * np.ptp(limits[:, axes[0]])
    return OwnAxes(axes, limits, strata)


@dataclass(frozen=True, eq=False)
class View:
    axes: OwnAxes | Formula
    metric: np.ndarray  # shapes the trees' nodes like the windows
    start: Start | None = None
    odds: float = 1.0  # numerator rows to denominator rows

    def points(self, columns: np.ndarray, workers: int) -> Points:
        ratio = None if self.start is None else self.start.ratio(columns, workers)
        return Points(self.axes.values(columns, workers), ratio)

    def tilts(self, ratio: np.ndarray | None, is_numerator: bool) -> np.ndarray | float:
        """Row weights that make the samples' ratio r / r0: each row's chance of the other class."""
        if ratio is None:
            return 1.0
        return (1.0 if is_numerator else ratio) / (1 + self.odds * ratio)
