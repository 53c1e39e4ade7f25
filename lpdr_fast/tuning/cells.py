"""Local fits on rows that have been summed into cells."""

import copy
import math

import numpy as np

from ..engine.basis import count_terms
from ..engine.local import TAPER
from ..engine.sums import Moments, WeightedTree, Windows
from ..engine.trees import build_tree, padded
from ..engine.widening import Widening, make_windows, window_radii
from ..kernels.binning import ROWS, STARTED, TILTED, TOTALS
from .ladders import Stack, solve_ladders, stack_of
from .loss import HeldOutLoss, degree_mixes

WIDEST_UNIT = 2.5  # spreads: monomials on a larger scale than the data's would lose digits
_LEAF_SIZE = 24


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
        radii = self._radii(np.full(len(self.tree.columns), floor), mass)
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
        value, leverage = degree_mixes((degree,))[0] @ ladder.reshape(2, -1, self.count)
        return value, leverage

    def _radii(self, bandwidth: np.ndarray, mass: float) -> np.ndarray:
        widening = Widening(self.denominator, mass)
        radii = window_radii(self.tree.columns, self.count, bandwidth, widening, self.workers)
        return radii[0, : self.count]

    def _stacked(self, copies: int) -> Stack:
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
        stack, unit = self._stacked(len(scales)), np.minimum(bandwidth, WIDEST_UNIT)
        radii = np.maximum(scales[:, None], self._radii(bandwidth, mass)).ravel()[stack.order]
        windows = Windows(stack.tree, padded(radii[None], 1), bandwidth, unit, is_rough=True)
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
