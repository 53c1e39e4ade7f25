"""How far a batch usually lies from the reference, as the reference's own batches show.

Real batches wander, beyond their sampling noise. If a batch's true means wander normally in v
directions, its true divergence over the mean of K earlier ones has the F law on v and v (K - 1)
degrees of freedom. That allows for a small K. The spread of the reference's batches tells v, which
storms can bring below 1. The batch's own sampling noise comes on top.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtri

from .sizes import Distances, distance_at, divergence_at, rising_root

FEWEST_BATCHES = 3  # two batches differ from each other by one amount, which tells no spread
_PRIOR_BATCHES = 6  # that are taken to wander in one direction, beside those that were seen
_BATCH_VALUES = 10_000  # for each quantile, beyond which the quantiles are taken in parts
_TAILS = np.append(np.linspace(1, 0.1, 10)[:-1], np.geomspace(0.1, 1e-9, 65))  # of the F law


class Usual(NamedTuple):
    """The wander of each set of features."""

    divergences: np.ndarray  # (tails, sets): its quantiles, between each two of `_TAILS`
    rows: float  # of a typical batch of the reference

    @classmethod
    def of(cls, own: Distances) -> "Usual":
        """From the reference's own batches, each measured against the others."""
        count, values = len(own.value), divergence_at(own.value)
        mean = values.mean(0).clip(0)
        noise = own.variance(distance_at(mean)).mean(0) / 4
        # Sampling noise may have hidden some wander, so the mean is raised by its standard error.
        mean += np.sqrt(own.variance(np.zeros(1)).mean(0) / 4 / count)
        # Over its squared mean, the variance of chi-squared on v degrees of freedom is 2 / v.
        spread = (values.var(0, ddof=1) - noise).clip(0) / (mean**2 + noise)
        spread = (2 * _PRIOR_BATCHES + (count - 1) * spread) / (_PRIOR_BATCHES + count - 1)
        # One column mostly wanders in one direction, and chance must not make it seem to have more.
        dof, columns = 2 / spread, slice(1 if len(spread) > 2 else 0, None)
        dof[columns] = dof[columns].clip(max=1)
        tails = np.sqrt(_TAILS[1:] * _TAILS[:-1])[:, None]
        quantiles = mean / fdtri(dof * (count - 1), dof, tails)
        return cls(quantiles, float(1 / (1 / own.rows).mean()))

    def tail(self, batches: Distances, seen: np.ndarray | None = None) -> np.ndarray:
        """The chance that a usual batch of each one's size seems as far off as it does."""
        # A small batch may cover less time, such as half a week, and then it wanders more.
        growth = np.maximum(self.rows / batches.rows, 1)
        found, chances = np.full(growth.shape, _TAILS[-1]), -np.diff(_TAILS)
        for part in np.array_split(np.arange(len(chances)), growth.size // _BATCH_VALUES + 1):
            truths = distance_at(growth * self.divergences[part, None])
            found += np.tensordot(chances[part], batches.tail(truths, seen), 1)
        return found

    def limits(self, batches: Distances, chance: float) -> np.ndarray:
        """For each batch, the whole table's distance that is exceeded with this chance."""
        table, whole = self._replace(divergences=self.divergences[:, :1]), batches.of_table()
        return rising_root(lambda seen: chance - table.tail(whole, seen), whole.value.shape)[:, 0]
