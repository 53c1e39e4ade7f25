"""Taylor linearisation: an estimate's error as a sum of independent errors, one for each cluster.

Means, subgroups, effects and margins all get their variance here. Each is the sum of two weighted
means, one of residuals and one of predictions, and gives every row's influence on both. A row that
is in no cluster counts as a cluster of its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.clusters import are_independent
from ...data.samples import Shard
from ...data.variance import ClusterSums, stratified_error, with_leverage

# These index the rows of `influences`. The first two have a row for each of the two means.
_ERRORS = slice(0, 2)
_SHARES = slice(2, 4)
_SQUARED_SHARE = 4
_SQUARED_RESIDUAL = 5


class Uncertainty(NamedTuple):
    """What an interval and a sensitivity analysis need to know about an estimate."""

    error: float
    degrees_of_freedom: float
    row_share: float  # A typical row has this share in the mean: one over Kish's effective size.
    residual_spread: float  # This is the outcome's deviation among rows with the same columns.


class Linearised(NamedTuple):
    """An estimate whose error is about the sum of its clusters' `errors`."""

    value: float
    errors: np.ndarray  # (clusters,); each is inflated for its leverage (CR2).
    shares: np.ndarray  # This is each cluster's share in the estimate.
    strata: np.ndarray  # This tells which sample each cluster is in, or that it is in both.
    frequencies: np.ndarray  # Under counts, a row stands for so many independent ones.
    bias_variance: float
    row_share: float
    residual_spread: float
    classical_error: float  # This standard error ignores leverage, as survey software does.

    def minus(self, other: "Linearised") -> "Linearised":
        """Returns the difference of two estimates from the same samples."""
        return self._replace(
            value=self.value - other.value,
            errors=self.errors - other.errors,
            shares=self.shares + other.shares,
            bias_variance=self.bias_variance + other.bias_variance,
        )

    def scaled(self, factor: float, origin: float) -> "Linearised":
        """Returns the estimate of `origin` plus `factor` times this one."""
        return self._replace(
            value=float(origin + factor * self.value),
            errors=factor * self.errors,
            bias_variance=factor**2 * self.bias_variance,
            classical_error=float(factor * self.classical_error),
        )

    def uncertainty(self, is_share: bool = False) -> Uncertainty:
        # Wilson's interval allows for rare events itself, so they cost a share no dof.
        error, dof = stratified_error(
            self.errors,
            self.shares,
            self.strata,
            self.frequencies,
            self.bias_variance,
            not is_share,
        )
        return Uncertainty(error, dof, self.row_share, self.residual_spread)


def influences(
    deviations: np.ndarray, shares: np.ndarray, shard: Shard, counts: bool, within: Any = 1.0
) -> np.ndarray:
    """Returns what each row adds to the sums that `linearised` needs, of shape (6, rows).

    `deviations` holds the rows' differences from the two means, and `shares` their weights in them;
    each has the shape (2, rows). A subgroup's residuals may be spread over all rows. `within` then
    turns the first shares into shares of the subgroup, which give the leverage.
    """
    residual_shares = shares[0] * within
    frequencies = np.abs(shard.row_weights) if counts else 1.0
    return np.array(
        [
            *shares * deviations,
            residual_shares,
            shares[1],
            residual_shares**2 / frequencies,
            residual_shares * deviations[0] ** 2,
        ]
    )


def by_cluster(rows: np.ndarray, shard: Shard, is_numerator: bool, counts: bool) -> ClusterSums:
    """Sums `influences` by cluster. Two more sums count the cluster's rows in each sample."""
    if counts and are_independent(shard.cluster_ids):
        # The errors of n independent rows add up to sqrt(n) times that of one.
        frequencies = np.abs(shard.row_weights)
        rows = np.vstack(
            [rows[_ERRORS] / frequencies**0.5, rows[_SHARES] / frequencies, rows[_SQUARED_SHARE:]]
        )
    in_numerator = np.full(len(shard), float(is_numerator))
    sums = np.vstack([rows, in_numerator, 1 - in_numerator])
    return ClusterSums.of(np.asarray(shard.cluster_ids), sums)


def linearised(
    value: float,
    parts: Sequence[Any],
    shards: Sequence[Shard],
    counts: bool,
    bias_variance: float = 0.0,
) -> Linearised:
    """Builds an estimate from each sample's `influences`, or from their sums `by_cluster`."""
    if shards[0].cluster_ids is None and isinstance(parts[0], np.ndarray):
        sums = np.hstack(parts)
        strata = np.arange(len(parts)).repeat(list(map(len, shards)))
        weights = np.concatenate([shard.row_weights for shard in shards])
        frequencies = np.abs(weights) if counts else np.ones(len(weights))
    else:
        sums, strata = _stratified_clusters(parts, shards, counts)
        frequencies = np.ones(len(strata))
    errors, shares = sums[_ERRORS] / frequencies, sums[_SHARES] / frequencies
    count = frequencies.sum()
    centred = errors.sum(0) - frequencies @ errors.sum(0) / count
    return Linearised(
        value=float(value),
        errors=with_leverage(errors, shares, frequencies).sum(0),
        shares=np.abs(shares).sum(0),
        strata=strata,
        frequencies=frequencies,
        bias_variance=bias_variance,
        row_share=float(sums[_SQUARED_SHARE].sum()),
        residual_spread=float(np.maximum(sums[_SQUARED_RESIDUAL].sum(), 0) ** 0.5),
        classical_error=float(frequencies @ centred**2 * count / max(count - 1, 1)) ** 0.5,
    )


def _stratified_clusters(
    parts: Sequence[Any], shards: Sequence[Shard], counts: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sums of the clusters that have rows, and each one's stratum.

    A cluster is in the numerator, in the denominator or in both. These are separate strata, since
    any of them may have few clusters.
    """
    first, *others = (
        by_cluster(part, shard, i == 0, counts) if isinstance(part, np.ndarray) else part
        for i, (part, shard) in enumerate(zip(parts, shards, strict=True))
    )
    sums = sum(others, first).sums
    strata = 2 * (sums[-2] > 0) + (sums[-1] > 0)
    return sums[:, strata > 0], strata[strata > 0]
