"""Scores local fits by leave-one-out logistic loss, on rows that have been summed into cells."""

import copy
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..engine.basis import basis, count_terms
from ..engine.local import KERNELS, TAPER
from ..engine.solving import solve_windows
from ..engine.sums import Moments, WeightedTree, Windows
from ..engine.trees import build_tree, padded
from ..engine.widening import Widening, make_windows, window_radii
from ..kernels.binning import ROWS, STARTED, TILTED, TILTED_SQUARE, TOTALS, WEIGHT_SQUARE
from ..kernels.tree import Tree

WIDEST_UNIT = 2.5  # spreads: monomials on a larger scale than the data's would lose digits
_TINY = 1e-300
_LEAF_SIZE = 24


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
        mixes = _mixes(degrees)
        value, leverage = (mixes @ ladders.reshape(len(ladders), 2, mixes.shape[1], -1)).swapaxes(
            0, 1
        )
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
        squares = (x - value * y) ** 2 / (
            x * self.left_out[0] + value**2 * y * self.left_out[1] + _TINY
        )
        return float((squares.sum() - len(x) + freedom) / math.sqrt(2 * len(x)))


class Cells:
    """The occupied cells of a lattice, each at the mean of its rows, in spreads."""

    def __init__(self, x: np.ndarray, y: np.ndarray, kernel: str, workers: int) -> None:
        axes = (len(x) - TOTALS) // 2
        means, squares = slice(TOTALS, TOTALS + axes), slice(TOTALS + axes, None)
        occupied = (x[ROWS] + y[ROWS] > 0).nonzero()[0]
        pooled = (x + y)[:, occupied]
        places = pooled[means] / pooled[ROWS]
        self.blur = float((pooled[squares] - pooled[ROWS] * places**2).sum() / pooled[ROWS].sum())
        self.tree, order = build_tree(places, np.ones(axes), _LEAF_SIZE, 1)
        x, y = x[:, occupied[order]], y[:, occupied[order]]
        self.count, self.kernel, self.workers = len(occupied), kernel, workers
        self.rows = [WeightedTree(self.tree, sums[TILTED], summarise=False) for sums in (x, y)]
        self.loss, self.start_weights = HeldOutLoss(x, y), y[STARTED] / y[ROWS].sum()
        self.last_work = 0.0  # multiply-adds in the latest trial
        self._stacks = {1: stack_of(self.tree, np.arange(self.count), self.loss)}
        self.denominator_rows = y[ROWS]
        y = y[:, y[ROWS] > 0]
        mean = y[means] / y[ROWS]
        variance = np.maximum(y[squares] / y[ROWS] - mean**2, 0)
        self.denominator = padded(np.vstack([mean, variance, y[ROWS]]))

    def emphasised(self, factors: np.ndarray) -> "Cells":
        """Cells whose rows count `factors` times in widening, so windows there stay small."""
        twin, has_rows = copy.copy(self), self.denominator_rows > 0
        twin.denominator = self.denominator.copy()
        twin.denominator[-1, : has_rows.sum()] *= factors[has_rows]
        return twin

    def least_radius(self, mass: float, floor: float) -> float:
        """Of the round windows that hold `mass`, leaving aside a tenth of the denominator."""
        bandwidth, widening = (
            np.full(len(self.tree.columns), floor),
            Widening(self.denominator, mass),
        )
        radii = window_radii(self.tree.columns, self.count, bandwidth, widening, self.workers)[
            0, : self.count
        ]
        order = radii.argsort()
        rows = self.denominator_rows[order].cumsum()
        return floor * float(radii[order[rows.searchsorted(0.1 * rows[-1])]])

    def typical_mass(self, bandwidth: np.ndarray) -> float:
        """The denominator's kernel mass in a window not widened, averaged over its rows."""
        rows, unit = self.denominator_rows, np.minimum(bandwidth, WIDEST_UNIT)
        windows = make_windows(self.tree, bandwidth, unit, None, self.workers)
        masses = WeightedTree(self.tree, rows, summarise=False).moments(
            windows, Moments(0, 1), self.workers
        )
        return float(masses[0, : self.count] @ rows / rows.sum())

    def fitted(
        self, bandwidth: np.ndarray, mass: float, degree: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The fit at each cell, and its leverage."""
        [ladder] = self._ladders(bandwidth, np.ones(1), mass, math.ceil(degree))
        value, leverage = _mixes((degree,))[0] @ ladder.reshape(2, -1, self.count)
        return value, leverage

    def _stacked(self, copies: int) -> "Stack":
        if copies not in self._stacks:
            places = np.tile(self.tree.columns[:, : self.count], copies)
            # An extra axis, on which the copies lie far apart, keeps each in a subtree of its own.
            apart = np.repeat(np.arange(copies) * 1e100, self.count)
            tree, order = build_tree(
                np.vstack([places, apart]), np.ones(len(places) + 1), _LEAF_SIZE, 1
            )
            self._stacks[copies] = stack_of(
                tree._replace(columns=tree.columns[:-1]), order, self.loss
            )
        return self._stacks[copies]

    def _ladders(
        self, bandwidth: np.ndarray, scales: np.ndarray, mass: float, degree: int
    ) -> np.ndarray:
        stack, widening = self._stacked(len(scales)), Widening(self.denominator, mass)
        widened = window_radii(self.tree.columns, self.count, bandwidth, widening, self.workers)
        radii = np.maximum(scales[:, None], widened[:, : self.count]).ravel()[stack.order]
        windows = Windows(
            stack.tree,
            padded(radii[None], 1),
            bandwidth,
            np.minimum(bandwidth, WIDEST_UNIT),
            is_rough=True,
        )
        before = self.rows[1].pairs_scanned
        ladders = solve_ladders(self.rows, stack, windows, degree, self.kernel, TAPER, self.workers)
        pairs = (self.rows[1].pairs_scanned - before) / len(scales)
        self.last_work = pairs * (count_terms(len(bandwidth), 2 * degree) + 10)
        return ladders

    def score(
        self, bandwidth: np.ndarray, scales: np.ndarray, mass: float, degrees: tuple[float, ...]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `HeldOutLoss.of_degrees`, for multiples of a window.

        The `scales` are at least 1. Small lattices take many at once, to save on calls.
        """
        return self.loss.of_degrees(
            self._ladders(bandwidth, scales, mass, math.ceil(degrees[-1])), degrees
        )


class Stack(NamedTuple):
    """One or more copies of the cells, as query points."""

    tree: Tree
    order: np.ndarray
    positions: np.ndarray  # (copies, cells): where each stands in the tree
    row_weight: np.ndarray


def stack_of(tree: Tree, order: np.ndarray, loss: HeldOutLoss) -> Stack:
    order, cells = order.astype(np.intp), len(loss.row_weight)
    row_weight = padded(loss.row_weight[order % cells][None])
    return Stack(tree, order, order.argsort().reshape(-1, cells), row_weight)


@cache
def _mixes(degrees: tuple[float, ...]) -> np.ndarray:
    """A degree of 1.5 is the mean of the fits of degrees 1 and 2."""
    whole = np.arange(math.ceil(degrees[-1]) + 1)
    return np.maximum(1 - np.abs(np.array(degrees, dtype=float)[:, None] - whole), 0)


def solve_ladders(
    rows: list[WeightedTree],
    stack: Stack,
    windows: Windows,
    degree: int,
    kernel: str,
    taper: float,
    workers: int,
) -> np.ndarray:
    """Values, then leverages, at each degree: (copies, 2 x degrees, cells)."""
    solved = solve_windows(
        windows,
        basis(len(windows.unit), degree),
        rows[0].moments(windows, Moments(degree, *KERNELS[kernel]), workers),
        rows[1].moments(windows, Moments(2 * degree, *KERNELS[kernel]), workers),
        stack.row_weight,
        taper=taper,
        workers=workers,
        by_degree=True,
    )
    return solved.ladder.take(stack.positions, axis=1).swapaxes(0, 1)
