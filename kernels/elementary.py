"""Computes logarithms and exponentials of vectors, for which LLVM would call libm lane by lane."""

import math
from typing import Any

from .compiling import routine
from .lanes import binary_exponent, if_above, larger, power_of_two, root, rounded, smaller, splat

_LOG_2 = math.log(2)


@routine
def logarithm(value: Any) -> Any:
    """Returns the log of positive numbers, as k log 2 + 2 atanh(t) with |t| at most 0.18."""
    k = binary_exponent(value * 2**0.5)
    mantissa = value * power_of_two(0.0 - k)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    series = splat(0.0)
    for order in range(19, 0, -2):
        series = series * (t * t) + 2.0 / order
    return k * _LOG_2 + t * series


@routine
def exponential(value: Any) -> Any:
    """Returns exp of numbers from -700 to 700, as 2^k exp(t) with |t| at most 0.35."""
    k = rounded(value * (1 / _LOG_2))
    t, series = value - k * _LOG_2, splat(1.0)
    for order in range(12, 0, -1):
        series = series * (t * (1.0 / order)) + 1.0
    return series * power_of_two(k)


@routine
def arcsinh(value: Any) -> Any:
    """Returns the inverse hyperbolic sine, which keeps NaN, and levels off past 1e150."""
    size = smaller(splat(1e150), larger(value, 0.0 - value))
    of_size = logarithm(size + root(size * size + 1.0))
    return if_above(value, 0.0, of_size, if_above(0.0, value, 0.0 - of_size, value))
