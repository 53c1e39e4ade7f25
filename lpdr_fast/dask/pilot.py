"""Draws the pilot, the subsample that is brought to the client.

Each row gets a random key, and the rows with the least keys are a uniform sample. For a blend at a
given bandwidth, the pilot also has the rows at both ends of each column.
"""

from dataclasses import dataclass

import numpy as np

from ..data.samples import Shard, joined, shard_of

PILOT_ROWS = 131_072
_PILOT_VALUES = 4_000_000  # A pilot takes at most 32 MB.
_END_ROWS = 32
_ROWS_PER_END_ROW = 16  # The rows at all the columns' ends then add about an eighth at most.
_PROBES_PER_END_ROW = 256  # This many values give a bound that few of a column's others pass.


@dataclass(frozen=True)
class PilotDesign:
    """How many rows a pilot has."""

    size: int  # This many rows are drawn uniformly.
    end_rows: int  # This many more are taken at each end of each column.

    @classmethod
    def of(cls, rows: int, columns: int, has_ends: bool) -> "PilotDesign":
        size = min(rows, _PILOT_VALUES // columns)
        end_rows = min(max(size // (_ROWS_PER_END_ROW * columns), 1), _END_ROWS)
        return cls(size, end_rows if has_ends else 0)


@dataclass(frozen=True)
class PilotDraw:
    """The rows of some parts that may yet be in the pilot, in their order, with their keys."""

    rows: Shard
    keys: np.ndarray
    design: PilotDesign

    @classmethod
    def of(cls, rows: Shard, design: PilotDesign, rng: np.random.Generator) -> "PilotDraw":
        # Rows of weight zero get keys too, so two tables of the same cells draw the same cells.
        keys = rng.random(len(rows))
        if rows.weights is not None:
            keys = keys[rows.weights != 0]
            rows = rows.used()
        return cls(rows, keys, design)._reduced()

    def _reduced(self) -> "PilotDraw":
        size = self.design.size
        if len(self.keys) <= size:
            return self
        kept = self._at_ends() | (self.keys <= np.partition(self.keys, size - 1)[size - 1])
        [places] = kept.nonzero()
        return PilotDraw(self.rows.take(places), self.keys[places], self.design)

    def merged(self, later: "PilotDraw") -> "PilotDraw":
        keys = np.append(self.keys, later.keys)
        return PilotDraw(joined([self.rows, later.rows]), keys, self.design)._reduced()

    def shard(self, rows: int) -> Shard:
        """Returns the pilot of a sample of `rows` rows.

        The end rows tell the anchors how far the data reach. They were sure to be drawn, so they
        are weighted down by the others' chance, and weighted sums over the pilot stay unbiased.
        """
        drawn = self.rows
        if len(drawn) == rows or not self.design.end_rows:
            return drawn.used()
        shares = np.where(self._at_ends(), self.design.size / rows, 1.0)
        return shard_of(drawn.columns, shares * drawn.row_weights, drawn.cluster_ids)

    def _at_ends(self) -> np.ndarray:
        """Returns a mask of the rows with the least and the greatest values of each column."""
        count = self.design.end_rows
        chosen = np.zeros(len(self.keys), dtype=bool)
        if not count:
            return chosen
        for column in self.rows.columns:
            for values in column, -column:
                # A bound from every few rows leaves little to sort. Ties go to the earlier row.
                few = values[:: max(len(values) // (_PROBES_PER_END_ROW * count), 1)]
                bound = np.partition(few, count - 1)[count - 1]
                below = (values < bound).nonzero()[0]
                near = np.concatenate([below, (values == bound).nonzero()[0][:count]])
                chosen[near[np.argsort(values[near], kind="stable")[:count]]] = True
        return chosen
