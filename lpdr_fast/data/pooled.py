"""Holds the rows of many pairs of samples in one matrix, so that one call can handle them all."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .clusters import FEW_TIES, find_clusters, row_keys
from .people import People, PeopleByPlace
from .samples import Shard

_HASH_BITS = 40  # A row's key has this many bits of hash, below the number of its pair.


@dataclass(frozen=True, eq=False)
class PooledPairs:
    """The rows of many pairs: each pair's numerator, and then its denominator."""

    columns: np.ndarray  # (columns, rows)
    weights: np.ndarray  # Each sample's weights add up to its effective number of rows.
    offsets: np.ndarray  # These give each sample's first row, and then the number of rows.

    @classmethod
    def of(cls, x: Shard, y: Shard, count: int) -> "PooledPairs":
        """Returns `count` pairs, without rows of weight zero. A shard with no offsets is shared."""
        bounds = np.stack([_bounds(x, count), _bounds(y, count) + len(x)], axis=2)
        starts, stops = bounds.reshape(2, -1)
        rows, offsets = runs_of(starts, stops)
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
        """Returns the number of rows in each pair."""
        return np.diff(self.offsets[::2])

    @cached_property
    def spans(self) -> np.ndarray:
        """Returns each pair's first row, its denominator's first and its stop: (pairs, 3)."""
        return np.column_stack([self.offsets[:-1].reshape(-1, 2), self.offsets[2::2]])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Returns the effective numbers of rows, of shape (2 samples, pairs)."""
        return np.add.reduceat(self.weights, self.offsets[:-1]).reshape(-1, 2).T

    @cached_property
    def holders(self) -> PeopleByPlace:
        """Returns the people at each row. Only pairs that may have equal rows are searched."""
        size = len(self.weights)
        labels, counts = None, np.ones(size)
        for pair in self._repeats().nonzero()[0]:
            first, _, stop = self.spans[pair]
            people = People.of_rows(self.columns[:, first:stop])
            if people.labels is not None:
                labels = np.arange(size) if labels is None else labels
                labels[first:stop] = first + people.labels
                counts[first:stop] = people.counts
        return PeopleByPlace.of(size, np.arange(size), labels, counts)

    def _repeats(self) -> np.ndarray:
        """Returns how many of each pair's rows equal an earlier one."""
        pairs = np.arange(self.pair_count, dtype=np.uint64).repeat(self.rows)
        keys = np.sort(pairs << _HASH_BITS | row_keys(self.columns) >> (64 - _HASH_BITS))
        repeated = keys[1:][keys[1:] == keys[:-1]] >> _HASH_BITS
        return np.bincount(repeated.astype(np.intp), minlength=self.pair_count)

    def by_row(self, values: Any) -> np.ndarray:
        """Returns each row's value, from one for each sample, of shape (2,) or (pairs, 2)."""
        return np.broadcast_to(values, (self.pair_count, 2)).repeat(np.diff(self.offsets))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Returns the weighted sums of values of shape (..., rows), as (..., 2 samples, pairs)."""
        sums = np.add.reduceat(values * self.weights, self.offsets[:-1], axis=-1)
        return sums.reshape(*sums.shape[:-1], -1, 2).swapaxes(-1, -2)

    def take(self, pairs: np.ndarray) -> "PooledPairs":
        if len(pairs) == self.pair_count:
            return self
        samples = (2 * pairs[:, None] + [0, 1]).ravel()
        rows, offsets = runs_of(self.offsets[samples], self.offsets[samples + 1])
        return PooledPairs(self.columns.take(rows, axis=1), self.weights[rows], offsets)

    def in_order(self, *, denominators: bool = False) -> np.ndarray:
        """Returns each pair's values, sorted and padded with NaN: (columns, pairs, most rows).

        With `denominators`, the numerators' rows are left out.
        """
        first = self.spans[:, int(denominators)]
        rows, width = self.offsets[2::2] - first, len(self.columns)
        if not np.ptp(rows) and not np.ptp(self.rows):
            return np.sort(self.columns.reshape(width, len(rows), -1)[..., first[0] :])
        table = np.full((width, len(rows), rows.max()), np.nan)
        is_filled = np.arange(rows.max()) < rows[:, None]
        table[:, is_filled] = self.columns[:, runs_of(first, first + rows)[0]]
        return np.sort(table)

    def have_clusters(self, in_order: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Returns whether each pair that `among` marks has copied or shared rows.

        The sorted values bound the number of equal rows, which spares most pairs any hashing.
        """
        ties = np.count_nonzero(in_order[..., 1:] == in_order[..., :-1], axis=2).min(0)
        return self._with_clusters(ties, among)

    def have_copies(self) -> np.ndarray:
        """Returns whether each pair has copied or shared rows, with no need of sorted values."""
        return self._with_clusters(self._repeats(), np.True_)

    def _with_clusters(self, ties: np.ndarray, among: Any) -> np.ndarray:
        """Runs `find_clusters` on the pairs that have enough `ties` for it to find any."""
        has_clusters = among & (ties >= FEW_TIES * np.diff(self.spans).min(1))
        for pair in has_clusters.nonzero()[0]:
            first, split, stop = self.spans[pair]
            x, y = self.columns[:, first:split], self.columns[:, split:stop]
            has_clusters[pair] = find_clusters(x, y) is not None
        return has_clusters


def _bounds(shard: Shard, count: int) -> np.ndarray:
    """Returns the start and the stop of each fit's rows in the shard, of shape (2, count)."""
    if shard.offsets is None:
        return np.repeat([[0], [len(shard)]], count, 1)
    return np.array([shard.offsets[:-1], shard.offsets[1:]])


def runs_of(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices from each start up to its stop, joined, and each run's offset there."""
    offsets = np.append(0, (stops - starts).cumsum())
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(stops - starts), offsets
