"""Bins each column of the pooled rows, and tabulates the functions of the bins that are compared.

Nothing here may see which sample a row is in, or the test would not be exact. That is why it does
not use `data.prepare`, which compares the two samples' values, and ignores sampling weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from ...data.bins import TWIN_GAP

# The edges are even in normal scores, so bins are finer in the tails, where typing errors lie.
_EDGE_SCORES = np.linspace(-3.5, 3.5, 57)
_RUNS = 2, 4, 8, 16  # An interval spans so many bins.
_FEW_BINS = 32  # With at most so many, every tail and every single bin is an interval.
_SHRINKAGE = np.array([0.85, 0.7, 0.55, 0.4, 0.3, 0.25, 0.2, 0.15])  # Faster waves shrink more.
WAVES = len(_SHRINKAGE)
_FEWEST_ROUNDED = 4  # Unless most values tie, the two values must have so many rows together.
_FORMS = 5  # So many of a column's functions enter products.
_WAVE_SCALE = 2.0  # Waves are divided by this, so that they are at most about 1, like indicators.
_CLIPPING = 0.002, 0.998  # A linear feature is clipped at these quantiles.


class BinnedColumn(NamedTuple):
    """A column in bins. `curves`, `intervals` and `forms` have the shape (bins, functions)."""

    bins: np.ndarray  # (rows,)
    curves: np.ndarray  # These are smooth functions, or the levels' indicators.
    shrinkage: np.ndarray  # If a curve's mean moved, this share of its estimate would be signal.
    intervals: np.ndarray  # These are indicators of tails, runs of bins and single levels.
    forms: np.ndarray  # These few centred functions enter products, the most important first.
    linear: list[np.ndarray]  # These hold each row's clipped value, and indicators.


def waves_at(ranks: np.ndarray) -> np.ndarray:
    """Returns ever faster cosines of the normal scores of ranks in [0, 1], as (ranks, waves)."""
    scores = ndtri(ranks.clip(1e-4, 1 - 1e-4)).clip(-3, 3)
    return np.cos(np.pi * ndtr(scores / 1.5)[:, None] * np.arange(1, WAVES + 1))


def bin_numbers(values: np.ndarray, subsample: np.ndarray, shares: np.ndarray) -> BinnedColumn:
    """Bins numbers by their ranks in a `subsample`, whose rows have these `shares` of the whole.

    Missing values go in a last bin.
    """
    is_missing = np.isnan(values)
    is_known = ~is_missing[subsample]
    values = _merge_rounded(values, values[subsample][is_known])
    distinct, codes = np.unique(values[subsample][is_known], return_inverse=True)
    if not len(distinct):
        return bin_levels(is_missing.astype(float), subsample, shares, 2)
    mass = np.bincount(codes, shares[is_known])
    cdf = mass.cumsum() / mass.sum()
    cuts = _cuts(mass, cdf)
    count = len(cuts) + 1
    bins = np.searchsorted(distinct[cuts], values).astype(np.uint16)
    bins[is_missing] = count

    edges = np.r_[0, cdf[cuts], 1]
    waves = waves_at((edges[1:] + edges[:-1]) / 2)
    smooth = _orthonormal(waves[:, : count - 1], np.diff(edges)) / _WAVE_SCALE
    smooth = np.vstack([smooth, np.zeros(smooth.shape[1])])
    # The indicator of the last bin has no column if no value is missing.
    missing = np.eye(count + 1)[:, count : count + int(is_missing.any())]
    missing_share = shares[~is_known].sum() / shares.sum()

    linear = []
    low, high = distinct[np.searchsorted(cdf, _CLIPPING).clip(max=len(cdf) - 1)]
    if high > low:
        centre = np.average(distinct.clip(low, high), weights=mass)
        linear.append(np.nan_to_num((values.clip(low, high) - centre) / (high - low)))
    if missing.size:
        linear.append(is_missing)
    return BinnedColumn(
        bins=bins,
        curves=np.c_[smooth, missing],
        shrinkage=np.r_[_SHRINKAGE[: smooth.shape[1]], _SHRINKAGE[: missing.shape[1]]],
        intervals=np.c_[_intervals(count), missing],
        forms=np.c_[smooth[:, :1], missing - missing_share, smooth[:, 1:]][:, :_FORMS],
        linear=linear,
    )


def bin_levels(
    codes: np.ndarray, subsample: np.ndarray, shares: np.ndarray, most: int
) -> BinnedColumn:
    """Bins levels, the commonest first, in at most `most` bins. Missing values are a level."""
    codes = np.nan_to_num(codes + 1).astype(np.intp)
    mass = np.bincount(codes[subsample], shares, codes.max() + 1) / shares.sum()
    present = np.flatnonzero(np.bincount(codes))
    order = present[np.argsort(-mass[present], kind="stable")]
    # Half of the bins hold one common level each. The other levels are dealt among the rest.
    ranks, common = np.arange(len(order)), most // 2
    bin_of_code = np.zeros(len(mass), np.uint16)
    bin_of_code[order] = np.where(
        ranks < common, ranks, common + (ranks - common) % (most - common)
    )
    bins = bin_of_code[codes]
    count = min(len(order), most)
    # Two levels need only one indicator, and one level needs none.
    indicators = np.eye(count, count if count > 2 else count - 1, dtype=np.float32)
    form_count = min(_FORMS, count - 1)
    return BinnedColumn(
        bins=bins,
        curves=indicators,
        shrinkage=np.full(indicators.shape[1], min(_SHRINKAGE[0], 1.5 / count**0.5)),
        intervals=indicators,
        forms=indicators[:, :form_count] - mass[order[:form_count]],
        linear=[bins == level for level in range(form_count)],
    )


def _cuts(mass: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """Returns the positions of the distinct values after which a new bin begins."""
    cuts = np.arange(len(cdf))
    if len(cdf) > len(_EDGE_SCORES):
        cuts = np.searchsorted(cdf, ndtr(_EDGE_SCORES)).clip(max=len(cdf) - 1)
    # A point mass that straddles an edge, as zero often does, gets a bin of its own.
    is_point_mass = mass[cuts] > 2 * np.median(mass)
    cuts = np.unique(np.r_[cuts[is_point_mass] - 1, cuts])
    return cuts[(cuts >= 0) & (cuts < len(cdf) - 1)]


def _merge_rounded(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Merges the two versions of any tied value that `seen` holds at two precisions."""
    distinct, rows = np.unique(seen, return_counts=True)
    if not 1 < len(distinct) < len(seen):
        return values
    steps = np.diff(distinct)
    limits = TWIN_GAP * np.minimum(np.r_[steps[1:], np.inf], np.r_[np.inf, steps[:-1]])
    if len(steps) <= 2:
        # The step may be small only beside a far code such as 999, so it must be tiny in itself.
        limits = np.minimum(limits, 1e-6 * abs(distinct[1:]))
    is_common = (rows[1:] + rows[:-1] >= _FEWEST_ROUNDED) | (len(distinct) <= len(seen) / 2)
    is_rounding = (steps <= limits) & is_common
    lower, upper = distinct[:-1][is_rounding], distinct[1:][is_rounding]
    if not len(upper):
        return values
    nearest = np.searchsorted(upper, values).clip(max=len(upper) - 1)
    return np.where(upper[nearest] == values, lower[nearest], values)


def _orthonormal(functions: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Standardises each function under `mass`, and makes it uncorrelated with those before it."""
    root = np.sqrt(mass.clip(1e-12))[:, None]
    basis = np.linalg.qr(np.c_[root, root * functions])[0]
    return (basis[:, 1:] / root).clip(-4, 4)


def _intervals(count: int) -> np.ndarray:
    """Returns indicators of tails and of runs of bins, of shape (count + 1, intervals)."""
    has_few = count <= _FEW_BINS
    bounds = [(0, stop) for stop in range(1, count, 1 if has_few else 2)]
    if count > 2:
        bounds.append((count - 1, count))
    if has_few:
        bounds += [(i, i + 1) for i in range(1, count - 1)]
    if count > 4 * _RUNS[0]:
        for run in _RUNS:
            bounds += [(i, i + run) for i in range(run // 2, count - run, max(run // 2, 2))]
    first, stop = np.array(bounds, dtype=int).reshape(-1, 2).T
    bins = np.arange(count + 1)[:, None]
    return (bins >= first) & (bins < stop)
