"""What a fit's leverage tells in closed form: its value without a row, and its variance."""

import math

import numpy as np

from ..kernels.solve import LEVERAGE, MASS, VALUE
from .jets import jets_for
from .local import KERNELS, LocalFit
from .ratio import Ratio
from .view import Points

_FLOOR = 0.05  # on r / r0, so that one numerator row in a noisy window cannot decide a logarithm


def held_out_ratios(
    ratio: Ratio, columns: np.ndarray, weights: np.ndarray, is_numerator: bool, if_empty: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """r fitted with each row, r fitted without it, and the row's degrees of freedom.

    `if_empty` stands for the local fit at a row with no denominator row near it.
    """
    points, (x, y) = ratio.points(columns), ratio.samples
    local, sample = ratio.local_values(points, 0, errors=False), x if is_numerator else y
    one = np.sign(weights) if sample.counts else weights
    share = np.minimum(one * (sample.copies / sample.weight), 0.5)
    start = 1.0 if points.start is None else points.start
    odds = start * x.size / y.size
    other_class = (1 if is_numerator else odds) / (1 + odds)
    leverage = share * np.where(local.details[MASS] > 0, local.details[LEVERAGE], 0)
    if ratio.local is not None:
        leverage *= ratio.local.view.tilts(points.start, is_numerator)
    value = np.where(local.details[MASS] > 0, local.coefficients[0], if_empty)
    if is_numerator:
        without = (value - leverage) / (1 - share)
    else:
        without = value * (1 - share) / np.maximum(1 - leverage, 0.1)
    floor = _FLOOR if is_numerator else 0
    without = np.maximum(without, floor) * start
    if ratio.start is not None:
        [slopes], _ = ratio.start.noise_series(columns, jets_for((0,) * len(columns)))
        spread = np.einsum("ip,ip->p", ratio.start.covariance @ slopes, slopes)
        pull = np.clip(spread * other_class * share * sample.size, -1, 1)
        without *= np.exp(-pull if is_numerator else pull)
        leverage += pull
    return np.maximum(value, floor) * start, without, np.minimum(leverage, 1) * other_class


def least_variance(fit: LocalFit, points: Points, details: np.ndarray) -> np.ndarray:
    """The variance, a little understated, from the leverage: that needs no second pass."""
    power, cone = KERNELS[fit.kernel]
    power, half = power + cone, len(fit.bandwidth) / 2
    # The kernel's mean under its own weight, over the ball.
    mean_kernel = math.prod(k / (k + half) for k in range(power + 1, 2 * power + 1))
    value, variance, centring = np.maximum(details[VALUE], 0.1), 0.0, 0.0
    for sample in fit.numerator, fit.denominator:
        tilt = fit.view.tilts(points.start, sample.is_numerator)
        variance += tilt * value ** (2 - sample.is_numerator) / sample.size
        centring += value**2 / sample.size
    variance *= mean_kernel * details[LEVERAGE]
    return np.maximum(variance - centring, 0.2 * variance)
