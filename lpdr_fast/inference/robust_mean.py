"""The doubly robust mean: a regression's mean over the target, and its weighted residuals.

The estimate is right if either the weights or the regression are. To first order it does not
depend on errors in either, so its variance is that of a sum over independent units. The regression
is fitted to rows that are at hand. All else is a sum over shards, in two passes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.prepare import Prepared
from ..data.samples import Samples, Shard
from ..data.units import are_independent
from ..data.variance import ClusterSums, stratified_error
from ..engine.formula import Formula
from .regression import regress
from .remainder import FurtherStep, Terms

# These follow a row's columns. The last two multiply its row weight: one is zero where the outcome
# is not seen, and makes the other rows resemble the target that the other marks out.
LOG_RATIO, OUTCOME, BALANCING, TARGET = range(-4, 0)
_EXTREME = 1000.0  # bounds r where it is a regressor, since a local fit can be zero


class Linearised(NamedTuple):
    """An estimate, whose error is about the sum of its `errors`."""

    value: float
    errors: Any  # for each sample: an array for its rows, or else its `ClusterSums`
    bias_variance: float = 0.0

    def minus(self, other: "Linearised") -> "Linearised":
        errors = list(map(np.subtract, self.errors, other.errors))
        return Linearised(
            self.value - other.value, errors, self.bias_variance + other.bias_variance
        )

    def uncertainty(self, samples: Samples) -> tuple[float, float]:
        """The standard error, and Satterthwaite's degrees of freedom for it."""
        parts = self.errors
        if isinstance(parts[0], np.ndarray) and samples[0].pilot.units is None:
            errors, strata = np.concatenate(parts), np.repeat([0, 1], list(map(len, parts)))
            weights = np.concatenate([sample.pilot.row_weights for sample in samples])
            copies = np.abs(weights) if samples[0].counts else np.ones(len(errors))
            return stratified_error(errors / copies, strata, copies, self.bias_variance)
        if isinstance(parts[0], np.ndarray):
            pairs = zip(parts, samples, strict=True)
            parts = [_by_unit(own, s.pilot, s.is_numerator, s.counts) for own, s in pairs]
        # A unit is in the numerator, in the denominator or in both. Either kind may be few.
        errors, in_x, in_y = (parts[0] + parts[1]).sums
        strata = 2 * (in_x > 0) + (in_y > 0)
        errors, strata = errors[strata > 0], strata[strata > 0]
        return stratified_error(errors, strata, np.ones(len(errors)), self.bias_variance)


def _by_unit(errors: np.ndarray, shard: Shard, is_numerator: bool, counts: bool) -> ClusterSums:
    """With each unit's rows in the numerator, and in the denominator."""
    if counts and are_independent(shard.units):  # the errors of so many rows add up as its root
        errors = errors / np.abs(shard.row_weights) ** 0.5
    rows = np.full(len(errors), float(is_numerator))
    return ClusterSums.of(np.asarray(shard.units), np.array([errors, rows, 1 - rows]))


def log_ratios(ratios: np.ndarray) -> np.ndarray:
    """An empty window has only numerator rows, so r is large there."""
    return np.log(np.fmin(ratios, _EXTREME).clip(1 / _EXTREME))


class _Predictor(NamedTuple):
    """The regression, of an outcome less its `centre` and over its `scale`."""

    formula: Formula
    centre: float
    scale: float

    def at(self, shard: Shard, workers: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The standardised outcomes, their predictions, and the rows' two weights."""
        columns = shard.columns
        predicted = shard.cached(
            "predicted", lambda: self.formula.values(columns[:LOG_RATIO], workers)[0]
        )
        values = (columns[OUTCOME] - self.centre) / self.scale
        return values, predicted, columns[BALANCING:] * shard.row_weights


def _sums(
    shard: Shard, predictor: _Predictor, terms: Terms, workers: int
) -> tuple[np.ndarray, ...]:
    """Under the balancing weights and the target's: of 1, outcomes, predictions and terms."""
    values, predicted, weights = predictor.at(shard, workers)
    indices = np.array([shard.columns[LOG_RATIO], predicted])
    totals = weights @ np.array([np.ones(len(shard)), values, predicted]).T
    return totals, *terms.sums(shard.columns[:LOG_RATIO], indices, weights, workers)


def _errors(
    shard: Shard, predictor: _Predictor, totals: np.ndarray, means: np.ndarray, workers: int
) -> np.ndarray:
    values, predicted, weights = predictor.at(shard, workers)
    gaps = np.array([values - predicted, predicted]) - means[:, None]
    return predictor.scale * (weights / totals[:, None] * gaps).sum(0)


def _unit_errors(
    shard: Shard, is_numerator: bool, counts: bool, job: tuple[Any, Any, Any], workers: int
) -> ClusterSums:
    return _by_unit(_errors(shard, *job, workers), shard, is_numerator, counts)


def robust_mean(
    samples: Samples, side: int, prepared: Sequence[Prepared], workers: int
) -> Linearised:
    """Of an outcome that is seen in one of the samples, whose rows have the four last columns.

    Unless both samples are whole, every row needs a unit, if only its own.
    """
    own, is_whole = samples[side], all(sample.is_whole for sample in samples)
    centre, scale = _standard(own.pilot, own.low[OUTCOME], own.high[OUTCOME])
    if not scale:
        return Linearised(centre, [np.zeros(len(sample.pilot)) for sample in samples])
    values = (own.pilot.columns[OUTCOME] - centre) / scale
    units = None if are_independent(own.pilot.units) else own.pilot.units
    rows = Shard(np.vstack([own.pilot.columns[:LOG_RATIO], values]), own.pilot.weights, units)
    fit, places, held_out = regress(prepared, rows, own.counts, workers)
    predictor = _Predictor(fit.model.logarithm, centre, scale)
    indices = [[s.pilot.columns[LOG_RATIO], predictor.at(s.pilot, workers)[1]] for s in samples]
    step = FurtherStep(fit, prepared, np.hstack(indices), places + side * len(samples[0].pilot))

    x, y = (sample.total(_sums, predictor, step.terms, workers) for sample in samples)
    if not ((totals := (x[0] + y[0])[:, 0]) > 0).all():
        raise ValueError("every weight is zero, since the samples do not overlap")
    means, *terms = ((a + b) / totals[:, None] for a, b in zip(x, y, strict=True))
    rest = step.remainder([target - balanced for balanced, target in terms])
    means = np.array([means[0, 1] - means[0, 2], means[1, 2]])  # of residuals, and of predictions
    value = centre + scale * (means.sum() + rest.shift)

    # The estimate is linear in the outcomes. The regression adds to each one's weight what the
    # ratios left unbalanced, so their shrinkage does not make the error look small.
    fitted = own.pilot.take(places)
    values, predicted, weights = predictor.at(fitted, workers)
    shares, gaps = weights / totals[:, None], np.array([values - predicted, predicted])
    new_shares, new_gaps = (
        shares + np.outer([1, 0], rest.slopes),
        np.array([values - held_out, held_out]),
    )
    means += (new_shares * new_gaps - shares * gaps).sum(1)
    job = predictor, totals, means
    changes = scale * (new_shares * (new_gaps - means[:, None])).sum(0)
    changes -= _errors(fitted, *job, workers)
    if is_whole:
        errors: list[Any] = [_errors(sample.pilot, *job, workers) for sample in samples]
        errors[side][places] += changes
    else:
        errors = [s.total(_unit_errors, s.is_numerator, s.counts, job, workers) for s in samples]
        errors[side] += _by_unit(changes, fitted, own.is_numerator, own.counts)
    return Linearised(float(value), errors, scale**2 * rest.bias_variance)


def _standard(shard: Shard, low: float, high: float) -> tuple[float, float]:
    """The outcome's centre and scale. Those of a pilot will do, even one that shows no spread."""
    outcome, sizes = shard.columns[OUTCOME], np.abs(shard.row_weights)
    centre = float(outcome[0] + np.average(outcome - outcome[0], weights=shard.weights))
    if not (reach := float(max(high - centre, centre - low))):
        return centre, 0.0
    spread = float(np.average(((outcome - centre) / reach) ** 2, weights=sizes)) ** 0.5
    return centre, reach * (spread or 1.0)
