"""Searches bandwidth, widening and degree, for one start and one set of axes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..engine.samples import Sample
from .cells import Cells

# Held-out loss already charges about one unit for each degree of freedom. The surcharge, and
# the gain that a move must show, keep the search from chasing noise in that loss.
_SURCHARGE = 0.3
_LEAST_GAIN = 0.7

_STEP = 1.5
_WIDEST = 6.0  # spreads, for one axis: everything is in the window
_NARROWEST = 0.004

# By number of axes: cells in the lattice and top degree, for small samples and for large ones.
_LATTICE_CELLS = {1: (64, 256), 2: (600, 1600), 3: (1000, 2200), 4: (1300, 2400), 5: (1500, 3200)}
_TOP_DEGREE = {1: (6, 6), 2: (4, 6), 3: (3, 4), 4: (2, 3), 5: (2, 2)}
_LARGE = 20_000


class Candidate(NamedTuple):
    score: float
    bandwidth: np.ndarray  # in spreads
    mass: float
    degree: int
    freedom: float


def smaller_size(samples: tuple[Sample, Sample]) -> float:
    return min(sample.size for sample in samples)


def lattice_cells(axes: int, samples: tuple[Sample, Sample]) -> int:
    return _LATTICE_CELLS[axes][smaller_size(samples) > _LARGE]


def top_degree(axes: int, samples: tuple[Sample, Sample]) -> int:
    return _TOP_DEGREE[axes][smaller_size(samples) > _LARGE]


def bounded_mass(mass: float, samples: tuple[Sample, Sample]) -> float:
    return float(min(max(mass, 15), 0.5 * samples[1].size))


def usual_mass(samples: tuple[Sample, Sample]) -> float:
    """A share of the denominator that falls with the size, as the best window's share does."""
    return bounded_mass(0.5 * smaller_size(samples) ** -0.3 * samples[1].size, samples)


@dataclass
class Search:
    cells: Cells
    samples: tuple[Sample, Sample]
    degrees: range
    round_windows: bool
    _tried: dict[tuple[float, ...], Candidate] = field(default_factory=dict)

    def trial(self, bandwidth: np.ndarray, mass: float, near: Candidate | None = None) -> Candidate:
        """The best degree for a window. Degrees well above that of `near` are not worth solving."""
        key = (*np.log(bandwidth).round(6), round(mass, 6))
        if key not in self._tried:
            top = self.degrees[-1] if near is None else min(self.degrees[-1], near.degree + 2)
            loss, freedom = self.cells.score(bandwidth, mass, top)
            scores = loss + _SURCHARGE * freedom
            if self.cells.blur > 1e-9:
                # A fit that follows single cells would, on the rows, be far rougher than it scores.
                scores[freedom > 0.5 * self.cells.count] += 1e100
            degree = self.degrees[0] + int(scores[self.degrees[0] :].argmin())
            self._tried[key] = Candidate(scores[degree], bandwidth, mass, degree, freedom[degree])
        return self._tried[key]

    def descend(self) -> Candidate:
        """The best round window, going down from the widest until the score is clearly worse."""
        axes, mass = len(self.cells.tree.columns), usual_mass(self.samples)
        width = _WIDEST * axes**0.25
        best = last = self.trial(np.full(axes, width), mass)
        while width > _NARROWEST and last.score < best.score + 8 * axes + 0.3 * best.freedom:
            width /= _STEP
            previous, last = last, self.trial(np.full(axes, width), mass)
            best = last if last.score < best.score else best
            if width < 0.5 and abs(last.score - previous.score) < 0.05:
                break  # the widening alone now sets the windows
        return best

    def refine(self, best: Candidate) -> Candidate:
        """Scale the window, its widening and each of its axes, for as long as that pays."""
        axes = len(best.bandwidth)
        moves = [(np.full(axes, _STEP**0.5), 1.0, 0.0), (np.ones(axes), 3.0, _LEAST_GAIN)]
        if axes > 1 and not self.round_windows:
            moves += [(np.where(axis, _STEP, 1), 1.0, _LEAST_GAIN) for axis in np.eye(axes)]
        for _ in range(3):
            before = best
            for stretch, growth, least_gain in moves:
                for sign in 1, -1:
                    for _ in range(6):
                        bandwidth = (best.bandwidth * stretch**sign).clip(_NARROWEST, 8 * _WIDEST)
                        mass = bounded_mass(best.mass * growth**sign, self.samples)
                        moved = self.trial(bandwidth, mass, best)
                        if moved.score >= best.score - least_gain - 0.01:
                            break
                        best = moved
            if before.score - best.score < 2 * _LEAST_GAIN:
                break
        return best
