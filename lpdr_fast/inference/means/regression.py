"""The outcome regression of a doubly robust mean.

It uses the same terms and the same search as a ratio's start, under a normal likelihood in place of
the logistic one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...data.prepare import Prepared
from ...data.samples import Shard, sample_of, spread_rows
from ...starts.likelihood import Likelihood, ModelAtRows
from ...starts.model import TermModel
from ...starts.solver import TermFit, begin, step
from ...tuning.subsamples import cell_keys
from ...tuning.term_search import TermSearch

# The search runs on subsamples of these sizes. Any further rows enter only through their residuals.
_STAGES = 4096, 16_384, 65_536
_FOLDS = 5
# So many imaginary rows have a residual of 1, so that an exact fit is not infinitely likely.
_PRIOR_ROWS = 2.0


@dataclass(frozen=True, eq=False)
class NormalLikelihood(Likelihood):
    """A normal likelihood, whose variance is the residual variance of the model that is tried."""

    values: Any = None  # These are the standardised outcomes.

    @classmethod
    def on(cls, shard: Shard, counts: bool, workers: int) -> "NormalLikelihood":
        """Returns the likelihood of a shard whose last column is the outcome."""
        weights = np.abs(shard.row_weights)
        if not counts:  # Sampling weights are scaled to add up to their effective number.
            weights = weights * (weights.sum() / np.square(weights).sum())
        is_plain = (counts or shard.weights is None) and shard.cluster_ids is None
        columns, values = shard.columns[:-1], shard.columns[-1]
        return cls(columns, len(shard), weights, shard.cluster_ids, is_plain, 0.0, workers, values)

    def losses(self, log_ratio: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """Returns each row's loss at the outcome's total variance, which favours softer cuts."""
        return self.weights[rows] * ((self.values - self.offset)[rows] - log_ratio) ** 2 / 2

    def at(self, model: TermModel) -> ModelAtRows:
        fitted = model.logarithm.values(self.columns, self.workers)[0]
        residuals = self.values - self.offset - fitted
        size = self.weights.sum() + _PRIOR_ROWS
        variance = (self.weights @ residuals**2 + _PRIOR_ROWS) / size
        curvature = self.weights / variance
        return ModelAtRows(
            size * math.log(variance) / 2, fitted, np.array([curvature, curvature * residuals])
        )


class OutcomeRegression(NamedTuple):
    """A fitted regression. Its outcome and all its predictions are standardised."""

    fit: TermFit
    positions: np.ndarray  # It was fitted to the rows at these positions.
    held_out: np.ndarray  # Each of those rows is predicted by a fit that did not see its cluster.


def regress(
    columns: Sequence[Prepared], shard: Shard, counts: bool, workers: int
) -> OutcomeRegression:
    """Regresses the shard's last column, which is the standardised outcome, on the others."""
    last = min(len(shard), _STAGES[-1])
    sizes = [size for size in _STAGES if 2 * size <= last] + [last]
    # Subsamples and folds go by position, so the rows are sorted to make the user's order
    # irrelevant.
    order = np.lexsort([shard.row_weights, shard.columns[-1], cell_keys(shard, columns)])
    positions = order[spread_rows(len(shard), last)]
    shard = shard.take(positions)
    stages = [NormalLikelihood.on(shard.thinned(size), counts, workers) for size in sizes]
    fit = TermSearch(columns, stages, TermModel()).grow()
    return OutcomeRegression(fit, positions, _held_out(fit, shard, counts))


def _held_out(fit: TermFit, shard: Shard, counts: bool) -> np.ndarray:
    """Returns cross-validated predictions at the shard's rows.

    Each fold chooses again among the terms that the search on all rows proposed, and refits them.
    """
    numbered = replace(shard, columns=np.vstack([np.arange(len(shard)), shard.columns]))
    sample, workers = sample_of(numbered, False, counts), fit.rows.workers
    # A row's count may be split among the folds, so its predictions are averaged.
    sums = np.zeros(len(shard))
    for fold in range(_FOLDS):
        rest, held = sample.split(fold, _FOLDS, 0)
        if held is None:
            continue
        training = replace(rest.pilot, columns=rest.pilot.columns[1:])
        model = step(begin(NormalLikelihood.on(training, counts, workers), fit.model)).model
        values = model.logarithm.values(held.pilot.columns[1:-1], workers)[0]
        sums[held.pilot.columns[0].astype(np.intp)] += values * held.pilot.row_weights
    return sums / shard.row_weights
