"""Intervals for a share, and for the difference or ratio of two estimates."""

import math

from .intervals import Interval


def share_interval(share: float, error: float, row_share: float, quantile: float) -> Interval:
    """Wilson's: the shares that lie within `quantile` of their own standard errors.

    As in Korn and Graubard's interval, the standard error gives the effective number of rows. Where
    events are few it says little of the rows that had none, so their `row_share` is a floor.
    """
    if math.isnan(error):
        return Interval(0.0, 1.0)
    spread, ends = share * (1 - share), list[float]()
    for slope in row_share, error**2 / spread if spread else row_share:
        # At a share p the variance is taken as error^2 + slope (p (1 - p) - spread).
        k = quantile**2 * slope
        middle = k * (0.5 - share) / (1 + k)
        half = math.sqrt(middle**2 + (quantile * error) ** 2 / (1 + k))
        ends += share + (middle - half), share + (middle + half)
    return Interval(max(min(ends), 0.0), min(max(ends), 1.0))


def difference_interval(
    values: tuple[float, float], ends: tuple[Interval, Interval], correlation: float
) -> Interval:
    """Newcombe's: at each end, the two estimates' own intervals tell their variances."""
    below, above = (
        math.sqrt(max(a * a + b * b - 2 * correlation * a * b, 0))
        for a, b in _reaches(values, ends)
    )
    return Interval(values[0] - values[1] - below, values[0] - values[1] + above)


def ratio_interval(
    values: tuple[float, float], ends: tuple[Interval, Interval], correlation: float
) -> Interval:
    """Fieller's, with variances as in `difference_interval` (Donner and Zou).

    A side on which the second estimate may be zero has no end.
    """
    (top, bottom), found = values, []
    if ends[1].low < 0 < ends[1].high:
        return Interval(-math.inf, math.inf)
    for sign, (a, b) in zip((-1, 1), _reaches(values, ends), strict=True):
        # The ends solve (top - R bottom)^2 = a^2 + R^2 b^2 - 2 R correlation a b.
        square, line, level = bottom**2 - b * b, top * bottom - correlation * a * b, top**2 - a * a
        root = math.sqrt(max(line**2 - square * level, 0))
        if square > 0:
            found.append((line + sign * root) / square)
        else:
            found.append(math.inf if sign > 0 else level / (line + root) if line + root else 0.0)
    return Interval(*found)


def _reaches(
    values: tuple[float, float], ends: tuple[Interval, Interval]
) -> list[tuple[float, float]]:
    """How far each estimate may be off, where their contrast is lowest and where it is highest."""
    (first, second), ((low, high), (other_low, other_high)) = values, ends
    return [(first - low, other_high - second), (high - first, second - other_low)]
