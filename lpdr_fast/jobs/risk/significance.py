"""Computes the p-values of a map's cells, one at a time and over the whole map.

A pointwise p-value is a binomial tail, corrected for the few windows that test the cell. A p-value
over the whole map compares the cell's deviance with the greatest deviance that each permutation of
the labels gives anywhere, as a scan statistic does. A sign of 1 asks for an excess of cases, and
a sign of -1 for a deficit.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...engine.episodes import Binomials, Episodes
from ...inference.permutation import tail_share
from .lattices import WindowLattice, build_lattices, greatest_deviances, permuted_deviances
from .segments import find_segments
from .windows import NARROWING, WindowSums

SIGNS = {"excess": (1,), "deficit": (-1,), "both": (1, -1)}
_ROW_OF_SIGN = {1: 0, -1: 1}  # These are the rows of `greatest_deviances`.
_FLAT = 0.05  # The sign of a log risk that stays this near zero means nothing.
_LONGEST_DIAGONAL = 2**0.5  # A window at a cell's centre covers the cell up to this many radii.
_OFF_CENTRE_SHARE = 0.1  # Windows away from a cell's centre get this share of its level.


@dataclass(frozen=True, eq=False)
class Scan:
    """The windows and the permutations, which the maps of all the time slices share."""

    sums: WindowSums
    cell_of_entry: np.ndarray  # It is -1 for an entry of the counts that is off the map.
    points: np.ndarray  # These are the cells' points on the plane, of shape (2, cells).
    cell_diagonal: float
    is_radius_given: bool
    permutations: int
    seed: int
    _best_runs: dict[int, list[Episodes]] = field(default_factory=dict, init=False)

    @cached_property
    def centred(self) -> list[Binomials]:
        """Returns the windows at the cells' centres, from the widest down."""
        radii = self.sums.radius / NARROWING ** np.arange(1 if self.is_radius_given else 2)
        return [self.sums.binomials(self.points, radius) for radius in radii]

    @cached_property
    def lattices(self) -> list[WindowLattice]:
        """Returns the windows that permutations are scanned in, from the narrowest up."""
        return build_lattices(self.sums, self.cell_of_entry >= 0, self.is_radius_given)

    @cached_property
    def off_centre(self) -> list[tuple[Binomials, np.ndarray]]:
        """Returns the lattices whose clusters the centres could miss, with each window's cell."""
        narrower = len(self.lattices) - len(self.centred)
        return [
            (lattice.binomials, self.cell_of_entry[lattice.central_entry])
            for i, lattice in enumerate(self.lattices)
            if i < narrower or self.cell_diagonal > _LONGEST_DIAGONAL * lattice.radius
        ]

    @property
    def windows(self) -> list[Binomials]:
        """Returns the centred windows, followed by those that are off centre."""
        return self.centred + [binomials for binomials, _ in self.off_centre]

    @cached_property
    def segments(self) -> list[tuple[int, int]]:
        """Returns the runs of time slices within which the map shows no change."""
        if self.sums.counts.slice_count == 1:
            return [(0, 1)]
        return find_segments([lattice.binomials for lattice in self.lattices], self.sums.counts)

    @cached_property
    def observed(self) -> np.ndarray:
        """Returns the greatest deviance of an excess and of a deficit on the lattices."""
        cases = self.lattices[0].merge @ self.sums.counts.cases
        return greatest_deviances(self.lattices, cases[:, None].copy())[:, 0]

    @cached_property
    def permuted(self) -> np.ndarray:
        """Returns the same as `observed` for each permutation, of shape (2, permutations)."""
        return permuted_deviances(self.lattices, self.sums.counts, self.permutations, self.seed)

    def best_runs(self, sign: int) -> list[Episodes]:
        """Returns, for each of `windows`, the most surprising run that needs each time slice.

        No run crosses from one segment into the next.
        """
        if sign not in self._best_runs:
            lengths = [stop - first for first, stop in self.segments]
            segment = np.repeat(np.arange(len(lengths)), lengths)
            self._best_runs[sign] = [windows.episodes(sign, segment) for windows in self.windows]
        return self._best_runs[sign]


class MapTests(NamedTuple):
    """Tests for an excess or a deficit of cases in one time slice, given where all the rows lie.

    A cell is tested by the windows at its centre, and by the scan's narrow windows that lie in it.
    """

    scan: Scan
    time_slice: int
    log_risk: np.ndarray  # It goes by the scan's cells, and is NaN where this slice masks one.

    @property
    def cases(self) -> int:
        """Returns the number of cases in the time slice."""
        return int(self.scan.sums.counts.by_slice[0, self.time_slice])

    def pointwise(self, side: str) -> np.ndarray:
        """Returns the p-value of each cell that is shown, if it and the time were fixed before."""
        least = np.min([self._one_sided(sign) for sign in SIGNS[side]], axis=0)
        return np.minimum(len(SIGNS[side]) * least, 1)[~np.isnan(self.log_risk)]

    def adjusted(self, side: str) -> np.ndarray:
        """Returns the share of permutations whose greatest deviance reaches each shown cell's."""
        observed = np.max([self._deviances(sign) for sign in SIGNS[side]], axis=0)
        permuted = self.scan.permuted[[_ROW_OF_SIGN[sign] for sign in SIGNS[side]]].max(0)
        return tail_share(observed[~np.isnan(self.log_risk)], permuted)

    def _is_contradicted(self, sign: int) -> np.ndarray:
        """Marks the cells whose log risk has the other sign, unless the whole surface is flat.

        The widest window must not claim for such a cell what lies at the window's rim.
        """
        signed = sign * self.log_risk
        return (signed < 0) & (signed < -_FLAT).any()

    def _tails(self, sign: int) -> list[np.ndarray]:
        """Returns the p-values of `scan.windows`. The slice and its best run share the level."""
        scan, now = self.scan, self.time_slice
        alone = [windows.tail(now, sign) for windows in scan.windows]
        first, stop = next(segment for segment in scan.segments if now < segment[1])
        runs_through_now = (now + 1 - first) * (stop - now)
        if runs_through_now == 1:
            return alone
        tails = []
        for windows, best, tail in zip(scan.windows, scan.best_runs(sign), alone, strict=True):
            of_run = _sidak(windows.tail_of_runs(best.runs[:, now], sign), runs_through_now)
            tails.append(_sidak(np.minimum(tail, of_run), 2))
        return tails

    def _one_sided(self, sign: int) -> np.ndarray:
        """Returns each cell's least p-value, corrected for the windows that test the cell."""
        scan, tails = self.scan, self._tails(sign)
        centred, cell_count = len(scan.centred), len(self.log_risk)
        tails[0] = np.where(self._is_contradicted(sign), np.maximum(tails[0], 0.5), tails[0])
        centred_share = 1 - _OFF_CENTRE_SHARE if scan.off_centre else 1
        at_centre = _sidak(np.min(tails[:centred], axis=0), centred / centred_share)
        least, tried = np.ones(cell_count), np.zeros(cell_count)
        for (_, cells), tail in zip(scan.off_centre, tails[centred:], strict=True):
            np.minimum.at(least, cells, tail)
            tried += np.bincount(cells, minlength=cell_count)
        return np.minimum(at_centre, _sidak(least, np.maximum(tried, 1) / _OFF_CENTRE_SHARE))

    def _deviances(self, sign: int) -> np.ndarray:
        """Returns each cell's greatest deviance, among the windows that test the cell."""
        scan, centred = self.scan, len(self.scan.centred)
        by_size = [best.deviances[:, self.time_slice] for best in scan.best_runs(sign)]
        by_size[0] = np.where(self._is_contradicted(sign), 0, by_size[0])
        # Permutations are scanned on the lattices, so the level holds only up to the best there.
        deviances = np.minimum(np.max(by_size[:centred], axis=0), scan.observed[_ROW_OF_SIGN[sign]])
        for (_, cells), by_window in zip(scan.off_centre, by_size[centred:], strict=True):
            np.maximum.at(deviances, cells, by_window)
        return deviances


def _sidak(least: np.ndarray, tests: np.ndarray | float) -> np.ndarray:
    """Applies Sidak's correction, which holds as overlapping windows are positively correlated."""
    return -np.expm1(tests * np.log1p(-np.minimum(least, 1 - 1e-16)))
