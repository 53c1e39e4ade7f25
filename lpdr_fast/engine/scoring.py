"""The score of a local fit on cells: leave-one-out logistic loss, in closed form."""

import math
from functools import cache

import numpy as np

from ..kernels.solve import LEVERAGE, VALUE
from .basis import count_terms
from .cells import SIZE_TILTED, SIZE_TILTED_TWICE, SQUARE, TILTED, WEIGHT, Cells
from .groups import Groups
from .local import KERNELS, TAPER
from .solving import solve_windows
from .sums import Moments, Windows
from .trees import copies_of, padded

_TINY = 1e-300


class CellLoss:
    """The loss of multiplying the start by something, beyond the loss of the start alone.

    A cell's rows are treated as sharing one chance of the other sample, chosen so that the slope
    and curvature of their loss are exact.
    """

    def __init__(self, cells: Cells, copies: float) -> None:
        self.tilted, self.sizes = cells.sums[:, TILTED], cells.sums[:, SIZE_TILTED] + _TINY
        self.chance = cells.sums[:, SIZE_TILTED_TWICE] / self.sizes + _TINY
        self.rows = self.tilted / self.chance
        # A lower ratio would let one numerator row decide the score.
        self.floor = min(0.05, cells.sums[0, WEIGHT].sum() ** -0.5)
        self.left_out = copies * cells.sums[:, SQUARE] / self.sizes
        # Rows of negative weight cancel others' loss, but not what leaving them out costs.
        cancelled = self.sizes - self.tilted
        self.cancelled = cancelled if cancelled.max() > 1e-9 else None

    def of_factors(self, at_x: np.ndarray, at_y: np.ndarray) -> np.ndarray:
        loss = np.log1p(self.chance[0] * (1 / at_x - 1)) @ self.rows[0]
        return loss + np.log1p(self.chance[1] * (at_y - 1)) @ self.rows[1]

    def held_out(self, value: np.ndarray, leverage: np.ndarray) -> tuple[np.ndarray, ...]:
        """A fit without a numerator row, and without another; its freedom; a further cost."""
        x_pull, y_pull = (np.minimum(leverage * left_out, 1e6) for left_out in self.left_out)
        at_x, at_y = (
            np.maximum(value - x_pull, self.floor),
            np.maximum(value / np.maximum(1 - y_pull, 0.1), 1e-9),
        )
        cost = (
            np.zeros(())
            if self.cancelled is None
            else x_pull @ self.cancelled[0] + y_pull @ self.cancelled[1]
        )
        return at_x, at_y, x_pull @ self.sizes[0] + y_pull @ self.sizes[1], cost

    def misfits(self, value: np.ndarray | float, freedom: float, margin: float) -> bool:
        """Whether the cells stray from a fit by more than noise explains."""
        value, (x, y) = np.maximum(value, self.floor), self.tilted
        variance = self.sizes[0] * self.left_out[0] + value**2 * self.sizes[1] * self.left_out[1]
        return strays(x - value * y, variance, freedom, margin)


def strays(residuals: np.ndarray, variances: np.ndarray, freedom: float, margin: float) -> bool:
    """Whether cells' residuals exceed their noise by `margin` deviations, in all or in one."""
    squares, count = residuals**2 / (variances + _TINY), np.count_nonzero(variances > _TINY**0.5)
    is_sharp = squares.max() > 2 * math.log(count + 1) + margin**2 / 2
    return bool(is_sharp or squares.sum() - count + freedom > margin * math.sqrt(2 * count))


class HeldOutLoss(CellLoss):
    """Of local fits on `cells`."""

    def __init__(self, cells: Cells, copies: float, kernel: str, workers: int) -> None:
        super().__init__(cells, copies)
        self.cells, self.kernel, self.workers = cells, kernel, workers
        self.last_work = 0.0  # multiply-adds for each window, in the latest call
        self._batches: dict[int, tuple] = {}

    def _batch(self, size: int) -> tuple:
        """The cells as query points, in a group for each of `size` windows."""
        if size not in self._batches:
            tree, order = self.cells.tree
            groups = Groups(np.arange(size + 1) * len(order))
            positions = groups.offsets[:-1, None] + order.argsort()
            row_weight = padded(np.tile(self.cells.chance[order], size)[None])
            self._batches[size] = copies_of(tree, size), groups, order, positions, row_weight
        return self._batches[size]

    def of_windows(
        self, bandwidth: np.ndarray, unit: np.ndarray, radii: np.ndarray, degrees: tuple[float, ...]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Loss and freedom, of shape (windows, degrees), and each cell's value and leverage.

        `radii`, in bandwidths, has a row for each window and a column for each cell.
        """
        tree, groups, order, positions, row_weight = self._batch(len(radii))
        in_order = padded(radii[:, order].reshape(1, -1), 1)
        windows = Windows(tree.columns, groups, tree, in_order, bandwidth, unit, is_rough=True)
        top, x, y = (
            math.ceil(degrees[-1]),
            self.cells.rows(True, TILTED),
            self.cells.rows(False, TILTED),
        )
        before = y.pairs_scanned
        above = x.moments(windows, Moments(top, *KERNELS[self.kernel]), self.workers)
        below = y.moments(windows, Moments(2 * top, *KERNELS[self.kernel]), self.workers)
        [solved] = solve_windows(
            [(windows, above, below)],
            list(range(top + 1)),
            row_weight,
            taper=TAPER,
            workers=self.workers,
        )
        self.last_work = (
            (y.pairs_scanned - before) / len(radii) * (count_terms(len(unit), 2 * top) + 10)
        )
        fits = np.array([[own.details[row] for own in solved] for row in (VALUE, LEVERAGE)])
        mixed = _degree_mixes(degrees) @ fits.take(positions, axis=2).transpose(2, 0, 1, 3)
        at_x, at_y, freedom, cost = self.held_out(mixed[:, 0], mixed[:, 1])
        return self.of_factors(at_x, at_y) + cost, freedom, mixed


@cache
def _degree_mixes(degrees: tuple[float, ...]) -> np.ndarray:
    """A degree of 1.5 is the mean of the fits of degrees 1 and 2."""
    whole = np.arange(math.ceil(degrees[-1]) + 1)
    return np.maximum(1 - np.abs(np.array(degrees, dtype=float)[:, None] - whole), 0)
