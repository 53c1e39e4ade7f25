"""The logistic loss of telling the numerator's rows from the denominator's, and its derivatives.

A row belongs to the numerator with log-odds log r + log(n / m). Its *score* is minus the derivative
of its loss in log r, and its *curvature* is the second derivative. A *dispersion* is the variance
of a sum of scores, over the variance that independent rows would give.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..data.prepare import Levels
from ..data.samples import Shard
from ..data.variance import Clusters, dispersion
from ..engine.formulas.formula import Formula
from ..engine.formulas.start import GivenRatio, with_given
from ..engine.terms.score_variance import ClusteredRows
from .gram import GramCache
from .model import TermModel
from .rare import level_sums

# A row is an outlier at odds below 1 / (rows + this). Even a tiny sample thus allows long odds.
_EXTRA_ROWS = 150
# Negative weights are trusted up to this ratio in a sample of any size, and beyond it by one more
# for every so many effective rows, among which they can be expected to cancel.
_TRUSTED_RATIO = 4.0
_CANCELLING_ROWS = 100


class ModelAtRows(NamedTuple):
    """A model's loss, values and derivatives at the rows of a `Likelihood`."""

    loss: float
    log_ratio: np.ndarray
    weights: np.ndarray  # It holds each row's curvature and then its score, in the shape (2, rows).
    # After a pass over all rows, it lists the coefficients' scores and then each `level_sums`.
    full_sums: Any = None


def row_losses(
    margins: np.ndarray, weights: Any, rows: float, null_margins: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each row's weighted loss, minus its slope, and its curvature under |weight|.

    A margin is the log-odds of the row's own sample, and `null_margins` are those at r = 1. Two
    kinds of row have their margin clipped, and then have no slope. One is too unlikely for a sample
    of so many `rows`, and is taken for a typing error. The other has a negative weight, and so
    would gain without end from being misjudged, unless positive rows near it lost more.
    """
    is_clipped = None
    is_signed = np.min(weights, initial=0) < 0
    if is_signed or margins.min(initial=0) < -math.log(rows + _EXTRA_ROWS):
        least = np.log(np.minimum(np.abs(weights), 1) / (rows + _EXTRA_ROWS))
        if is_signed:
            trusted = _TRUSTED_RATIO + rows * expit(null_margins) / _CANCELLING_ROWS
            least = np.where(weights < 0, null_margins - np.log(trusted), least)
        is_clipped = margins < least
        margins = np.maximum(margins, least)
    # One exponential, which cannot overflow, gives the chances of the likelier and the other side.
    odds = np.exp(-np.abs(margins))
    larger = 1 / (1 + odds)
    loss = np.log1p(odds) - np.minimum(margins, 0)
    smaller = np.multiply(odds, larger, out=odds)
    slope = np.where(margins > 0, smaller, larger)
    if is_clipped is not None:
        slope[is_clipped] = 0
    return loss * weights, slope * weights, smaller * larger * np.abs(weights)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Rows of both samples, pooled in memory, on which models of log r0 are scored and fitted."""

    columns: np.ndarray  # (columns, rows)
    split: int  # The rows before this one are the numerator's.
    weights: np.ndarray  # Each sample's weights add up to its effective number of rows.
    cluster_ids: np.ndarray | None
    is_plain: bool  # It is true if the rows are independent, and as noisy as their weights say.
    offset: Any  # It is added to log r to give the log-odds: one number, or one for each row.
    workers: int
    # This is the dispersion of a typical sum. The evidence divides the loss by it.
    dispersion: float = field(default=1.0, kw_only=True)

    @classmethod
    def of(
        cls, x: Shard, y: Shard, counts: bool, given: GivenRatio | None, workers: int
    ) -> "Likelihood":
        # A count adds its size to the variance, and a sampling weight adds its square.
        variance_of = np.abs if counts else np.square
        x_weights, y_weights = (
            weights * (weights.sum() / variance_of(weights).sum())
            for weights in (x.row_weights, y.row_weights)
        )
        cluster_ids = None
        if x.cluster_ids is not None and y.cluster_ids is not None:
            cluster_ids = np.append(x.cluster_ids, y.cluster_ids)
        is_unweighted = x.weights is None and y.weights is None
        return cls(
            columns=with_given(np.hstack([x.columns, y.columns]), given),
            split=len(x),
            weights=np.concatenate([x_weights, y_weights]),
            cluster_ids=cluster_ids,
            is_plain=(counts or is_unweighted) and cluster_ids is None,
            offset=math.log(x_weights.sum() / y_weights.sum()),
            workers=workers,
        )

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def weights_by_sample(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[: self.split], self.weights[self.split :]

    @cached_property
    def size(self) -> float:
        """Returns the effective number of rows in both samples."""
        return float(self.weights.sum())

    @cached_property
    def null_loss(self) -> float:
        """Returns the loss of r = 1."""
        return float(self.losses(np.zeros(1)).sum())

    @cached_property
    def signs(self) -> np.ndarray:
        """Returns 1 for each numerator row, and -1 for each denominator row."""
        return np.repeat([1.0, -1.0], [self.split, len(self) - self.split])

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.cluster_ids)

    @cached_property
    def _by_cluster(self) -> ClusteredRows:
        return ClusteredRows(self.columns, self.cluster_ids, self.workers)

    @cached_property
    def _grams(self) -> GramCache:
        return GramCache(self.columns, self.workers)

    @cached_property
    def _null_margins(self) -> np.ndarray:
        x, y = self.weights_by_sample
        return self.signs * math.log(x.sum() / y.sum())

    @cached_property
    def _net_shares(self) -> Any:
        """Returns, for each row, its sample's total weight over the total of the absolute weights.

        Signed weights could give a negative curvature. Their absolute values, times this, cannot.
        """
        if self.weights.min() > 0:
            return 1.0
        shares = [weights.sum() / np.abs(weights).sum() for weights in self.weights_by_sample]
        return np.where(self.signs > 0, *shares)

    @cached_property
    def _row_counts(self) -> np.ndarray:
        """Returns how many independent rows each row stands for in the curvature."""
        return np.abs(self.weights) * self._net_shares

    def losses(self, log_ratio: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """Returns the loss of each of some `rows`, given log r at those rows."""
        margins = self.signs[rows] * (log_ratio + np.broadcast_to(self.offset, len(self))[rows])
        return row_losses(margins, self.weights[rows], self.size, self._null_margins[rows])[0]

    def log_ratio(self, model: TermModel) -> np.ndarray:
        return model.logarithm.values(self.columns, self.workers)[0]

    def at(self, model: TermModel) -> ModelAtRows:
        """Evaluates a model at the rows."""
        log_ratio = self.log_ratio(model)
        margins = self.signs * (log_ratio + self.offset)
        loss, slope, curvature = row_losses(margins, self.weights, self.size, self._null_margins)
        derivatives = np.array([curvature * self._net_shares, slope * self.signs])
        return ModelAtRows(float(loss.sum()), log_ratio, derivatives)

    def newton_sums(self, model: TermModel, state: ModelAtRows) -> tuple[np.ndarray, np.ndarray]:
        """Returns the Gram matrix under the curvature, and the score of each coefficient."""
        return self._grams.sums(model, state.weights)

    def level_sums(self, index: int, column: Levels, state: ModelAtRows) -> np.ndarray:
        """Returns each level's curvature and score, for the column of `model.rare[index]`."""
        return level_sums(column, self.columns, state.weights)

    def noise(self, design: Formula, state: ModelAtRows) -> np.ndarray:
        """Returns the variance of each coefficient's score, in the shape (2, coefficients).

        The first row allows for weights and clusters. The second is that of independent rows.
        """
        curvature, score = state.weights
        row_variances = np.square(score / self.weights) * self._row_counts
        sums = design.sums(self.columns, state.weights, False, self.workers)
        means = sums.curvature_sums / curvature.sum()
        means[0] = 0  # Every column of the design is centred but the intercept's.
        return self._by_cluster.score_variances(design, means, score, row_variances)

    def level_noise(self, column: Levels, state: ModelAtRows) -> np.ndarray:
        """Returns the two variances of `noise`, summed over the levels of a column: (2, 1)."""
        score = state.weights[1]
        codes = np.fmin(self.columns[column.column], column.code_count).astype(np.int64)
        independent = np.square(score / self.weights) @ self._row_counts
        return np.array([[self.clusters.crossed(codes).variance(score)], [independent]])

    def with_dispersion_of(self, model: TermModel) -> "Likelihood":
        """Returns these rows with the dispersion that the scores of a model's coefficients have."""
        if self.is_plain:
            return self
        noise = self.noise(model.design, self.at(model))
        return replace(self, dispersion=dispersion(noise, self.weights))

    def offset_by(self, state: ModelAtRows) -> "Likelihood":
        """Returns these rows with a model held fixed, so that another can fit what it leaves."""
        return replace(self, offset=self.offset + state.log_ratio)
