"""An estimate as a sum of errors over independent units, and the one routine for its variance.

Means, subgroups, effects and margins all end here. Each gives every row its part in two weighted
means: one of residuals, and one of predictions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.clusters import are_independent
from ..data.samples import Shard
from ..data.variance import ClusterSums, stratified_error, with_leverage

_ERRORS, _SHARES, _SQUARE, _MISFIT = slice(0, 2), slice(2, 4), 4, 5  # rows of `influences`


class Uncertainty(NamedTuple):
    error: float
    degrees_of_freedom: float
    row_share: float  # of a typical row in the mean: one over Kish's effective size
    residual_spread: float  # of the outcome, among rows that are alike in the columns


class Linearised(NamedTuple):
    """An estimate, whose error is about the sum of its units' `errors`."""

    value: float
    errors: np.ndarray  # each is raised by its unit's leverage
    shares: np.ndarray  # of each unit in the estimate
    strata: np.ndarray
    frequencies: np.ndarray  # how many independent rows each unit stands for
    bias_variance: float
    row_share: float
    residual_spread: float
    classical_error: float  # with no regard to leverage, as survey software gives it

    def minus(self, other: "Linearised") -> "Linearised":
        """Of two estimates from the same samples."""
        return self._replace(
            value=self.value - other.value,
            errors=self.errors - other.errors,
            shares=self.shares + other.shares,
            bias_variance=self.bias_variance + other.bias_variance,
        )

    def scaled(self, factor: float, origin: float) -> "Linearised":
        return self._replace(
            value=float(origin + factor * self.value),
            errors=factor * self.errors,
            bias_variance=factor**2 * self.bias_variance,
            classical_error=float(factor * self.classical_error),
        )

    def uncertainty(self, is_share: bool = False) -> Uncertainty:
        """A share's interval allows for rare events itself, so those cost it no freedom."""
        cluster_ids = self.errors, self.shares, self.strata, self.frequencies
        found = stratified_error(*cluster_ids, self.bias_variance, heeds_tails=not is_share)
        return Uncertainty(*found, self.row_share, self.residual_spread)


def influences(
    gaps: np.ndarray, shares: np.ndarray, shard: Shard, counts: bool, within: Any = 1.0
) -> np.ndarray:
    """For each row, from its `gaps` to the two means and its `shares` in them, each (2, rows).

    Where the residuals of a subgroup are spread over all rows, `within` turns the first shares into
    those in the subgroup, which give the leverage.
    """
    own, frequencies = shares[0] * within, np.abs(shard.row_weights) if counts else 1.0
    return np.array([*shares * gaps, own, shares[1], own**2 / frequencies, own * gaps[0] ** 2])


def by_cluster(rows: np.ndarray, shard: Shard, is_numerator: bool, counts: bool) -> ClusterSums:
    """Sums of `influences`; then each unit's rows in the numerator, and in the denominator."""
    if counts and are_independent(
        shard.cluster_ids
    ):  # the errors of so many rows add up as its root
        frequencies = np.abs(shard.row_weights)
        rows = np.vstack(
            [rows[_ERRORS] / frequencies**0.5, rows[_SHARES] / frequencies, rows[_SQUARE:]]
        )
    marks = np.full(len(shard), float(is_numerator))
    return ClusterSums.of(np.asarray(shard.cluster_ids), np.vstack([rows, marks, 1 - marks]))


def linearised(
    value: float,
    parts: Sequence[Any],
    shards: Sequence[Shard],
    counts: bool,
    bias_variance: float = 0.0,
) -> Linearised:
    """Each sample's part is its rows' `influences`, or their sums `by_cluster`."""
    if shards[0].cluster_ids is None and isinstance(parts[0], np.ndarray):
        sums, strata = np.hstack(parts), np.arange(len(parts)).repeat(list(map(len, shards)))
        weights = np.concatenate([shard.row_weights for shard in shards])
        frequencies = np.abs(weights) if counts else np.ones(len(weights))
    else:
        first, *others = (
            by_cluster(own, shard, i == 0, counts) if isinstance(own, np.ndarray) else own
            for i, (own, shard) in enumerate(zip(parts, shards, strict=True))
        )
        # A unit is in the numerator, in the denominator or in both. Either kind may be few.
        sums = sum(others, first).sums
        strata = 2 * (sums[-2] > 0) + (sums[-1] > 0)
        sums, strata, frequencies = (
            sums[:, strata > 0],
            strata[strata > 0],
            np.ones((strata > 0).sum()),
        )
    errors, shares, cluster_ids = (
        sums[_ERRORS] / frequencies,
        sums[_SHARES] / frequencies,
        frequencies.sum(),
    )
    plain = errors.sum(0) - frequencies @ errors.sum(0) / cluster_ids
    return Linearised(
        float(value),
        with_leverage(errors, shares, frequencies).sum(0),
        np.abs(shares).sum(0),
        strata,
        frequencies,
        bias_variance,
        float(sums[_SQUARE].sum()),
        float(np.maximum(sums[_MISFIT].sum(), 0) ** 0.5),
        float(frequencies @ plain**2 * cluster_ids / max(cluster_ids - 1, 1)) ** 0.5,
    )
