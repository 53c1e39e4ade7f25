"""Scores local fits by leave-one-out logistic loss, on rows that have been summed into cells."""

import math
from functools import cache

import numpy as np

from ..engine.basis import basis
from ..engine.local import KERNELS, TAPER
from ..engine.solving import solve_windows
from ..engine.sums import Moments, WeightedTree, Windows
from ..engine.trees import build_tree, padded
from ..engine.widening import Widening, make_windows
from ..kernels.binning import ROWS, TILTED, TILTED_SQUARE, TOTALS, WEIGHT_SQUARE

WIDEST_UNIT = 2.5  # spreads: monomials on a larger scale than the data's would lose digits
_FLOOR = 0.02  # a lower ratio would let one row decide the score
_TINY = 1e-300


class HeldOutLoss:
    """The loss of multiplying the start by a local fit, beyond the loss of the start alone.

    A cell's rows are treated as sharing one chance of the other class, chosen so that the slope
    and curvature of their loss are exact.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        sums = np.stack([x[:TOTALS], y[:TOTALS]], axis=1)[:, :, None]
        tilted = sums[TILTED] + _TINY
        self.chance = sums[TILTED_SQUARE] / tilted + _TINY
        self.rows = sums[TILTED] / self.chance
        self.left_out = sums[WEIGHT_SQUARE] / tilted
        # The weight that a denominator row has, or would have, in each cell.
        self.row_weight = padded(((y[TILTED] + x[ROWS] - x[TILTED]) / (x[ROWS] + y[ROWS]))[None])

    def of_blends(self, ladder: np.ndarray, mixes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss and degrees of freedom of each mixture of a solved ladder's degrees."""
        ladder = ladder[:, : self.rows.shape[-1]].reshape(2, len(ladder) // 2, -1)
        value, leverage = mixes @ ladder
        ratios = np.minimum(leverage * self.left_out, 1e6)
        freedom = ratios[0] @ (self.rows[0, 0] * self.chance[0, 0])
        np.divide(1, np.maximum(value - ratios[0], _FLOOR), out=ratios[0])
        freedom = freedom + ratios[1] @ (self.rows[1, 0] * self.chance[1, 0])
        np.maximum(value / np.maximum(1 - ratios[1], 0.1), _FLOOR, out=ratios[1])
        return (self.rows * np.log1p(self.chance * (ratios - 1))).sum((0, 2)), freedom


class Cells:
    """The occupied cells of a lattice, each at the mean of its rows, in spreads."""

    def __init__(self, x: np.ndarray, y: np.ndarray, kernel: str, workers: int) -> None:
        axes = (len(x) - TOTALS) // 2
        means, squares = slice(TOTALS, TOTALS + axes), slice(TOTALS + axes, None)
        occupied = (x[ROWS] + y[ROWS] > 0).nonzero()[0]
        pooled = (x + y)[:, occupied]
        places = pooled[means] / pooled[ROWS]
        self.blur = float((pooled[squares] - pooled[ROWS] * places**2).sum() / pooled[ROWS].sum())
        self.tree, order = build_tree(places, np.ones(axes), 16, 1)
        x, y = x[:, occupied[order]], y[:, occupied[order]]
        self.count, self.kernel, self.workers = len(occupied), kernel, workers
        self.rows = [WeightedTree(self.tree, sums[TILTED], summarise=False) for sums in (x, y)]
        self.loss = HeldOutLoss(x, y)
        y = y[:, y[ROWS] > 0]
        mean = y[means] / y[ROWS]
        variance = np.maximum(y[squares] / y[ROWS] - mean**2, 0)
        self.denominator = padded(np.vstack([mean, variance, y[ROWS]]))

    def score(
        self, bandwidth: np.ndarray, mass: float, degrees: tuple[float, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The held-out loss and degrees of freedom of each of `degrees`."""
        unit, widening = np.minimum(bandwidth, WIDEST_UNIT), Widening(self.denominator, mass)
        windows = make_windows(self.tree, bandwidth, unit, widening, self.workers)
        return score_windows(
            self.rows, self.loss, windows, degrees, self.kernel, TAPER, self.workers
        )


@cache
def _mixes(degrees: tuple[float, ...]) -> np.ndarray:
    """A degree of 1.5 is the mean of the fits of degrees 1 and 2."""
    whole = np.arange(math.ceil(degrees[-1]) + 1)
    return np.maximum(1 - np.abs(np.array(degrees, dtype=float)[:, None] - whole), 0)


def score_windows(
    rows: list[WeightedTree],
    loss: HeldOutLoss,
    windows: Windows,
    degrees: tuple[float, ...],
    kernel: str,
    taper: float,
    workers: int,
) -> tuple[np.ndarray, np.ndarray]:
    degree = math.ceil(degrees[-1])
    solved = solve_windows(
        windows,
        basis(len(windows.unit), degree),
        rows[0].moments(windows, Moments(degree, *KERNELS[kernel]), workers),
        rows[1].moments(windows, Moments(2 * degree, *KERNELS[kernel]), workers),
        loss.row_weight,
        taper=taper,
        workers=workers,
        by_degree=True,
    )
    return loss.of_blends(solved.ladder, _mixes(degrees))
