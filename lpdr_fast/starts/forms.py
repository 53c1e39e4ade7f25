"""Smooth, standardised forms of continuous columns, found for many pairs of samples at once.

Each is arcsinh((x - origin) / scale), clipped and standardised. That family (Johnson's) holds the
identity, the logarithm and their mirror images, and tames heavy tails on both sides.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..data.prepare import clipping_limits, within_leverage
from ..engine.formula import Builder

VALUE, SCORE, AXIS = range(3)  # the identity; a nearly normal form; and one of those two

_SCORES = np.linspace(-2.5, 2.5, 21)
_SHARES = np.concatenate([[0, 0.01, 0.99, 1], ndtr(_SCORES), (np.arange(64) + 0.5) / 64])
_NORMAL_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_CENTRAL = _NORMAL_WEIGHTS[9:12] / _NORMAL_WEIGHTS[9:12].sum()
_GAPS = 2.0 ** np.arange(2, -10, -0.5)  # from the rows to a logarithm's pole, in half ranges
_WIDTHS = 2.0 ** np.arange(1, -3, -1)  # of the straight part between two heavy tails
# For each form, the gain in correlation with normal scores that is worth a bend. A bend steepens
# one end, where a local fit then has noisy slopes, so an axis takes one only for a strong skew.
_WORTH_BENDING = np.array([np.inf, 0.01, 0.12])


class Forms(NamedTuple):
    """Each array has the shape (pairs, 3 forms, columns)."""

    origin: np.ndarray
    scale: np.ndarray
    is_bent: np.ndarray  # false where the arcsinh is left out
    low: np.ndarray  # the limits, centre and spread, after the arcsinh
    high: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    column_scale: (
        np.ndarray
    )  # how much of the column makes one deviation of the form, at its centre

    def write(self, b: Builder, form: int, column: int, stretch: np.ndarray | float = 1.0) -> int:
        """Times `stretch`. With several pairs, a point's last column must hold its pair."""
        own, last = Forms(*(array[:, form, column] for array in self)), self.origin.shape[2]
        value = b.rescaled(b.column(column), own.origin, own.scale, last)
        if own.is_bent.all():
            value = b.arcsinh(value)
        elif own.is_bent.any():
            straight = b.product(value, b.number(~own.is_bent, last))
            value = b.product(b.arcsinh(value), b.number(own.is_bent, last), 1, straight, 1)
        width = own.high - own.low
        share = b.ramp(b.rescaled(value, own.low, width, last), (0, 1), (0, 1), at_gap=0.5)
        return b.rescaled(
            share, (own.centre - own.low) / width, own.spread / (width * stretch), last
        )


def quantiles_of(in_order: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From `PooledPairs.in_order`, with the shape (pairs, columns, shares).

    Each lies between two rows.
    """
    at = np.rint(shares * (rows[:, None] - 2)).astype(np.intp)[None]
    low, high = (np.take_along_axis(in_order, at + step, axis=2) for step in (0, 1))
    return (low + 0.4 * (high - low)).swapaxes(0, 1)


def _bent(
    values: np.ndarray, origin: np.ndarray, scale: np.ndarray, is_bent: np.ndarray
) -> np.ndarray:
    ratios = (values[..., None, :] - origin[..., None]) / scale[..., None]
    return np.where(is_bent[..., None], np.arcsinh(ratios), ratios)


def _correlations(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    a, b = (own - np.vecdot(own, _NORMAL_WEIGHTS)[..., None] for own in (values, other))
    products = [np.vecdot(p * _NORMAL_WEIGHTS, q) for p, q in ((a, b), (a, a), (b, b))]
    return products[0] / np.sqrt(products[1] * products[2])


def _members(marks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each form's origin, scale and `is_bent`: the identity, or else the most normal member."""
    low, lower, middle, upper, high = np.moveaxis(marks[..., [0, 7, 10, 13, 20], None], -2, 0)
    is_right = high - middle > middle - low
    end = np.where(is_right, low, high)
    # An origin is saved, and a single quantile may be the value of a row that has a copy.
    centre = np.vecdot(marks[..., 9:12], _CENTRAL)[..., None]
    gaps, middles = (end - middle) * _GAPS, centre.repeat(1 + len(_WIDTHS), -1)
    origins = np.concatenate([middles, end + gaps], axis=-1)
    scales = np.concatenate([(upper - lower) * np.append(1, _WIDTHS), np.abs(gaps) / 4], axis=-1)
    tried = _bent(marks, origins, scales, np.arange(origins.shape[-1]) > 0)
    normality = _correlations(tried, _SCORES)
    gain = normality.max(-1, keepdims=True) - normality[..., :1]
    best = np.where(gain > _WORTH_BENDING, normality.argmax(-1)[..., None], 0)
    return np.take_along_axis(origins, best, -1), np.take_along_axis(scales, best, -1), best > 0


def forms_of(in_order: np.ndarray, rows: np.ndarray) -> Forms:
    quantiles = quantiles_of(in_order, rows, _SHARES)
    origin, scale, is_bent = _members(quantiles[..., 4 : 4 + len(_SCORES)])
    values = _bent(np.delete(quantiles, np.s_[4 : 4 + len(_SCORES)], -1), origin, scale, is_bent)
    least, first, last, greatest = np.moveaxis(values[..., :4], -1, 0)
    centre, spread = values[..., 4:].mean(-1), values[..., 4:].std(-1)
    limits = clipping_limits(least, first, last, greatest, last - first)
    low, high = within_leverage(*limits, centre, spread)
    column_scale = spread * scale * np.cosh(centre * is_bent)
    return Forms(
        *(
            own.swapaxes(1, 2)
            for own in (origin, scale, is_bent, low, high, centre, spread, column_scale)
        )
    )
