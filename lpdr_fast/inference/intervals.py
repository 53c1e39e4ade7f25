"""Confidence intervals and bands."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..engine.bootstrap import DRAWS, greatest_deviations
from ..engine.jets import Jets
from ..engine.ratio import Ratio, RatioValues


class BiasShares(NamedTuple):
    """How much of the rougher fit's evidence an automatic interval counts as bias.

    A new fit counts all of it. A model from an older file keeps the shares that it was made with.
    """

    gap: float = 1.0
    extra_variance: float = 1.0
    band: float = 1.0  # a further factor on both, for a band

    def for_band(self) -> "BiasShares":
        return BiasShares(self.gap * self.band, self.extra_variance * self.band)


class Interval(NamedTuple):
    """A confidence interval, which unpacks as `low, high`.

    Attributes
    ----------
    low, high : float or ndarray of shape (points,)
        Its ends, in the unit of what was estimated.
    """

    low: Any
    high: Any


def normal_multiplier(level: float) -> float:
    return NormalDist().inv_cdf(0.5 + level / 2)


def band_multiplier(
    ratio: Ratio, columns: np.ndarray, jets: Jets, values: RatioValues, level: float, rng: Any
) -> float:
    """How many standard errors hold the estimate at all the points at once."""
    known = np.isfinite(values.value[0])
    points = max(int(known.sum()), 1)
    # The band needs no less than one point does, and no more than independent points do.
    least, most = normal_multiplier(level), normal_multiplier(level ** (1 / points))
    if points == 1 or (1 - level) * DRAWS < 5:
        return most
    deviations = greatest_deviations(ratio, columns[:, known], jets, np.random.default_rng(rng))
    return min(max(float(np.quantile(deviations, level, method="higher")), least), most)


def centred_interval(
    own: RatioValues, rough: RatioValues, multiplier: float, is_ratio: bool, shares: BiasShares
) -> Interval:
    """About the value, for an error that is its noise and its bias.

    The rougher fit has little bias, so its gap to the value shows ours, up to its own noise.
    """
    value, variance = own.value[0], np.maximum(own.covariance[0, 0], 0)
    extra = np.maximum(rough.covariance[0, 0] - variance, 0)
    variance = variance + shares.extra_variance * extra + shares.gap * (value - rough.value[0]) ** 2
    poisson = multiplier**2 * own.row_effect[0]
    if not is_ratio:
        half = np.where(variance > 0, multiplier * np.sqrt(variance), poisson)
        return Interval(value - half, value + half)
    # On the scale of sqrt(r), the noise of a count is the same at any level.
    value, error = np.maximum(value, 0), multiplier * np.sqrt(variance)
    root = np.sqrt(value)
    half = error / np.sqrt(np.maximum(4 * value, error) + 1e-300)
    return Interval(
        np.maximum(root - half, 0) ** 2, np.maximum((root + half) ** 2, value + poisson)
    )


def logarithm(ratio: np.ndarray) -> np.ndarray:
    """Minus infinity where the ratio is not positive."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(ratio, 0))


def score_interval(
    values: RatioValues, multiplier: float, is_ratio: bool, skewed: bool
) -> Interval:
    """The values within `multiplier` standard errors of the estimate.

    Like a count's, the variance of r grows with r. A `skewed` interval allows for that at its
    upper end, as Wilson's does. Either kind keeps a Poisson bound where the window has no
    numerator rows.
    """
    centre, variance = values.value[0], np.maximum(values.covariance[0, 0], 0)
    poisson = multiplier**2 * values.row_effect[0]
    if not is_ratio:
        half = np.where(variance == 0, poisson, multiplier * np.sqrt(variance))
        return Interval(centre - half, centre + half)
    lift = poisson / 2 if skewed else 0.0
    if skewed:  # a window that happens to hold few numerator rows understates their variance
        variance = np.maximum(variance, 0.5 * centre * values.row_effect[0])
    high = centre + lift + np.sqrt(multiplier**2 * variance + lift**2)
    low = centre - multiplier * np.sqrt(variance)
    floor = np.maximum(centre, 0) + poisson
    high = (
        np.maximum(high, poisson)
        if skewed
        else np.where((variance == 0) | (high <= 0), floor, high)
    )
    return Interval(np.maximum(low, 0), high)
