"""Gives the value that a local fit would have at a row, had it been fitted without that row.

The fit solves S theta = V. At a row's own place the kernel is 1, and every monomial but the
constant is 0. So a row of weight w adds only w to V[0] if it is the numerator's, and only w to
S[0, 0] if it is the denominator's. With the row's leverage h = w (S^-1)[0, 0], leaving it out gives

    theta[0] - h          for a numerator row
    theta[0] / (1 - h)    for a denominator row, by the Sherman-Morrison formula

Here w includes the row's class weight, and the other rows keep their weights. The results are
factors on the start. Callers take their logarithms, so they are kept positive.
"""

from typing import Any

import numpy as np

DENOMINATOR_FLOOR = 1e-9  # A denominator row gains little from a low value, so any floor will do.
_HIGHEST_FLOOR = 0.05
# As h nears 1 the window has no other rows to go by, so the rise is limited to tenfold.
_LEAST_REMAINDER = 0.1


def numerator_floor(rows: Any) -> Any:
    """Returns the least factor at a numerator row, for a numerator of so many effective rows.

    Without it, one row in a noisy window could decide a sum of logarithms. It falls as the rows
    grow, because they can then resolve smaller ratios.
    """
    return np.minimum(_HIGHEST_FLOOR, rows**-0.5)


def without_numerator_row(value: np.ndarray, leverage: np.ndarray, floor: Any) -> np.ndarray:
    return np.maximum(value - leverage, floor)


def without_denominator_row(value: np.ndarray, leverage: np.ndarray) -> np.ndarray:
    return np.maximum(value / np.maximum(1 - leverage, _LEAST_REMAINDER), DENOMINATOR_FLOOR)
