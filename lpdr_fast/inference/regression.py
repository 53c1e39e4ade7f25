"""Regresses an outcome on the columns, with the terms and evidence that grow a ratio's start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.prepare import Prepared
from ..data.samples import Shard, sample_of, spread_rows
from ..starts.likelihood import Likelihood, State
from ..starts.model import TermModel
from ..starts.solver import Fit, begin, step
from ..tuning.growth import Growth
from ..tuning.stages import cell_keys

_STAGES = 4096, 16_384, 65_536  # rows searched; any others only correct the fit, by their residuals
_FOLDS = 5
_PRIOR_ROWS = 2.0  # that nothing explains, so that an exact fit is not infinitely likely


@dataclass(frozen=True, eq=False)
class Outcomes(Likelihood):
    """Rows under a normal likelihood, at the residual variance of whatever model is tried."""

    values: Any = None  # standardised

    @classmethod
    def on(cls, shard: Shard, counts: bool, workers: int) -> "Outcomes":
        """The shard's last column is the outcome."""
        weights = np.abs(shard.row_weights)
        if not counts:
            weights = weights * (weights.sum() / np.square(weights).sum())
        is_plain = (counts or shard.weights is None) and shard.cluster_ids is None
        columns, values = shard.columns[:-1], shard.columns[-1]
        return cls(columns, len(shard), weights, shard.cluster_ids, is_plain, 0.0, workers, values)

    def losses(self, log_ratio: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """At the outcome's whole variance, which errs towards softer cuts."""
        return self.weights[rows] * ((self.values - self.offset)[rows] - log_ratio) ** 2 / 2

    def at(self, model: TermModel) -> State:
        fitted = model.logarithm.values(self.columns, self.workers)[0]
        residuals, size = self.values - self.offset - fitted, self.weights.sum() + _PRIOR_ROWS
        variance = (self.weights @ residuals**2 + _PRIOR_ROWS) / size
        curvature = self.weights / variance
        return State(
            size * math.log(variance) / 2, fitted, np.array([curvature, curvature * residuals])
        )


class Regression(NamedTuple):
    """Of an outcome that is standardised, as all its predictions are."""

    fit: Fit
    places: np.ndarray  # of the rows that it was fitted to
    held_out: np.ndarray  # at each of those, by a fit that did not see the row's unit


def regress(columns: Sequence[Prepared], shard: Shard, counts: bool, workers: int) -> Regression:
    """The shard's last column is the standardised outcome."""
    last = min(len(shard), _STAGES[-1])
    sizes = [size for size in _STAGES if 2 * size <= last] + [last]
    # Subsamples and folds go by position, which must not be the one that the user happened to give.
    order = np.lexsort([shard.row_weights, shard.columns[-1], cell_keys(shard, columns)])
    places = order[spread_rows(len(shard), last)]
    shard = shard.take(places)
    stages = [Outcomes.on(shard.thinned(size), counts, workers) for size in sizes]
    fit = Growth(columns, stages, TermModel()).grow()
    return Regression(fit, places, _held_out(fit, shard, counts))


def _held_out(fit: Fit, shard: Shard, counts: bool) -> np.ndarray:
    """Each fold chooses again among the terms that all rows proposed, and refits them."""
    numbered = replace(shard, columns=np.vstack([np.arange(len(shard)), shard.columns]))
    sample, workers = sample_of(numbered, False, counts), fit.rows.workers
    sums = np.zeros(len(shard))
    for fold in range(_FOLDS):
        rest, held = sample.split(fold, _FOLDS, 0)
        if held is not None:
            rows = Outcomes.on(replace(rest.pilot, columns=rest.pilot.columns[1:]), counts, workers)
            model = step(begin(rows, fit.model)).model
            values = model.logarithm.values(held.pilot.columns[1:-1], workers)[0]
            sums[held.pilot.columns[0].astype(np.intp)] += values * held.pilot.row_weights
    return sums / shard.row_weights
