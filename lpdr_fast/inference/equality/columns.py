"""Each column of the pooled rows in bins, with the functions of them that are compared.

Nothing here sees a label, or the test would not be exact.
"""

from typing import NamedTuple

import numpy as np

_EDGE_SCORES = np.linspace(-3.5, 3.5, 57)  # bins are finer in the tails, where errors of entry lie
_RUNS = 2, 4, 8, 16  # bins in an interval
_SHRINKAGE = np.array([0.85, 0.7, 0.55, 0.4, 0.3, 0.25, 0.2, 0.15])  # of ever faster waves
WAVES = len(_SHRINKAGE)
_TWIN_GAP = 0.0102  # of the gaps on either side
_TWIN_ROWS = 4  # at two close values, in a column where most values do not tie
_FORMS = 5  # of a column, in products
_SCORE_UNIT = 2.0  # so that features, like indicators, are at most about 1


class Binned(NamedTuple):
    """A column. Each table of functions has shape (bins, functions)."""

    bins: np.ndarray  # of each row
    curves: np.ndarray  # smooth functions, or the levels' indicators
    shrinkage: np.ndarray  # the share of each curve's estimate that would be signal, if it moved
    intervals: np.ndarray  # indicators of tails, runs of bins and single levels
    forms: np.ndarray  # a few centred functions, the most telling first
    linear: list[np.ndarray]  # of each row: the clipped value and flags


def waves_at(ranks: np.ndarray) -> np.ndarray:
    """Ever faster cosines of the normal scores of ranks from 0 to 1, as (ranks, waves)."""
    from scipy.special import ndtr, ndtri

    scores = ndtri(ranks.clip(1e-4, 1 - 1e-4)).clip(-3, 3)
    return np.cos(np.pi * ndtr(scores / 1.5)[:, None] * np.arange(1, WAVES + 1))


def bin_numbers(values: np.ndarray, pilot: np.ndarray, shares: np.ndarray) -> Binned:
    """By the ranks of the rows `pilot`, which stand for `shares` of the pooled sample."""
    from scipy.special import ndtr

    is_gap, known = np.isnan(values), ~np.isnan(values[pilot])
    values = _without_twins(values, values[pilot][known])
    distinct, place = np.unique(values[pilot][known], return_inverse=True)
    if not len(distinct):
        return bin_levels(is_gap * 1.0, pilot, shares, 2)
    mass = np.bincount(place, shares[known])
    ends = mass.cumsum() / mass.sum()
    # A value that straddles a cut, as a heap at zero does, gets a bin of its own.
    cuts = np.arange(len(ends))
    if len(ends) > len(_EDGE_SCORES):
        cuts = np.searchsorted(ends, ndtr(_EDGE_SCORES)).clip(max=len(ends) - 1)
    is_heap = mass[cuts] > 2 * np.median(mass)
    cuts = np.unique(np.r_[cuts[is_heap] - 1, cuts])
    cuts = cuts[(cuts >= 0) & (cuts < len(ends) - 1)]
    count, edges = len(cuts) + 1, np.r_[0, ends[cuts], 1]
    bins = np.searchsorted(distinct[cuts], values).astype(np.uint16)
    bins[is_gap] = count

    waves = waves_at((edges[1:] + edges[:-1]) / 2)
    smooth = _orthonormal(waves[:, : count - 1], np.diff(edges)) / _SCORE_UNIT
    smooth = np.vstack([smooth, np.zeros(smooth.shape[1])])
    gap = np.eye(count + 1)[:, count : count + int(is_gap.any())]
    shrinkage = np.r_[_SHRINKAGE[: smooth.shape[1]], _SHRINKAGE[: gap.shape[1]]]
    forms = np.c_[smooth[:, :1], gap - shares[~known].sum() / shares.sum(), smooth[:, 1:]]

    low, high = distinct[np.searchsorted(ends, [0.002, 0.998]).clip(max=len(ends) - 1)]
    clipped = distinct.clip(low, high)
    centre = np.average(clipped, weights=mass)
    linear = [np.nan_to_num((values.clip(low, high) - centre) / (high - low))] if high > low else []
    return Binned(
        bins,
        np.c_[smooth, gap],
        shrinkage,
        np.c_[_intervals(count), gap],
        forms[:, :_FORMS],
        linear + [is_gap] * gap.shape[1],
    )


def bin_levels(codes: np.ndarray, pilot: np.ndarray, shares: np.ndarray, most: int) -> Binned:
    """A gap is a level. Beyond `most` levels, the rarer ones share bins."""
    codes = np.nan_to_num(codes + 1).astype(np.intp)
    mass = np.bincount(codes[pilot], shares, codes.max() + 1) / shares.sum()
    present = np.flatnonzero(np.bincount(codes))
    order = present[np.argsort(-mass[present], kind="stable")]
    places, own = np.arange(len(order)), most // 2
    table = np.zeros(len(mass), np.uint16)
    table[order] = np.where(places < own, places, own + (places - own) % (most - own))
    bins, count = table[codes], min(len(order), most)
    indicators = np.eye(count, count - (count <= 2), dtype=np.float32)
    forms = (indicators[:, :_FORMS] - mass[order[: indicators.shape[1]][:_FORMS]])[:, : count - 1]
    shrinkage = np.full(indicators.shape[1], min(_SHRINKAGE[0], 1.5 / count**0.5))
    linear = [bins == level for level in range(forms.shape[1])]
    return Binned(bins, indicators, shrinkage, indicators, forms, linear)


def _without_twins(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Among tied values, one that was stored at two precisions becomes one again."""
    distinct, rows = np.unique(seen, return_counts=True)
    if not 1 < len(distinct) < len(seen):
        return values
    gaps = np.diff(distinct)
    around = np.minimum(np.r_[gaps[1:], np.inf], np.r_[np.inf, gaps[:-1]])
    # A lone gap may be small only beside a far code, so it must be small for the values too.
    is_twin = gaps <= np.minimum(
        _TWIN_GAP * around, np.inf if len(gaps) > 2 else 1e-6 * abs(distinct[1:])
    )
    is_twin &= (rows[1:] + rows[:-1] >= _TWIN_ROWS) | (len(distinct) <= len(seen) / 2)
    lower, upper = distinct[:-1][is_twin], distinct[1:][is_twin]
    if not len(upper):
        return values
    twin = np.searchsorted(upper, values).clip(max=len(upper) - 1)
    return np.where(upper[twin] == values, lower[twin], values)


def _orthonormal(functions: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Each made uncorrelated with those before it."""
    root = np.sqrt(mass.clip(1e-12))[:, None]
    basis = np.linalg.qr(np.c_[root, root * functions])[0]
    return (basis[:, 1:] / root).clip(-4, 4)


def _intervals(count: int) -> np.ndarray:
    """Lower tails, and runs of bins, of shape (count + 1, intervals). The last bin holds gaps."""
    runs = _RUNS if count > 4 * _RUNS[0] else ()
    step = 1 if count <= 32 else 2
    bounds = [(0, stop) for stop in range(1, count, step)] + [(count - 1, count)] * (count > 2)
    bounds += [(i, i + 1) for i in range(1, count - 1)] * (count <= 32)
    bounds += [(i, i + run) for run in runs for i in range(run // 2, count - run, max(run // 2, 2))]
    first, stop = np.array(bounds, dtype=int).reshape(-1, 2).T
    places = np.arange(count + 1)[:, None]
    return (places >= first) & (places < stop)
