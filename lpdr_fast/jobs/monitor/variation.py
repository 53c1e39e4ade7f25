"""Learns from the reference's own batches how far a batch usually lies from the reference.

Real batches vary by more than their sampling noise. Suppose that a batch's true means vary normally
in v directions. Then its true divergence, over the mean of K earlier ones, has the F law on v and
v (K - 1) degrees of freedom, which allows for a small K. The spread of the reference's batches
tells v, and a few extreme batches can bring it below 1. The batch's sampling noise comes on top.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from .distances import Distances, distance_at, divergence_at, rising_root

FEWEST_BATCHES = 3  # Two batches differ from each other by one amount, which shows no spread.
_PRIOR_BATCHES = 6  # The prior is worth this many batches that vary in one direction.
_MOST_VALUES = 10_000  # With more distances than this, the quantiles are taken a few at a time.
# The F law is integrated over the intervals between these upper tail probabilities.
_TAILS = np.append(np.linspace(1, 0.1, 10)[:-1], np.geomspace(0.1, 1e-9, 65))


class BatchVariation(NamedTuple):
    """The law of a usual batch's true divergence, for each set of features."""

    quantiles: np.ndarray  # It has the shape (intervals of `_TAILS`, sets).
    rows: float  # This is the size of a typical batch of the reference.

    @classmethod
    def of(cls, reference: Distances) -> "BatchVariation":
        """Learns the law from the reference's batches, each measured against the others."""
        count, divergences = len(reference.value), divergence_at(reference.value)
        mean = divergences.mean(0).clip(0)
        # A divergence is about half of a distance, so it has a quarter of the variance.
        noise = reference.variance(distance_at(mean)).mean(0) / 4
        # Sampling noise may have hidden some variation, so the mean gains its standard error.
        mean += np.sqrt(reference.variance(0.0).mean(0) / 4 / count)
        # Over its squared mean, the variance of chi-squared on v degrees of freedom is 2 / v.
        spread = (divergences.var(0, ddof=1) - noise).clip(0) / (mean**2 + noise)
        spread = (2 * _PRIOR_BATCHES + (count - 1) * spread) / (_PRIOR_BATCHES + count - 1)
        dof = 2 / spread
        # One column mostly varies in one direction, and chance must not make it seem to have more.
        is_one_column = len(dof) <= 2
        columns = slice(0 if is_one_column else 1, None)
        dof[columns] = dof[columns].clip(max=1)
        tails = np.sqrt(_TAILS[1:] * _TAILS[:-1])[:, None]
        quantiles = mean / fdtri(dof * (count - 1), dof, tails)
        return cls(quantiles, float(1 / (1 / reference.rows).mean()))

    def tail(self, batches: Distances) -> np.ndarray:
        """Returns the chance that a usual batch of each one's size would seem at least as far."""
        # A small batch may cover less time, such as half a week, and then it varies more.
        growth = np.maximum(self.rows / batches.rows, 1)
        chances, widths = np.full(growth.shape, _TAILS[-1]), -np.diff(_TAILS)
        for part in np.array_split(np.arange(len(widths)), growth.size // _MOST_VALUES + 1):
            truths = distance_at(growth * self.quantiles[part, None])
            chances += np.tensordot(widths[part], batches.tail(truths), 1)
        return chances

    def limits(self, batches: Distances, chance: float) -> np.ndarray:
        """Returns, for each batch, the whole table's distance that is exceeded with this chance."""
        law, table = self._replace(quantiles=self.quantiles[:, :1]), batches.of_table()

        def surplus(limits: np.ndarray) -> np.ndarray:
            return chance - law.tail(table._replace(value=limits))

        return rising_root(surplus, table.value.shape)[:, 0]
