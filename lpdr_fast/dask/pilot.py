"""Draws the pilot: a uniform subsample, and the rows at each column's ends."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Shard, shard_of

PILOT_ROWS = 131_072
_PILOT_VALUES = 4_000_000
_END_ROWS = 32


class Draw(NamedTuple):
    """Rows that may yet be in the pilot, in their order. The least keys are a uniform sample."""

    columns: np.ndarray
    weights: np.ndarray | None
    keys: np.ndarray
    size: int  # of the uniform sample

    def take(self, rows: np.ndarray) -> "Draw":
        weights = None if self.weights is None else self.weights[rows]
        return Draw(self.columns.take(rows, axis=1), weights, self.keys[rows], self.size)

    def reduced(self) -> "Draw":
        if len(self.keys) <= self.size:
            return self
        kept = self._at_ends()
        kept[np.argpartition(self.keys, self.size - 1)[: self.size]] = True
        return self.take(kept.nonzero()[0])

    def merged(self, later: "Draw") -> "Draw":
        weights = None
        if self.weights is not None and later.weights is not None:
            weights = np.concatenate([self.weights, later.weights])
        columns = np.hstack([self.columns, later.columns])
        return Draw(columns, weights, np.concatenate([self.keys, later.keys]), self.size).reduced()

    def pilot(self, rows: int) -> Shard:
        """The pilot of a sample of `rows` rows.

        The end rows tell tuning how far the data reach. They were sure to be drawn, so they are
        weighted down by the others' chance, and weighted sums over the pilot stay unbiased.
        """
        if len(self.keys) == rows:
            return shard_of(self.columns, self.weights)
        shares = np.where(self._at_ends(), self.size / rows, 1.0)
        return shard_of(self.columns, shares if self.weights is None else shares * self.weights)

    def _at_ends(self) -> np.ndarray:
        count = min(max(self.size // (16 * len(self.columns)), 1), _END_ROWS)
        chosen = np.zeros(len(self.keys), dtype=bool)
        for column in self.columns:
            for values in column, -column:
                # A bound from every few rows leaves little to sort. Ties go to the earlier row.
                few = values[:: max(len(values) // (256 * count), 1)]
                bound = np.partition(few, count - 1)[count - 1]
                below = (values < bound).nonzero()[0]
                near = np.concatenate([below, (values == bound).nonzero()[0][:count]])
                chosen[near[np.argsort(values[near], kind="stable")[:count]]] = True
        return chosen


def draw(shard: Shard, rows: int, rng: np.random.Generator) -> Draw:
    size = min(rows, _PILOT_VALUES // len(shard.columns))
    return Draw(shard.columns, shard.weights, rng.random(len(shard)), size).reduced()
