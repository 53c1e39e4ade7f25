"""Chooses the columns of a wide table whose causes are weighed together."""

from collections.abc import Sequence

import numpy as np

from .contrast import fisher_z, shrinkage_for
from .features import ColumnFeatures
from .pooled import PooledRows
from .shifts import Shifts

_MOST_FEATURES = 200  # The cost of weighing features together grows as the cube of their number.
_SUBSAMPLE_ROWS = 4096  # This many rows of each sample give the covariances.


class Covariances:
    """Gives the covariance within a sample of any two columns' features, from a subsample."""

    def __init__(self, pooled: PooledRows) -> None:
        self._rows = pooled.subsample(_SUBSAMPLE_ROWS)
        self._weights = [pooled.relative_weights(rows) for rows in self._rows]
        self._shares = pooled.sizes / pooled.sizes.sum()
        self._cache: dict[int, np.ndarray] = {}

    @property
    def denominator_rows(self) -> int:
        return len(self._rows[1])

    def between(self, first: ColumnFeatures, second: ColumnFeatures) -> np.ndarray:
        """Returns a matrix of shape (features of `first`, features of `second`)."""
        return self._deviations(first) @ self._deviations(second).T

    def correlations(self, columns: Sequence[ColumnFeatures]) -> list[np.ndarray]:
        """Returns the correlation matrix of the columns' first features, in each sample."""
        deviations = np.array([self._deviations(column)[0] for column in columns])
        matrices = []
        for sample in np.split(deviations, [len(self._rows[0])], axis=1):
            scaled = sample / (np.linalg.norm(sample, axis=1)[:, None] + 1e-12)
            matrices.append(scaled @ scaled.T)
        return matrices

    def _deviations(self, column: ColumnFeatures) -> np.ndarray:
        """Returns the features less each sample's mean, scaled so dot products are covariances."""
        if column.place not in self._cache:
            parts = []
            for rows, weights, share in zip(self._rows, self._weights, self._shares, strict=True):
                values = column.at(rows)
                parts.append((values - (values @ weights)[:, None]) * np.sqrt(share * weights))
            self._cache[column.place] = np.hstack(parts, dtype=np.float32)
        return self._cache[column.place]


def shortlist_columns(
    columns: Sequence[ColumnFeatures],
    shifts: Sequence[Shifts],
    evidence: np.ndarray,
    covariances: Covariances,
) -> np.ndarray:
    """Returns the positions in `columns` of those that are kept, in rising order.

    The columns are ranked in three ways: by the `evidence` that they changed, by their change given
    all the others, and by their most changed correlation. Each column goes by its best rank.
    """
    counts = np.array([len(column.kinds) for column in columns])
    if counts.sum() <= _MOST_FEATURES:
        return np.arange(len(columns))
    new, old = covariances.correlations(columns)
    shrinkage = shrinkage_for(len(old), covariances.denominator_rows)
    precision = np.linalg.inv((1 - shrinkage) * old + shrinkage * np.eye(len(old)))
    given_others = (precision @ [shift.z[0] for shift in shifts]) ** 2 / precision.diagonal()
    correlation_change = np.abs(fisher_z(new) - fisher_z(old)).max(1)
    criteria = np.array([evidence, given_others, correlation_change])
    ranks = np.argsort(np.argsort(-criteria, kind="stable"))
    order = np.argsort(ranks.min(0), kind="stable")
    return np.sort(order[counts[order].cumsum() <= _MOST_FEATURES])
