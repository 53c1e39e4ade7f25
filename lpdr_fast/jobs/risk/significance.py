"""P-values for a map's cells, one at a time and over the whole map."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...engine.episodes import Binomials, Episodes
from ...inference.permutation import tail_share
from .phases import find_phases
from .search import Lattice, build_lattices, extremes_of, relabelled_extremes
from .windows import NARROWING, WindowSums

SIGNS = {"excess": (1,), "deficit": (-1,), "both": (1, -1)}
_FLAT = 0.05  # the sign of a log risk that stays this near zero means nothing
_WIDEST_STEP = 2**0.5  # a cell's diagonal, in radii, up to which its centre sees all of it well
_FINE_SHARE = 0.1  # of a cell's level, spent on windows away from its centre


@dataclass(frozen=True, eq=False)
class Search:
    """The windows and the relabellings, which the maps of all the periods share."""

    sums: WindowSums  # of the people on the ground
    cell: np.ndarray  # of each entry of the people, or -1 off the map
    points: np.ndarray  # (2, cells), on the ground
    diagonal: float  # of a cell
    is_given: bool
    permutations: int
    seed: int
    _episodes: dict[int, list[Episodes]] = field(default_factory=dict, init=False)

    @cached_property
    def centred(self) -> list[Binomials]:
        """The windows at the cells' centres, from the widest down."""
        radii = self.sums.radius / NARROWING ** np.arange(1 if self.is_given else 2)
        return [self.sums.binomials(self.points, radius) for radius in radii]

    @cached_property
    def lattices(self) -> list[Lattice]:
        """The windows that relabellings are searched in."""
        return build_lattices(self.sums, self.cell >= 0, self.is_given)

    @cached_property
    def phases(self) -> list[tuple[int, int]]:
        """The runs of periods within which the map shows no change."""
        if self.sums.people.periods == 1:
            return [(0, 1)]
        return find_phases([lattice.binomials for lattice in self.lattices], self.sums.people)

    @cached_property
    def fine(self) -> list[tuple[Binomials, np.ndarray]]:
        """The lattices whose clusters the cells' centres could miss, with each window's cell."""
        beyond = len(self.lattices) - len(self.centred)
        return [
            (lattice.binomials, self.cell[lattice.place])
            for i, lattice in enumerate(self.lattices)
            if i < beyond or self.diagonal > _WIDEST_STEP * lattice.radius
        ]

    @cached_property
    def observed(self) -> np.ndarray:
        """The greatest deviance of an excess and of a deficit on the lattices."""
        cases = self.lattices[0].merge @ self.sums.people.cases
        return extremes_of(self.lattices, cases[:, None].copy())[:, 0]

    @cached_property
    def drawn(self) -> np.ndarray:
        """The same for each relabelling: (2, draws)."""
        return relabelled_extremes(self.lattices, self.sums.people, self.permutations, self.seed)

    @property
    def windows(self) -> list[Binomials]:
        """The centred ones, and then the fine ones."""
        return self.centred + [windows for windows, _ in self.fine]

    def episodes(self, sign: int) -> list[Episodes]:
        """For each of `windows`. None crosses from one phase into the next."""
        if sign not in self._episodes:
            phase = np.repeat(np.arange(len(self.phases)), np.diff(self.phases)[:, 0])
            self._episodes[sign] = [windows.episodes(sign, phase) for windows in self.windows]
        return self._episodes[sign]


class MapTests(NamedTuple):
    """Tests for an excess or a deficit of cases in one period, given where all the rows lie.

    A cell is tested by windows at its centre, and by the search's narrow ones that lie in it.
    Every array of p-values has an entry for each cell that is shown.
    """

    search: Search
    period: int
    log_risk: np.ndarray  # at each of the search's cells; NaN where this period does not show it

    @property
    def cases(self) -> int:
        """How many the period has."""
        return int(self.search.sums.people.by_period[0, self.period])

    def pointwise(self, side: str) -> np.ndarray:
        """For a cell and a period that are chosen in advance."""
        least = np.min([self._one_sided(sign) for sign in SIGNS[side]], axis=0)
        return np.minimum(len(SIGNS[side]) * least, 1)[~np.isnan(self.log_risk)]

    def adjusted(self, side: str) -> np.ndarray:
        """The share of relabellings whose greatest deviance anywhere reaches the cell's own."""
        observed = np.max([self._deviance(sign) for sign in SIGNS[side]], axis=0)
        drawn = self.search.drawn[[int(sign < 0) for sign in SIGNS[side]]].max(0)
        return tail_share(observed[~np.isnan(self.log_risk)], drawn)

    def _contradicted(self, sign: int) -> np.ndarray:
        """What lies at the wide window's rim is not claimed for a centre of the other sign."""
        signed = sign * self.log_risk
        return (signed < 0) & (signed < -_FLAT).any()

    def _tails(self, sign: int) -> list[np.ndarray]:
        """For each of the search's windows. The period alone and its episode share the level."""
        search, period = self.search, self.period
        tails = [own.tail(period, sign) for own in search.windows]
        first, stop = next(phase for phase in search.phases if period < phase[1])
        if (runs := (period + 1 - first) * (stop - period)) == 1:
            return tails
        longer = (
            _best_of(own.tail_of_runs(found.runs[:, period], sign), runs)
            for own, found in zip(search.windows, search.episodes(sign), strict=True)
        )
        return [_best_of(np.minimum(*pair), 2) for pair in zip(tails, longer, strict=True)]

    def _one_sided(self, sign: int) -> np.ndarray:
        search, tails = self.search, self._tails(sign)
        tails[0] = np.maximum(tails[0], 0.5 * self._contradicted(sign))
        count = len(search.centred)
        fine, tried = np.ones(len(self.log_risk)), np.zeros(len(self.log_risk))
        for (_, cells), tail in zip(search.fine, tails[count:], strict=True):
            np.minimum.at(fine, cells, tail)
            tried += np.bincount(cells, minlength=len(tried))
        tries = count / (1 - _FINE_SHARE * bool(search.fine))
        centred = _best_of(np.min(tails[:count], axis=0), tries)
        return np.minimum(centred, _best_of(fine, np.maximum(tried, 1) / _FINE_SHARE))

    def _deviance(self, sign: int) -> np.ndarray:
        search, count = self.search, len(self.search.centred)
        found = [own.deviances[:, self.period] for own in search.episodes(sign)]
        found[0] = np.where(self._contradicted(sign), 0, found[0])
        # Relabellings are searched on the lattices, so the level holds only up to their best.
        deviance = np.minimum(np.max(found[:count], axis=0), search.observed[int(sign < 0)])
        for (_, cells), own in zip(search.fine, found[count:], strict=True):
            np.maximum.at(deviance, cells, own)
        return deviance


def _best_of(least: np.ndarray, tries: np.ndarray | float) -> np.ndarray:
    """Sidak's correction, which holds since overlapping windows are positively correlated."""
    return -np.expm1(tries * np.log1p(-np.minimum(least, 1 - 1e-16)))
