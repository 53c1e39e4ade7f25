"""Sums over rows for each entry of a balance table. They add over shards.

An entry is a numeric column, a level, a column's rare levels together, or a column's gaps. A
periodic column has no mean, so its entries are its cosine and its sine.
"""

from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Samples, Shard
from ..data.schema import Schema

NUMBER, LEVEL, RARE, GAP = range(4)
WEIGHT, SUM, SQUARE = range(3)  # rows of the moments
_MARKS = 255  # at which distributions are compared, so a distance is at most about 0.01 too small
_MARKED_ROWS = 4096  # of each sample


class Entries(NamedTuple):
    names: list[str]
    owners: np.ndarray  # the place of each one's column
    kinds: np.ndarray

    @classmethod
    def of(cls, schema: Schema) -> "Entries":
        found = []
        for i, (name, levels) in enumerate(zip(schema.labels, schema.levels, strict=True)):
            if i in schema.periods:
                found += [(f"{name} (cosine)", i, NUMBER), (f"{name} (sine)", i, NUMBER)]
            elif levels is None:
                found.append((name, i, NUMBER))
            else:
                found += [(f"{name}={level}", i, LEVEL) for level in levels]
                found.append((f"{name} (rare levels)", i, RARE))
            found.append((f"{name} (gaps)", i, GAP))
        names, owners, kinds = zip(*found, strict=True)
        return cls(list(names), np.array(owners), np.array(kinds))


class EntrySums(NamedTuple):
    moments: np.ndarray  # (3, entries): the weight of the rows that have it, its sum, its square's
    histograms: np.ndarray  # (columns, marks + 1): the weight up to each mark, from the one before


def marks_of(samples: Samples) -> np.ndarray:
    """Evenly ranked values of each column, (columns, marks)."""
    few = np.sort(np.hstack([s.pilot.thinned(_MARKED_ROWS).columns for s in samples]), axis=1)
    places = (few == few).sum(1, keepdims=True) * np.arange(1, _MARKS + 1) // (_MARKS + 1)
    return np.nan_to_num(np.take_along_axis(few, places, axis=1))


def level_codes(values: np.ndarray, levels: tuple) -> np.ndarray:
    """Each row's place among its column's entries."""
    return np.fmin(values, len(levels) + 1).astype(np.intp)


def numbers_of(values: np.ndarray, period: float | None, marks: np.ndarray) -> list[np.ndarray]:
    """The values of a numeric column's entries. A plain one's are about its middle mark."""
    if period is None:
        return [values - marks[_MARKS // 2]]
    return [wave(2 * np.pi / period * values) for wave in (np.cos, np.sin)]


def entry_sums(
    columns: np.ndarray, weights: np.ndarray, schema: Schema, marks: np.ndarray
) -> EntrySums:
    total, histograms = weights.sum(), np.zeros((len(columns), _MARKS + 1))
    found: list[Any] = []
    for i, (values, own, bins) in enumerate(zip(columns, marks, histograms, strict=True)):
        if (levels := schema.levels[i]) is None:
            is_gap = np.isnan(values)
            known = np.where(is_gap, 0, weights)
            for numbers in numbers_of(values, schema.periods.get(i), own):
                numbers[is_gap] = 0
                found.append(
                    [[known.sum()], [(known * numbers).sum()], [(known * numbers**2).sum()]]
                )
            bins[:] = np.bincount(own.searchsorted(values), known, _MARKS + 1)
            shares = weights[is_gap].sum(keepdims=True)
        else:
            shares = np.bincount(level_codes(values, levels), weights, len(levels) + 2)
        found.append([np.full(len(shares), total), shares, shares])
    return EntrySums(np.hstack(found), histograms)


def sample_sums(samples: Samples, schema: Schema, marks: np.ndarray) -> list[EntrySums]:
    """Under the row weights alone."""
    return [EntrySums(*sample.total(_shard_sums, schema, marks)) for sample in samples]


def _shard_sums(shard: Shard, schema: Schema, marks: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(entry_sums(shard.columns, shard.row_weights, schema, marks))
