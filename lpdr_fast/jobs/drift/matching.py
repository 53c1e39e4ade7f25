"""Weights the old rows to match the new in the columns that predict a given column.

Flights that are 4% quicker on each route have the same median time if routes became longer. Such
a change shows only once the old rows have the new rows' routes. The old rows are post-stratified
on what the other columns predict, which is known as a prognostic score.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .contrast import LEAST_SHRINKAGE, design_effect
from .features import GAP, SHIFT, Binned, PooledRows

_ROWS = 16_384  # of the old rows, for the regression
_MOST_GIVEN = 3  # columns that are matched, so that a sentence can name them
_LEAST_GAIN = 0.15  # of the variance that is left, which a further column must explain
_MOST_STRATA, _STRATUM_ROWS = 100, 15
_CLEAR = 3.0  # standard errors
_TELLING = 2.0  # how many times clearer the change must be given the others than by itself
_IMBALANCE = 0.3  # of the change: if the weights leave more, the samples overlap too little
_LEAST_FACTOR = 1e-6  # a row of weight zero would drop out of its sample


class Matched(NamedTuple):
    """One column, in samples of which the old one was weighted to match the new."""

    given: tuple[int, ...]  # the places in the table of the columns that were matched
    pooled: PooledRows
    column: Binned
    feature: int  # the one that changed
    has_risen: bool
    excess: np.ndarray  # each row's value, less the mean of the old rows in its stratum


def match_on_others(
    column: Binned, signs: np.ndarray, others: Sequence[Binned], pooled: PooledRows
) -> Matched | None:
    """None unless the column's change is much clearer given the `others` than by itself.

    `signs` says how much each of its features changed.
    """
    is_known, is_new = column.bins > 0, np.arange(len(column.bins)) < pooled.sides[0].stop
    if not all(pooled.people.take(is_known & own).are_enough() for own in (is_new, ~is_new)):
        return None
    feature = int(np.argmax(np.abs(signs) * np.not_equal(column.kinds, GAP)))
    if column.kinds[0] == SHIFT and abs(signs[0]) > _CLEAR:
        feature = 0
    # Rows with a gap in the column take no part, and keep their weights.
    weights = np.abs(pooled.weights) * is_known
    new, old = (weights * own / weights[own].sum() for own in (is_new, ~is_new))
    target, rows = column.table[feature][column.bins], pooled.few(_ROWS)[1]
    given, predicted = _regression(target, others, rows[is_known[rows]], old)
    if not given:
        return None

    def z_of(values: np.ndarray) -> float:
        spreads = np.array([own @ (values - own @ values) ** 2 for own in (new, old)])
        sizes = pooled.sizes * [weights[side].sum() for side in pooled.sides]
        variance = (spreads + LEAST_SHRINKAGE) @ (1 / sizes) * design_effect(values, pooled)
        return float((new - old) @ values / np.sqrt(variance))

    z = z_of(target - predicted)
    if abs(z) < max(_CLEAR, _TELLING * np.sign(z) * z_of(target)):
        return None
    strata = _strata(predicted, new, old)
    new_shares, old_shares = (np.bincount(strata, own) for own in (new, old))
    factors = np.where(is_known, (new_shares / old_shares).clip(_LEAST_FACTOR)[strata], 1)
    difference = new - old * factors
    if abs(difference @ predicted) > _IMBALANCE * np.sign(z) * (difference @ target):
        return None
    matched, values = pooled.reweighted(factors[~is_new]), pooled.values(column.source)
    usual = np.bincount(strata, old * np.nan_to_num(values)) / old_shares
    column = column._replace(shares=matched.shares(column.bins, column.source.bin_count))
    places = tuple(own.source.column for own in given)
    return Matched(places, matched, column, feature, z > 0, values - usual[strata])


def _regression(
    target: np.ndarray, others: Sequence[Binned], rows: np.ndarray, weights: np.ndarray
) -> tuple[list[Binned], np.ndarray]:
    """The columns that a forward search picks on some `rows`, and what they predict at all rows."""
    given: list[Binned] = []
    predicted, values, weights = np.zeros(len(target)), target[rows], weights[rows]
    residuals, root = values - values @ weights / (weights.sum() or 1), np.sqrt(weights)
    candidates = list(others)
    while candidates and len(given) < _MOST_GIVEN:
        sums = (
            np.bincount(c.bins[rows], weights * residuals, c.table.shape[1]) for c in candidates
        )
        gains = [np.square(c.table @ own).sum() for c, own in zip(candidates, sums, strict=True)]
        tried = [*given, candidates.pop(int(np.argmax(gains)))]
        design = np.vstack([*(c.table[:, c.bins[rows]] for c in tried), np.ones(len(rows))]).T
        if len(rows) < _STRATUM_ROWS + design.shape[1]:
            break
        coefficients = np.linalg.lstsq(design * root[:, None], values * root, rcond=1e-6)[0]
        left = values - design @ coefficients
        chance = 1 - design.shape[1] / len(rows)  # what columns of pure noise would leave
        if weights @ left**2 >= (1 - _LEAST_GAIN) * chance * (weights @ residuals**2):
            break
        given, residuals = tried, left
        parts = np.split(coefficients, np.cumsum([len(c.kinds) for c in given]))
        terms = [(own @ c.table)[c.bins] for c, own in zip(given, parts, strict=False)]
        predicted = np.sum(terms, axis=0)
    return given, predicted


def _strata(predicted: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Each row's stratum. Strata hold equal shares of both samples, and each has some old rows."""
    held = np.sort(predicted[old > 0])
    count = int(np.clip(len(held) // _STRATUM_ROWS, 2, _MOST_STRATA))
    cuts = np.quantile(
        predicted, np.arange(count) / count, weights=new + old, method="inverted_cdf"
    )
    # A stratum begins at an old row's value, so it holds that row.
    firsts = np.unique(held[held.searchsorted(cuts).clip(max=len(held) - 1)])
    return firsts[1:].searchsorted(predicted, "right")
