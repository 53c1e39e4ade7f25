"""Searches the local fit's window, widening and degree, on one set of cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..data.samples import Samples
from ..engine.cells import WEIGHT, Cells
from ..engine.scoring import HeldOutLoss
from ..engine.widening import Widening, window_radii
from . import policy

_TIE = 0.01  # rounding must not decide between equals


class Window(NamedTuple):
    score: float
    bandwidth: np.ndarray  # along standardised axes
    mass: float  # of denominator rows, to which it is widened
    degree: float  # in steps of a half
    freedom: float
    fitted: np.ndarray  # (2, cells): the value and the leverage


def bounded_mass(mass: float, samples: Samples) -> float:
    return float(min(max(mass, policy.LEAST_MASS), 0.5 * samples[1].size))


@dataclass
class Search:
    loss: HeldOutLoss
    samples: Samples
    degree: int | None
    is_round: bool
    emphasis: np.ndarray | None = None  # how many times each cell's rows count in widening
    _tried: dict[tuple[float, ...], Window] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cells = self.loss.cells
        self.axes, self.blur = self.cells.axes, self.cells.blur
        self._denominator = self.denominator_for(self.cells)

    def denominator_for(self, cells: Cells) -> np.ndarray:
        """As `Widening` takes it, for these cells or like ones."""
        table = cells.denominator
        if self.emphasis is not None:
            table, tree = table.copy(), KDTree(self.cells.places.T)
            table[-1] *= self.emphasis[tree.query(table[: self.axes].T)[1]]
        return table

    def _radii(self, bandwidth: np.ndarray, mass: float) -> np.ndarray:
        (tree, order), radii = self.cells.tree, np.empty(len(self.cells))
        widening = Widening(self._denominator, mass)
        radii[order] = window_radii(
            tree.columns, len(radii), bandwidth, widening, self.loss.workers
        )[0, : len(radii)]
        return radii

    def _trials(
        self, bandwidth: np.ndarray, scales: np.ndarray, mass: float, top: float
    ) -> list[Window]:
        """The best degree, up to about `top`, for each multiple of a window."""
        top = min(int(top), policy.TOP_DEGREE[self.axes][1])
        degrees = (
            tuple(k / 2 for k in range(1, 2 * top + 1))
            if self.degree is None
            else (float(self.degree),)
        )
        radii = np.maximum(scales[:, None], self._radii(bandwidth, mass))
        unit = np.minimum(bandwidth, policy.WIDEST_UNIT)
        loss, freedom, fitted = self.loss.of_windows(bandwidth, unit, radii, degrees)
        scores = loss + policy.SURCHARGE * freedom
        if self.blur > 1e-9:
            # A fit that follows single cells would, on the rows, be far rougher than it scores.
            scores[freedom > 0.5 * len(self.cells)] += 1e100
        found = [
            Window(
                scores[i, best],
                bandwidth * scales[i],
                mass,
                degrees[best],
                freedom[i, best],
                fitted[i, :, best],
            )
            for i, best in enumerate((scores <= scores.min(1, keepdims=True) + _TIE).argmax(1))
        ]
        self._tried |= {_key(window.bandwidth, mass): window for window in found}
        return found

    def trial(self, bandwidth: np.ndarray, mass: float, top: float) -> Window:
        return (
            self._tried.get(_key(bandwidth, mass))
            or self._trials(bandwidth, np.ones(1), mass, top)[0]
        )

    def _ladder(self) -> Iterator[Window]:
        """Round windows from the widest down, until the widening alone sets nine in ten."""
        smaller = min(sample.size for sample in self.samples)
        mass = bounded_mass(policy.USUAL_MASS * smaller**-0.3 * self.samples[1].size, self.samples)
        radii = self._radii(np.full(self.axes, policy.NARROWEST), mass)
        order = radii.argsort()
        rows = self.cells.sums[1, WEIGHT, order].clip(0).cumsum()
        least = policy.NARROWEST * radii[order[rows.searchsorted(0.1 * rows[-1])]]
        widest, top = policy.WIDEST * self.axes**0.25, policy.TOP_DEGREE[self.axes][0]
        widths = widest / policy.STEP ** np.arange(
            max(math.log(widest / least, policy.STEP) + 0.75, 1)
        )
        at_once, degree = max(450 // len(self.cells), 1), float(top)
        for first in range(0, len(widths), at_once):
            batch = widths[first : first + at_once]
            # Once the window is too narrow for a degree, every narrower one is too.
            found = self._trials(
                np.full(self.axes, batch[-1]), batch / batch[-1], mass, min(top, degree + 3)
            )
            yield from found
            degree = found[-1].degree

    def descend(self, near: Window | None = None) -> Window:
        """The best round window. Where cells stray from the fit, it looks for finer detail."""
        ladder = (
            self._ladder()
            if near is None
            else iter([self.trial(near.bandwidth, near.mass, near.degree + 1.5)])
        )
        best = last = next(ladder)
        for last in ladder:
            best = last if last.score < best.score - _TIE else best
            if last.score > best.score + policy.CLEARLY_WORSE + 0.2 * best.freedom + 0.01 * abs(
                best.score
            ):
                break
        last = best
        for _ in range(policy.MOST_MOVES):
            if last.score > 1e99 or not self.loss.misfits(
                last.fitted[0], last.freedom, policy.MISFIT
            ):
                break
            mass = bounded_mass(last.mass / policy.STEP**self.axes, self.samples)
            bandwidth = np.maximum(np.minimum(last.bandwidth, 1.5) / policy.STEP, policy.NARROWEST)
            last = self.trial(bandwidth, mass, policy.TOP_DEGREE[self.axes][0])
            best = last if last.score < best.score - _TIE else best
        return best

    def wants_finer_cells(self, best: Window) -> bool:
        """Whether the fit nearly resolves single cells, and three times as many are affordable."""
        width, rows = (12 * self.blur / self.axes) ** 0.5, sum(s.rows for s in self.samples)
        widened = np.median(self._radii(best.bandwidth, best.mass)) * best.bandwidth
        is_narrow = np.exp(np.log(widened).mean()) < policy.CELLS_PER_RADIUS * width
        is_coarse = self.blur > 1e-9 and (is_narrow or best.freedom > 0.2 * len(self.cells))
        return bool(
            is_coarse and 4 * len(self.cells) < rows and self.loss.last_work < 1e7 + 50 * rows
        )

    def refine(self, best: Window) -> Window:
        """Scale the window, its widening and each of its axes, for as long as that pays."""
        moves = [(np.full(self.axes, policy.STEP**0.5), 1.0, 0.0)]
        if self.samples[1].size >= policy.FEWEST_FOR_DETAIL:
            moves.append((np.ones(self.axes), 1 / 3, policy.LEAST_GAIN))
        if self.axes > 1 and not self.is_round:
            moves += [
                (np.where(axis, policy.STEP, 1), 1.0, policy.LEAST_GAIN)
                for axis in np.eye(self.axes)
            ]
        idle = 0  # moves since the last one that changed the window enough to try the others again
        for stretch, growth, least_gain in moves * policy.MOST_SWEEPS:
            before = best
            for sign in 1, -1:
                best = self._walk(best, stretch**sign, growth**sign, least_gain)
            is_slight = before.score - best.score < 2 * policy.LEAST_GAIN + 0.02 * best.freedom
            idle = idle + 1 if is_slight else 1
            if idle == len(moves):
                break
        return best

    def sharpened(self, best: Window) -> tuple["Search", Window]:
        """With windows that stay narrow only where r changes fast, if that scores clearly better.

        Those places show in the gap between the fit and one with twice its window.
        """
        wide = self.trial(
            2 * best.bandwidth,
            bounded_mass(2**self.axes * best.mass, self.samples),
            best.degree + 0.5,
        )
        (value, leverage), chance = best.fitted, self.cells.chance
        level = np.maximum(np.maximum(value, wide.fitted[0]), 0.1)
        variance = 0.5 * leverage * level * (1 - chance + chance * level)
        excess = (value - wide.fitted[0]) ** 2 / (policy.MISFIT**2 * variance + 1e-300)
        rows = self.cells.sums[1, WEIGHT].clip(0)
        if excess.max() < 2.5 or rows @ (excess > 1) > policy.SHARP_SHARE * rows.sum():
            return self, best
        search = replace(self, emphasis=excess.clip(1, 2.0 ** (self.axes + 1)) ** 2, _tried={})
        usual = np.average(0.5 * chance**-1 / np.maximum(leverage, 1e-12), weights=rows) * 4 ** (
            best.degree > 1
        )
        mass = bounded_mass(2 * max(best.mass, float(usual)), self.samples)
        sharp = search.refine(search.trial(best.bandwidth / 2, mass, best.degree + 1.5))
        # The places were picked on the same rows that score them.
        is_better = sharp.score + policy.CLEARLY_WORSE + 0.1 * sharp.freedom < best.score
        return (search, sharp) if is_better else (self, best)

    def _walk(self, best: Window, stretch: np.ndarray, growth: float, least_gain: float) -> Window:
        for _ in range(policy.MOST_MOVES):
            bandwidth = (best.bandwidth * stretch).clip(policy.NARROWEST, 8 * policy.WIDEST)
            moved = self.trial(
                bandwidth, bounded_mass(best.mass * growth, self.samples), best.degree + 1.5
            )
            if not moved.score < best.score - least_gain - _TIE:
                break
            best = moved
        return best


def _key(bandwidth: np.ndarray, mass: float) -> tuple[float, ...]:
    return *(round(width, 6) for width in bandwidth.tolist()), round(mass, 6)
