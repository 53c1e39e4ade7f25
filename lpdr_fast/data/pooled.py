"""The rows of many pairs of samples in one matrix: each numerator, and then its denominator."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .clusters import FEW_TIES, find_clusters, row_keys
from .people import Holders, People
from .samples import Shard


@dataclass(frozen=True, eq=False)
class PooledPairs:
    columns: np.ndarray  # (columns, rows)
    weights: np.ndarray  # they add up to each sample's effective rows
    offsets: np.ndarray  # where each sample begins, then the number of rows

    @classmethod
    def of(cls, x: Shard, y: Shard, count: int) -> "PooledPairs":
        """A shard with no offsets is in every pair. Rows of weight zero are left out."""
        ends = [
            np.repeat([[0], [len(own)]], count, 1)
            if own.offsets is None
            else np.array([own.offsets[:-1], own.offsets[1:]])
            for own in (x, y)
        ]
        rows, offsets = runs_of(*np.stack([ends[0], ends[1] + len(x)], axis=2).reshape(2, -1))
        weights = np.ones(len(rows))
        if x.weights is not None or y.weights is not None:
            weights = np.append(x.row_weights, y.row_weights)[rows]
            totals = np.add.reduceat([weights, weights**2], offsets[:-1], axis=1)
            weights *= (totals[0] / totals[1]).repeat(np.diff(offsets))
            [kept] = weights.nonzero()
            rows, weights, offsets = rows[kept], weights[kept], kept.searchsorted(offsets)
        return cls(np.hstack([x.columns, y.columns]).take(rows, axis=1), weights, offsets)

    @property
    def pair_count(self) -> int:
        return len(self.offsets) // 2

    @cached_property
    def rows(self) -> np.ndarray:
        """In each pair."""
        return np.diff(self.offsets[::2])

    @cached_property
    def spans(self) -> np.ndarray:
        """For each pair: its first row, its denominator's first, and its stop."""
        return np.column_stack([self.offsets[:-1].reshape(-1, 2), self.offsets[2::2]])

    @cached_property
    def sizes(self) -> np.ndarray:
        """The effective rows, of shape (2 samples, pairs)."""
        return np.add.reduceat(self.weights, self.offsets[:-1]).reshape(-1, 2).T

    @cached_property
    def holders(self) -> Holders:
        """The people at each row. Only pairs in which two rows may be equal are searched."""
        size = len(self.weights)
        labels, counts = None, np.ones(size)
        for pair in self._repeats().nonzero()[0]:
            first, _, stop = self.spans[pair]
            if (people := People.of_rows(self.columns[:, first:stop])).labels is not None:
                labels = np.arange(size) if labels is None else labels
                labels[first:stop], counts[first:stop] = first + people.labels, people.counts
        return Holders.of(size, np.arange(size), labels, counts)

    def _repeats(self) -> np.ndarray:
        """How many of each pair's rows equal an earlier one."""
        pairs = np.arange(self.pair_count, dtype=np.uint64).repeat(self.rows)
        keys = np.sort(pairs << 40 | row_keys(self.columns) >> 24)  # the pair, then 40 bits of hash
        repeated = keys[1:][keys[1:] == keys[:-1]] >> 40
        return np.bincount(repeated.astype(np.intp), minlength=self.pair_count)

    def by_row(self, values: Any) -> np.ndarray:
        """From a value for each of the two samples, in all the pairs or in each."""
        return np.broadcast_to(values, (self.pair_count, 2)).repeat(np.diff(self.offsets))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Weighted sums of values at the rows, with two last axes: the sample, and the pair."""
        sums = np.add.reduceat(values * self.weights, self.offsets[:-1], axis=-1)
        return sums.reshape(*sums.shape[:-1], -1, 2).swapaxes(-1, -2)

    def take(self, pairs: np.ndarray) -> "PooledPairs":
        if len(pairs) == self.pair_count:
            return self
        samples = (2 * pairs[:, None] + [0, 1]).ravel()
        rows, offsets = runs_of(self.offsets[samples], self.offsets[samples + 1])
        return PooledPairs(self.columns.take(rows, axis=1), self.weights[rows], offsets)

    def in_order(self, *, denominators: bool = False) -> np.ndarray:
        """Each pair's values, sorted, and then NaN: (columns, pairs, the most rows)."""
        first = self.spans[:, int(denominators)]
        rows, width = self.offsets[2::2] - first, len(self.columns)
        if not np.ptp(rows) and not np.ptp(self.rows):
            return np.sort(self.columns.reshape(width, len(rows), -1)[..., first[0] :])
        table = np.full((width, len(rows), rows.max()), np.nan)
        table[:, np.arange(rows.max()) < rows[:, None]] = self.columns[
            :, runs_of(first, first + rows)[0]
        ]
        return np.sort(table)

    def have_clusters(self, in_order: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Whether `find_clusters` finds copied rows. It is run only on pairs with many ties."""
        ties = np.count_nonzero(in_order[..., 1:] == in_order[..., :-1], axis=2).min(0)
        return self._with_clusters(ties, among)

    def have_copies(self) -> np.ndarray:
        """As `have_clusters`, for all the pairs, where their values are not sorted."""
        return self._with_clusters(self._repeats(), np.True_)

    def _with_clusters(self, ties: np.ndarray, among: Any) -> np.ndarray:
        found = among & (ties >= FEW_TIES * np.diff(self.spans).min(1))
        for pair in found.nonzero()[0]:
            first, split, stop = self.spans[pair]
            found[pair] = (
                find_clusters(self.columns[:, first:split], self.columns[:, split:stop]) is not None
            )
        return found


def runs_of(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions from each start up to its stop, one run after another; and their offsets."""
    offsets = np.append(0, (stops - starts).cumsum())
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts), offsets
