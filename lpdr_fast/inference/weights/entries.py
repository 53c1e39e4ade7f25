"""The entries of a balance table, and their weighted sums, which can be added over shards.

An entry is a numeric column, a level, a column's rare levels together, or a column's missing
values. A periodic column has no mean, so its entries are its cosine and its sine.

Balance is reported on the user's own values and levels. So the entries are not the start's
features, which are clipped, transformed and limited to the commonest levels.
"""

from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Samples, Shard
from ...data.schema import Schema

NUMBER, LEVEL, RARE, MISSING = range(4)  # These are the kinds of entry.
WEIGHT, SUM, SQUARE = range(3)  # These index the rows of `EntrySums.moments`.
# Distributions are compared at so many quantiles, so a distance is at most about 0.01 too small.
_CUT_POINTS = 255
_MOST_ROWS = 4096  # The quantiles come from so many rows of each sample.


class Entries(NamedTuple):
    """All the entries that a schema can have, in the order of its columns."""

    names: list[str]
    owners: np.ndarray  # This holds the position of each entry's column.
    kinds: np.ndarray

    @classmethod
    def of(cls, schema: Schema) -> "Entries":
        entries = []
        for i, (name, levels) in enumerate(zip(schema.labels, schema.levels, strict=True)):
            if i in schema.periods:
                entries += [(f"{name} (cosine)", i, NUMBER), (f"{name} (sine)", i, NUMBER)]
            elif levels is None:
                entries.append((name, i, NUMBER))
            else:
                entries += [(f"{name}={level}", i, LEVEL) for level in levels]
                entries.append((f"{name} (rare levels)", i, RARE))
            entries.append((f"{name} (gaps)", i, MISSING))
        names, owners, kinds = zip(*entries, strict=True)
        return cls(list(names), np.array(owners), np.array(kinds))


class EntrySums(NamedTuple):
    """One sample's weighted sums.

    `moments` holds, for each entry, the weight of the rows where it is known, its sum and the sum
    of its square. `histograms` holds each numeric column's weight between successive cut points.
    """

    moments: np.ndarray  # (3, entries)
    histograms: np.ndarray  # (columns, cut points + 1)


def cut_points_of(samples: Samples) -> np.ndarray:
    """Returns evenly spaced quantiles of the pooled samples, of shape (columns, cut points)."""
    ordered = np.sort(np.hstack([s.pilot.thinned(_MOST_ROWS).columns for s in samples]), axis=1)
    known = np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True)
    ranks = known * np.arange(1, _CUT_POINTS + 1) // (_CUT_POINTS + 1)
    return np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1))


def level_codes(values: np.ndarray, levels: tuple) -> np.ndarray:
    """Returns each row's position among the entries of its categorical column."""
    return np.fmin(values, len(levels) + 1).astype(np.intp)


def numbers_of(
    values: np.ndarray, period: float | None, cut_points: np.ndarray
) -> list[np.ndarray]:
    """Returns the rows' values for each entry of a numeric column.

    A plain column is centred on its median, so that its sum of squares keeps its precision.
    """
    if period is None:
        return [values - cut_points[_CUT_POINTS // 2]]
    angles = 2 * np.pi / period * values
    return [np.cos(angles), np.sin(angles)]


def entry_sums(
    columns: np.ndarray, weights: np.ndarray, schema: Schema, cut_points: np.ndarray
) -> EntrySums:
    total = weights.sum()
    histograms = np.zeros((len(columns), _CUT_POINTS + 1))
    moments: list[Any] = []
    for i, (values, levels) in enumerate(zip(columns, schema.levels, strict=True)):
        if levels is None:
            is_missing = np.isnan(values)
            known = np.where(is_missing, 0, weights)
            for numbers in numbers_of(values, schema.periods.get(i), cut_points[i]):
                numbers[is_missing] = 0
                sums = known.sum(), (known * numbers).sum(), (known * numbers**2).sum()
                moments.append(np.array(sums)[:, None])
            histograms[i] = np.bincount(cut_points[i].searchsorted(values), known, _CUT_POINTS + 1)
            indicator_sums = weights[is_missing].sum(keepdims=True)
        else:
            indicator_sums = np.bincount(level_codes(values, levels), weights, len(levels) + 2)
        # An indicator is known at every row, and equals its own square.
        moments.append([np.full(len(indicator_sums), total), indicator_sums, indicator_sums])
    return EntrySums(np.hstack(moments), histograms)


def sample_sums(samples: Samples, schema: Schema, cut_points: np.ndarray) -> list[EntrySums]:
    """Returns each sample's sums under its row weights alone."""
    return [EntrySums(*sample.total(_shard_sums, schema, cut_points)) for sample in samples]


def _shard_sums(shard: Shard, schema: Schema, cut_points: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(entry_sums(shard.columns, shard.row_weights, schema, cut_points))
