"""Joins the shifts of several columns and of their products, and estimates their covariance.

The vector of shifts is nearly normal. For independent rows its covariance is (1/n + 1/m) W, where
W is the features' covariance within a sample. W is estimated from a subsample, shrunk towards the
identity, and scaled by the design effects.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .features import ColumnFeatures
from .pooled import PooledRows
from .shifts import Shifts, design_noise

STRONG_PAIRS = 200  # This many products are chosen for the strength of their correlation.
_CHANGED_PAIRS = 40  # This many more are chosen for the change in their correlation.
LEAST_SHRINKAGE = 0.005  # It keeps a covariance invertible when two columns are the same.
_SUBSAMPLE_ROWS = 16_384  # This many rows of each sample give the covariances.
_CHANCE_VARIANCE_RATIO = 1.25  # Two estimates of one variance may differ this much by chance.


class Contrast(NamedTuple):
    """The shifts of some columns' features, followed by those of products of their factors."""

    shifts: np.ndarray
    within: np.ndarray  # This is the features' covariance within a sample.
    covariance: np.ndarray  # This is the covariance of `shifts`.
    precision: np.ndarray  # This is the inverse of `covariance`.
    owners: np.ndarray  # It gives the column of each feature that is not a product.
    factors: np.ndarray  # These features enter products.
    pairs: np.ndarray  # It has the shape (products, 2), and holds positions in `factors`.
    is_strong: np.ndarray  # It marks the products that were chosen without seeing their change.
    product_scales: np.ndarray  # Each product was divided by this standard deviation.
    correlations: np.ndarray  # (samples, factors, factors)
    imbalance: float  # This is the denominator's share of the rows, less the numerator's.

    def features_of(self, column: int) -> np.ndarray:
        """Returns the positions of one column's features."""
        return np.flatnonzero(self.owners == column)

    def on_products(self, shifts: np.ndarray) -> np.ndarray:
        """Returns a vector over all the features, with the products' `shifts` and 0 elsewhere."""
        return np.append(np.zeros(len(self.owners)), shifts / self.product_scales)

    def side_effects(self, shifts: np.ndarray) -> np.ndarray:
        """Returns what the factors' `shifts` do to their products, if no covariance changes."""
        return self.on_products(self.imbalance * shifts[self.factors][self.pairs].prod(1))


def shrinkage_for(features: int, rows: float) -> float:
    """Returns the weight of the identity in a covariance that is estimated from `rows` rows."""
    return max(features / (features + rows), LEAST_SHRINKAGE)


def fisher_z(correlations: np.ndarray) -> np.ndarray:
    """Returns Fisher's transform, damped so that it stays moderate at a correlation of 1."""
    return np.arctanh(0.98 * correlations)


def contrast_of(
    columns: Sequence[ColumnFeatures], shifts: Sequence[Shifts], pooled: PooledRows
) -> Contrast:
    """Returns the contrast of `columns`, whose own `shifts` are known already."""
    sizes, independent = pooled.sizes, pooled.independent_variance
    subsample = pooled.subsample(_SUBSAMPLE_ROWS)
    weights = [pooled.relative_weights(rows) for rows in subsample]
    tables = [np.vstack([column.at(rows) for column in columns]) for rows in subsample]
    owners = np.repeat(np.arange(len(columns)), [len(column.kinds) for column in columns])
    features = [(column, k) for column in columns for k in range(len(column.kinds))]
    factors = np.flatnonzero([k in column.factors for column, k in features])
    correlations = _correlations([table[factors] for table in tables], weights)
    pairs, is_strong = _chosen_pairs(correlations, owners[factors], sizes)
    products = _product_shifts(features, factors[pairs], pooled)

    tables = [np.vstack([table, table[factors][pairs].prod(1)]) for table in tables]
    by_sample = list(map(_covariance, tables, weights))
    within = np.average(by_sample, axis=0, weights=sizes)
    # Adding 1/n + 1/m keeps a product that rests on a few rows from having almost no variance.
    scales = np.sqrt(within.diagonal()[len(owners) :] + independent)
    inverse_scales = np.append(np.ones(len(owners)), 1 / scales)
    within *= np.outer(inverse_scales, inverse_scales)

    # Where a factor has moved far, its products are much noisier in one sample than in the other.
    unpooled = (1 / sizes) @ np.array([covariance.diagonal() for covariance in by_sample])
    uneven = unpooled[len(owners) :] / scales**2 - _CHANCE_VARIANCE_RATIO * independent
    products = products._replace(
        values=products.values / scales,
        extra_variances=products.extra_variances / scales**2 + np.maximum(uneven, 0),
    )
    every = [*shifts, products]
    covariance = _covariance_of_shifts(within, every, sum(map(len, subsample)), pooled)
    return Contrast(
        shifts=np.concatenate([part.values for part in every]),
        within=within,
        covariance=covariance,
        precision=np.linalg.inv(covariance),
        owners=owners,
        factors=factors,
        pairs=pairs,
        is_strong=is_strong,
        product_scales=scales,
        correlations=correlations,
        imbalance=float((sizes[1] - sizes[0]) / sizes.sum()),
    )


def _product_shifts(
    features: list[tuple[ColumnFeatures, int]], pairs: np.ndarray, pooled: PooledRows
) -> Shifts:
    """Returns the shifts of the products of `pairs` of `features`, not yet standardised."""
    values, effects, extra = np.empty((3, len(pairs)))
    for pair, (a, b) in enumerate(pairs):
        (first, j), (second, k) = features[a], features[b]
        product = first.feature(j) * second.feature(k)
        values[pair] = np.subtract(*pooled.means(product))
        effects[pair], extra[pair] = design_noise(product, pooled)
    return Shifts(values, effects, extra, pooled.independent_variance)


def _covariance_of_shifts(
    within: np.ndarray, shifts: Sequence[Shifts], rows: int, pooled: PooledRows
) -> np.ndarray:
    """Returns the covariance of all the `shifts`. `within` was estimated from `rows` rows."""
    effects = np.concatenate([part.design_effects for part in shifts])
    extra = np.concatenate([part.extra_variances for part in shifts])
    are_counts = pooled.samples[0].counts
    effective_rows = pooled.sizes.sum() if are_counts else rows / np.median(effects).clip(1)
    shrinkage = shrinkage_for(len(within), effective_rows)
    shrunk = (1 - shrinkage) * within
    # In a subsample a variance may exceed 1. Lowering it to 1 could make the matrix indefinite.
    np.fill_diagonal(shrunk, np.maximum(shrunk.diagonal() + shrinkage, 1))
    scaled = pooled.independent_variance * shrunk * np.sqrt(np.outer(effects, effects))
    return scaled + np.diag(extra)


def _covariance(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = (values - (values @ weights)[:, None]) * np.sqrt(weights)
    return scaled @ scaled.T


def _correlations(tables: list[np.ndarray], weights: list[np.ndarray]) -> np.ndarray:
    """Returns the correlations of each sample's features: (samples, features, features)."""
    covariances = np.array(list(map(_covariance, tables, weights)))
    spreads = np.sqrt(covariances.diagonal(axis1=1, axis2=2)) + 1e-12
    return covariances / (spreads[:, :, None] * spreads[:, None])


def _chosen_pairs(
    correlations: np.ndarray, owners: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pairs whose correlation is strongest or changed most, and marks the strongest."""
    first, second = np.nonzero(owners[:, None] < owners)
    by_sample = correlations[:, first, second]
    strong = np.argsort(-np.abs(sizes @ by_sample), kind="stable")[:STRONG_PAIRS]
    changes = np.abs(np.subtract(*fisher_z(by_sample)))
    chosen = np.union1d(strong, np.argsort(-changes, kind="stable")[:_CHANGED_PAIRS])
    return np.column_stack([first, second])[chosen], np.isin(chosen, strong)
