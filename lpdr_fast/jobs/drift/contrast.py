"""How far each feature's mean moved between the samples, and how much of that may be noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .features import FLAG, GAP, Binned, PooledRows, deviance

_ROWS = 16_384  # of each sample, for covariances
STRONG_PAIRS, _CHANGED_PAIRS = 200, 40
LEAST_SHRINKAGE = 0.005  # so that twin columns leave the covariance invertible
LEAST_EFFECT = 0.05  # a sample against itself has no noise at all
_UNEVEN = 1.25  # the ratio of two estimates of a variance that chance may give
_PRIOR_ROWS = 1.0  # in a product's variance, which a few rows may otherwise make up


class Shifts(NamedTuple):
    """For some features: the numerator's mean less the denominator's, in pooled deviations."""

    values: np.ndarray
    effects: np.ndarray  # design effects: the variances over those of independent rows
    extra: np.ndarray  # a further variance, where a normal law would overstate the evidence
    noise: float  # the variance of one shift, for independent rows

    @property
    def z(self) -> np.ndarray:
        return self.values / np.sqrt(self.noise * self.effects + self.extra)


class Contrast(NamedTuple):
    """The columns' features in order, and then the products of their forms."""

    shifts: np.ndarray
    within: np.ndarray  # the features' covariance inside a sample
    noise: np.ndarray  # the covariance of `shifts`
    precision: np.ndarray  # its inverse
    owners: np.ndarray  # for each of the columns' features, its column's place
    forms: np.ndarray  # the features that enter products
    pairs: np.ndarray  # (products, 2), places among `forms`
    is_strong: np.ndarray  # for each product: it was chosen with no look at its change
    scales: np.ndarray  # each product's deviation, before it was standardised
    correlations: np.ndarray  # (2, forms, forms), in each sample
    imbalance: float  # the denominator's share of the rows, less the numerator's

    def side_effects(self, moves: np.ndarray) -> np.ndarray:
        """What moving the forms' means does to their products, if no covariance changes."""
        products = self.imbalance * moves[self.forms][self.pairs].prod(1) / self.scales
        return np.append(np.zeros(len(self.owners)), products)


def column_shifts(column: Binned, pooled: PooledRows) -> Shifts:
    noise = float((1 / pooled.sizes).sum())
    values = column.table @ (column.shares[0] - column.shares[1])
    effects, extra = np.ones(len(values)), np.zeros(len(values))
    if pooled.has_design:
        effects, extra = np.array([_design(row[column.bins], pooled) for row in column.table]).T
        # A rare flag's own design effect is little more than a guess.
        effects = np.maximum(effects, np.median(effects))
    is_flag = np.isin(column.kinds, (FLAG, GAP))
    exact = deviance(column.shares[:, column.flagged], pooled.sizes) / effects + 1e-9
    extra += is_flag * np.maximum(values**2 / exact - noise * effects, 0)
    return Shifts(values, effects, extra, noise)


def design_effect(values: np.ndarray, pooled: PooledRows) -> float:
    """The variance of a difference in means, over what it would be for independent rows."""
    return _design(values, pooled)[0] if pooled.has_design else 1.0


def _design(values: np.ndarray, pooled: PooledRows) -> tuple[float, float]:
    """One feature's design effect, and the variance that stands in for Student's longer tails."""
    means, influences, plain = pooled.means(values), np.empty(len(values)), 0.0
    for side, mean, size, sign in zip(pooled.sides, means, pooled.sizes, (1, -1), strict=True):
        influences[side] = sign * pooled.weights[side] * (values[side] - mean)
        plain += np.abs(influences[side]) @ np.abs(values[side] - mean) / size
    if plain < 1e-20:
        return 1.0, 0.0
    dof = max(min(pooled.sizes) - 1, 1)
    if pooled.cluster_ids is not None:
        dof = max(min(dof, pooled.fewest_clusters - 1), 1)
    effect = max(float(pooled.clusters.variance(influences) / plain * (1 + 1 / dof)), LEAST_EFFECT)
    variance, square = effect * (1 / pooled.sizes).sum(), (means[0] - means[1]) ** 2 + 1e-30
    return effect, max(square / (dof * np.log1p(square / variance / dof)) - variance, 0)


def contrast_of(
    columns: Sequence[Binned], shifts: Sequence[Shifts], pooled: PooledRows
) -> Contrast:
    few, sizes, noise = pooled.few(_ROWS), pooled.sizes, shifts[0].noise
    weights = [(own := np.abs(pooled.weights[rows])) / own.sum() for rows in few]
    tables = [np.vstack([c.table[:, c.bins[rows]] for c in columns]) for rows in few]
    owners = np.repeat(np.arange(len(columns)), [len(c.kinds) for c in columns])
    sources = [(column, k) for column in columns for k in range(len(column.kinds))]
    forms = np.flatnonzero([k in column.forms for column, k in sources])
    moments = np.array([_covariance(t[forms], w) for t, w in zip(tables, weights, strict=True)])
    spreads = np.sqrt(moments.diagonal(axis1=1, axis2=2)) + 1e-12
    correlations = moments / (spreads[:, :, None] * spreads[:, None])
    pairs, is_strong = _chosen_pairs(correlations, owners[forms], sizes)

    changes = np.concatenate([own.values for own in shifts])
    found = np.empty((len(pairs), 3))
    for row, pair in zip(found, forms[pairs], strict=True):
        product = np.prod([c.table[k][c.bins] for c, k in (sources[i] for i in pair)], axis=0)
        row[0] = np.subtract(*pooled.means(product))
        row[1:] = _design(product, pooled) if pooled.has_design else (1, 0)
    parts = [
        _covariance(np.vstack([table, table[forms][pairs].prod(1)]), own)
        for table, own in zip(tables, weights, strict=True)
    ]
    within = np.average(parts, axis=0, weights=sizes)
    scales = np.sqrt(within.diagonal()[len(owners) :] + _PRIOR_ROWS * noise)
    per_scale = np.append(np.ones(len(owners)), 1 / scales)
    within *= np.outer(per_scale, per_scale)

    effects = np.concatenate([*(own.effects for own in shifts), found[:, 1]])
    extra = np.concatenate([*(own.extra for own in shifts), found[:, 2] / scales**2])
    # Where a form has moved far, its products are much noisier in one sample than in the other.
    apart = (1 / sizes) @ np.array([part.diagonal() for part in parts])
    extra[len(owners) :] += np.maximum(apart[len(owners) :] / scales**2 - _UNEVEN * noise, 0)
    rows = sum(map(len, few))
    known = rows / np.median(effects).clip(1) if not pooled.samples[0].counts else sizes.sum()
    shrinkage = max(len(within) / (len(within) + known), LEAST_SHRINKAGE)
    covariance = (1 - shrinkage) * within
    # In a subsample a variance may pass 1, and to lower it would leave no valid covariance.
    np.fill_diagonal(covariance, np.maximum(covariance.diagonal() + shrinkage, 1))
    covariance = noise * covariance * np.sqrt(np.outer(effects, effects)) + np.diag(extra)
    changes = np.append(changes, found[:, 0] / scales)
    return Contrast(
        changes,
        within,
        covariance,
        np.linalg.inv(covariance),
        owners,
        forms,
        pairs,
        is_strong,
        scales,
        correlations,
        float((sizes[1] - sizes[0]) / sizes.sum()),
    )


def _covariance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = (values - (values @ weights)[:, None]) * np.sqrt(weights)
    return scaled @ scaled.T


def _chosen_pairs(
    correlations: np.ndarray, owners: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The forms that are most correlated, and those whose correlation changed most."""
    first, second = np.nonzero(owners[:, None] < owners)
    both = correlations[:, first, second]
    strong = np.argsort(-np.abs(sizes @ both), kind="stable")[:STRONG_PAIRS]
    moves = np.abs(np.subtract(*np.arctanh(0.98 * both)))
    chosen = np.union1d(strong, np.argsort(-moves, kind="stable")[:_CHANGED_PAIRS])
    return np.column_stack([first, second])[chosen], np.isin(chosen, strong)
