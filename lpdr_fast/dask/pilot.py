"""Draws the pilot: a uniform subsample and, for a blend of rows, the rows at each column's ends."""

from dataclasses import dataclass

import numpy as np

from ..data.samples import Shard, joined, shard_of

PILOT_ROWS = 131_072
_PILOT_VALUES = 4_000_000
_END_ROWS = 32


@dataclass(frozen=True)
class Pilot:
    size: int  # of the uniform sample
    end_rows: int  # at each end of each column

    @classmethod
    def of(cls, rows: int, columns: int, has_ends: bool) -> "Pilot":
        size = min(rows, _PILOT_VALUES // columns)
        return cls(size, has_ends * min(max(size // (16 * columns), 1), _END_ROWS))


@dataclass(frozen=True)
class Draw:
    """Rows that may yet be in the pilot, in their order. The least keys are a uniform sample."""

    rows: Shard
    keys: np.ndarray
    pilot: Pilot

    @classmethod
    def of(cls, rows: Shard, pilot: Pilot, rng: np.random.Generator) -> "Draw":
        """Rows of weight zero get keys too, so that a table of counts has one pilot."""
        keys = rng.random(len(rows))
        if rows.weights is not None:
            keys, rows = (
                keys[rows.weights != 0],
                shard_of(rows.columns, rows.weights, rows.cluster_ids),
            )
        return cls(rows, keys, pilot)._reduced()

    def _reduced(self) -> "Draw":
        if len(self.keys) <= (size := self.pilot.size):
            return self
        kept = self._at_ends() | (self.keys <= np.partition(self.keys, size - 1)[size - 1])
        [places] = kept.nonzero()
        return Draw(self.rows.take(places), self.keys[places], self.pilot)

    def merged(self, later: "Draw") -> "Draw":
        keys = np.append(self.keys, later.keys)
        return Draw(joined([self.rows, later.rows]), keys, self.pilot)._reduced()

    def shard(self, rows: int) -> Shard:
        """The pilot of a sample of `rows` rows.

        The end rows tell the anchors how far the data reach. They were sure to be drawn, so they
        are weighted down by the others' chance, and weighted sums over the pilot stay unbiased.
        """
        own = self.rows
        if len(own) == rows or not self.pilot.end_rows:
            return shard_of(own.columns, own.weights, own.cluster_ids)
        shares = np.where(self._at_ends(), self.pilot.size / rows, 1.0)
        return shard_of(own.columns, shares * own.row_weights, own.cluster_ids)

    def _at_ends(self) -> np.ndarray:
        count, chosen = self.pilot.end_rows, np.zeros(len(self.keys), dtype=bool)
        for column in self.rows.columns if count else ():
            for values in column, -column:
                # A bound from every few rows leaves little to sort. Ties go to the earlier row.
                few = values[:: max(len(values) // (256 * count), 1)]
                bound = np.partition(few, count - 1)[count - 1]
                below = (values < bound).nonzero()[0]
                near = np.concatenate([below, (values == bound).nonzero()[0][:count]])
                chosen[near[np.argsort(values[near], kind="stable")[:count]]] = True
        return chosen
