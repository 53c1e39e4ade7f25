"""Where the denominator has rows, column by column."""

from typing import NamedTuple

import numpy as np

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

    @classmethod
    def of(cls, schema: Schema, sample: Sample) -> "Support":
        """At a hard edge, the space before the first row is still inside."""
        rows = np.sort(sample.pilot.thinned(_MOST_ROWS).columns, axis=1)
        last = np.maximum((rows == rows).sum(1) - 1, 0)
        inner, each, spacing = (
            np.minimum(_TAIL_ROWS, last),
            np.arange(len(rows)),
            (sample.high - sample.low) / (last + 1),
        )
        tails = rows[each, inner] - sample.low, sample.high - rows[each, last - inner]
        below, above = (np.where(tail <= 3 * inner * spacing, 8 * spacing, 0) for tail in tails)
        has_levels = {
            i: np.isin(np.arange(len(levels) + 1), sample.pilot.columns[i])
            for i, levels in enumerate(schema.levels)
            if levels is not None
        }
        has_gaps = np.isnan(sample.pilot.columns).any(1)
        centre = rows[each, last // 2]
        ends = sample.low - below, sample.high + above
        # The last row of a thin tail is as good as outside.
        are_lone = (rows[:, :1] != rows[:, 1:2]).any(1), rows[each, last] != rows[each, last - 1]
        low, high = (
            _blurred(end, centre, is_lone & (margin == 0))
            for end, is_lone, margin in zip(ends, are_lone, (below, above), strict=True)
        )
        return cls(low, high, has_gaps, has_levels)

    def is_beyond(self, columns: np.ndarray) -> np.ndarray:
        inside = (columns >= self.low[:, None]) & (columns <= self.high[:, None])
        for i, seen in self.has_levels.items():
            inside[i] = seen[np.fmin(columns[i], len(seen) - 1).astype(np.intp)]
        return ~np.logical_and.reduce(np.where(np.isnan(columns), self.has_gaps[:, None], inside))


def _blurred(ends: np.ndarray, centre: np.ndarray, inward: np.ndarray) -> np.ndarray:
    """Rounded by up to 3% of the way from the centre. An end is one row's own value."""
    way = np.abs(ends - centre)
    step = np.ldexp(1.0, np.frexp(np.fmax(way, 1e-100 * np.abs(ends) + 1e-300))[1] - 6)
    return np.where((ends < centre) != inward, np.floor(ends / step), np.ceil(ends / step)) * step


def outline_of(schema: Schema, sample: Sample) -> np.ndarray:
    """Rounded quantiles of each column, (columns, 39): enough to lay a grid over the sample."""
    rows = np.sort(sample.pilot.thinned(_MOST_ROWS).columns, axis=1)
    last = np.maximum((rows == rows).sum(1, keepdims=True) - 1, 0)
    outline = np.take_along_axis(rows, np.rint(last * _OUTLINE).astype(np.intp), axis=1)
    for values, levels in zip(outline, schema.levels, strict=True):
        if levels is None and (span := values[-1] - values[0]) > 0:
            values[:] = values.round(1 - int(np.floor(np.log10(max(span, 1e-150) / 3))))
    return outline
