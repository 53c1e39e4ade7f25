"""The ever larger subsamples on which the start is searched."""

from collections.abc import Sequence

import numpy as np

from ..data.prepare import PREPARED_ROWS, Numbers, Prepared
from ..data.samples import Samples, Shard, spread_rows
from ..engine.start import GivenRatio
from ..starts.likelihood import Likelihood
from ..starts.screens import MOMENT_ROWS
from . import policy


def stages_of(
    samples: Samples, columns: list[Prepared], given: GivenRatio | None, workers: int
) -> list[Likelihood]:
    largest, sizes = max(len(sample.pilot) for sample in samples), [policy.FIRST_ROWS]
    last = (
        largest
        if largest <= policy.MOST_ROWS
        else min(max(policy.MOST_ROWS, largest // 32), PREPARED_ROWS)
    )
    if len(columns) <= policy.NARROW and largest > policy.MOST_NARROW_ROWS:
        last = policy.MOST_NARROW_ROWS
    while 2 * policy.ROW_GROWTH * sizes[-1] <= last:
        sizes.append(policy.ROW_GROWTH * sizes[-1])
    sizes = [*sizes, last] if 2 * sizes[0] <= last else [last]
    shards = [sample.pilot.thinned(PREPARED_ROWS) for sample in samples]
    is_thinned = sum(map(len, shards)) > MOMENT_ROWS
    orders = [np.argsort(cell_keys(shard, columns)) if is_thinned else None for shard in shards]
    # Two pilots may hold different rows of a table, and that noise does not fall with the counts.
    counts = samples[0].counts and all(sample.is_whole for sample in samples)
    return [
        Likelihood.of(
            _spread(shards[0], orders[0], size),
            _spread(shards[1], orders[1], size),
            counts,
            given,
            workers,
        )
        for size in sizes
    ]


def _spread(shard: Shard, order: np.ndarray | None, size: int) -> Shard:
    return (
        shard
        if order is None
        else shard.take(order[spread_rows(len(shard), min(size, len(shard)))])
    )


def cell_keys(shard: Shard, columns: Sequence[Prepared]) -> np.ndarray:
    """To sort the rows by their cells alone, so that shuffling the rows changes no subsample."""
    keys = np.zeros(len(shard))
    for column in columns:
        if column.column < len(shard.columns):
            values = shard.columns[column.column]
            if isinstance(column, Numbers):
                values = (values - column.centre) / column.spread
            keys += np.exp(np.sin(column.column)) * np.where(np.isnan(values), 9.0, values)
    return keys
