"""Confidence intervals and simultaneous bands for r and its derivatives."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..engine.fitting.bootstrap import DRAWS, greatest_deviations
from ..engine.fitting.ratio import Ratio, RatioValues
from ..engine.formulas.jets import Jets

_FEWEST_TAIL_DRAWS = 5  # A bootstrap quantile needs so many draws beyond it.


class BiasShares(NamedTuple):
    """The factors on the two allowances for bias in `centred_interval`.

    They are 1 in a new fit. A model from an older file keeps those that it was made with.
    """

    gap: float = 1.0  # This multiplies the squared difference from the rougher fit.
    extra_variance: float = 1.0
    band: float = 1.0  # A band multiplies both by this as well.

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
    """Returns how many standard errors cover all the points at once, by a multiplier bootstrap."""
    known = np.isfinite(values.value[0])
    points = max(int(known.sum()), 1)
    # The band needs no less than one point does, and no more than independent points do.
    least, most = normal_multiplier(level), normal_multiplier(level ** (1 / points))
    if points == 1 or (1 - level) * DRAWS < _FEWEST_TAIL_DRAWS:
        return most
    deviations = greatest_deviations(ratio, columns[:, known], jets, np.random.default_rng(rng))
    return min(max(float(np.quantile(deviations, level, method="higher")), least), most)


def centred_interval(
    fit: RatioValues, rougher: RatioValues, multiplier: float, is_ratio: bool, shares: BiasShares
) -> Interval:
    """Returns an interval about the fit's value that allows for its noise and its bias.

    The rougher fit has little bias, so its difference from the value estimates the bias, up to its
    own extra noise. Both are added to the variance.
    """
    value, variance = fit.value[0], np.maximum(fit.covariance[0, 0], 0)
    extra = np.maximum(rougher.covariance[0, 0] - variance, 0)
    squared_bias = (value - rougher.value[0]) ** 2
    variance = variance + shares.extra_variance * extra + shares.gap * squared_bias
    # A window with no numerator rows shows no variance, so a Poisson bound takes its place.
    poisson = multiplier**2 * fit.row_effect[0]
    margin = multiplier * np.sqrt(variance)
    if not is_ratio:
        half = np.where(variance > 0, margin, poisson)
        return Interval(value - half, value + half)
    # On the scale of sqrt(r), the noise of a count is the same at any level.
    value = np.maximum(value, 0)
    root = np.sqrt(value)
    half = margin / np.sqrt(np.maximum(4 * value, margin) + 1e-300)
    low = np.maximum(root - half, 0) ** 2
    return Interval(low, np.maximum((root + half) ** 2, value + poisson))


def logarithm(ratio: np.ndarray) -> np.ndarray:
    """Returns log r, which is minus infinity where r is not positive."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(ratio, 0))


def score_interval(
    values: RatioValues, multiplier: float, is_ratio: bool, skewed: bool
) -> Interval:
    """Returns the values that are within `multiplier` standard errors of the estimate.

    Like a count's, the variance of r grows with r. A `skewed` interval allows for that at its
    upper end, as Wilson's does. Either kind keeps a Poisson bound where the window has no
    numerator rows.
    """
    centre, variance = values.value[0], np.maximum(values.covariance[0, 0], 0)
    poisson = multiplier**2 * values.row_effect[0]
    if not is_ratio:
        half = np.where(variance == 0, poisson, multiplier * np.sqrt(variance))
        return Interval(centre - half, centre + half)
    if skewed:
        # A window that happens to hold few numerator rows understates their variance.
        variance = np.maximum(variance, 0.5 * centre * values.row_effect[0])
        lift = poisson / 2
        high = np.maximum(centre + lift + np.sqrt(multiplier**2 * variance + lift**2), poisson)
    else:
        high = centre + np.sqrt(multiplier**2 * variance)
        high = np.where((variance == 0) | (high <= 0), np.maximum(centre, 0) + poisson, high)
    low = centre - multiplier * np.sqrt(variance)
    return Interval(np.maximum(low, 0), high)
