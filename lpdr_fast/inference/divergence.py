"""Debiased estimates of f-divergences, with their standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..api import fit
from ..data.samples import Shard, total_of_both
from ..engine.held_out import degrees_of_freedom, held_out_ratios
from ..engine.ratio import Ratio
from ..fitted import Fitted
from ..options import check_choice, check_level
from .intervals import Interval, normal_multiplier

_CHUNK = 131_072
_ROUGHER_SHARE = 0.3


class _Kind(NamedTuple):
    """E_g phi(r) is the mean of `slope` under f, less that of `conjugate` under g."""

    slope: Callable[[np.ndarray], np.ndarray]  # phi'(r)
    conjugate: Callable[[np.ndarray], np.ndarray]  # r phi'(r) - phi(r)
    curvature: float  # phi''(1)
    greatest: float


_KINDS = {
    "kl": _Kind(np.log, lambda r: r - 1, 1, math.inf),
    "hellinger": _Kind(lambda r: 1 - r**-0.5, lambda r: r**0.5 - 1, 0.5, 2),
    "chi2": _Kind(lambda r: 2 * (r - 1), lambda r: r * r - 1, 2, math.inf),
    "jensen_shannon": _Kind(
        lambda r: np.log(2 * r / (1 + r)) / 2, lambda r: np.log((1 + r) / 2) / 2, 0.25, math.log(2)
    ),
}


@dataclass(frozen=True)
class Divergence:
    """Under poor overlap `value` is infinite, or NaN for a bounded kind, and has no error."""

    kind: str
    value: float
    standard_error: float

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        half = normal_multiplier(check_level(confidence_level)) * self.standard_error
        low, high = np.clip([self.value - half, self.value + half], 0, _KINDS[self.kind].greatest)
        return Interval(float(low), float(high))


def kl_divergence(numerator: Any, denominator: Any, *, rng: Any = 0, **options: Any) -> Divergence:
    """KL(f || g) in nats, debiased, from ratios that leave out the row where they are used.

    `options` are those of `fit`. Leaving out is done in closed form, so nothing is random and
    `rng` does not change the result.
    """
    return f_divergence(numerator, denominator, "kl", rng=rng, **options)


def f_divergence(
    numerator: Any, denominator: Any, kind: str, *, rng: Any = 0, **options: Any
) -> Divergence:
    """As `kl_divergence`, for "kl", "hellinger" (squared, no 1/2), "chi2" or "jensen_shannon"."""
    check_kind(kind)
    return divergence_of(fit(numerator, denominator, **options)._fitted, kind)


def check_kind(kind: str) -> None:
    check_choice("kind", kind, tuple(_KINDS))


def divergence_of(fitted: Fitted, kind: str) -> Divergence:
    _, _, curvature, greatest = _KINDS[kind]
    if fitted.overlap.is_poor:
        return Divergence(kind, math.inf if greatest == math.inf else math.nan, math.nan)
    value, variance, freedom = _first_order(fitted.ratio, kind)
    if fitted.bandwidth_is_tuned and fitted.method == "exact":
        # What tuning smooths away lowers the value, and the rougher fit's noise raises it.
        value += _ROUGHER_SHARE * (_first_order(fitted.rougher, kind)[0] - value)
    samples = fitted.ratio.local.numerator, fitted.ratio.local.denominator
    # At f = g the variance above vanishes, and the estimate is a centred chi-square. Tuning drops
    # directions that are too faint to find, so those of the rougher fit are counted too.
    freedom = max(freedom, degrees_of_freedom(fitted.rougher.local))
    step = curvature / 2 * sum(1 / sample.size for sample in samples)
    variance += 2 * max(freedom, 1) * step**2
    return Divergence(kind, float(min(max(value, 0), greatest)), math.sqrt(variance))


def _first_order(ratio: Ratio, kind: str) -> tuple[float, float, float]:
    """The estimate, the variance of its two means, and the fit's degrees of freedom."""
    samples = ratio.local.numerator, ratio.local.denominator
    value = variance = freedom = 0.0
    for sample, sums in zip(samples, total_of_both(samples, _score_sums, ratio, kind), strict=True):
        mean, leverage = sums[:2] / sample.weight
        first, second = sums[2:] / sample.square_weight
        value += mean if sample.is_numerator else -mean
        variance += max(second - 2 * mean * first + mean**2, 0) / sample.size
        freedom += leverage * sample.size
    return value, variance, freedom


def _score_sums(shard: Shard, is_numerator: bool, ratio: Ratio, kind: str) -> np.ndarray:
    """Sums of u s, u v, u^2 s and u^2 s^2, for each row's weight u, score s and leverage v."""
    score = _KINDS[kind].slope if is_numerator else _KINDS[kind].conjugate
    sums = np.zeros(4)
    for start in range(0, len(shard), _CHUNK):
        columns = shard.columns[:, start : start + _CHUNK]
        weights = np.ones(columns.shape[1])
        if shard.weights is not None:
            weights = shard.weights[start : start + _CHUNK]
        within, without, leverage = held_out_ratios(ratio, columns, weights, is_numerator)
        # The fit's noise lowers the held-out mean by as much as it raises the in-sample mean.
        held_out = score(without)
        middle, weighted = (score(within) + held_out) / 2, weights * held_out
        sums += [
            (weights * part).sum() for part in (middle, leverage, weighted, weighted * held_out)
        ]
    return sums
