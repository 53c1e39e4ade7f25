"""Gives the variance of sums over rows that come in clusters, and their design effects.

The variance of a sum of centred errors is estimated by the sum of the squares of the clusters'
sums, which is the sandwich estimator. A design effect is that variance over what it would be if
the rows were independent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtridf, stdtrit

_BUCKETS = 65_537  # This is a prime, so that labels in any regular run are dealt evenly.
_ALONE = 1e-14  # A cluster whose residual keeps less of its variance has all the weight.
_LEVEL = 0.975  # The strata's degrees of freedom are combined at this quantile of Student's t.
_MOST_DOF = 1e7  # Beyond this, Student's t is taken as normal.
_LEAST_DISPERSION = 0.02  # A sample against itself would otherwise have no noise at all.
_WAVES = 8  # This many sines, and as many cosines, stand for the sums of a local fit.


class Clusters:
    """The clusters of some rows, given by labels. With no labels, each row is a cluster."""

    def __init__(self, labels: np.ndarray | None) -> None:
        # Labels may be hashes, so only their ranks can be used as indices.
        self.codes = None if labels is None else np.unique(labels, return_inverse=True)[1]

    def crossed(self, groups: np.ndarray) -> "Clusters":
        """Returns the clusters split by the rows' `groups`, which are numbered from 0."""
        return self if self.codes is None else Clusters(self.codes * (groups.max() + 1) + groups)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Sums values of shape (..., rows) by cluster, in the order of the labels."""
        if self.codes is None:
            return values
        sums = [np.bincount(self.codes, row) for row in np.atleast_2d(values)]
        return np.reshape(sums, (*values.shape[:-1], -1))

    def variance(self, errors: np.ndarray) -> np.ndarray:
        """Returns the variance of the sum of `errors` along the last axis. Their mean must be 0."""
        sums = self.sums(errors)
        return np.einsum("...c,...c->...", sums, sums)

    def design_effect(self, errors: np.ndarray) -> float:
        """Returns the design effect of the sum of `errors`, or of several such sums together."""
        independent = float(np.square(errors).sum())
        return float(self.variance(errors).sum()) / independent if independent else 1.0


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """Sums over each cluster's rows. Those of several shards can be added.

    Very many clusters are dealt into buckets by their labels. Buckets are independent too, so
    they give the same variance, to about 1%.
    """

    labels: np.ndarray
    sums: np.ndarray  # (sums, clusters)
    are_buckets: bool = False

    @classmethod
    def of(cls, labels: np.ndarray, values: np.ndarray, are_buckets: bool = False) -> "ClusterSums":
        """Returns the sums of `values`, of shape (sums, rows), by the rows' `labels`."""
        if not are_buckets:
            distinct, codes = np.unique(labels, return_inverse=True)
            are_buckets = len(distinct) > _BUCKETS
        if are_buckets:
            distinct, codes = np.arange(_BUCKETS), labels % _BUCKETS
        sums = np.array([np.bincount(codes, row, len(distinct)) for row in values])
        return cls(distinct, sums, are_buckets)

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        labels, sums = np.append(self.labels, other.labels), np.hstack([self.sums, other.sums])
        return ClusterSums.of(labels, sums, self.are_buckets or other.are_buckets)

    def copy(self) -> "ClusterSums":
        """Returns itself, since it is never changed. Every sum over shards needs this method."""
        return self


def dispersion(variances: Sequence[np.ndarray] | np.ndarray, weights: np.ndarray) -> float:
    """Returns the design effect of some sums, with a floor in proportion to the least weight.

    `variances` holds the sums' variances, and then those that independent rows would give.
    """
    total = float(variances[1].sum())
    ratio = float(variances[0].sum()) / total if total > 0 else 1.0
    return max(ratio, _LEAST_DISPERSION * float(np.abs(weights).min()))


def for_all_rows(clustered: Any, plain: Any, share: float) -> Any:
    """Returns a clustered variance, corrected for being measured on only `share` of the rows.

    Such a subsample holds only that share of each cluster, so the excess over `plain`, the variance
    for independent rows, grows by 1 / share.
    """
    return clustered + np.maximum(clustered - plain, 0) * (1 / share - 1)


def window_design_effect(
    places: np.ndarray, weights: np.ndarray, split: int, labels: np.ndarray, share: float = 1.0
) -> float:
    """Returns how many rows tell a local fit as much as one independent row.

    This is the design effect of the differences between the samples' means of some smooth waves.
    `places` holds the rows' coordinates in the local fit, of shape (axes, rows). The first `split`
    rows are the numerator's, and all are a subsample of `share` of the rows.
    """
    # The frequencies lie between -2 and 2, and are irregular without being random.
    angles = np.arange(1, _WAVES + 1)[:, None] * (1 + np.arange(len(places))) ** 0.5
    frequencies = 2 * np.sin(2.4 * angles)
    phases = np.einsum("wa,ar->wr", frequencies, places)
    waves = np.vstack([np.cos(phases), np.sin(phases)])
    for rows, sign in (slice(split), 1), (slice(split, None), -1):
        waves[:, rows] -= np.average(waves[:, rows], axis=1, weights=weights[rows])[:, None]
        waves[:, rows] *= sign / weights[rows].sum()
    effect = max(Clusters(labels).design_effect(waves * weights), _LEAST_DISPERSION)
    return float(for_all_rows(effect, 1.0, share))


def with_leverage(errors: np.ndarray, shares: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Returns the clusters' errors in weighted means, along the last axis, corrected for leverage.

    A cluster with a large share draws the mean towards itself, and so hides its error. This is Bell
    and McCaffrey's correction (CR2), for clusters whose own means are equally noisy: each error is
    divided by the root of 1 - 2 share + Σ shares². It is NaN for a cluster that has all the weight.
    """
    remaining = 1 - 2 * shares + (shares**2 @ frequencies)[..., None]
    return errors / np.sqrt(np.where(remaining > _ALONE, remaining, np.nan))


def _satterthwaite_dof(shares: np.ndarray, frequencies: np.ndarray) -> float:
    """Returns Bell and McCaffrey's degrees of freedom for a variance from `with_leverage`.

    They assume that the clusters' means are normal.
    """
    shares = shares / (frequencies @ shares)
    square = frequencies @ shares**2
    remaining = 1 - 2 * shares + square
    if remaining.min() <= _ALONE:
        return 1.0
    # The residuals of clusters i and j have the covariance couplings[i] + couplings[j]. The sum of
    # its weighted squares over all i != j follows from three moments.
    weights, couplings = shares**2 / remaining, square / 2 - shares
    zeroth, first, second = (frequencies @ (weights * couplings**power) for power in range(3))
    off_diagonal = 2 * (zeroth * second + first**2) - 4 * frequencies @ (weights * couplings) ** 2
    return max(float(square**2 / (frequencies @ shares**4 + max(off_diagonal, 0))), 1.0)


def stratified_error(
    errors: np.ndarray,
    shares: np.ndarray,
    strata: np.ndarray,
    frequencies: np.ndarray,
    bias_variance: float = 0.0,
    heeds_tails: bool = True,
) -> tuple[float, float]:
    """Returns the standard error of a sum, and the degrees of freedom for its interval.

    Each of the `errors`, from `with_leverage`, is a row's or a cluster's, and occurs `frequencies`
    times independently. A stratum's degrees of freedom follow from its `shares`, and with
    `heeds_tails` from any heavy tails of its errors. `bias_variance` is taken as known.
    """
    scale = float(np.abs(errors).max())  # Dividing by this keeps fourth powers in range.
    if not scale:
        return 0.0, math.inf
    variances, dofs = [bias_variance / scale**2], [math.inf]
    for stratum in np.unique(strata):
        inside = strata == stratum
        squares, repeats = (errors[inside] / scale) ** 2, frequencies[inside]
        count = repeats.sum()
        variance = float(repeats @ squares)
        dof = _satterthwaite_dof(shares[inside], repeats) if shares[inside].any() else count
        variance_of_variance = float(repeats @ (squares - variance / count) ** 2)
        if heeds_tails and variance_of_variance:
            dof = min(dof, 2 * variance**2 / variance_of_variance)
        variances.append(variance)
        dofs.append(dof)
    # Each stratum brings its own quantile (Banerjee). Satterthwaite's formula would overlook a
    # stratum of few clusters just when its variance comes out too small.
    quantile = math.sqrt(np.average(stdtrit(dofs, _LEVEL) ** 2, weights=variances))
    is_normal = quantile < stdtrit(_MOST_DOF, _LEVEL)
    dof = math.inf if is_normal else float(stdtridf(_LEVEL, quantile))
    return scale * sum(variances) ** 0.5, dof
