"""The doubly robust mean (augmented inverse probability weighting).

The estimate is the mean of a regression's predictions over the target, plus the weighted mean of
its residuals. It is right if either the weights or the regression are. To first order it does not
depend on errors in either, so its variance is that of a sum over independent clusters. The
regression is fitted to the rows in memory. Everything else is a sum over shards, in two passes.

Where the target is not covered, only the regression speaks, and no row can check it. The variance
then allows for its mean there being wrong by about one standard deviation of the outcome.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.clusters import are_independent
from ...data.prepare import Prepared
from ...data.samples import Samples, Shard
from ...data.variance import ClusterSums
from ...engine.formulas.formula import Builder, Formula
from .linearised import Linearised, by_cluster, influences, linearised
from .regression import regress
from .remainder import ExtendedTerms, FurtherStep, Remainder

# A shard has these four columns after its own. The last two multiply the row weight. BALANCING
# makes the rows that have an outcome resemble the target, and is zero at all other rows. TARGET
# weights the rows of the population whose mean is wanted.
LOG_RATIO, OUTCOME, BALANCING, TARGET = range(-4, 0)
_EXTREME = 1000.0  # As a regressor, r is clipped at this factor, since a local fit can be zero.

# An extrapolated mean has an error of so many of the outcome's deviations. For an even chance of 0
# or 1, the 95% interval is then as wide as Manski's bounds, which assume nothing.
_EXTRAPOLATION_ERROR = 0.5


class Subgroup(NamedTuple):
    """The rows that have one value in a column."""

    column: int
    value: float

    def contains(self, shard: Shard) -> np.ndarray:
        values = shard.columns[self.column]
        return np.isnan(values) if np.isnan(self.value) else values == self.value


def log_ratios(ratios: np.ndarray) -> np.ndarray:
    """Returns clipped log r. NaN counts as large, since its window has no denominator rows."""
    return np.log(np.fmin(ratios, _EXTREME).clip(1 / _EXTREME))


class _Predictor(NamedTuple):
    """The regression of (outcome - centre) / scale, and any subgroup that the mean is over."""

    formula: Formula
    centre: float
    scale: float
    workers: int
    group: Subgroup | None = None

    def at(self, shard: Shard) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the standardised outcomes, their predictions, and weights of shape (2, rows).

        The weights are the balancing weights and the target's, and are zero outside the subgroup.
        """
        columns = shard.columns
        predicted = shard.cached(
            "predicted", lambda: self.formula.values(columns[:LOG_RATIO], self.workers)[0]
        )
        values = (columns[OUTCOME] - self.centre) / self.scale
        weights = shard.row_weights
        if self.group is not None:
            weights = weights * self.group.contains(shard)
        return values, predicted, columns[BALANCING:] * weights


def _sums(
    shard: Shard, predictor: _Predictor, terms: ExtendedTerms | None
) -> tuple[np.ndarray, ...]:
    """Sums 1, the outcomes and the predictions under both weights, and then any `terms`."""
    values, predicted, weights = predictor.at(shard)
    totals = weights @ np.array([np.ones(len(shard)), values, predicted]).T
    if terms is None:
        return (totals,)
    rows = slice(None) if predictor.group is None else np.flatnonzero(weights.any(0))
    indices = np.array([shard.columns[LOG_RATIO], predicted])[:, rows]
    columns, weights = shard.columns[:LOG_RATIO, rows], np.ascontiguousarray(weights[:, rows])
    return totals, *terms.sums(columns, indices, weights, predictor.workers)


class _TwoMeans(NamedTuple):
    """The mean of the residuals and that of the predictions, from which influences follow."""

    predictor: _Predictor
    totals: np.ndarray  # These are the sums of the balancing weights and of the target's.
    means: np.ndarray
    counts: bool

    def influences(self, shard: Shard, within: Any = 1.0) -> np.ndarray:
        values, predicted, weights = self.predictor.at(shard)
        shares = weights / self.totals[:, None]
        return self.influences_from(shard, values, predicted, shares, within)

    def influences_from(
        self, shard: Shard, values: Any, predicted: Any, shares: np.ndarray, within: Any
    ) -> np.ndarray:
        deviations = np.array([values - predicted, predicted]) - self.means[:, None]
        return influences(self.predictor.scale * deviations, shares, shard, self.counts, within)


def _cluster_influences(shard: Shard, is_numerator: bool, means: _TwoMeans) -> ClusterSums:
    return by_cluster(means.influences(shard), shard, is_numerator, means.counts)


class RobustMean:
    """Estimates means of an outcome that is seen in `samples[side]`, from one regression.

    Both samples' shards end with the four columns from `LOG_RATIO` to `TARGET`. Unless both are
    wholly in memory, every row needs a cluster id, even if no other row shares it. `uncovered` is
    the share of the target that has no counterpart in `samples[side]`.
    """

    def __init__(
        self,
        samples: Samples,
        side: int,
        prepared: Sequence[Prepared],
        uncovered: float,
        workers: int,
    ) -> None:
        self.samples, self.side = samples, side
        observed = samples[side]
        shard = observed.pilot
        centre, scale = _centre_and_scale(shard, observed.low[OUTCOME], observed.high[OUTCOME])
        self.extrapolation_variance = (_EXTRAPOLATION_ERROR * uncovered * scale) ** 2
        self.step: FurtherStep | None = None
        if not scale:  # The outcome is constant, so there is nothing to regress.
            b = Builder()
            self.predictor = _Predictor(b.formula([b.sum([], [])]), centre, 1.0, workers)
            self.positions, self.held_out = np.empty(0, np.intp), np.empty(0)
            return
        values = (shard.columns[OUTCOME] - centre) / scale
        cluster_ids = None if are_independent(shard.cluster_ids) else shard.cluster_ids
        rows = Shard(np.vstack([shard.columns[:LOG_RATIO], values]), shard.weights, cluster_ids)
        fit, self.positions, self.held_out = regress(prepared, rows, observed.counts, workers)
        self.predictor = _Predictor(fit.model.logarithm, centre, scale, workers)
        indices = [[s.pilot.columns[LOG_RATIO], self.predictor.at(s.pilot)[1]] for s in samples]
        positions_in_both = self.positions + side * len(samples[0].pilot)
        self.step = FurtherStep(fit, prepared, np.hstack(indices), positions_in_both)

    def overall(self, within: np.ndarray | None = None) -> Linearised:
        """Returns the mean over the whole target.

        `within` is as in `influences`, for the rows that have the outcome. It needs both samples in
        memory.
        """
        estimate = self._estimate(self.predictor, within)
        if estimate is None:
            raise ValueError("every weight is zero, since the samples do not overlap")
        return estimate

    def within(self, group: Subgroup | None) -> Linearised | None:
        """Returns the mean in a subgroup, or None if either sample has no weight there."""
        if group is None:
            return self.overall()
        return self._estimate(self.predictor._replace(group=group), None)

    def _estimate(self, predictor: _Predictor, within: np.ndarray | None) -> Linearised | None:
        terms = None if self.step is None else self.step.terms
        x, y = (sample.total(_sums, predictor, terms) for sample in self.samples)
        totals = (x[0] + y[0])[:, 0]
        if not (totals > 0).all():
            return None
        averages, *term_means = ((a + b) / totals[:, None] for a, b in zip(x, y, strict=True))
        remainder = Remainder(0.0, np.empty(0), 0.0)
        if self.step is not None:
            remainder = self.step.remainder([target - weighted for weighted, target in term_means])
        (_, weighted_outcome, weighted_prediction), (_, _, target_prediction) = averages
        means = np.array([weighted_outcome - weighted_prediction, target_prediction])
        value = predictor.centre + predictor.scale * (means.sum() + remainder.shift)

        counts = self.samples[self.side].counts
        parts = self._influences(_TwoMeans(predictor, totals, means, counts), remainder, within)
        shards = [sample.pilot for sample in self.samples]
        bias_variance = predictor.scale**2 * remainder.bias_variance + self.extrapolation_variance
        return linearised(value, parts, shards, counts, bias_variance)

    def _influences(
        self, means: _TwoMeans, remainder: Remainder, within: np.ndarray | None
    ) -> list[Any]:
        """Returns each sample's influences: by row if both are in memory, and else by cluster.

        Two things change at the rows that the regression was fitted to. Their predictions are held
        out. And their weights gain the regression's slopes, which make up what the ratios left
        unbalanced, so that shrinkage of the ratios does not make the error look small.
        """
        samples, side = self.samples, self.side
        observed = samples[side]
        fitted = observed.pilot.take(self.positions)
        values, predicted, weights = means.predictor.at(fitted)
        shares = weights / means.totals[:, None]
        new_shares = shares + np.outer([1, 0], remainder.slopes)
        old_terms = shares * np.array([values - predicted, predicted])
        new_terms = new_shares * np.array([values - self.held_out, self.held_out])
        means = means._replace(means=means.means + (new_terms - old_terms).sum(1))
        fitted_within = 1.0 if within is None else within[self.positions]
        changes = means.influences_from(fitted, values, self.held_out, new_shares, fitted_within)
        changes -= means.influences(fitted, fitted_within)

        parts: list[Any] = [None, None]
        if all(sample.is_whole for sample in samples):
            parts[1 - side] = means.influences(samples[1 - side].pilot)
            parts[side] = means.influences(observed.pilot, 1.0 if within is None else within)
            parts[side][:, self.positions] += changes
        else:
            parts = [s.total(_cluster_influences, s.is_numerator, means) for s in samples]
            if len(fitted):
                parts[side] += by_cluster(changes, fitted, observed.is_numerator, observed.counts)
        return parts


def _centre_and_scale(shard: Shard, low: float, high: float) -> tuple[float, float]:
    """Returns the outcome's mean and deviation. The scale is 0 only if the outcome is constant.

    The shard may be a subsample that shows no spread. The range of all rows, from `low` to `high`,
    then gives the scale.
    """
    outcome, sizes = shard.columns[OUTCOME], np.abs(shard.row_weights)
    # Averaging about the first value keeps the mean of a constant exact.
    centre = float(outcome[0] + np.average(outcome - outcome[0], weights=shard.weights))
    farthest = float(max(high - centre, centre - low))
    if not farthest:
        return centre, 0.0
    spread = float(np.average(((outcome - centre) / farthest) ** 2, weights=sizes)) ** 0.5
    return centre, farthest * (spread or 1.0)
