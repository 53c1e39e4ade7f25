"""The denominator's support, column by column. An estimate outside it is an extrapolation.

A saved model holds these limits, so they are blurred to hide any single row's value.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..data.blurring import on_grid, rounded_for_many
from ..data.people import People
from ..data.pooled import PooledPairs
from ..data.samples import Sample
from ..data.schema import Schema

_TAIL_ROWS = 10  # So many rows at an end tell a hard edge from a thin tail.
_EDGE_SPACING = 3  # At a hard edge, they are at most so many mean spacings apart on average.
_EDGE_MARGIN = 8  # The support reaches so many mean spacings beyond a hard edge.
_MOST_ROWS = 65_536
_OUTLINE = np.arange(1, 40) / 40


class Support(NamedTuple):
    """The range, the levels and the missing values that the denominator has in each column."""

    low: np.ndarray
    high: np.ndarray
    has_gaps: np.ndarray
    has_levels: dict[int, np.ndarray]  # It marks each column's codes, with the pooled levels last.
    periods: Mapping[int, float]  # The range of a periodic column is an arc.

    @classmethod
    def of(cls, schema: Schema, sample: Sample) -> "Support":
        subsample = sample.pilot.thinned(_MOST_ROWS)
        rows = np.sort(subsample.columns, axis=1)
        has_levels = {
            i: np.isin(np.arange(len(levels) + 1), sample.pilot.columns[i])
            for i, levels in enumerate(schema.levels)
            if levels is not None
        }
        has_gaps = np.isnan(sample.pilot.columns).any(1)
        low, high = sample.low.copy(), sample.high.copy()
        for i, period in schema.periods.items():
            rows[i] = _cut_at_widest_gap(rows[i], period)
            low[i], high[i] = rows[i, 0], np.fmax.reduce(rows[i])
        low, high = _limits(rows, low, high)
        if has_gaps.any():
            # The range of a column that few people have would be their values.
            people = People.of([subsample], sample.counts)
            is_known = ~np.isnan(subsample.columns)
            is_rare = has_gaps & [not people.take(known).are_enough() for known in is_known]
            low[is_rare] = high[is_rare] = np.nan
        return cls(low, high, has_gaps, has_levels, schema.periods)

    def is_beyond(self, columns: np.ndarray) -> np.ndarray:
        """Returns which points lie outside the support in any column."""
        inside = (columns >= self.low[:, None]) & (columns <= self.high[:, None])
        for i, period in self.periods.items():
            inside[i] = (columns[i] - self.low[i]) % period <= self.high[i] - self.low[i]
        for i, seen in self.has_levels.items():
            inside[i] = seen[np.fmin(columns[i], len(seen) - 1).astype(np.intp)]
        return ~np.logical_and.reduce(np.where(np.isnan(columns), self.has_gaps[:, None], inside))


class ManySupports(NamedTuple):
    """The supports of a batch, of shape (pairs, columns). A point's last column is its pair."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, pairs: PooledPairs) -> "ManySupports":
        table = pairs.in_order(denominators=True)
        rows = table.reshape(-1, table.shape[2])
        limits = _limits(rows, rows[:, 0], np.fmax.reduce(rows, axis=1))
        return cls(*(limit.reshape(table.shape[:2]).T for limit in limits))

    def is_beyond(self, columns: np.ndarray) -> np.ndarray:
        values, pairs = columns[:-1], columns[-1].astype(np.intp)
        return ~np.logical_and.reduce(
            (values >= self.low[pairs].T) & (values <= self.high[pairs].T)
        )


def _cut_at_widest_gap(values: np.ndarray, period: float) -> np.ndarray:
    """Unrolls sorted values on a circle, so that the widest empty arc lies outside their range."""
    gaps = np.nan_to_num(np.diff(values, prepend=np.fmax.reduce(values) - period))
    return np.sort(values + period * (np.arange(len(values)) < gaps.argmax()))


def _limits(rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ends of the support for each line of `rows`, which holds sorted values.

    At a hard edge the true support reaches a little beyond the last value, so a margin is added.
    """
    lines = np.arange(len(rows))
    last = np.maximum((rows == rows).sum(1) - 1, 0)
    inner = np.minimum(_TAIL_ROWS, last)
    spacing = (high - low) / (last + 1)
    tails = rows[lines, inner] - low, high - rows[lines, last - inner]
    below, above = (
        np.where(tail <= _EDGE_SPACING * inner * spacing, _EDGE_MARGIN * spacing, 0)
        for tail in tails
    )
    centre = rows[lines, last // 2]
    # An untied last value in a thin tail is as good as outside, so it is rounded inwards.
    is_low_untied = (rows[:, :1] != rows[:, 1:2]).any(1)
    is_high_untied = rows[lines, last] != rows[lines, last - 1]
    return (
        _blurred(low - below, centre, is_low_untied & (below == 0)),
        _blurred(high + above, centre, is_high_untied & (above == 0)),
    )


def _blurred(ends: np.ndarray, centre: np.ndarray, inward: np.ndarray) -> np.ndarray:
    """Rounds the ends by up to 3% of their distance from the centre, outwards unless `inward`."""
    distance = np.abs(ends - centre)
    step = np.ldexp(1.0, np.frexp(np.fmax(distance, 1e-100 * np.abs(ends) + 1e-300))[1] - 6)
    up = on_grid(ends, step, np.ceil)
    return np.where(distance > 0, up - step * ((ends < centre) != inward), ends)


def outline_of(schema: Schema, sample: Sample) -> np.ndarray:
    """Returns rounded quantiles, of shape (columns, 39), from which a grid can be laid out."""
    subsample = sample.pilot.thinned(_MOST_ROWS)
    rows, people = np.sort(subsample.columns, axis=1), People.of([subsample], sample.counts)
    last = np.maximum((rows == rows).sum(1, keepdims=True) - 1, 0)
    outline = np.take_along_axis(rows, np.rint(last * _OUTLINE).astype(np.intp), axis=1)
    for points, values, levels in zip(outline, subsample.columns, schema.levels, strict=True):
        if levels is None:
            finest = (points[-1] - points[0]) / 30
            points[:] = np.sort(rounded_for_many(points, values, people, finest))
    return outline
