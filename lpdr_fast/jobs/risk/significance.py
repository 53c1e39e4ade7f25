"""P-values for a map's cells, one at a time and over the whole map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...inference.permutation import tail_share
from .people import People
from .search import Lattice, build_lattices, relabelled_extremes
from .windows import NARROWING, Binomials, WindowSums

SIGNS = {"excess": (1,), "deficit": (-1,), "both": (1, -1)}
_FLAT = 0.05  # the sign of a log risk that stays this near zero means nothing
_WIDEST_STEP = 2**0.5  # a cell's diagonal, in radii, up to which its centre sees all of it well
_FINE_SHARE = 0.1  # of a cell's level, spent on windows away from its centre


@dataclass(frozen=True, eq=False)
class MapTests:
    """Tests for an excess or a deficit of cases, given where all the rows lie.

    A cell is tested by windows at its centre, and by the search's narrow ones that lie in it.
    Every array of p-values has an entry for each cell that is shown.
    """

    people: People  # on the ground
    cell: np.ndarray  # of each place, or -1 off the map
    points: np.ndarray  # (2, cells), on the ground
    diagonal: float  # of a cell
    log_risk: np.ndarray
    sums: WindowSums
    radius: float
    is_given: bool
    kernel: str
    permutations: int
    seed: int

    def pointwise(self, side: str) -> np.ndarray:
        """For a cell chosen in advance."""
        least = np.min([self._one_sided(sign) for sign in SIGNS[side]], axis=0)
        return np.minimum(len(SIGNS[side]) * least, 1)

    def adjusted(self, side: str) -> np.ndarray:
        """The share of relabellings whose greatest deviance anywhere reaches the cell's own."""
        observed = np.max([self._deviance(sign) for sign in SIGNS[side]], axis=0)
        drawn = self._extremes[[int(sign < 0) for sign in SIGNS[side]]].max(0)
        return tail_share(observed, drawn)

    @cached_property
    def _centred(self) -> list[tuple[Binomials, np.ndarray]]:
        radii = [self.radius] if self.is_given else [self.radius, self.radius / NARROWING]
        return [self.sums.binomials(self.points, radius) for radius in radii]

    @cached_property
    def _lattices(self) -> list[Lattice]:
        return build_lattices(self.people, self.cell >= 0, self.radius, self.kernel, self.is_given)

    @cached_property
    def _fine(self) -> list[Lattice]:
        """Those whose clusters the cells' centres could miss."""
        beyond = len(self._lattices) - len(self._centred)
        return [
            lattice
            for i, lattice in enumerate(self._lattices)
            if i < beyond or self.diagonal > _WIDEST_STEP * lattice.radius
        ]

    @cached_property
    def _extremes(self) -> np.ndarray:
        return relabelled_extremes(self._lattices, self.people, self.permutations, self.seed)

    def _contradicted(self, sign: int) -> np.ndarray:
        """What lies at the wide window's rim is not claimed for a centre of the other sign."""
        signed = sign * self.log_risk
        return (signed < 0) & (signed.min() < -_FLAT)

    def _one_sided(self, sign: int) -> np.ndarray:
        tails = np.array([windows.tail(mass, sign) for windows, mass in self._centred])
        tails[0] = np.maximum(tails[0], 0.5 * self._contradicted(sign))
        fine, tried = np.ones(len(self.log_risk)), np.zeros(len(self.log_risk))
        for lattice in self._fine:
            cells = self.cell[lattice.place]
            np.minimum.at(fine, cells, lattice.binomials.tail(lattice.case_mass, sign))
            tried += np.bincount(cells, minlength=len(tried))
        centred = _best_of(tails.min(0), len(tails) / (1 - _FINE_SHARE * bool(self._fine)))
        return np.minimum(centred, _best_of(fine, np.maximum(tried, 1) / _FINE_SHARE))

    def _deviance(self, sign: int) -> np.ndarray:
        def signed(windows: Binomials, mass: np.ndarray) -> np.ndarray:
            return sign * windows.deviance(mass[:, None])[:, 0]

        centred = np.array([signed(*pair) for pair in self._centred])
        centred[0, self._contradicted(sign)] = 0
        # Relabellings are searched on the lattices, so the level holds only up to their best.
        best = max(signed(each.binomials, each.case_mass).max(initial=0) for each in self._lattices)
        deviance = np.minimum(centred.max(0), best)
        for lattice in self._fine:
            found = signed(lattice.binomials, lattice.case_mass)
            np.maximum.at(deviance, self.cell[lattice.place], found)
        return deviance


def _best_of(least: np.ndarray, tries: np.ndarray | float) -> np.ndarray:
    """Sidak's correction, which holds since overlapping windows are positively correlated."""
    return -np.expm1(tries * np.log1p(-np.minimum(least, 1 - 1e-16)))
