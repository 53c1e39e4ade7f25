"""Effects of a column's less common levels, however many.

Each row has one level, so their Gram matrix is a histogram. They are fitted in turn with the
regression, which sees them as an offset.
"""

from typing import NamedTuple

import numpy as np

from ..data.prepare import Levels
from ..engine.evidence import VARIANCES
from ..engine.formula import Builder
from .curve import COMMON_LEVELS

_LONGEST_STEP = 2.0  # in log r: beyond it, the loss is far from quadratic


class RareLevels(NamedTuple):
    column: Levels
    price: float
    effects: np.ndarray  # for each code
    variances: np.ndarray  # likewise, and last that of a level never seen
    evidence: float = 0.0  # their part of it, but for the loss
    edf: float = 0.0

    @classmethod
    def of(cls, column: Levels, price: float) -> "RareLevels":
        return cls(column, price, np.zeros(column.code_count), np.zeros(column.code_count + 1))

    def write(self, b: Builder) -> int:
        return b.lookup(b.column(self.column.column), self.effects)

    def variance(self, b: Builder) -> int:
        return b.lookup(b.column(self.column.column), self.variances[:-1], self.variances[-1])

    def refitted(self, sums: np.ndarray, dispersion: float) -> "RareLevels":
        """One Newton step, from each level's curvature and pull, at the best prior variance."""
        rare = self.column.order[COMMON_LEVELS:]
        curvature, before = sums[0, rare], self.effects[rare]
        score, priors = sums[1, rare] + curvature * before, VARIANCES[::2, None]
        growth = 1 + priors * curvature
        gains = 0.5 * (priors * score**2 / (growth * dispersion) - np.log(growth)).sum(1)
        if gains[best := gains.argmax()] <= self.price:
            return RareLevels.of(self.column, self.price)
        prior, growth = float(priors[best, 0]), growth[best]
        effects, variances = np.zeros_like(self.effects), np.full_like(self.variances, prior)
        effects[rare] = before + (prior * score / growth - before).clip(
            -_LONGEST_STEP, _LONGEST_STEP
        )
        variances[self.column.order[:COMMON_LEVELS]], variances[rare] = 0, prior / growth
        cost = 0.5 * (np.square(effects).sum() / (prior * dispersion) + np.log(growth).sum())
        edf = dispersion * float((1 - 1 / growth).sum())
        return RareLevels(
            self.column, self.price, effects, dispersion * variances, -cost - self.price, edf
        )


def level_sums(column: Levels, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row of `weights`, by code."""
    codes = np.fmin(columns[column.column], column.code_count).astype(np.intp)
    return np.array([np.bincount(codes, row, column.code_count + 1) for row in weights])
