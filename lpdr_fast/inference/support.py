"""Where the denominator has rows, column by column."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Sample
from ..data.schema import Schema

_TAIL_ROWS = 10
_MOST_ROWS = 65_536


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
        return cls(sample.low - below, sample.high + above, has_gaps, has_levels)

    def is_beyond(self, columns: np.ndarray) -> np.ndarray:
        inside = (columns >= self.low[:, None]) & (columns <= self.high[:, None])
        for i, seen in self.has_levels.items():
            inside[i] = seen[np.fmin(columns[i], len(seen) - 1).astype(np.intp)]
        return ~np.where(np.isnan(columns), self.has_gaps[:, None], inside).all(0)
