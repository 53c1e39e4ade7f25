"""The variance of sums over rows that come in clusters, and their design effects.

A design effect is a sum's variance, over what it would be if its rows were independent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtridf, stdtrit

_BUCKETS = 65_537  # a prime, so that labels in any regular run are dealt evenly
_ALONE = 1e-14  # what is left of a unit's error, where it has all the weight but for rounding
_USUAL = 0.975  # the quantile at which several strata are given one number of degrees of freedom
_MOST_DOF = 1e7
_LEAST_DISPERSION = 0.02  # a sample against itself has no noise at all


class Clusters:
    """Rows that have one label depend on each other. With no labels, each row is a cluster."""

    def __init__(self, labels: np.ndarray | None) -> None:
        # Labels may be hashes, so only their ranks can be used as indices.
        self.codes = None if labels is None else np.unique(labels, return_inverse=True)[1]

    def crossed(self, groups: np.ndarray) -> "Clusters":
        """The parts of these clusters that lie in one group. Groups are numbered from 0."""
        return self if self.codes is None else Clusters(self.codes * (groups.max() + 1) + groups)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Of each cluster's values, along the last axis, in the order of the labels."""
        if self.codes is None:
            return values
        sums = [np.bincount(self.codes, row) for row in np.atleast_2d(values)]
        return np.reshape(sums, (*values.shape[:-1], -1))

    def variance(self, errors: np.ndarray) -> np.ndarray:
        """Of the sum of the rows' `errors`, along the last axis. Their mean must be zero."""
        sums = self.sums(errors)
        return np.einsum("...c,...c->...", sums, sums)

    def design_effect(self, errors: np.ndarray) -> float:
        """Of the sum of the rows' `errors`, or of several such sums together."""
        plain = float(np.square(errors).sum())
        return float(self.variance(errors).sum()) / plain if plain else 1.0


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
        if not are_buckets:
            distinct, codes = np.unique(labels, return_inverse=True)
        if are_buckets := are_buckets or len(distinct) > _BUCKETS:
            distinct, codes = np.arange(_BUCKETS), labels % _BUCKETS
        sums = np.array([np.bincount(codes, row, len(distinct)) for row in values])
        return cls(distinct, sums, are_buckets)

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        labels, sums = np.append(self.labels, other.labels), np.hstack([self.sums, other.sums])
        return ClusterSums.of(labels, sums, self.are_buckets or other.are_buckets)

    def copy(self) -> "ClusterSums":
        """Sums over shards are copied so that they can be changed, which these never are."""
        return self


def dispersion(variances: Sequence[np.ndarray] | np.ndarray, weights: np.ndarray) -> float:
    """The design effect of some sums, from their variances and those for independent rows."""
    total = float(variances[1].sum())
    ratio = float(variances[0].sum()) / total if total > 0 else 1.0
    return max(ratio, _LEAST_DISPERSION * float(np.abs(weights).min()))


def for_all_rows(clustered: Any, plain: Any, share: float) -> Any:
    """A variance that was measured on `share` of the rows, and so on that share of each cluster."""
    return clustered + np.maximum(clustered - plain, 0) * (1 / share - 1)


def window_design_effect(
    places: np.ndarray, weights: np.ndarray, split: int, labels: np.ndarray, share: float = 1.0
) -> float:
    """How many rows tell a local fit as much as an independent one, for `places` in windows.

    The first `split` rows are the numerator's. All are a subsample of `share` of the rows.
    """
    turns = np.arange(1, 9)[:, None] * (1 + np.arange(len(places))) ** 0.5
    phases = np.einsum("wa,ar->wr", 2 * np.sin(2.4 * turns), places)
    waves = np.vstack([np.cos(phases), np.sin(phases)])
    for own, sign in (slice(split), 1), (slice(split, None), -1):
        waves[:, own] -= np.average(waves[:, own], axis=1, weights=weights[own])[:, None]
        waves[:, own] *= sign / weights[own].sum()
    effect = max(Clusters(labels).design_effect(waves * weights), _LEAST_DISPERSION)
    return float(for_all_rows(effect, 1.0, share))


def with_leverage(errors: np.ndarray, shares: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """The errors of units in weighted means, along the last axis, with their own pull undone.

    A unit with a large share draws the mean towards itself, and so hides its error. This is Bell
    and McCaffrey's correction (CR2), for units whose own means are equally noisy. It is NaN for a
    unit that has all the weight.
    """
    left = 1 - 2 * shares + (shares**2 @ frequencies)[..., None]
    return errors / np.sqrt(np.where(left > _ALONE, left, np.nan))


def _satterthwaite_dof(shares: np.ndarray, frequencies: np.ndarray) -> float:
    """Of a variance from `with_leverage`, if the units' means are normal (Bell and McCaffrey)."""
    shares = shares / (frequencies @ shares)
    square = frequencies @ shares**2
    if (left := 1 - 2 * shares + square).min() <= _ALONE:
        return 1.0
    # The mean couples any two units by their weights, times the sum of their two `couplings`.
    weights, couplings = shares**2 / left, square / 2 - shares
    level, line, bend = (frequencies @ (weights * couplings**power) for power in range(3))
    coupled = 2 * (level * bend + line**2) - 4 * frequencies @ (weights * couplings) ** 2
    return max(float(square**2 / (frequencies @ shares**4 + max(coupled, 0))), 1.0)


def stratified_error(
    errors: np.ndarray,
    shares: np.ndarray,
    strata: np.ndarray,
    frequencies: np.ndarray,
    bias_variance: float = 0.0,
    heeds_tails: bool = True,
) -> tuple[float, float]:
    """The standard error of a sum, and the degrees of freedom for its interval.

    Each of the `errors`, from `with_leverage`, is a row or a cluster, and occurs `frequencies`
    times independently. The freedom of each stratum follows from its units' `shares`, and with
    `heeds_tails` from any heavy tails of their errors. `bias_variance` is taken as known.
    """
    if not (reach := float(np.abs(errors).max())):
        return 0.0, math.inf
    variances, dofs = [bias_variance / reach**2], [math.inf]
    for own in (strata == stratum for stratum in np.unique(strata)):
        squares, count = (errors[own] / reach) ** 2, frequencies[own].sum()
        variances.append(total := float(frequencies[own] @ squares))
        dof = _satterthwaite_dof(shares[own], frequencies[own]) if shares[own].any() else count
        noise = float(frequencies[own] @ (squares - total / count) ** 2)  # of the variance itself
        dofs.append(min(dof, 2 * total**2 / noise) if heeds_tails and noise else dof)
    # Each stratum brings its own quantile (Banerjee). Satterthwaite's freedom would overlook a
    # stratum of few units just when its variance comes out too small.
    quantile = math.sqrt(np.average(stdtrit(dofs, _USUAL) ** 2, weights=variances))
    is_normal = quantile < stdtrit(_MOST_DOF, _USUAL)
    return reach * sum(variances) ** 0.5, math.inf if is_normal else float(
        stdtridf(_USUAL, quantile)
    )
