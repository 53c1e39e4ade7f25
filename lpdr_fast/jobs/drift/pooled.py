"""Holds the rows of both samples as one table, with their weights and clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.people import People
from ...data.prepare import Numbers, Prepared
from ...data.reading import with_clusters
from ...data.samples import Samples, Shard, sample_of, spread_rows
from ...data.variance import Clusters


@dataclass(frozen=True, eq=False)
class PooledRows:
    """The rows of both samples, numbered in one run with the numerator's first."""

    samples: Samples
    origin: "PooledRows | None" = None  # These are the same rows, before reweighting or extending.

    @classmethod
    def of(cls, samples: Samples) -> "PooledRows":
        """Pools the samples. If the user named no clusters, a row and its copies form one."""
        return cls(with_clusters(samples))

    def reweighted(self, factors: np.ndarray) -> "PooledRows":
        """Returns these rows with each denominator row's weight multiplied by its factor."""
        x, y = self.samples
        rows = Shard(y.pilot.columns, y.pilot.row_weights * factors, y.pilot.cluster_ids)
        return PooledRows((x, sample_of(rows, False, y.counts)), self)

    def samples_with(self, columns: list[np.ndarray]) -> Samples:
        """Returns the same rows, weights and clusters, with a new matrix for each sample."""
        x, y = (
            sample_of(Shard(matrix, s.pilot.weights, s.pilot.cluster_ids), s.is_numerator, s.counts)
            for s, matrix in zip(self.samples, columns, strict=True)
        )
        return x, y

    @cached_property
    def sides(self) -> tuple[slice, slice]:
        """Returns the slices that pick the numerator's rows and the denominator's."""
        split = len(self.samples[0].pilot)
        return slice(0, split), slice(split, split + len(self.samples[1].pilot))

    @cached_property
    def weights(self) -> np.ndarray:
        """Returns the row weights, scaled to add up to 1 in each sample."""
        return np.concatenate([s.pilot.row_weights / s.weight for s in self.samples])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Returns each sample's effective number of rows, before clusters are allowed for."""
        return np.array([sample.size for sample in self.samples])

    @cached_property
    def independent_variance(self) -> float:
        """Returns 1/n + 1/m, the variance of a standardised difference in means."""
        return float((1 / self.sizes).sum())

    @cached_property
    def cluster_ids(self) -> np.ndarray | None:
        x, y = (sample.pilot.cluster_ids for sample in self.samples)
        return None if x is None or y is None else np.append(x, y)

    @property
    def has_design(self) -> bool:
        """Says whether there are sampling weights or clusters, which change the variances."""
        is_weighted = any(s.pilot.weights is not None and not s.counts for s in self.samples)
        return is_weighted or self.cluster_ids is not None

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.cluster_ids)

    @cached_property
    def fewest_clusters(self) -> float:
        return min(sample.cluster_count for sample in self.samples)

    @cached_property
    def people(self) -> People:
        """Returns the people behind the rows. A report names no value that too few of them hold."""
        if self.origin is not None:
            return self.origin.people
        return People.of([sample.pilot for sample in self.samples], self.samples[0].counts)

    def column(self, place: int) -> np.ndarray:
        return np.concatenate([sample.pilot.columns[place] for sample in self.samples])

    def values(self, source: Prepared) -> np.ndarray:
        """Returns a column on the scale of its bins, where a periodic one starts at its cut."""
        if not isinstance(source, Numbers):
            return self.column(source.column)
        return np.concatenate([source.values(sample.pilot.columns) for sample in self.samples])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Returns the weighted mean of `values` in each sample, of shape (2,)."""
        return np.array([values[side] @ self.weights[side] for side in self.sides])

    def shares(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Returns the share of each sample's weight in each bin, of shape (2, count)."""
        shares = np.array([np.bincount(bins[s], self.weights[s], count) for s in self.sides])
        return shares.clip(0)  # Negative row weights can make a sum negative.

    def subsample(self, most: int) -> list[np.ndarray]:
        """Returns the positions of at most `most` evenly spread rows of each sample."""
        positions = []
        for side in self.sides:
            count = side.stop - side.start
            positions.append(side.start + spread_rows(count, min(count, most)))
        return positions

    def relative_weights(self, rows: np.ndarray) -> np.ndarray:
        """Returns the absolute weights of some rows, scaled to add up to 1."""
        weights = np.abs(self.weights[rows])
        return weights / weights.sum()
