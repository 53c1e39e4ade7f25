"""Proposes directions for a projection to begin from.

One is the direction of a fitted trend, by ridge regression. The others are those along which the
residuals curve most, which are Li's principal Hessian directions.
"""

from collections.abc import Sequence

import numpy as np

from ..data.prepare import Prepared
from ..engine.formulas.formula import Builder, Formula
from .features import Feature
from .likelihood import Likelihood
from .linear import linear_features
from .projection import SPREAD, Projection
from .term import FittedTerm

_MOST_FEATURES = 64
_RIDGE = 0.05  # It keeps whitening from blowing up the difference of two forms of one column.


class Directions:
    """The features that a direction may mix, with their moments over some rows.

    A direction is a vector of loadings, one for each feature. If the features are very many, it
    keeps those that covary most with `trend`, which is a fit's log r at the rows.
    """

    def __init__(
        self, columns: Sequence[Prepared], rows: Likelihood, trend: np.ndarray, penalty: float
    ) -> None:
        features = linear_features(columns)
        weights = np.array([np.ones(len(rows)), trend - trend.mean()])
        if len(features) > _MOST_FEATURES:
            sums = _formula(features).sums(rows.columns, weights, False, rows.workers)
            strongest = np.argsort(-np.abs(sums.score_sums))[:_MOST_FEATURES]
            features = [features[i] for i in np.sort(strongest)]
        self.formula = _formula(features)
        sums = self.formula.sums(rows.columns, weights, True, rows.workers)
        self.means = sums.curvature_sums / len(rows)
        self.covariance = sums.products / len(rows) - np.outer(self.means, self.means)
        variances, vectors = np.linalg.eigh(self.covariance)
        self.whitening = vectors / np.sqrt(variances + _RIDGE)
        self.effective_features = float(np.sum(variances / (variances + _RIDGE)))
        self.line = Projection(features, self.means, self.covariance, 1, penalty)
        self.plane = Projection(features, self.means, self.covariance, 2, penalty)
        self._remoteness = self._remoteness_formula()

    def _remoteness_formula(self) -> Formula:
        """Returns the formula of a row's squared Mahalanobis distance, over its mean."""
        b = Builder()
        centred = self.line.centred_features(b)
        whitened = [b.sum(centred, row) for row in self.whitening.T]
        squares = [b.product(register, register) for register in whitened]
        return b.formula([b.sum(squares, np.full(len(squares), 1 / self.effective_features))])

    def of_trend(self, rows: Likelihood, trend: np.ndarray) -> np.ndarray:
        """Returns the direction in which `trend` rises."""
        weights = np.array([trend - trend.mean()] * 2)
        covariances = self.formula.sums(rows.columns, weights, False, rows.workers).score_sums
        return self.whitening @ (self.whitening.T @ covariances)

    def of_curvature(self, rows: Likelihood, score: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns the first two principal Hessian directions of the rows' scores.

        It also returns the greatest eigenvalue, over the greatest that independent noise gives.
        """
        # A few remote rows would otherwise decide the directions.
        score = score / np.maximum(self._remoteness.values(rows.columns, rows.workers)[0], 1)
        weights = np.array([score - score.mean()] * 2)
        sums = self.formula.sums(rows.columns, weights, True, rows.workers)
        outer = np.outer(sums.curvature_sums, self.means)
        hessian = self.whitening.T @ (sums.products - outer - outer.T) @ self.whitening
        values, vectors = np.linalg.eigh(hessian)
        leading = np.argsort(-np.abs(values))[:2]
        # This is the edge of Wigner's semicircle.
        by_chance = 2 * np.sqrt((self.effective_features + 1) * np.square(score).sum())
        return (self.whitening @ vectors[:, leading]).T, float(np.abs(values).max() / by_chance)

    def projection_along(self, *directions: np.ndarray) -> FittedTerm | None:
        """Returns a projection of value zero on one or two directions, made uncorrelated.

        It returns None if they nearly coincide.
        """
        orthonormal: list[np.ndarray] = []
        for direction in directions:
            variance_before = direction @ self.covariance @ direction
            for earlier in orthonormal:
                direction = direction - earlier * (earlier @ self.covariance @ direction)
            variance = direction @ self.covariance @ direction
            if not variance > _RIDGE * variance_before:
                return None
            orthonormal.append(direction / np.sqrt(variance))
        term = self.line if len(directions) == 1 else self.plane
        return term.along(SPREAD * np.array(orthonormal))


def _formula(features: Sequence[Feature]) -> Formula:
    b = Builder()
    return b.formula([feature.write(b) for feature in features])
