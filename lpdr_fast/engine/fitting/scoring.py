"""Scores local fits on cells by their leave-one-out logistic loss, which has a closed form.

If the start's odds of the numerator are multiplied by a factor f, then a row whose chance of the
other sample was t gains the loss

    log(1 + t (1 / f - 1))    in the numerator
    log(1 + t (f - 1))        in the denominator

A fit is scored by the sum of these, where f is the fit without the row itself (`leave_one_out`).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.solve import LEVERAGE, VALUE
from ..binning.cells import (
    CLASS_WEIGHTED,
    SIZE_CLASS_WEIGHTED,
    SIZE_CLASS_WEIGHTED_TWICE,
    SQUARE,
    WEIGHT,
    Cells,
)
from ..moments.basis import count_terms
from ..moments.circles import summed_around
from ..moments.direct import direct_moments, kernel_rows
from ..moments.groups import Groups
from ..moments.requests import MomentRequest, MomentSpec, WindowSet
from ..moments.sums import Windows
from ..moments.trees import padded
from ..moments.widening import Widening, window_radii
from .leave_one_out import numerator_floor, without_denominator_row, without_numerator_row
from .local import KERNELS, TAPER
from .solving import solve_windows

_TINY = 1e-300
_CHUNK_MOMENTS = 200_000  # So few moments are still in the processor's cache when they are solved.


class CellLoss(NamedTuple):
    """The loss from multiplying the start by some factor, beyond the loss of the start alone.

    A cell's rows are treated as sharing one chance of the other sample, chosen so that the slope
    and curvature of their loss are exact. The two samples lie along each array's first axis, and
    the cells along its last.
    """

    class_weighted: np.ndarray  # These are the sums of row weight times class weight.
    sizes: np.ndarray  # These are the same sums, without the signs of the row weights.
    chance: np.ndarray
    left_out: np.ndarray  # This much of those sums goes when one row is left out.
    floor: np.ndarray  # This is the `numerator_floor`. Only its first entry is used.

    @classmethod
    def of(cls, cells: Cells, design_effect: float) -> "CellLoss":
        sums, sizes = cells.sums, cells.sums[:, SIZE_CLASS_WEIGHTED] + _TINY
        floor = numerator_floor(sums[:, WEIGHT].sum(-1, keepdims=True))
        chance = sums[:, SIZE_CLASS_WEIGHTED_TWICE] / sizes + _TINY
        return cls(
            sums[:, CLASS_WEIGHTED], sizes, chance, design_effect * sums[:, SQUARE] / sizes, floor
        )

    def of_factors(self, at_x: np.ndarray, at_y: np.ndarray) -> np.ndarray:
        """Returns the loss under factors `at_x` for numerator rows and `at_y` for the others."""
        rows = self.class_weighted / self.chance
        loss = np.vecdot(np.log1p(self.chance[0] * (1 / at_x - 1)), rows[0])
        return loss + np.vecdot(np.log1p(self.chance[1] * (at_y - 1)), rows[1])

    def held_out(self, value: np.ndarray, leverage: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the factors with a row of each sample left out, the fit's edf, and a cost.

        The cost is zero unless some weights are negative. Such rows cancel the loss of others, but
        not what leaving them out costs.
        """
        leverages = [np.minimum(leverage * left_out, 1e6) for left_out in self.left_out]
        at_x = without_numerator_row(value, leverages[0], self.floor[0])
        at_y = without_denominator_row(value, leverages[1])
        edf, cost = (
            np.vecdot(leverages[0], weights[0]) + np.vecdot(leverages[1], weights[1])
            for weights in (self.sizes, self.sizes - self.class_weighted)
        )
        return at_x, at_y, edf, cost

    def misfit(self, value: np.ndarray, edf: np.ndarray) -> np.ndarray:
        """Returns by how many standard deviations the cells stray from a fit.

        That is the greater of two z scores: of the chi-squared over all cells, and of the worst
        cell, which allows for their number.
        """
        value = np.maximum(value, self.floor[0])
        x, y = self.class_weighted
        rows = self.sizes / self.chance * (self.sizes > 2 * _TINY)
        noise = self.sizes * self.left_out
        # A cell that happens to have no row of one sample understates its noise, so the noise that
        # the fit expects there is a floor.
        chance = (rows[0] - self.sizes[0] + self.sizes[1]) / rows.sum(0)
        row_weight = noise.sum(0) / ((self.sizes * self.chance).sum(0) + _TINY)
        expected = value * row_weight * (self.sizes[0] * chance + self.sizes[1] * (1 - chance))
        variances = np.maximum(noise[0] + value**2 * noise[1], expected)
        squares = (x - value * y) ** 2 / (variances + _TINY)
        count = (variances > 1e-20).sum(-1)  # Cells that only pad a pair are not counted.
        worst = np.sqrt(2 * np.maximum(squares.max(-1) - 2 * np.log(count + 1), 0))
        return np.maximum(worst, (squares.sum(-1) - count + edf) / np.sqrt(2 * count + 1))


class WindowScores(NamedTuple):
    """The scores of some local fits, of shape (starts, windows, degrees)."""

    loss: np.ndarray
    edf: np.ndarray
    # (2, starts, windows, degrees, cells): this has the values, then the leverages.
    fitted: np.ndarray


class WindowScorer:
    """Scores windows on the cells of some pairs of samples, under each of several starts.

    `views` has the cells as each start sees them. Every window to be scored gets its pair's cells
    as a group of its own, in units of its bandwidths, so that one call of each kernel serves them
    all.
    """

    def __init__(
        self,
        views: Sequence[Cells],
        design_effect: float,
        kernel: str,
        workers: int,
        periods: np.ndarray | None = None,
    ) -> None:
        self.kernel, self.workers, self.periods = kernel, workers, periods
        self.cells = Cells(np.stack([cells.side_by_side.sums for cells in views], axis=2))
        self.loss = CellLoss.of(self.cells, design_effect)
        self.denominator = views[0].side_by_side.denominator
        self.axes = self.cells.axes
        _, self.pairs, self.width = self.cells.chance.shape

    def loss_of(self, starts: np.ndarray, pairs: np.ndarray) -> CellLoss:
        """Returns the loss on the cells of some pairs, each under its own start."""
        return CellLoss(*(field[:, starts, pairs] for field in self.loss))

    @cached_property
    def leads(self) -> np.ndarray:
        """Returns each start's loss beyond the first start's, of shape (starts, pairs).

        It treats the ratio of two starts as constant within a cell. It is measured from the second
        start, which should be the one that varies least there.
        """
        base = min(len(self.cells.odds) - 1, 1)
        between = self.cells.odds / self.cells.odds[base]
        losses = CellLoss(*(field[:, base] for field in self.loss)).of_factors(between, between)
        return losses - losses[0]

    def scores(
        self,
        pairs: np.ndarray,
        starts: np.ndarray,
        bandwidths: np.ndarray,
        masses: np.ndarray,
        degrees: Sequence[int],
        *,
        keeps_fits: bool = False,
    ) -> WindowScores:
        """Returns the scores of some windows, with the fits at the cells if `keeps_fits`.

        Each window has one of the `pairs`, a row of `bandwidths`, a mass to which it is widened,
        and a column of `starts` to try.
        """
        shape = *starts.shape, len(degrees)
        fits = np.empty((2, *shape, self.width if keeps_fits else 0))
        scores = WindowScores(np.empty(shape), np.empty(shape), fits)
        step = _CHUNK_MOMENTS // (self.width * (count_terms(self.axes, 2 * degrees[-1]) + 40)) + 1
        for first in range(0, len(pairs), step):
            part = slice(first, first + step)
            periods = self._periods_in(bandwidths[part])
            window_set = self._windows(pairs[part], bandwidths[part], masses[part], periods)
            for i, start in enumerate(starts[:, part]):
                fitted = self._fitted(window_set, start, pairs[part], degrees, periods)
                loss = self.loss_of(start, pairs[part])
                at_x, at_y, edf, cost = loss.held_out(*fitted)
                scores.loss[i, part] = (loss.of_factors(at_x, at_y) + cost).T
                scores.edf[i, part] = edf.T
                if keeps_fits:
                    scores.fitted[:, i, part] = fitted.swapaxes(1, 2)
        return scores

    def _periods_in(self, bandwidths: np.ndarray) -> np.ndarray | None:
        """Returns each axis's period in bandwidths, for each point of `_windows`."""
        if self.periods is None:
            return None
        periods = padded((self.periods / bandwidths.T).repeat(self.width, axis=1), 1.0)
        return periods * (self.periods > 0)

    def _windows(
        self,
        pairs: np.ndarray,
        bandwidths: np.ndarray,
        masses: np.ndarray,
        periods: np.ndarray | None,
    ) -> WindowSet:
        """Returns a group of points for each window: its pair's cells, in its bandwidths."""
        scales = 1 / bandwidths.T[..., None]
        count, ones = len(pairs) * self.width, np.ones(self.axes)
        places = padded((self.cells.places[:, 0, pairs] * scales).reshape(self.axes, count))
        groups = Groups(np.arange(len(pairs) + 1) * self.width, np.arange(len(pairs)))
        widening = Widening.of(self.denominator[:, pairs], masses, scales, periods)
        radii = window_radii(places, count, ones, widening, self.workers, groups)
        windows = Windows(places, groups, None, radii, ones, ones)
        return WindowSet([windows], slice(None), groups, count, places.shape[1])

    def _fitted(
        self,
        window_set: WindowSet,
        starts: np.ndarray,
        pairs: np.ndarray,
        degrees: Sequence[int],
        periods: np.ndarray | None,
    ) -> np.ndarray:
        """Returns the value and the leverage, each of shape (degrees, windows, cells)."""
        [windows], top = window_set.windows, degrees[-1]
        power, cone = KERNELS[self.kernel]
        x, y = self.loss.class_weighted[:, starts, pairs].reshape(2, -1)
        # One reading of the cells gives both samples' sums. The row weights are the denominator's,
        # and a "class weight" of x / y turns them into the numerator's.
        y = np.where(y == 0, 1e-100, y)
        rows = kernel_rows(windows.places[:, : window_set.count].copy(), y, x / y)
        request = MomentRequest(
            (MomentSpec(top, power, 1, 1), MomentSpec(2 * top, power, 1, 0)), cone, 1.0, 1.0
        )
        groups = Groups(window_set.groups.offsets, are_numbered=True)
        [sums] = summed_around(
            window_set,
            periods,
            lambda image: direct_moments(
                rows, groups, False, image, request, self.workers, windows.radii
            ),
        )
        row_weight = padded(self.cells.chance[starts, pairs].reshape(1, -1))
        [solved] = solve_windows(
            [(windows, sums[0], sums[1])],
            list(degrees),
            row_weight,
            taper=TAPER,
            workers=self.workers,
        )
        fitted = [[s.details[row, : window_set.count] for s in solved] for row in (VALUE, LEVERAGE)]
        return np.reshape(fitted, (2, len(degrees), len(pairs), self.width))
