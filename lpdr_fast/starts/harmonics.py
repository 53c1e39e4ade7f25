"""The waves of a periodic column: cosines and sines, which join up smoothly."""

import math

import numpy as np

from ..data.prepare import Circular
from ..engine.formula import Builder

_TERMS = 10  # of Taylor's series, which is then exact to rounding over a quarter turn each way
_STRETCHED = 1.33  # over the rows' spread in radians: about how much waves stretch their arc
_LEAST_SPREAD = 0.25  # in radians; under it, a stray row would have too much leverage on a cosine


def _spread(column: Circular) -> float:
    return 2 * np.pi * column.spread / column.period


def standardised(b: Builder, column: Circular) -> tuple[int, int]:
    """The cosine and the sine about the rows' centre. On a short arc, a parabola and a line."""
    spread = max(_spread(column), _LEAST_SPREAD)
    cosine, sine = _turned(b, column, spread / _spread(column))
    mean = math.exp(-(spread**2) / 2)
    # These are the moments of a normal distribution that is wrapped round the circle.
    deviations = (1 - mean**2) / 2**0.5, ((1 - mean**4) / 2) ** 0.5
    cosine = b.sum([cosine, _known(b, column)], np.array([1, -mean]) / deviations[0])
    return cosine, b.sum([sine], [1 / deviations[1]])


def harmonics(b: Builder, column: Circular, count: int) -> list[int]:
    """The cosine and sine of the angle, then of twice the angle, and so on. A gap gives 0."""
    # Rows that fill only a short arc are spread round the circle, or the waves would miss them.
    found = b.once(_turned, column, max(_STRETCHED / _spread(column) - 1, 1.0))
    while len(found) < count:
        (cosine, sine), (last_cosine, last_sine) = found[:2], found[-2:]
        found.append(b.product(last_cosine, cosine, 1, b.product(last_sine, sine), -1))
        found.append(b.product(last_sine, cosine, 1, b.product(last_cosine, sine), 1))
    return found[:count]


def harmonic_profiles(count: int) -> np.ndarray:
    """Prior variances for a cubic spline, a smooth curve and one with corners.

    A cosine and its sine are alike, so that no direction is favoured.
    """
    j = np.arange(count) // 2 + 1.0
    return np.array([j**-4, np.exp(-((j - 1) ** 2) / 5) + 1e-5, j**-2])


def _known(b: Builder, column: Circular) -> int:
    return b.within(b.column(column.column), -np.inf, np.inf)


def _turned(b: Builder, column: Circular, stretch: float) -> list[int]:
    """The cosine and sine after Moebius's map, which stretches the tangent of half the angle."""
    cosine, sine = b.once(_of_half_the_angle, column)
    per_length = b.per_root(b.product(sine, b.one, math.sqrt(stretch**2 - 1)), 1)
    cosine, sine = b.product(cosine, per_length), b.product(sine, per_length, stretch)
    return [b.product(cosine, cosine, 1, b.product(sine, sine), -1), b.product(cosine, sine, 2)]


def _of_half_the_angle(b: Builder, column: Circular) -> tuple[int, int]:
    """From the rows' centre."""
    given = b.wrapped(b.column(column.column), column.centre, column.period)
    span = column.centre - column.period, column.centre + column.period
    half = b.ramp(given, span, (-np.pi, np.pi))
    square, cosine, sine = b.product(half, half), b.one, b.one
    for k in range(2 * _TERMS, 0, -2):
        cosine = b.product(cosine, square, -1 / (k * (k - 1)), b.one, 1)
        sine = b.product(sine, square, -1 / (k * (k + 1)), b.one, 1)
    return b.product(cosine, _known(b, column)), b.product(sine, half)
