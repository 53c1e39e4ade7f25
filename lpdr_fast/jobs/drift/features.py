"""Turns each column into a few standardised features, whose means the report compares.

The bins are those that a fit uses. A numeric column gets up to four orthonormal polynomials in its
normal score, as in Neyman's smooth test. Any column also gets *flags*, which are indicators of
single bins: the missing values, the common levels or point masses, and any bin whose share changed
sharply. That last choice looks at which sample a row is in, so these features describe a change
but cannot test for one. The p-value comes from `inference.equality`, whose features never look.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri, xlogy

from ...data.prepare import Levels, Numbers, Prepared, prepared_columns
from ...data.schema import Schema
from .pooled import PooledRows

SHIFT, SPREAD, SHAPE, MISSING, FLAG = "shift", "spread", "shape", "missing", "flag"
_POLYNOMIAL_KINDS = SHIFT, SPREAD, SHAPE, SHAPE  # These are the kinds of degrees 1 to 4.
_LARGEST_SCORE = 2.5  # Normal scores are clipped here, so that no single row decides.
_COMMON_LEVELS = 24
_MOST_POINT_MASSES = 2
_MOST_CHANGED_BINS = 6
_CHANGED_BIN_LEVEL = 0.001  # This is the chance that a column has a bin flagged by luck.
_LEAST_FACTOR_SHARE = 0.05  # The products of a rarer flag are too far from normal.
_MOST_FLAG_FACTORS = 3


class ColumnFeatures(NamedTuple):
    """One column's features, each of which is a function of the bin that a row falls in.

    Bin 0 holds the missing values. The *factors* are the features that get multiplied by those of
    other columns, to measure how the columns go together.
    """

    source: Prepared
    bins: np.ndarray  # (pooled rows,)
    shares: np.ndarray  # (2, bins)
    table: np.ndarray  # (features, bins)
    kinds: tuple[str, ...]
    factors: tuple[int, ...]

    @property
    def place(self) -> int:
        """Returns the column's position in the table."""
        return self.source.column

    @property
    def flagged_bins(self) -> np.ndarray:
        """Returns the bin that each feature marks. Only the entries of flags have a meaning."""
        return self.table.argmax(1)

    def feature(self, k: int) -> np.ndarray:
        """Returns feature `k` at every pooled row."""
        return self.table[k][self.bins]

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Returns all the features at some pooled rows, of shape (features, rows)."""
        return self.table[:, self.bins[rows]]


def table_features(schema: Schema, pooled: PooledRows) -> list[ColumnFeatures]:
    """Returns the features of each column that varies."""
    return features_of(prepared_columns(schema, pooled.samples), pooled)


def features_of(prepared: Sequence[Prepared], pooled: PooledRows) -> list[ColumnFeatures]:
    """Returns the features of prepared columns, leaving out differences of two columns."""
    columns = [_column_features(source, pooled) for source in prepared if len(source.columns) == 1]
    return [column for column in columns if column.kinds]


def deviance(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns the likelihood ratio statistic (G) for each pair of `shares`, of shape (2, pairs).

    Unlike a squared z score, it does not overstate the evidence of a few rows.
    """
    shares, sizes = shares.clip(0, 1), sizes.reshape(2, -1)
    common = ((sizes * shares).sum(0) / sizes.sum(0)).clip(1e-300, 1 - 1e-15)
    terms = xlogy(shares, shares / common) + xlogy(1 - shares, (1 - shares) / (1 - common))
    return np.maximum(2 * (sizes * terms).sum(0), 0)


def _column_features(source: Prepared, pooled: PooledRows) -> ColumnFeatures:
    bins = np.concatenate([source.bins(s.pilot.columns) for s in pooled.samples]).astype(np.uint16)
    shares = pooled.shares(bins, source.bin_count)
    rows = pooled.sizes @ shares
    mass = rows / rows.sum()
    polynomials = _polynomials(mass) if isinstance(source, Numbers) else np.empty((0, len(mass)))
    degree = len(polynomials)

    flagged = [0, *_common_bins(source), *_changed_bins(shares, pooled.sizes)]
    flagged = [k for k in dict.fromkeys(flagged) if 0 < mass[k] < 1 - 1e-12]
    if np.count_nonzero(mass) == 2:  # One feature describes a column of two values completely.
        flagged = [] if degree else flagged[:1]
    flags = (np.arange(len(mass)) == np.array(flagged)[:, None]) - mass[flagged, None]
    flags /= np.sqrt(mass[flagged] * (1 - mass[flagged]))[:, None]

    kinds = (*_POLYNOMIAL_KINDS[:degree], *(MISSING if k == 0 else FLAG for k in flagged))
    factors = _factors(source, mass, degree, flagged)
    return ColumnFeatures(source, bins, shares, np.vstack([polynomials, flags]), kinds, factors)


def _factors(
    source: Prepared, mass: np.ndarray, degree: int, flagged: list[int]
) -> tuple[int, ...]:
    """Returns the features that enter products: the normal score, and a few common flags."""
    least, most = _LEAST_FACTOR_SHARE, 1 - _LEAST_FACTOR_SHARE
    score = [0] if degree and mass.max() < most else []
    flags = [
        degree + position
        for position, k in enumerate(flagged)
        if least < mass[k] < most and (k == 0 or isinstance(source, Levels))
    ]
    return (*score, *flags[:_MOST_FLAG_FACTORS])


def _common_bins(source: Prepared) -> list[int]:
    """Returns the bins of the commonest levels and of the rare ones, or of the point masses."""
    if isinstance(source, Levels):
        rare_levels = source.bin_count - 1
        return [*range(1, min(rare_levels, _COMMON_LEVELS + 1)), rare_levels]
    spans = source.codes + source.point_masses[:_MOST_POINT_MASSES]
    values = np.array([(low + high) / 2 for low, high in spans])
    return (source.edges.searchsorted(values) + 1).tolist()


def _changed_bins(shares: np.ndarray, sizes: np.ndarray) -> list[int]:
    """Returns the bins that changed by themselves, as with a new default value or one shop."""
    statistics = deviance(shares, sizes)
    order = np.argsort(-statistics, kind="stable")[:_MOST_CHANGED_BINS]
    return order[statistics[order] > chdtri(1, _CHANGED_BIN_LEVEL / len(statistics))].tolist()


def _polynomials(mass: np.ndarray) -> np.ndarray:
    """Returns polynomials in the normal score, orthonormal under `mass`: (degree, bins).

    They are 0 where the value is missing.
    """
    known = mass[1:]
    degree = min(len(_POLYNOMIAL_KINDS), int(np.count_nonzero(known)) - 1)
    if degree < 1:
        return np.empty((0, len(mass)))
    scores = ndtri(((known.cumsum() - known / 2) / known.sum()).clip(0, 1))
    powers = scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)[:, None] ** np.arange(degree + 1)
    triangle = np.linalg.qr(np.sqrt(known)[:, None] * powers).R
    signs = np.where(triangle.diagonal() < 0, -1, 1)  # Each polynomial must rise at the top end.
    values = (powers @ np.linalg.pinv(triangle) * signs).T[1:]
    return np.hstack([np.zeros((degree, 1)), values])
