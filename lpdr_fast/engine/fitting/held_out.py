"""Finds a local fit's value without a row, and its variance, from its leverage alone."""

import math
from typing import Any

import numpy as np

from ...data.samples import Sample, Shard
from ...kernels.solve import LEVERAGE, MASS, VALUE
from ..formulas.jets import jets_for
from ..moments.view import Points
from .leave_one_out import (
    DENOMINATOR_FLOOR,
    numerator_floor,
    without_denominator_row,
    without_numerator_row,
)
from .local import KERNELS, LocalEvaluator, LocalFit
from .ratio import Ratio


def _leave_out(
    details: np.ndarray, sample: Sample, weights: np.ndarray, class_weights: Any, if_empty: float
) -> tuple[np.ndarray, ...]:
    """Returns the local fit with and without each row, and the row's leverage and share."""
    one_row = np.sign(weights) if sample.counts else weights
    share = np.minimum(one_row * (sample.design_effect / sample.weight), 0.5)
    has_rows = details[MASS] > 0
    leverage = np.where(has_rows, details[LEVERAGE], 0) * (share * class_weights)
    value = np.where(has_rows, details[VALUE], if_empty)
    # Without the row's share, the rest of its sample is scaled to add up to one again.
    rest = 1 - share
    if sample.is_numerator:
        floor = numerator_floor(sample.size)
        without = without_numerator_row(value / rest, leverage / rest, floor)
    else:
        floor = DENOMINATOR_FLOOR
        without = without_denominator_row(value * rest, leverage)
    return np.maximum(value, floor), without, leverage, share


def held_out_losses(fits: list[LocalFit], x: Shard, y: Shard) -> np.ndarray:
    """Returns each fit's leave-one-out logistic loss, estimated from some rows of each sample."""
    fit, losses = fits[0], np.zeros(len(fits))
    points = fit.view.points(np.hstack([x.columns, y.columns]), fit.workers)
    evaluated = LocalEvaluator(fits, points).evaluate(0, errors=False)
    details = np.stack([values.details for values in evaluated], axis=1)
    for sample, rows, part in (
        (fit.numerator, x, slice(len(x))),
        (fit.denominator, y, slice(len(x), None)),
    ):
        start = None if points.start is None else points.start[part]
        weights = rows.row_weights
        class_weights = fit.view.class_weights(start, sample.is_numerator)
        _, odds, _, _ = _leave_out(details[..., part], sample, weights, class_weights, 1.0)
        odds *= fit.numerator.size / fit.denominator.size * (1 if start is None else start)
        scale = sample.size / sample.weight * sample.rows / len(rows)
        losses += np.log1p(1 / odds if sample.is_numerator else odds) @ weights * scale
    return losses


def held_out_ratios(
    ratio: Ratio, columns: np.ndarray, weights: np.ndarray, is_numerator: bool, if_empty: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns r fitted with each row, r fitted without it, and the row's part of the edf.

    `if_empty` stands for the local fit at a row with no denominator row near it.
    """
    points, (x, y) = ratio.points(columns), ratio.samples
    sample = x if is_numerator else y
    local = ratio.local_values(points, 0, errors=False)
    class_weights = 1.0
    if ratio.local is not None:
        class_weights = ratio.local.view.class_weights(points.start, is_numerator)
    value, without, leverage, share = _leave_out(
        local.details, sample, weights, class_weights, if_empty
    )
    value, without = ratio.raised(value), ratio.raised(without)
    start = 1.0 if points.start is None else points.start
    odds, without = start * x.size / y.size, without * start
    other_class = (1 if is_numerator else odds) / (1 + odds)
    if ratio.start is not None:
        # The start loses the row too, which one Newton step approximates.
        [slopes], spread = ratio.start.noise_series(columns, jets_for((0,) * len(columns)))
        spread = spread + np.einsum("ip,ip->p", ratio.start.covariance @ slopes, slopes)
        influence = np.clip(spread * other_class * share * sample.size, -1, 1)
        without *= np.exp(-influence if is_numerator else influence)
        leverage += influence
    return value * start, without, np.minimum(leverage, 1) * other_class


def held_out_shifts(ratio: Ratio, shard: Shard, is_numerator: bool) -> np.ndarray:
    """Returns how much log r changes at each row, when it is fitted without that row."""
    within, without, _ = held_out_ratios(ratio, shard.columns, shard.row_weights, is_numerator, 1.0)
    return np.log(np.maximum(without, 1e-300) / np.maximum(within, 1e-300))


def least_variance(fit: LocalFit, points: Points, details: np.ndarray) -> np.ndarray:
    """Returns a slightly low variance of the local fit, from its leverage and no second pass."""
    power, cone = KERNELS[fit.kernel]
    power, half = power + cone, len(fit.bandwidth) / 2
    # This is the integral of K^2 over that of K, on the unit ball. A cone is taken as a biweight.
    mean_kernel = math.prod(k / (k + half) for k in range(power + 1, 2 * power + 1))
    value = np.maximum(details[VALUE], 0.1)
    variance = centring = 0.0
    for sample in fit.numerator, fit.denominator:
        class_weight = fit.view.class_weights(points.start, sample.is_numerator)
        variance += class_weight * (value if sample.is_numerator else value**2) / sample.size
        centring += value**2 / sample.size
    variance *= mean_kernel * details[LEVERAGE]
    return np.maximum(variance - centring, 0.2 * variance)
