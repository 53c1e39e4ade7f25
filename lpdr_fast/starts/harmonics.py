"""The basis of a periodic column: cosines and sines, which join up smoothly round the circle."""

import math

import numpy as np

from ..data.prepare import Circular
from ..engine.formulas.formula import Builder

# With so many terms, Taylor's series is exact to rounding over a quarter turn each way.
_TAYLOR_TERMS = 10
# The waves of an ordinary curve stretch an arc by about this much, over its spread in radians.
_WAVE_STRETCH = 1.33
# Below this spread, in radians, a stray row would have too much leverage on a standardised cosine.
_LEAST_SPREAD = 0.25


def _spread_in_radians(column: Circular) -> float:
    return 2 * np.pi * column.spread / column.period


def cosine_and_sine(b: Builder, column: Circular) -> tuple[int, int]:
    """Writes the standardised cosine and sine of the angle from the rows' centre.

    Where the rows fill only a short arc, these are nearly a parabola and a line.
    """
    spread = max(_spread_in_radians(column), _LEAST_SPREAD)
    cosine, sine = _stretched(b, column, spread / _spread_in_radians(column))
    mean = math.exp(-(spread**2) / 2)
    # These are the moments of a normal distribution that is wrapped round the circle.
    deviations = (1 - mean**2) / 2**0.5, ((1 - mean**4) / 2) ** 0.5
    cosine = b.sum([cosine, _is_present(b, column)], np.array([1, -mean]) / deviations[0])
    return cosine, b.sum([sine], [1 / deviations[1]])


def harmonics(b: Builder, column: Circular, count: int) -> list[int]:
    """Writes the cosine and sine of the angle, then of twice the angle, and so on.

    All are 0 at a missing value.
    """
    # Rows that fill only a short arc are spread round the circle, or the waves would miss them.
    stretch = max(_WAVE_STRETCH / _spread_in_radians(column) - 1, 1.0)
    written = b.once(_stretched, column, stretch)
    while len(written) < count:
        cosine, sine = written[:2]
        last_cosine, last_sine = written[-2:]
        written.append(b.product(last_cosine, cosine, 1, b.product(last_sine, sine), -1))
        written.append(b.product(last_sine, cosine, 1, b.product(last_cosine, sine), 1))
    return written[:count]


def harmonic_profiles(count: int) -> np.ndarray:
    """Returns relative prior variances for the first `count` harmonics, of shape (3, count).

    The rows suit a cubic spline, a smooth curve, and one with corners. A cosine and its sine have
    the same variance, so that no direction is favoured.
    """
    j = np.arange(count) // 2 + 1.0
    return np.array([j**-4, np.exp(-((j - 1) ** 2) / 5) + 1e-5, j**-2])


def _is_present(b: Builder, column: Circular) -> int:
    return b.within(b.column(column.column), -np.inf, np.inf)


def _stretched(b: Builder, column: Circular, stretch: float) -> list[int]:
    """Writes the cosine and sine after Moebius's map, which multiplies tan(angle / 2)."""
    cosine, sine = b.once(_of_half_the_angle, column)
    per_length = b.per_root(b.product(sine, b.one, math.sqrt(stretch**2 - 1)), 1)
    cosine, sine = b.product(cosine, per_length), b.product(sine, per_length, stretch)
    return [b.product(cosine, cosine, 1, b.product(sine, sine), -1), b.product(cosine, sine, 2)]


def _of_half_the_angle(b: Builder, column: Circular) -> tuple[int, int]:
    """Writes the cosine and sine of half the angle from the rows' centre, by Taylor's series."""
    value = b.wrapped(b.column(column.column), column.centre, column.period)
    span = column.centre - column.period, column.centre + column.period
    half = b.ramp(value, span, (-np.pi, np.pi))
    square = b.product(half, half)
    cosine = sine = b.one
    for k in range(2 * _TAYLOR_TERMS, 0, -2):
        cosine = b.product(cosine, square, -1 / (k * (k - 1)), b.one, 1)
        sine = b.product(sine, square, -1 / (k * (k + 1)), b.one, 1)
    return b.product(cosine, _is_present(b, column)), b.product(sine, half)
