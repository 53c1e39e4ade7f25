"""Where the denominator has rows, column by column."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..data.blurring import on_grid, rounded_for_many
from ..data.people import People
from ..data.pooled import PooledPairs
from ..data.samples import Sample
from ..data.schema import Schema

_TAIL_ROWS = 10
_MOST_ROWS = 65_536
_OUTLINE = np.arange(1, 40) / 40


class Support(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    has_gaps: np.ndarray
    has_levels: dict[int, np.ndarray]  # for each categorical column, by code; the pooled ones last
    periods: Mapping[int, float]  # as in the schema. Such a column's range is an arc

    @classmethod
    def of(cls, schema: Schema, sample: Sample) -> "Support":
        some = sample.pilot.thinned(_MOST_ROWS)
        rows = np.sort(some.columns, axis=1)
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
            people, known = People.of([some], sample.counts), ~np.isnan(some.columns)
            is_rare = has_gaps & [not people.take(own).are_enough() for own in known]
            low[is_rare] = high[is_rare] = np.nan
        return cls(low, high, has_gaps, has_levels, schema.periods)

    def is_beyond(self, columns: np.ndarray) -> np.ndarray:
        inside = (columns >= self.low[:, None]) & (columns <= self.high[:, None])
        for i, period in self.periods.items():
            inside[i] = (columns[i] - self.low[i]) % period <= self.high[i] - self.low[i]
        for i, seen in self.has_levels.items():
            inside[i] = seen[np.fmin(columns[i], len(seen) - 1).astype(np.intp)]
        return ~np.logical_and.reduce(np.where(np.isnan(columns), self.has_gaps[:, None], inside))


class ManySupports(NamedTuple):
    """Those of a batch, with the shape (pairs, columns). A point's last column is its pair."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, pairs: PooledPairs) -> "ManySupports":
        table = pairs.in_order(denominators=True)
        rows = table.reshape(-1, table.shape[2])
        limits = _limits(rows, rows[:, 0], np.fmax.reduce(rows, axis=1))
        return cls(*(own.reshape(table.shape[:2]).T for own in limits))

    def is_beyond(self, columns: np.ndarray) -> np.ndarray:
        values, pairs = columns[:-1], columns[-1].astype(np.intp)
        return ~np.logical_and.reduce(
            (values >= self.low[pairs].T) & (values <= self.high[pairs].T)
        )


def _cut_at_widest_gap(values: np.ndarray, period: float) -> np.ndarray:
    """Of sorted values on a circle."""
    gaps = np.nan_to_num(np.diff(values, prepend=np.fmax.reduce(values) - period))
    return np.sort(values + period * (np.arange(len(values)) < gaps.argmax()))


def _limits(rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each line of sorted values. At a hard edge, the space before the first is inside."""
    last, each = np.maximum((rows == rows).sum(1) - 1, 0), np.arange(len(rows))
    inner, spacing = np.minimum(_TAIL_ROWS, last), (high - low) / (last + 1)
    tails = rows[each, inner] - low, high - rows[each, last - inner]
    below, above = (np.where(tail <= 3 * inner * spacing, 8 * spacing, 0) for tail in tails)
    centre = rows[each, last // 2]
    # The last row of a thin tail is as good as outside.
    are_lone = (rows[:, :1] != rows[:, 1:2]).any(1), rows[each, last] != rows[each, last - 1]
    return (
        _blurred(low - below, centre, are_lone[0] & (below == 0)),
        _blurred(high + above, centre, are_lone[1] & (above == 0)),
    )


def _blurred(ends: np.ndarray, centre: np.ndarray, inward: np.ndarray) -> np.ndarray:
    """Rounded by up to 3% of the way from the centre. An end is one row's own value."""
    way = np.abs(ends - centre)
    step = np.ldexp(1.0, np.frexp(np.fmax(way, 1e-100 * np.abs(ends) + 1e-300))[1] - 6)
    up = on_grid(ends, step, np.ceil)
    return np.where(way > 0, up - step * ((ends < centre) != inward), ends)


def outline_of(schema: Schema, sample: Sample) -> np.ndarray:
    """Rounded quantiles of each column, (columns, 39): enough to lay a grid over the sample."""
    some = sample.pilot.thinned(_MOST_ROWS)
    rows, people = np.sort(some.columns, axis=1), People.of([some], sample.counts)
    last = np.maximum((rows == rows).sum(1, keepdims=True) - 1, 0)
    outline = np.take_along_axis(rows, np.rint(last * _OUTLINE).astype(np.intp), axis=1)
    for points, values, levels in zip(outline, some.columns, schema.levels, strict=True):
        if levels is None:
            finest = (points[-1] - points[0]) / 30
            points[:] = np.sort(rounded_for_many(points, values, people, finest))
    return outline
