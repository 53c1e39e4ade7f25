"""Estimates each batch's distance from sums over its rows, and one pass over the reference."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..drift.contrast import STRONG_PAIRS, shrinkage_for
from ..drift.features import MISSING, ColumnFeatures
from ..drift.pooled import PooledRows
from ..drift.shifts import LEAST_DESIGN_EFFECT
from .distances import Distances

_MOST_FEATURES = 800  # The columns share these equally, but each has at least two.
_CHUNK_ROWS = 8192  # The features of this many rows are held at once.
_BUCKETS = 4099  # More clusters are dealt into this many buckets, which are independent too.
_ROWS_A_FEATURE = 4  # With this many, a batch's own covariance gets half of its full weight.


class _FeatureSums(NamedTuple):
    """Weighted sums over some rows, of their features and of a last feature that is always 1."""

    first: np.ndarray  # (features + 1,)
    second: np.ndarray  # These are the sums of products, under the absolute weights.
    squared_weight: float  # For counts, this is the sum of the weights, not of their squares.
    design_effects: np.ndarray  # (features,)

    @property
    def rows(self) -> float:
        """Returns the effective number of rows, before clusters are allowed for."""
        return float(self.first[-1] ** 2 / self.squared_weight)

    @property
    def means(self) -> np.ndarray:
        return self.first[:-1] / self.first[-1]

    @property
    def covariance(self) -> np.ndarray:
        moments = self.second / self.second[-1, -1]
        return moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])

    def without(self, part: "_FeatureSums") -> "_FeatureSums":
        """Returns the sums over the other rows, with the same design effects."""
        return self._replace(
            first=self.first - part.first,
            second=self.second - part.second,
            squared_weight=self.squared_weight - part.squared_weight,
        )


class DistanceMeter:
    """Measures some of the pooled rows against the denominator, which is summed only once.

    `sets` lists the places in the table of each set of columns that gets a distance of its own.
    """

    def __init__(
        self, columns: Sequence[ColumnFeatures], pooled: PooledRows, sets: Sequence[Sequence[int]]
    ) -> None:
        most = max(_MOST_FEATURES // max(len(columns), 1), 2)
        self._pooled = pooled
        self._tables, places, is_factor = [], [], []
        for column in columns:
            missing_first = np.argsort(np.not_equal(column.kinds, MISSING), kind="stable")
            kept = np.sort(missing_first[:most])
            self._tables.append((column.table[kept], column.bins))
            places += [column.place] * len(kept)
            is_factor += [k in column.factors for k in kept]
        owners = np.array(places, dtype=np.intp)
        self._pairs = self._strongest_pairs(np.flatnonzero(is_factor), owners)
        # Each feature has two owners, which differ only for a product.
        self._owners = np.hstack([[owners, owners], owners[self._pairs]])
        whole_table = np.ones(self._owners.shape[1], dtype=bool)
        self._sets = [whole_table, *(np.isin(self._owners, members).all(0) for members in sets)]
        self._reference = self._sums(np.arange(pooled.sides[1].start, pooled.sides[1].stop))

    def of_batches(
        self, batches: Sequence[np.ndarray], lacking: Sequence[Sequence[int]]
    ) -> Distances:
        """Measures batches of the numerator's rows, each without the columns that it is lacking."""
        figures = [
            self._distances(self._sums(rows), self._reference, places)
            for rows, places in zip(batches, lacking, strict=True)
        ]
        return Distances(*np.transpose(figures, (2, 0, 1)))

    def of_reference(self, batches: Sequence[np.ndarray]) -> Distances:
        """Measures batches of the reference's rows, each against the rest of the reference."""
        parts = (self._sums(self._pooled.sides[1].start + rows) for rows in batches)
        figures = [self._distances(part, self._reference.without(part), ()) for part in parts]
        return Distances(*np.transpose(figures, (2, 0, 1)))

    def _strongest_pairs(self, factors: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Returns the pairs of factors that covary most in the reference, of shape (2, pairs)."""
        values = self._column_features(self._pooled.subsample(_CHUNK_ROWS)[1])[factors]
        values -= values.mean(1, keepdims=True)
        first, second = np.nonzero(owners[factors, None] < owners[factors])
        order = np.argsort(-np.abs((values @ values.T)[first, second]), kind="stable")
        return factors[np.array([first, second])[:, order[:STRONG_PAIRS]]]

    def _column_features(self, rows: np.ndarray) -> np.ndarray:
        parts = [table[:, bins[rows]] for table, bins in self._tables]
        return np.vstack(parts) if parts else np.empty((0, len(rows)))

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """Returns the columns' features, their products and a row of ones: (features + 1, rows)."""
        values = self._column_features(rows)
        products = values[self._pairs[0]] * values[self._pairs[1]]
        return np.vstack([values, products, np.ones(len(rows))])

    def _sums(self, rows: np.ndarray) -> _FeatureSums:
        """Sums some pooled rows, which must all lie in one sample."""
        pooled, features = self._pooled, self._owners.shape[1]
        sample = pooled.samples[0 if rows[0] < pooled.sides[1].start else 1]
        weights = pooled.weights[rows] * sample.weight
        buckets = np.zeros(len(rows), np.intp)
        if pooled.has_design:
            cluster_ids = rows if pooled.cluster_ids is None else pooled.cluster_ids[rows]
            buckets = np.unique(cluster_ids, return_inverse=True)[1] % _BUCKETS
        by_bucket = np.zeros((buckets.max() + 1, features + 1))
        second = np.zeros((features + 1, features + 1))
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            values = self._features(rows[chunk])
            size = values.shape[1]
            entries = weights[chunk], (buckets[chunk], np.arange(size))
            by_bucket += csr_array(entries, shape=(len(by_bucket), size)) @ values.T
            values *= np.sqrt(np.abs(weights[chunk]))
            second += values @ values.T
        squared_weight = np.abs(weights).sum() if sample.counts else weights @ weights
        sums = _FeatureSums(by_bucket.sum(0), second, float(squared_weight), np.ones(features))
        if pooled.has_design and features:
            return sums._replace(design_effects=_design_effects(sums, by_bucket))
        return sums

    def _distances(
        self, new: _FeatureSums, old: _FeatureSums, lacking: Sequence[int]
    ) -> np.ndarray:
        """Returns the four fields of `Distances` for each set, of shape (sets, 4)."""
        is_present = ~np.isin(self._owners, lacking).any(0)
        shifts = new.means - old.means
        covariances = np.array([new.covariance, old.covariance])
        effects = np.array([new.design_effects, old.design_effects])
        rows = np.array([new.rows, old.rows])
        figures = []
        for is_in_set in self._sets:
            used = np.flatnonzero(is_in_set & is_present)
            value = scale = dof = np.nan
            if len(used):
                blocks = covariances[:, used[:, None], used]
                value, scale, dof = _distance(shifts[used], blocks, rows, effects[:, used])
            figures.append((value, scale, dof, rows[0]))
        return np.array(figures)


def _design_effects(sums: _FeatureSums, by_bucket: np.ndarray) -> np.ndarray:
    """Returns each feature's design effect, from its sums by bucket: (buckets, features + 1)."""
    buckets = len(by_bucket)
    if buckets == 1:  # One cluster tells no more than one row does.
        return np.full(len(sums.means), sums.rows)
    errors = by_bucket[:, :-1] - np.outer(by_bucket[:, -1], sums.means)
    variances = np.square(errors).sum(0) * buckets / (buckets - 1) / sums.squared_weight
    effects = (variances + 1e-9) / (sums.covariance.diagonal() + 1e-9)
    # The design effect that is measured for a rare flag is little more than a guess.
    return effects.clip(max(np.median(effects), LEAST_DESIGN_EFFECT))


def _distance(
    shifts: np.ndarray, covariances: np.ndarray, rows: np.ndarray, effects: np.ndarray
) -> tuple[float, float, float]:
    """Returns a distance's value, scale and dof. The last three arguments have the batch first.

    If the shifts have the covariance V, noise adds tr(W^-1 V) to d' W^-1 d on average. The scale
    and the dof match the mean and variance of that noise, as in Satterthwaite's approximation.
    """
    features, (new, old) = len(shifts), covariances
    new_rows, old_rows = np.maximum(rows / np.median(effects, axis=1).clip(1), 1)
    # W is the mean of both covariances, unless the batch is too small to estimate its own.
    new_share = new_rows / (new_rows + _ROWS_A_FEATURE * features) / 2
    shrinkage = shrinkage_for(features, old_rows)
    within = (1 - shrinkage) * (old + new_share * (new - old)) + shrinkage * np.eye(features)
    precision = np.linalg.inv(within)
    # The batch's rows helped to make W, so they seem less noisy than fresh rows would.
    leverage = (1 - shrinkage) * new_share * np.vdot(precision, new) / new_rows
    fresh = new / max(1 - leverage, 0.5) + old / new_rows
    new_scaling, old_scaling = (np.outer(e, e) for e in np.sqrt(effects / rows[:, None]))
    noise = precision @ (fresh * new_scaling + old * old_scaling)
    # A batch that happens to lack a rare level shows none of its noise, so the reference's counts.
    null_noise = precision @ (old * new_scaling + old * old_scaling)
    scales = [np.vdot(m, m.T) / (m.trace() + 1e-12) for m in (noise, null_noise)]
    scale = max(*scales, 1e-12)
    return shifts @ precision @ shifts - noise.trace(), scale, max(null_noise.trace() / scale, 1.0)
