"""Random effects for the less common levels of a column, however many they are.

Each row has one level, so the Gram matrix of these effects is diagonal, and is found as a
histogram. They are fitted in turn with the terms, which see them as an offset.
"""

from typing import NamedTuple

import numpy as np

from ..data.prepare import Levels
from ..engine.formulas.formula import Builder
from ..engine.terms.evidence import VARIANCES
from .curve import COMMON_LEVELS
from .term import LONGEST_STEP


class RareLevels(NamedTuple):
    """An effect on log r0 for each level that the column's `Curve` has no coefficient for."""

    column: Levels
    penalty: float
    effects: np.ndarray  # (codes,)
    variances: np.ndarray  # Each effect has a posterior variance. The last is for unseen levels.
    evidence: float = 0.0  # This is their part of the model's evidence, apart from the loss.
    edf: float = 0.0  # It is 0 unless the effects have been admitted.

    @classmethod
    def zero(cls, column: Levels, penalty: float) -> "RareLevels":
        return cls(column, penalty, np.zeros(column.code_count), np.zeros(column.code_count + 1))

    def write(self, b: Builder) -> int:
        return b.lookup(b.column(self.column.column), self.effects)

    def variance(self, b: Builder) -> int:
        return b.lookup(b.column(self.column.column), self.variances[:-1], self.variances[-1])

    def refitted(self, sums: np.ndarray, dispersion: float) -> "RareLevels":
        """Returns the effects after one Newton step, under the prior variance of most evidence.

        `sums` holds each level's curvature and score. The effects go back to zero if they do not
        gain more than their penalty.
        """
        rare = self.column.order[COMMON_LEVELS:]
        curvature, before = sums[0, rare], self.effects[rare]
        score_at_zero = sums[1, rare] + curvature * before
        priors = VARIANCES[::2, None]
        # A posterior precision is so many times the prior's.
        ratios = 1 + priors * curvature
        gains = 0.5 * (priors * score_at_zero**2 / (ratios * dispersion) - np.log(ratios)).sum(1)
        best = gains.argmax()
        if gains[best] <= self.penalty:
            return RareLevels.zero(self.column, self.penalty)

        prior, ratio = float(priors[best, 0]), ratios[best]
        move = prior * score_at_zero / ratio - before
        effects = np.zeros_like(self.effects)
        effects[rare] = before + move.clip(-LONGEST_STEP, LONGEST_STEP)
        variances = np.full_like(self.variances, prior)
        variances[self.column.order[:COMMON_LEVELS]] = 0
        variances[rare] = prior / ratio
        cost = 0.5 * (np.square(effects).sum() / (prior * dispersion) + np.log(ratio).sum())
        return self._replace(
            effects=effects,
            variances=dispersion * variances,
            evidence=-cost - self.penalty,
            edf=dispersion * float((1 - 1 / ratio).sum()),
        )


def level_sums(column: Levels, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sums each row of `weights` by level, into the shape (len(weights), codes + 1).

    The last sum is that of missing values and unknown levels.
    """
    codes = np.fmin(columns[column.column], column.code_count).astype(np.intp)
    return np.array([np.bincount(codes, row, column.code_count + 1) for row in weights])
