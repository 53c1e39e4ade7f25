"""Leave-one-out logistic loss, in closed form."""

import math
from functools import cache

import numpy as np

from ..kernels.binning import ROWS, TILTED, TILTED_SQUARE, TOTALS, WEIGHT_SQUARE

_TINY = 1e-300


class HeldOutLoss:
    """The loss of multiplying the start by a local fit, beyond the loss of the start alone.

    A cell's rows are treated as sharing one chance of the other class, chosen so that the slope
    and curvature of their loss are exact.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        sums = np.stack([x[:TOTALS], y[:TOTALS]], axis=1)
        self.tilted = tilted = sums[TILTED] + _TINY
        self.chance = sums[TILTED_SQUARE] / tilted + _TINY
        self.rows = sums[TILTED] / self.chance
        # A lower ratio would let one numerator row decide the score.
        self.floor = min(0.05, x[ROWS].sum() ** -0.5)
        self.left_out = sums[WEIGHT_SQUARE] / tilted
        # The weight that a denominator row has, or would have, in each cell.
        self.row_weight = (y[TILTED] + x[ROWS] - x[TILTED]) / (x[ROWS] + y[ROWS])

    def of_degrees(
        self, ladders: np.ndarray, degrees: tuple[float, ...]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Loss and degrees of freedom, of shape (windows, degrees), and the fit at each cell."""
        mixes = degree_mixes(degrees)
        mixed = mixes @ ladders.reshape(len(ladders), 2, mixes.shape[1], -1)
        value, leverage = mixed[:, 0], mixed[:, 1]
        x_pull, y_pull = (np.minimum(leverage * left_out, 1e6) for left_out in self.left_out)
        x_ratio = 1 / np.maximum(value - x_pull, self.floor)
        y_ratio = np.maximum(value / np.maximum(1 - y_pull, 0.1), 1e-9)
        loss = np.log1p(self.chance[0] * (x_ratio - 1)) @ self.rows[0]
        loss += np.log1p(self.chance[1] * (y_ratio - 1)) @ self.rows[1]
        return loss, x_pull @ self.tilted[0] + y_pull @ self.tilted[1], value

    def misfit(self, value: np.ndarray, freedom: float) -> float:
        """By how many standard deviations the cells stray from a fit more than noise explains."""
        value = np.maximum(value, self.floor)
        x, y = self.tilted
        variance = x * self.left_out[0] + value**2 * y * self.left_out[1] + _TINY
        squares = (x - value * y) ** 2 / variance
        return float((squares.sum() - len(x) + freedom) / math.sqrt(2 * len(x)))


@cache
def degree_mixes(degrees: tuple[float, ...]) -> np.ndarray:
    """A degree of 1.5 is the mean of the fits of degrees 1 and 2."""
    whole = np.arange(math.ceil(degrees[-1]) + 1)
    return np.maximum(1 - np.abs(np.array(degrees, dtype=float)[:, None] - whole), 0)
