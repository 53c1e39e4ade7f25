"""Chooses the columns of a wide table whose causes are weighed together."""

from collections.abc import Sequence

import numpy as np

from .contrast import LEAST_SHRINKAGE, Shifts
from .features import Binned, PooledRows

_MOST_FEATURES = 200  # that are weighed together: the cost grows as their cube
_ROWS = 4096  # of each sample


class Covariances:
    """The covariance of any two columns' features inside a sample, from a subsample of the rows."""

    def __init__(self, pooled: PooledRows) -> None:
        self._rows, self._shares = pooled.few(_ROWS), pooled.sizes / pooled.sizes.sum()
        self._weights = [(own := np.abs(pooled.weights[rows])) / own.sum() for rows in self._rows]
        self._known: dict[int, np.ndarray] = {}

    def deviations(self, column: Binned) -> np.ndarray:
        """Its features less each sample's mean, scaled so that products add up to covariances."""
        if (place := column.source.column) not in self._known:
            parts = []
            for rows, weights, share in zip(self._rows, self._weights, self._shares, strict=True):
                values = column.table[:, column.bins[rows]]
                parts.append((values - (values @ weights)[:, None]) * np.sqrt(share * weights))
            self._known[place] = np.hstack(parts, dtype=np.float32)
        return self._known[place]

    def between(self, first: Binned, second: Binned) -> np.ndarray:
        return self.deviations(first) @ self.deviations(second).T

    def of_first_features(self, columns: Sequence[Binned]) -> tuple[np.ndarray, np.ndarray, int]:
        """Their correlations in the numerator and in the denominator, and the rows behind those."""
        values = np.array([self.deviations(column)[0] for column in columns])
        new, old = np.split(values, [len(self._rows[0])], axis=1)
        new, old = (own / (np.linalg.norm(own, axis=1)[:, None] + 1e-12) for own in (new, old))
        return new @ new.T, old @ old.T, old.shape[1]


def screen_columns(
    columns: Sequence[Binned],
    shifts: Sequence[Shifts],
    evidence: np.ndarray,
    covariances: Covariances,
) -> np.ndarray:
    """The places among `columns` of those that are kept, in order.

    Three lists take turns: the columns that changed most by themselves (by their `evidence`), those
    that changed most given all the others, and those with the most changed correlation.
    """
    counts = np.array([len(column.kinds) for column in columns])
    if counts.sum() <= _MOST_FEATURES:
        return np.arange(len(columns))
    new, old, rows = covariances.of_first_features(columns)
    shrinkage = max(len(old) / (len(old) + rows), LEAST_SHRINKAGE)
    precision = np.linalg.inv((1 - shrinkage) * old + shrinkage * np.eye(len(old)))
    given_others = (precision @ [own.z[0] for own in shifts]) ** 2 / precision.diagonal()
    relation = np.abs(np.arctanh(0.98 * new) - np.arctanh(0.98 * old)).max(1)
    ranks = np.argsort(np.argsort(-np.array([evidence, given_others, relation]), kind="stable"))
    order = np.argsort(ranks.min(0), kind="stable")
    return np.sort(order[counts[order].cumsum() <= _MOST_FEATURES])
