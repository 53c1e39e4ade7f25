"""Cuts blocks into folds. After a shuffle rows come in any order, so their cells decide."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.clusters import hashed_cluster_ids, mixed, occurrence, row_keys
from ..data.samples import Shard, split_shard
from .blocks import shards


def cluster_keys(columns: np.ndarray) -> np.ndarray:
    """Equal rows are one unit."""
    return hashed_cluster_ids(row_keys(columns))


@dataclass(frozen=True)
class Fold:
    fold: int
    folds: int
    seed: int
    is_numerator: bool
    counts: bool
    has_clusters: bool  # repeated or shared rows were found in the pilots

    def rows(self, index: int, block: Any, is_inside: bool) -> Iterator[Shard]:
        """Those of the block with this `index` that are in the fold, or the others."""
        rng = np.random.default_rng([self.seed, self.is_numerator, index])
        for shard in shards(block):
            keyed = self._keyed(shard, 2 * index + self.is_numerator)
            part = split_shard(keyed, self.counts, self.fold, self.folds, self.seed, rng)[is_inside]
            is_dependent = self.has_clusters or shard.cluster_ids is not None
            yield part if is_dependent else Shard(part.columns, part.weights)

    def _keyed(self, shard: Shard, salt: int) -> Shard:
        if shard.cluster_ids is not None:
            return shard
        if self.has_clusters:
            return Shard(shard.columns, shard.weights, cluster_keys(shard.columns))
        keys = row_keys(np.vstack([shard.columns, shard.row_weights]))
        if self.counts:
            return shard.take(np.argsort(keys))
        # Rows that are equal by chance must not all fall in one fold.
        cluster_ids = mixed(keys + np.uint64(salt)) + occurrence(keys)
        return Shard(shard.columns, shard.weights, cluster_ids)
