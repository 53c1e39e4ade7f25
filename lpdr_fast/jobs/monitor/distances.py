"""Gives the sampling law of a batch's distance from the reference, and turns it into a divergence.

Each column gives the drift report's features, and pairs of columns give products. With d for the
difference in their means and W for their covariance within a sample, the *distance* is the squared
Mahalanobis distance d' W^-1 d, less what sampling noise adds to it on average. A normal column that
moved by 0.5 standard deviations has a distance of 0.25.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc

_LOGARITHMIC_FROM = 8.0  # Beyond about this distance, the divergence grows like its logarithm.
_LARGEST_LOG = 30.0  # Roots are sought between exp(-30) and exp(30).
_BISECTIONS = 24


def divergence_at(distance: np.ndarray) -> np.ndarray:
    """Returns the KL divergence that a distance stands for, which is half of a small distance.

    The features can almost separate two samples that are far apart, so the distance then grows
    faster than KL. This curve gives KL to 5% for a normal shift of up to three standard deviations.
    """
    bent = np.log1p(np.abs(distance) / _LOGARITHMIC_FROM)
    return np.sign(distance) * _LOGARITHMIC_FROM / 2 * bent


def distance_at(divergence: np.ndarray) -> np.ndarray:
    """Inverts `divergence_at`, for divergences that are not negative."""
    exponent = np.minimum(2 * divergence / _LOGARITHMIC_FROM, 100)  # The cap prevents overflow.
    return _LOGARITHMIC_FROM * np.expm1(exponent)


class Distances(NamedTuple):
    """Estimated distances with their noise, as arrays of shape (batches, sets of features).

    The first set is the whole table. An estimate plus `scale` times `dof` is distributed about as
    `scale` times a noncentral chi-squared on `dof` degrees of freedom.
    """

    value: np.ndarray  # It is NaN where a batch lacks the set's columns.
    scale: np.ndarray
    dof: np.ndarray
    rows: np.ndarray  # This is the batch's effective number of rows.

    def of_table(self) -> "Distances":
        """Returns the distances of the whole table alone."""
        return Distances(*(field[:, :1] for field in self))

    def variance(self, truth: np.ndarray | float) -> np.ndarray:
        """Returns the estimate's variance, if the true distance is `truth`."""
        return 2 * self.scale * (self.scale * self.dof + 2 * truth)

    def tail(self, truth: np.ndarray | float) -> np.ndarray:
        """Returns the chance of an estimate above `value`, if the true distance is `truth`."""
        # Patnaik's approximation is the gamma law with the same mean and variance.
        bias = self.scale * self.dof
        mean = bias + truth
        rate = mean / self.variance(truth)
        return gammaincc(mean * rate, np.maximum(self.value + bias, 0) * rate)

    def bound(self, chance: float) -> np.ndarray:
        """Returns the true distance under which `value` is exceeded with this chance, or else 0."""
        return rising_root(lambda truth: self.tail(truth) - chance, self.value.shape)


def rising_root(function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Returns the distances at which a rising, elementwise function passes zero.

    They are found by bisection of their logarithms, and are 0 where the function is never negative.
    """
    low, high = np.full(shape, -_LARGEST_LOG), np.full(shape, _LARGEST_LOG)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_below = function(np.exp(middle)) < 0
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.where(low > -_LARGEST_LOG, np.exp(high), 0)
