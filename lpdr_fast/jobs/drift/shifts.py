"""Measures how far each of a column's features moved, and how much of that may be noise.

A *shift* is a feature's mean in the numerator less its mean in the denominator. Later steps treat
shifts as normal. Where that would overstate the evidence, as it does for a rare flag or for few
clusters, a shift gets extra variance, which brings its z score down to the right size.
"""

from typing import NamedTuple

import numpy as np

from .features import FLAG, MISSING, ColumnFeatures, deviance
from .pooled import PooledRows

CLEAR_Z = 3.0  # A shift of this many standard errors counts as clear.
LEAST_DESIGN_EFFECT = 0.05  # Without a floor, a sample against itself would have no noise at all.


class Shifts(NamedTuple):
    """The shifts of one column's features, in pooled standard deviations, with their noise."""

    values: np.ndarray
    design_effects: np.ndarray
    extra_variances: np.ndarray
    independent_variance: float  # A shift would have this variance if the rows were independent.

    @property
    def z(self) -> np.ndarray:
        variances = self.independent_variance * self.design_effects + self.extra_variances
        return self.values / np.sqrt(variances)


def column_shifts(column: ColumnFeatures, pooled: PooledRows) -> Shifts:
    values = column.table @ (column.shares[0] - column.shares[1])
    effects, extra = np.ones(len(values)), np.zeros(len(values))
    if pooled.has_design:
        noises = [design_noise(column.feature(k), pooled) for k in range(len(values))]
        effects, extra = np.array(noises).T
        # The design effect that is measured for a rare flag is little more than a guess.
        effects = np.maximum(effects, np.median(effects))
    # A flag's squared z score may not exceed its likelihood ratio statistic.
    statistics = deviance(column.shares[:, column.flagged_bins], pooled.sizes) / effects + 1e-9
    shortfall = np.maximum(values**2 / statistics - pooled.independent_variance * effects, 0)
    extra += np.where(np.isin(column.kinds, (FLAG, MISSING)), shortfall, 0)
    return Shifts(values, effects, extra, pooled.independent_variance)


def design_effect(values: np.ndarray, pooled: PooledRows) -> float:
    """Returns the variance of a difference in means, over what independent rows would give."""
    return design_noise(values, pooled)[0]


def design_noise(values: np.ndarray, pooled: PooledRows) -> tuple[float, float]:
    """Returns the design effect of a feature's shift, and its extra variance.

    The extra variance allows for the longer tails of Student's law. It turns the t statistic into
    the normal deviate z with z^2 = dof log(1 + t^2 / dof), which is Wallace's approximation.
    """
    if not pooled.has_design:
        return 1.0, 0.0
    means, influences, independent = pooled.means(values), np.empty(len(values)), 0.0
    for side, mean, size, sign in zip(pooled.sides, means, pooled.sizes, (1, -1), strict=True):
        influences[side] = sign * pooled.weights[side] * (values[side] - mean)
        independent += np.abs(influences[side]) @ np.abs(values[side] - mean) / size
    if independent < 1e-20:  # The feature is constant in each sample.
        return 1.0, 0.0
    dof = max(min(pooled.sizes) - 1, 1)
    if pooled.cluster_ids is not None:
        dof = max(min(dof, pooled.fewest_clusters - 1), 1)
    effect = float(pooled.clusters.variance(influences) / independent * (1 + 1 / dof))
    effect = max(effect, LEAST_DESIGN_EFFECT)
    variance = effect * pooled.independent_variance
    squared_shift = (means[0] - means[1]) ** 2 + 1e-30
    squared_z = dof * np.log1p(squared_shift / variance / dof)
    return effect, max(squared_shift / squared_z - variance, 0)
