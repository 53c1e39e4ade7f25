"""Cuts blocks into the folds of cross-fitting.

After a shuffle, rows may come in another order in each pass, so a row's values decide its fold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.clusters import hashed_cluster_ids, mixed, occurrence, row_keys
from ..data.samples import Shard, split_shard
from .blocks import shards


def copy_ids(columns: np.ndarray) -> np.ndarray:
    """Returns cluster ids under which equal rows are one cluster."""
    return hashed_cluster_ids(row_keys(columns))


@dataclass(frozen=True)
class FoldSplitter:
    """Picks the rows of one `fold`, or all the others, from each block of a sample."""

    fold: int
    folds: int
    seed: int
    is_numerator: bool
    counts: bool
    has_copies: bool  # Repeated or shared rows were found in the pilots.

    def rows(self, index: int, block: Any, is_inside: bool) -> Iterator[Shard]:
        """Yields the rows of block number `index` that are inside the fold, or those outside."""
        rng = np.random.default_rng([self.seed, self.is_numerator, index])
        for shard in shards(block):
            keyed = self._keyed(shard, 2 * index + self.is_numerator)
            outside, inside = split_shard(keyed, self.counts, self.fold, self.folds, self.seed, rng)
            part = inside if is_inside else outside
            is_dependent = self.has_copies or shard.cluster_ids is not None
            yield part if is_dependent else Shard(part.columns, part.weights)

    def _keyed(self, shard: Shard, salt: int) -> Shard:
        """Returns the shard with ids, or in an order, that does not depend on how its rows came."""
        if shard.cluster_ids is not None:
            return shard
        if self.has_copies:
            return Shard(shard.columns, shard.weights, copy_ids(shard.columns))
        keys = row_keys(np.vstack([shard.columns, shard.row_weights]))
        if self.counts:
            return shard.take(np.argsort(keys))
        # Rows that are equal by chance must not all fall in one fold.
        cluster_ids = mixed(keys + np.uint64(salt)) + occurrence(keys)
        return Shard(shard.columns, shard.weights, cluster_ids)
