"""Searches bandwidth, widening and degree, for one start and one set of axes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data.samples import Sample
from .cells import Cells

# Held-out loss already charges about one unit for each degree of freedom. The surcharge, and
# the gain that a move must show, keep the search from chasing noise in that loss.
_SURCHARGE = 0.25
_LEAST_GAIN = 1.0
_TIE = 0.01  # rounding must not decide between equals

FEWEST_FOR_DETAIL = 1000  # rows; with fewer, the finer choices cannot be told apart
_MOST_CELLS = 5000
_STEP = 1.5
_WIDEST = 4.5  # spreads, for one axis: nearly everything is in the window
_NARROWEST = 0.004

# By number of axes. The descent stays two degrees lower in up to three axes, to save time.
_LATTICE_CELLS = {1: 256, 2: 400, 3: 700, 4: 1000, 5: 1100}
_TOP_DEGREE = {1: (6, 7), 2: (4, 6), 3: (3, 4), 4: (2, 3), 5: (2, 2)}


class Candidate(NamedTuple):
    score: float
    bandwidth: np.ndarray  # in spreads
    mass: float
    degree: float  # in steps of a half
    freedom: float
    fitted: np.ndarray | None = None  # at each cell


def lattice_cells(axes: int, samples: tuple[Sample, Sample]) -> int:
    rows = sum(sample.size for sample in samples)
    return int(min(_LATTICE_CELLS[axes], max(1.1 * rows ** (axes / (axes + 1)), 32)))


def bounded_mass(mass: float, samples: tuple[Sample, Sample]) -> float:
    return float(min(max(mass, 15), 0.5 * samples[1].size))


def usual_mass(samples: tuple[Sample, Sample]) -> float:
    """A share of the denominator that falls with the size, as the best window's share does."""
    smaller = min(sample.size for sample in samples)
    return bounded_mass(0.9 * smaller**-0.3 * samples[1].size, samples)


@dataclass
class Search:
    cells: Cells
    samples: tuple[Sample, Sample]
    degree: int | None
    round_windows: bool
    _tried: dict[tuple[float, ...], Candidate] = field(default_factory=dict)

    @property
    def axes(self) -> int:
        return len(self.cells.tree.columns)

    def trials(
        self, bandwidth: np.ndarray, scales: np.ndarray, mass: float, top: float
    ) -> list[Candidate]:
        """The best degree, up to about `top`, for each multiple of a window."""
        top = min(int(top), _TOP_DEGREE[self.axes][1])
        degrees = _halves(top) if self.degree is None else (float(self.degree),)
        loss, freedom, fitted = self.cells.score(bandwidth, scales, mass, degrees)
        scores = loss + _SURCHARGE * freedom
        if self.cells.blur > 1e-9:
            # A fit that follows single cells would, on the rows, be far rougher than it scores.
            scores[freedom > 0.5 * self.cells.count] += 1e100
        found = [
            Candidate(
                scores[i, best],
                bandwidth * scales[i],
                mass,
                degrees[best],
                freedom[i, best],
                fitted[i, best],
            )
            for i, best in enumerate((scores <= scores.min(1, keepdims=True) + _TIE).argmax(1))
        ]
        self._tried |= {_key(candidate.bandwidth, mass): candidate for candidate in found}
        return found

    def trial(self, bandwidth: np.ndarray, mass: float, top: float) -> Candidate:
        return (
            self._tried.get(_key(bandwidth, mass))
            or self.trials(bandwidth, np.ones(1), mass, top)[0]
        )

    def _ladder(self) -> Iterator[Candidate]:
        axes, mass, top = self.axes, usual_mass(self.samples), _TOP_DEGREE[self.axes][0]
        widest = _WIDEST * axes**0.25
        # Below this width the widening alone sets the windows.
        least = self.cells.least_radius(mass, _NARROWEST)
        widths = widest / _STEP ** np.arange(max(math.log(widest / least, _STEP) + 0.75, 1))
        at_once, degree = max(450 // self.cells.count, 1), float(top)
        for first in range(0, len(widths), at_once):
            batch = widths[first : first + at_once]
            # Once the window is too narrow for a degree, every narrower one is too.
            found = self.trials(
                np.full(axes, batch[-1]), batch / batch[-1], mass, min(top, degree + 3)
            )
            yield from found
            degree = found[-1].degree

    def descend(self) -> Candidate:
        """The best round window, going down from the widest until the score is clearly worse."""
        ladder = self._ladder()
        best = next(ladder)
        for last in ladder:
            best = last if last.score < best.score - _TIE else best
            if last.score > best.score + 6 + 0.2 * best.freedom + 0.01 * abs(best.score):
                break
        return best

    def misfits(self, best: Candidate) -> bool:
        return best.fitted is not None and self.cells.loss.misfit(best.fitted, best.freedom) > 3.5

    def keeps_weight(self, best: Candidate) -> bool:
        """Whether the mean weight is near the share of the numerator within reach."""
        x, y = self.samples
        mean = np.maximum(np.asarray(best.fitted), 0) @ self.cells.start_weights
        if mean > 0.9 - 2 * y.size**-0.5:
            return True
        rows = x.pilot.columns
        outside = ((rows < y.low[:, None]) | (rows > y.high[:, None])).any(0)
        return bool(outside.mean() > 0.5 * (1 - mean))

    def can_afford_finer(self) -> bool:
        """Three times the cells make a trial about nine times the work."""
        rows = sum(sample.size for sample in self.samples)
        return (
            self.cells.count < min(rows / 4, _MOST_CELLS)
            and 9 * self.cells.last_work < 1e8 + 400 * rows
        )

    def is_coarse(self, best: Candidate) -> bool:
        """Whether a fit so nearly resolves single cells that it needs a finer lattice."""
        cell_width = (12 * self.cells.blur / self.axes) ** 0.5
        is_narrow = np.exp(np.log(best.bandwidth).mean()) < 2.2 * cell_width
        return self.cells.blur > 1e-9 and (is_narrow or best.freedom > 0.2 * self.cells.count)

    def dig(self, best: Candidate) -> Candidate:
        """Look for detail that is too fine for the usual widening, past any rise in the score."""
        last, top = best, _TOP_DEGREE[self.axes][0]
        while self.misfits(last) and last.score < 1e99 and last.bandwidth.max() > _NARROWEST:
            mass = bounded_mass(last.mass / _STEP**self.axes, self.samples)
            last = self.trial(np.minimum(last.bandwidth, 1.5) / _STEP, mass, top)
            best = last if last.score < best.score - _TIE else best
        return best

    def refine(self, best: Candidate) -> Candidate:
        """Scale the window, its widening and each of its axes, for as long as that pays."""
        axes = self.axes
        moves = [(np.full(axes, _STEP**0.5), 1.0, 0.0)]
        if self.samples[1].size >= FEWEST_FOR_DETAIL:
            moves.append((np.ones(axes), 1 / 3, _LEAST_GAIN))
        if axes > 1 and not self.round_windows:
            moves += [(np.where(axis, _STEP, 1), 1.0, _LEAST_GAIN) for axis in np.eye(axes)]
        for _ in range(4):
            before = best
            for stretch, growth, least_gain in moves:
                for sign in 1, -1:
                    while True:
                        bandwidth = (best.bandwidth * stretch**sign).clip(_NARROWEST, 8 * _WIDEST)
                        mass = bounded_mass(best.mass * growth**sign, self.samples)
                        moved = self.trial(bandwidth, mass, best.degree + 1.5)
                        if not moved.score < best.score - least_gain - _TIE:
                            break
                        best = moved
            if before.score - best.score < 2 + 0.02 * best.freedom:
                break
        return best


def _key(bandwidth: np.ndarray, mass: float) -> tuple[float, ...]:
    return *(round(width, 6) for width in bandwidth.tolist()), round(mass, 6)


def _halves(top: int) -> tuple[float, ...]:
    return tuple(step / 2 for step in range(1, 2 * top + 1))
