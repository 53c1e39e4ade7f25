"""The score of a local fit on cells: leave-one-out logistic loss, in closed form."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..kernels.solve import LEVERAGE, VALUE
from .basis import count_terms
from .cells import (
    CLASS_WEIGHTED,
    SIZE_CLASS_WEIGHTED,
    SIZE_CLASS_WEIGHTED_TWICE,
    SQUARE,
    WEIGHT,
    Cells,
)
from .circles import summed_around
from .direct import direct_moments, kernel_rows
from .groups import Groups
from .local import KERNELS, TAPER
from .requests import Nest, Request, Sums
from .solving import solve_windows
from .sums import Windows
from .trees import padded
from .widening import Widening, window_radii

_TINY = 1e-300
_CHUNK_MOMENTS = 200_000  # so that they are still in the cache when they are solved


class CellLoss(NamedTuple):
    """The loss of multiplying the start by some factor, beyond the loss of the start alone.

    A cell's rows are treated as sharing one chance of the other sample, chosen so that the slope
    and curvature of their loss are exact. The two samples lie along each array's first axis, and
    the cells along its last.
    """

    class_weighted: np.ndarray
    sizes: np.ndarray  # the same sums, without the signs of the row weights
    chance: np.ndarray
    left_out: np.ndarray  # the tilted weight that goes when one row is left out
    floor: np.ndarray  # on a factor: a lower one would let one numerator row decide the score

    @classmethod
    def of(cls, cells: Cells, design_effect: float) -> "CellLoss":
        sums, sizes = cells.sums, cells.sums[:, SIZE_CLASS_WEIGHTED] + _TINY
        floor = np.minimum(0.05, sums[:, WEIGHT].sum(-1, keepdims=True) ** -0.5)
        chance = sums[:, SIZE_CLASS_WEIGHTED_TWICE] / sizes + _TINY
        return cls(
            sums[:, CLASS_WEIGHTED], sizes, chance, design_effect * sums[:, SQUARE] / sizes, floor
        )

    def of_factors(self, at_x: np.ndarray, at_y: np.ndarray) -> np.ndarray:
        rows = self.class_weighted / self.chance
        loss = np.vecdot(np.log1p(self.chance[0] * (1 / at_x - 1)), rows[0])
        return loss + np.vecdot(np.log1p(self.chance[1] * (at_y - 1)), rows[1])

    def held_out(self, value: np.ndarray, leverage: np.ndarray) -> tuple[np.ndarray, ...]:
        """A fit without a numerator row, and without another; its freedom; and a further cost.

        Rows of negative weight cancel others' loss, but not what leaving them out costs.
        """
        influences = [np.minimum(leverage * left_out, 1e6) for left_out in self.left_out]
        at_x = np.maximum(value - influences[0], self.floor[0])
        at_y = np.maximum(value / np.maximum(1 - influences[1], 0.1), 1e-9)
        edf, cost = (
            np.vecdot(influences[0], own[0]) + np.vecdot(influences[1], own[1])
            for own in (self.sizes, self.sizes - self.class_weighted)
        )
        return at_x, at_y, edf, cost

    def misfit(self, value: np.ndarray, edf: np.ndarray) -> np.ndarray:
        """By how many standard deviations the cells stray from a fit, in all or in the worst."""
        value, (x, y), rows = (
            np.maximum(value, self.floor[0]),
            self.class_weighted,
            self.sizes / self.chance * (self.sizes > 2 * _TINY),
        )
        noise = self.sizes * self.left_out
        # A cell that happens to have no row of one sample understates its noise, so the noise that
        # the fit expects there is a floor.
        chance = (rows[0] - self.sizes[0] + self.sizes[1]) / rows.sum(0)
        row_weight = noise.sum(0) / ((self.sizes * self.chance).sum(0) + _TINY)
        expected = value * row_weight * (self.sizes[0] * chance + self.sizes[1] * (1 - chance))
        variances = np.maximum(noise[0] + value**2 * noise[1], expected)
        squares, count = (x - value * y) ** 2 / (variances + _TINY), (variances > 1e-20).sum(-1)
        worst = np.sqrt(2 * np.maximum(squares.max(-1) - 2 * np.log(count + 1), 0))
        return np.maximum(worst, (squares.sum(-1) - count + edf) / np.sqrt(2 * count + 1))


class Scores(NamedTuple):
    """Of shape (starts, windows, degrees)."""

    loss: np.ndarray
    edf: np.ndarray
    fitted: np.ndarray  # with the value and the leverage first, and the cells last


class WindowScorer:
    """Scores windows on the cells of some pairs of samples, as each of several starts sees them."""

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
        self.axes, (_, self.pairs, self.width) = self.cells.axes, self.cells.chance.shape

    def loss_of(self, starts: np.ndarray, pairs: np.ndarray) -> CellLoss:
        return CellLoss(*(own[:, starts, pairs] for own in self.loss))

    @cached_property
    def leads(self) -> np.ndarray:
        """Each start's loss beyond that of the first, as if all were level within each cell.

        It is measured from the second start, which should be the one that is most nearly so.
        """
        base = min(len(self.cells.odds) - 1, 1)
        between = self.cells.odds / self.cells.odds[base]
        losses = CellLoss(*(own[:, base] for own in self.loss)).of_factors(between, between)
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
    ) -> Scores:
        """Each window has a pair, a row of `bandwidths`, a mass, and a column of `starts`."""
        shape = *starts.shape, len(degrees)
        found = Scores(
            np.empty(shape), np.empty(shape), np.empty((2, *shape, self.width * keeps_fits))
        )
        step = _CHUNK_MOMENTS // (self.width * (count_terms(self.axes, 2 * degrees[-1]) + 40)) + 1
        for first in range(0, len(pairs), step):
            part = slice(first, first + step)
            periods = self._periods_in(bandwidths[part])
            nest = self._nest(pairs[part], bandwidths[part], masses[part], periods)
            for i, own in enumerate(starts[:, part]):
                fitted, loss = (
                    self._fitted(nest, own, pairs[part], degrees, periods),
                    self.loss_of(own, pairs[part]),
                )
                at_x, at_y, edf, cost = loss.held_out(*fitted)
                found.loss[i, part] = (loss.of_factors(at_x, at_y) + cost).T
                found.edf[i, part] = edf.T
                if keeps_fits:
                    found.fitted[:, i, part] = fitted.swapaxes(1, 2)
        return found

    def _periods_in(self, bandwidths: np.ndarray) -> np.ndarray | None:
        """For each point of a nest."""
        if self.periods is None:
            return None
        periods = padded((self.periods / bandwidths.T).repeat(self.width, axis=1), 1.0)
        return periods * (self.periods > 0)

    def _nest(
        self,
        pairs: np.ndarray,
        bandwidths: np.ndarray,
        masses: np.ndarray,
        periods: np.ndarray | None,
    ) -> Nest:
        """Each window's cells are a group of points, measured in its bandwidths."""
        scales, count, ones = (
            1 / bandwidths.T[..., None],
            len(pairs) * self.width,
            np.ones(self.axes),
        )
        places = padded((self.cells.places[:, 0, pairs] * scales).reshape(self.axes, count))
        groups = Groups(np.arange(len(pairs) + 1) * self.width, np.arange(len(pairs)))
        widening = Widening.of(self.denominator[:, pairs], masses, scales, periods)
        radii = window_radii(places, count, ones, widening, self.workers, groups)
        windows = Windows(places, groups, None, radii, ones, ones)
        return Nest([windows], slice(None), groups, count, places.shape[1])

    def _fitted(
        self,
        nest: Nest,
        starts: np.ndarray,
        pairs: np.ndarray,
        degrees: Sequence[int],
        periods: np.ndarray | None,
    ) -> np.ndarray:
        """The value and the leverage, each of shape (degrees, windows, cells)."""
        [windows], (power, cone), top = nest.windows, KERNELS[self.kernel], degrees[-1]
        x, y = self.loss.class_weighted[:, starts, pairs].reshape(2, -1)
        # One reading of the cells gives both samples' sums: the numerator's are the tilted ones.
        y = np.where(y == 0, 1e-100, y)
        rows = kernel_rows(windows.places[:, : nest.count].copy(), y, x / y)
        request = Request((Sums(top, power, 1, 1), Sums(2 * top, power, 1, 0)), cone, 1.0, 1.0)
        groups = Groups(nest.groups.offsets, are_numbered=True)
        [sums] = summed_around(
            nest,
            periods,
            lambda own: direct_moments(
                rows, groups, False, own, request, self.workers, windows.radii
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
        fitted = [[own.details[row, : nest.count] for own in solved] for row in (VALUE, LEVERAGE)]
        return np.reshape(fitted, (2, len(degrees), len(pairs), self.width))
