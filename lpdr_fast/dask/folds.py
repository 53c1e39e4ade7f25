"""Cuts blocks into folds. After a shuffle rows come in any order, so their cells decide."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.samples import Shard, split_shard
from ..data.units import hashed_units, mixed, occurrence, row_keys
from .blocks import shards


def unit_keys(columns: np.ndarray) -> np.ndarray:
    """Equal rows are one unit."""
    return hashed_units(row_keys(columns))


@dataclass(frozen=True)
class Fold:
    fold: int
    folds: int
    seed: int
    is_numerator: bool
    counts: bool
    has_units: bool  # repeated or shared rows were found in the pilots

    def rows(self, index: int, block: Any, is_inside: bool) -> Iterator[Shard]:
        """Those of the block with this `index` that are in the fold, or the others."""
        rng = np.random.default_rng([self.seed, self.is_numerator, index])
        for shard in shards(block):
            keyed = self._keyed(shard, 2 * index + self.is_numerator)
            part = split_shard(keyed, self.counts, self.fold, self.folds, self.seed, rng)[is_inside]
            is_dependent = self.has_units or shard.units is not None
            yield part if is_dependent else Shard(part.columns, part.weights)

    def _keyed(self, shard: Shard, salt: int) -> Shard:
        if shard.units is not None:
            return shard
        if self.has_units:
            return Shard(shard.columns, shard.weights, unit_keys(shard.columns))
        keys = row_keys(np.vstack([shard.columns, shard.row_weights]))
        if self.counts:
            return shard.take(np.argsort(keys))
        # Rows that are equal by chance must not all fall in one fold.
        units = mixed(keys + np.uint64(salt)) + occurrence(keys)
        return Shard(shard.columns, shard.weights, units)
