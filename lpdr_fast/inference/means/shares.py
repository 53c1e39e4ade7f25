"""Intervals for a share (Wilson), a difference (Newcombe) and a ratio (Fieller)."""

import math

from ..intervals import Interval


def share_interval(share: float, error: float, row_share: float, quantile: float) -> Interval:
    """Returns Wilson's interval: the shares that are within `quantile` of their own errors.

    As in Korn and Graubard's interval, the standard error gives the effective number of rows. Where
    events are few, it says little about the rows that had none. So the interval is also found for
    Kish's effective number, 1 / `row_share`, and the wider ends are kept.
    """
    if math.isnan(error):
        return Interval(0.0, 1.0)
    row_variance = share * (1 - share)
    ends = []
    for slope in row_share, error**2 / row_variance if row_variance else row_share:
        # At a share p, the variance is taken as error^2 + slope (p (1 - p) - row_variance).
        k = quantile**2 * slope
        middle = k * (0.5 - share) / (1 + k)
        half = math.sqrt(middle**2 + (quantile * error) ** 2 / (1 + k))
        ends += [share + (middle - half), share + (middle + half)]
    return Interval(max(min(ends), 0.0), min(max(ends), 1.0))


def difference_interval(
    values: tuple[float, float], ends: tuple[Interval, Interval], correlation: float
) -> Interval:
    """Returns Newcombe's interval for the first value minus the second.

    At each end, the variances are read from the two estimates' own intervals, `ends`.
    """
    below, above = (error_of_difference(a, b, correlation) for a, b in _margins(values, ends))
    difference = values[0] - values[1]
    return Interval(difference - below, difference + above)


def ratio_interval(
    values: tuple[float, float], ends: tuple[Interval, Interval], correlation: float
) -> Interval:
    """Returns Fieller's interval for the first value over the second.

    The variances are read as in `difference_interval` (Donner and Zou). The interval is unbounded
    where the second estimate may be zero.
    """
    if ends[1].low < 0 < ends[1].high:
        return Interval(-math.inf, math.inf)
    top, bottom = values
    limits = []
    for sign, (a, b) in zip((-1, 1), _margins(values, ends), strict=True):
        # An end R solves (top - R bottom)^2 = a^2 + R^2 b^2 - 2 R correlation a b, which is
        # quadratic R^2 - 2 linear R + constant = 0.
        quadratic = bottom**2 - b * b
        linear = top * bottom - correlation * a * b
        constant = top**2 - a * a
        root = math.sqrt(max(linear**2 - quadratic * constant, 0))
        if quadratic > 0:
            limits.append((linear + sign * root) / quadratic)
        elif sign > 0:
            limits.append(math.inf)
        else:
            limits.append(constant / (linear + root) if linear + root else 0.0)
    return Interval(*limits)


def error_of_difference(first: float, second: float, correlation: float) -> float:
    """Returns the error of a difference, from the errors of its two correlated terms."""
    return math.sqrt(max(first * first + second * second - 2 * correlation * first * second, 0))


def _margins(
    values: tuple[float, float], ends: tuple[Interval, Interval]
) -> list[tuple[float, float]]:
    """Returns both estimates' margins of error at their contrast's low end, then its high end."""
    first, second = values
    return [
        (first - ends[0].low, ends[1].high - second),
        (ends[0].high - first, second - ends[1].low),
    ]
