"""The ever larger subsamples on which the start is searched. No random numbers are drawn."""

from collections.abc import Sequence

import numpy as np

from ..data.prepare import PREPARED_ROWS, Numbers, Prepared
from ..data.samples import Samples, Shard, spread_rows
from ..engine.formulas.start import GivenRatio
from ..starts.likelihood import Likelihood
from ..starts.screens import MOMENT_ROWS
from . import policy

_MISSING_KEY = 9.0  # A missing value sorts as if it lay so many standard deviations out.


def subsamples_of(
    samples: Samples, columns: list[Prepared], given: GivenRatio | None, workers: int
) -> list[Likelihood]:
    """Returns the subsamples of both samples, pooled, from the smallest to the largest."""
    sizes = _sizes(max(len(sample.pilot) for sample in samples), len(columns))
    shards = [sample.pilot.thinned(PREPARED_ROWS) for sample in samples]
    if sum(map(len, shards)) > MOMENT_ROWS:
        x, y = (_thinned(shard, columns, sizes) for shard in shards)
    else:  # Not even the screens will thin so few rows, so their order does not matter.
        x, y = [shards[0]], [shards[1]]
    # Two subsamples may hold different rows of a table, and that noise does not fall with counts.
    counts = samples[0].counts and all(sample.is_whole for sample in samples)
    return [Likelihood.of(*pair, counts, given, workers) for pair in zip(x, y, strict=True)]


def _sizes(rows: int, width: int) -> list[int]:
    """Returns each subsample's size, where the larger sample has so many `rows` in memory."""
    if width <= policy.LOW_DIM_COLUMNS:
        last = min(rows, policy.LOW_DIM_SUBSAMPLE_ROWS)
    else:
        wanted = max(policy.LAST_SUBSAMPLE_ROWS, rows // policy.MOST_THINNING)
        last = min(rows, wanted, PREPARED_ROWS)
    sizes, size = [], policy.FIRST_SUBSAMPLE_ROWS
    while 2 * size <= last:  # A subsample of over half of the last would save too little.
        sizes.append(size)
        size *= policy.SUBSAMPLE_GROWTH
    return [*sizes, last]


def _thinned(shard: Shard, columns: list[Prepared], sizes: list[int]) -> list[Shard]:
    order = np.argsort(cell_keys(shard, columns))
    return [shard.take(order[spread_rows(len(shard), min(size, len(shard)))]) for size in sizes]


def cell_keys(shard: Shard, columns: Sequence[Prepared]) -> np.ndarray:
    """Returns a key for each row that depends only on its values.

    Rows are subsampled in the order of these keys, so shuffling them changes no subsample.
    """
    keys = np.zeros(len(shard))
    for column in columns:
        if column.column >= len(shard.columns):  # This one holds a start that the user gave.
            continue
        values = shard.columns[column.column]
        if isinstance(column, Numbers):
            values = (values - column.centre) / column.spread
        # The factors are irrational, so that different rows seldom tie.
        keys += np.exp(np.sin(column.column)) * np.where(np.isnan(values), _MISSING_KEY, values)
    return keys
