"""Weights the old rows to match the new ones in the columns that predict a given column.

Flights that are 4% quicker on each route have the same median time if the routes became longer.
Such a change shows only once the old rows have the new rows' routes. So the old rows are
post-stratified on what the other columns predict, which is known as a prognostic score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .contrast import LEAST_SHRINKAGE
from .features import MISSING, SHIFT, ColumnFeatures
from .pooled import PooledRows
from .shifts import CLEAR_Z, design_effect

_SUBSAMPLE_ROWS = 16_384  # The regression uses this many old rows.
_MOST_PREDICTORS = 3  # A sentence can name this many columns.
_LEAST_GAIN = 0.15  # A further predictor must explain this share of the remaining variance.
_MOST_STRATA, _STRATUM_ROWS = 100, 15
_CLEARER = 2.0  # A change must be this many times clearer given the predictors than by itself.
_MOST_IMBALANCE = 0.3  # If more of the change is left in the predictions, the overlap is too poor.
_LEAST_WEIGHT = 1e-6  # A row of weight zero would drop out of its sample.


class Matched(NamedTuple):
    """One column's change, after the old rows were weighted to match the new ones."""

    given: tuple[int, ...]  # These are the places in the table of the columns that were matched.
    pooled: PooledRows
    column: ColumnFeatures
    feature: int  # This feature of the column changed.
    has_risen: bool
    excess: np.ndarray  # It holds each row's value, less the mean of the old rows in its stratum.


def match_on_others(
    column: ColumnFeatures,
    z_scores: np.ndarray,
    others: Sequence[ColumnFeatures],
    pooled: PooledRows,
) -> Matched | None:
    """Returns the column's change given the `others`, or None unless that is much the clearer.

    `z_scores` says how much each of its features changed.
    """
    is_known = column.bins > 0
    is_new = np.arange(len(column.bins)) < pooled.sides[0].stop
    if not all(pooled.people.take(is_known & side).are_enough() for side in (is_new, ~is_new)):
        return None
    feature = _changed_feature(column, z_scores)
    # Rows in which the column is missing take no part, and keep their weights.
    weights = np.abs(pooled.weights) * is_known
    new, old = (weights * side / weights[side].sum() for side in (is_new, ~is_new))
    target, rows = column.feature(feature), pooled.subsample(_SUBSAMPLE_ROWS)[1]
    predictors, predicted = _forward_regression(target, others, rows[is_known[rows]], old)
    if not predictors:
        return None

    def z_of(values: np.ndarray) -> float:
        variances = np.array([side @ (values - side @ values) ** 2 for side in (new, old)])
        sizes = pooled.sizes * [weights[side].sum() for side in pooled.sides]
        variance = (variances + LEAST_SHRINKAGE) @ (1 / sizes) * design_effect(values, pooled)
        return float((new - old) @ values / np.sqrt(variance))

    z = z_of(target - predicted)
    if abs(z) < max(CLEAR_Z, _CLEARER * np.sign(z) * z_of(target)):
        return None
    strata = _strata(predicted, new, old)
    new_shares, old_shares = np.bincount(strata, new), np.bincount(strata, old)
    factors = np.where(is_known, (new_shares / old_shares).clip(_LEAST_WEIGHT)[strata], 1)
    difference = new - old * factors
    if abs(difference @ predicted) > _MOST_IMBALANCE * np.sign(z) * (difference @ target):
        return None
    matched, values = pooled.reweighted(factors[~is_new]), pooled.values(column.source)
    old_means = np.bincount(strata, old * np.nan_to_num(values)) / old_shares
    return Matched(
        given=tuple(predictor.place for predictor in predictors),
        pooled=matched,
        column=column._replace(shares=matched.shares(column.bins, column.source.bin_count)),
        feature=feature,
        has_risen=z > 0,
        excess=values - old_means[strata],
    )


def _changed_feature(column: ColumnFeatures, z_scores: np.ndarray) -> int:
    """Returns the location if it clearly moved, or else the values' most changed feature."""
    if column.kinds[0] == SHIFT and abs(z_scores[0]) > CLEAR_Z:
        return 0
    return int(np.argmax(np.abs(z_scores) * np.not_equal(column.kinds, MISSING)))


def _forward_regression(
    target: np.ndarray, others: Sequence[ColumnFeatures], rows: np.ndarray, weights: np.ndarray
) -> tuple[list[ColumnFeatures], np.ndarray]:
    """Returns the columns that forward selection picks on `rows`, and its fit at every row.

    The fit leaves out the intercept.
    """
    values, weights = target[rows], weights[rows]
    residuals = values - values @ weights / (weights.sum() or 1)
    root_weights = np.sqrt(weights)
    candidates, predicted = list(others), np.zeros(len(target))
    chosen: list[ColumnFeatures] = []
    while candidates and len(chosen) < _MOST_PREDICTORS:
        gains = [
            np.square(c.table @ np.bincount(c.bins[rows], weights * residuals, c.table.shape[1]))
            for c in candidates
        ]
        tried = [*chosen, candidates.pop(int(np.argmax([gain.sum() for gain in gains])))]
        design = np.vstack([*(column.at(rows) for column in tried), np.ones(len(rows))]).T
        if len(rows) < _STRATUM_ROWS + design.shape[1]:
            break
        weighted_design = design * root_weights[:, None]
        coefficients = np.linalg.lstsq(weighted_design, values * root_weights, rcond=1e-6)[0]
        new_residuals = values - design @ coefficients
        left_by_noise = 1 - design.shape[1] / len(rows)  # Useless columns would leave this share.
        most_left = (1 - _LEAST_GAIN) * left_by_noise * (weights @ residuals**2)
        if weights @ new_residuals**2 >= most_left:
            break
        chosen, residuals = tried, new_residuals
        blocks = np.split(coefficients, np.cumsum([len(column.kinds) for column in chosen]))[:-1]
        terms = [(block @ c.table)[c.bins] for c, block in zip(chosen, blocks, strict=True)]
        predicted = np.sum(terms, axis=0)
    return chosen, predicted


def _strata(predicted: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Returns each row's stratum. Strata hold about equal weights, and each has some old rows."""
    old_values = np.sort(predicted[old > 0])
    count = int(np.clip(len(old_values) // _STRATUM_ROWS, 2, _MOST_STRATA))
    chances = np.arange(count) / count
    cuts = np.quantile(predicted, chances, weights=new + old, method="inverted_cdf")
    # A stratum begins at an old row's value, so it holds that row.
    starts = np.unique(old_values[old_values.searchsorted(cuts).clip(max=len(old_values) - 1)])
    return starts[1:].searchsorted(predicted, "right")
