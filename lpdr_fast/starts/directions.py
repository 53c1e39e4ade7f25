"""Proposes directions for a projection: that of a trend, and those along which residuals bend."""

from collections.abc import Sequence

import numpy as np

from ..data.prepare import Prepared
from ..engine.formula import Builder, Formula
from .features import Feature
from .likelihood import Likelihood
from .linear import linear_features
from .projection import SPREAD, Projection
from .term import Member

_MOST_FEATURES = 64
_RIDGE = 0.05  # keeps whitening from blowing up the difference of two forms of one column


class Directions:
    def __init__(
        self, columns: Sequence[Prepared], rows: Likelihood, trend: np.ndarray, price: float
    ) -> None:
        """Of very many features, those that most follow `trend`, a fit's log r, are used."""
        self.features = features = linear_features(columns)
        weights = np.array([np.ones(len(rows)), trend - trend.mean()])
        if len(features) > _MOST_FEATURES:
            follows = np.abs(
                _formula(features).sums(rows.columns, weights, False, rows.workers).score_sums
            )
            self.features = [features[i] for i in np.sort(np.argsort(-follows)[:_MOST_FEATURES])]
        self.formula = _formula(self.features)
        sums = self.formula.sums(rows.columns, weights, True, rows.workers)
        self.means = sums.curvature_sums / len(rows)
        self.covariance = sums.products / len(rows) - np.outer(self.means, self.means)
        values, vectors = np.linalg.eigh(self.covariance)
        self.whitening = vectors / np.sqrt(values + _RIDGE)
        self.terms = [
            Projection(self.features, self.means, self.covariance, rank, price) for rank in (1, 2)
        ]
        b = Builder()
        centred = self.terms[0].centred(b)
        white = [b.sum(centred, row) for row in self.whitening.T]
        squares = [b.product(register, register) for register in white]
        self.size = float(np.sum(values / (values + _RIDGE)))
        self._reach = b.formula([b.sum(squares, np.full(len(squares), 1 / self.size))])

    def following(self, rows: Likelihood, trend: np.ndarray) -> np.ndarray:
        centred = np.array([trend - trend.mean()] * 2)
        score_sums = self.formula.sums(rows.columns, centred, False, rows.workers).score_sums
        return self.whitening @ (self.whitening.T @ score_sums)

    def bending(self, rows: Likelihood, score: np.ndarray) -> tuple[np.ndarray, float]:
        """The two principal Hessian directions (Li), and the first's bend over chance's."""
        # A few rows far out would otherwise decide it.
        score = score / np.maximum(self._reach.values(rows.columns, rows.workers)[0], 1)
        sums = self.formula.sums(
            rows.columns, np.array([score - score.mean()] * 2), True, rows.workers
        )
        outer = np.outer(sums.curvature_sums, self.means)
        bends, axes = np.linalg.eigh(
            self.whitening.T @ (sums.products - outer - outer.T) @ self.whitening
        )
        order = np.argsort(-np.abs(bends))[:2]
        chance = 2 * np.sqrt((self.size + 1) * np.square(score).sum())
        return (self.whitening @ axes[:, order]).T, float(np.abs(bends).max() / chance)

    def along(self, *directions: np.ndarray) -> list[Member]:
        """A flat projection on them, made uncorrelated; or none, if they nearly coincide."""
        found: list[np.ndarray] = []
        for direction in directions:
            whole = direction @ self.covariance @ direction
            for earlier in found:
                direction = direction - earlier * (earlier @ self.covariance @ direction)
            if not (variance := direction @ self.covariance @ direction) > _RIDGE * whole:
                return []
            found.append(direction / np.sqrt(variance))
        return [self.terms[len(found) - 1].along(SPREAD * np.array(found))]


def _formula(features: Sequence[Feature]) -> Formula:
    b = Builder()
    return b.formula([feature.write(b) for feature in features])
