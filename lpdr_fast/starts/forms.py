"""Smooth, standardised forms of continuous columns, found for many pairs of samples at once.

Each form is arcsinh((x - origin) / scale), clipped and standardised. That family (Johnson's) holds
the identity, the logarithm and their mirror images, and tames heavy tails on both sides. It does
the work of `features` with only a few numbers for each column, so one formula can serve a batch.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..data.prepare import clipping_limits, within_leverage
from ..engine.formulas.formula import Builder

# A column has three forms: its value, a nearly normal one, and whichever of the two is its axis.
VALUE, NORMAL_SCORE, AXIS = range(3)
# A form is bent only if its correlation with normal quantiles then rises by this much. A bend
# steepens one end, where a local fit has noisy slopes, so an axis takes one only for a strong skew.
_WORTH_BENDING = np.array([np.inf, 0.01, 0.12])

# Normality is judged at these z-scores, under the normal density.
_Z = np.linspace(-2.5, 2.5, 21)
_Z_WEIGHTS = np.exp(-(_Z**2) / 2) / np.exp(-(_Z**2) / 2).sum()
_LANDMARKS = [0, 7, 10, 13, 20]  # These are the places of z = -2.5, -0.75, 0, 0.75 and 2.5.
_CENTRAL = slice(9, 12)
_CENTRAL_WEIGHTS = _Z_WEIGHTS[_CENTRAL] / _Z_WEIGHTS[_CENTRAL].sum()

# Three sets of quantiles are taken: for the clipping limits, for normality, and for the moments.
_TAIL_SHARES = np.array([0, 0.01, 0.99, 1])
_SHARES = np.concatenate([_TAIL_SHARES, ndtr(_Z), (np.arange(64) + 0.5) / 64])
_AT_Z = slice(len(_TAIL_SHARES), len(_TAIL_SHARES) + len(_Z))

# A logarithm is tried with its pole at these distances past the short tail, in lengths of that
# tail. A form for two heavy tails is tried with these scales, in widths of the central rows.
_POLE_DISTANCES = 2.0 ** np.arange(2, -10, -0.5)
_CENTRAL_WIDTHS = 2.0 ** np.arange(1, -3, -1)


class Forms(NamedTuple):
    """The forms of every column of some pairs. Each array has the shape (pairs, 3, columns)."""

    origin: np.ndarray
    scale: np.ndarray
    is_bent: np.ndarray  # Where this is false, the arcsinh is left out.
    # The limits, the centre and the spread apply after the arcsinh.
    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    # So much of the column makes one standard deviation of the form, at its centre.
    column_scale: np.ndarray

    def write(self, b: Builder, form: int, column: int, stretch: np.ndarray | float = 1.0) -> int:
        """Writes one form of a column, times `stretch`.

        With several pairs, each point needs one more column, which holds the number of its pair.
        """
        by_pair = Forms(*(array[:, form, column] for array in self))
        pair_column = self.origin.shape[2]
        value = b.rescaled(b.column(column), by_pair.origin, by_pair.scale, pair_column)
        if by_pair.is_bent.all():
            value = b.arcsinh(value)
        elif by_pair.is_bent.any():
            straight = b.product(value, b.number(~by_pair.is_bent, pair_column))
            bent = b.arcsinh(value)
            value = b.product(bent, b.number(by_pair.is_bent, pair_column), 1, straight, 1)
        # A ramp has the same limits for all pairs, so each pair's are first moved to 0 and 1.
        width = by_pair.high - by_pair.low
        moved = b.rescaled(value, by_pair.low, width, pair_column)
        clipped = b.ramp(moved, (0, 1), (0, 1), if_missing=0.5)
        centre = (by_pair.centre - by_pair.low) / width
        return b.rescaled(clipped, centre, by_pair.spread / (width * stretch), pair_column)


def quantiles_of(in_order: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns quantiles of shape (pairs, columns, shares), from `PooledPairs.in_order`.

    Each lies between two rows, so that none is the value of a single row.
    """
    below = np.rint(shares * (rows[:, None] - 2)).astype(np.intp)[None]
    low = np.take_along_axis(in_order, below, axis=2)
    high = np.take_along_axis(in_order, below + 1, axis=2)
    return (low + 0.4 * (high - low)).swapaxes(0, 1)


def forms_of(in_order: np.ndarray, rows: np.ndarray) -> Forms:
    """Returns the forms of some pairs, from their sorted values and their numbers of `rows`."""
    quantiles = quantiles_of(in_order, rows, _SHARES)
    origin, scale, is_bent = _most_normal(quantiles[..., _AT_Z])
    values = _transformed(np.delete(quantiles, _AT_Z, -1), origin, scale, is_bent)
    tails, even = values[..., : len(_TAIL_SHARES)], values[..., len(_TAIL_SHARES) :]
    least, first, last, greatest = np.moveaxis(tails, -1, 0)
    centre, spread = even.mean(-1), even.std(-1)
    limits = clipping_limits(least, first, last, greatest, last - first)
    low, high = within_leverage(*limits, centre, spread)
    column_scale = spread * scale * np.cosh(centre * is_bent)
    arrays = origin, scale, is_bent, low, high, centre, spread, column_scale
    return Forms(*(array.swapaxes(1, 2) for array in arrays))


def _most_normal(quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each form's origin, scale and `is_bent`, of shape (pairs, columns, 3).

    The candidates are the identity, then forms for two heavy tails, and then logarithms.
    """
    low, lower, median, upper, high = np.moveaxis(quantiles[..., _LANDMARKS, None], -2, 0)
    short_end = np.where(high - median > median - low, low, high)
    to_poles = (short_end - median) * _POLE_DISTANCES
    # An origin is saved, and a single quantile may be the value of a row that has a copy.
    centre = np.vecdot(quantiles[..., _CENTRAL], _CENTRAL_WEIGHTS)[..., None]
    origins = np.concatenate(
        [centre.repeat(1 + len(_CENTRAL_WIDTHS), -1), short_end + to_poles], -1
    )
    central_scales = (upper - lower) * np.append(1, _CENTRAL_WIDTHS)
    # At four scales from its origin, an arcsinh is already close to a logarithm.
    scales = np.concatenate([central_scales, np.abs(to_poles) / 4], -1)
    candidates = _transformed(quantiles, origins, scales, np.arange(origins.shape[-1]) > 0)
    normality = _normal_correlation(candidates)
    gain = normality.max(-1, keepdims=True) - normality[..., :1]
    best = np.where(gain > _WORTH_BENDING, normality.argmax(-1)[..., None], 0)
    return np.take_along_axis(origins, best, -1), np.take_along_axis(scales, best, -1), best > 0


def _transformed(
    values: np.ndarray, origin: np.ndarray, scale: np.ndarray, is_bent: np.ndarray
) -> np.ndarray:
    """Applies several forms to the same values, and returns the shape (..., forms, values)."""
    ratios = (values[..., None, :] - origin[..., None]) / scale[..., None]
    return np.where(is_bent[..., None], np.arcsinh(ratios), ratios)


def _normal_correlation(quantiles: np.ndarray) -> np.ndarray:
    """Returns the weighted correlation of quantiles with their z-scores, along the last axis."""
    centred = quantiles - np.vecdot(quantiles, _Z_WEIGHTS)[..., None]
    weighted = centred * _Z_WEIGHTS
    variances = np.vecdot(weighted, centred) * np.vecdot(_Z * _Z_WEIGHTS, _Z)
    return np.vecdot(weighted, _Z) / np.sqrt(variances)
