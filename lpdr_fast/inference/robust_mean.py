"""The doubly robust mean: a regression's mean over the target, and its weighted residuals.

The estimate is right if either the weights or the regression are. To first order it does not
depend on errors in either, so its variance is that of a sum over independent units. The regression
is fitted to rows that are at hand. All else is a sum over shards, in two passes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.clusters import are_independent
from ..data.prepare import Prepared
from ..data.samples import Samples, Shard
from ..data.variance import ClusterSums
from ..engine.formula import Builder, Formula
from .linearised import Linearised, by_cluster, influences, linearised
from .regression import regress
from .remainder import FurtherStep, Remainder, Terms

# These follow a row's columns. The last two multiply its row weight: one is zero where the outcome
# is not seen, and makes the other rows resemble the target that the other marks out.
LOG_RATIO, OUTCOME, BALANCING, TARGET = range(-4, 0)
_EXTREME = 1000.0  # bounds r where it is a regressor, since a local fit can be zero


class Subgroup(NamedTuple):
    """The rows that have one value in a column."""

    column: int
    value: float

    def marks(self, shard: Shard) -> np.ndarray:
        values = shard.columns[self.column]
        return np.isnan(values) if np.isnan(self.value) else values == self.value


def log_ratios(ratios: np.ndarray) -> np.ndarray:
    """An empty window has only numerator rows, so r is large there."""
    return np.log(np.fmin(ratios, _EXTREME).clip(1 / _EXTREME))


class _Predictor(NamedTuple):
    """The regression, of an outcome less its `centre` and over its `scale`."""

    formula: Formula
    centre: float
    scale: float
    workers: int
    group: Subgroup | None = None

    def at(self, shard: Shard) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The standardised outcomes, their predictions, and the rows' two weights."""
        columns = shard.columns
        predicted = shard.cached(
            "predicted", lambda: self.formula.values(columns[:LOG_RATIO], self.workers)[0]
        )
        values, weights = (columns[OUTCOME] - self.centre) / self.scale, shard.row_weights
        weights = weights if self.group is None else weights * self.group.marks(shard)
        return values, predicted, columns[BALANCING:] * weights


def _sums(shard: Shard, predictor: _Predictor, terms: Terms | None) -> tuple[np.ndarray, ...]:
    """Under the balancing weights and the target's: of 1, outcomes, predictions and terms."""
    values, predicted, weights = predictor.at(shard)
    totals = weights @ np.array([np.ones(len(shard)), values, predicted]).T
    if terms is None:
        return (totals,)
    rows = slice(None) if predictor.group is None else np.flatnonzero(weights.any(0))
    indices = np.array([shard.columns[LOG_RATIO], predicted])[:, rows]
    columns, weights = shard.columns[:LOG_RATIO, rows], np.ascontiguousarray(weights[:, rows])
    return totals, *terms.sums(columns, indices, weights, predictor.workers)


class _Means(NamedTuple):
    """Of the residuals and of the predictions, with the totals of their weights."""

    predictor: _Predictor
    totals: np.ndarray
    means: np.ndarray
    counts: bool

    def influences(self, shard: Shard, within: Any = 1.0) -> np.ndarray:
        values, predicted, weights = self.predictor.at(shard)
        return self.of(shard, values, predicted, weights / self.totals[:, None], within)

    def of(
        self, shard: Shard, values: Any, predicted: Any, shares: np.ndarray, within: Any
    ) -> np.ndarray:
        gaps = np.array([values - predicted, predicted]) - self.means[:, None]
        return influences(self.predictor.scale * gaps, shares, shard, self.counts, within)


def _cluster_influences(shard: Shard, is_numerator: bool, means: _Means) -> ClusterSums:
    return by_cluster(means.influences(shard), shard, is_numerator, means.counts)


class RobustMean:
    """Of an outcome that is seen in one of the samples, whose rows have the four last columns.

    Unless both samples are whole, every row needs a unit, if only its own.
    """

    def __init__(
        self, samples: Samples, side: int, prepared: Sequence[Prepared], workers: int
    ) -> None:
        self.samples, self.side, own = samples, side, samples[side]
        centre, scale = _standard(own.pilot, own.low[OUTCOME], own.high[OUTCOME])
        self.step: FurtherStep | None = None
        if not scale:  # the outcome is constant, so nothing is regressed
            b = Builder()
            self.predictor = _Predictor(b.formula([b.sum([], [])]), centre, 1.0, workers)
            self.places, self.held_out = np.empty(0, np.intp), np.empty(0)
            return
        values = (own.pilot.columns[OUTCOME] - centre) / scale
        cluster_ids = None if are_independent(own.pilot.cluster_ids) else own.pilot.cluster_ids
        rows = Shard(
            np.vstack([own.pilot.columns[:LOG_RATIO], values]), own.pilot.weights, cluster_ids
        )
        fit, self.places, self.held_out = regress(prepared, rows, own.counts, workers)
        self.predictor = _Predictor(fit.model.logarithm, centre, scale, workers)
        indices = [[s.pilot.columns[LOG_RATIO], self.predictor.at(s.pilot)[1]] for s in samples]
        places = self.places + side * len(samples[0].pilot)
        self.step = FurtherStep(fit, prepared, np.hstack(indices), places)

    def overall(self, within: np.ndarray | None = None) -> Linearised:
        """`within` is as in `influences`, for the rows of whole samples that have the outcome."""
        if (found := self._estimate(self.predictor, within)) is None:
            raise ValueError("every weight is zero, since the samples do not overlap")
        return found

    def within(self, group: Subgroup | None) -> Linearised | None:
        """None if either sample has no weight in the subgroup."""
        if group is None:
            return self.overall()
        return self._estimate(self.predictor._replace(group=group), None)

    def _estimate(self, predictor: _Predictor, within: np.ndarray | None) -> Linearised | None:
        samples, side, step = self.samples, self.side, self.step
        x, y = (sample.total(_sums, predictor, step and step.terms) for sample in samples)
        if not ((totals := (x[0] + y[0])[:, 0]) > 0).all():
            return None
        means, *terms = ((a + b) / totals[:, None] for a, b in zip(x, y, strict=True))
        rest = Remainder(0.0, np.empty(0), 0.0)
        if step is not None:
            rest = step.remainder([target - balanced for balanced, target in terms])
        means = np.array([means[0, 1] - means[0, 2], means[1, 2]])  # of residuals, of predictions
        value = predictor.centre + predictor.scale * (means.sum() + rest.shift)

        # The estimate is linear in the outcomes. The regression adds to each one's weight what the
        # ratios left unbalanced, so their shrinkage does not make the error look small.
        own, fitted = samples[side], samples[side].pilot.take(self.places)
        values, predicted, weights = predictor.at(fitted)
        shares, gaps = weights / totals[:, None], np.array([values - predicted, predicted])
        new_shares = shares + np.outer([1, 0], rest.slopes)
        new_gaps = np.array([values - self.held_out, self.held_out])
        means += (new_shares * new_gaps - shares * gaps).sum(1)
        job = _Means(predictor, totals, means, own.counts)
        parts: list[Any]
        if is_whole := all(sample.is_whole for sample in samples):
            parts = [job.influences(samples[1 - side].pilot)] * 2
            parts[side] = job.influences(own.pilot, 1.0 if within is None else within)
        else:
            parts = [s.total(_cluster_influences, s.is_numerator, job) for s in samples]
        inside = 1.0 if within is None else within[self.places]
        changes = job.of(fitted, values, self.held_out, new_shares, inside)
        changes -= job.influences(fitted, inside)
        if is_whole:
            parts[side][:, self.places] += changes
        elif len(fitted):
            parts[side] += by_cluster(changes, fitted, own.is_numerator, own.counts)
        shards = [sample.pilot for sample in samples]
        return linearised(value, parts, shards, own.counts, predictor.scale**2 * rest.bias_variance)


def _standard(shard: Shard, low: float, high: float) -> tuple[float, float]:
    """The outcome's centre and scale. Those of a pilot will do, even one that shows no spread."""
    outcome, sizes = shard.columns[OUTCOME], np.abs(shard.row_weights)
    centre = float(outcome[0] + np.average(outcome - outcome[0], weights=shard.weights))
    if not (reach := float(max(high - centre, centre - low))):
        return centre, 0.0
    spread = float(np.average(((outcome - centre) / reach) ** 2, weights=sizes)) ** 0.5
    return centre, reach * (spread or 1.0)
