"""The share of cases in round windows.

The windows do not come from the tuned surface: one that was chosen by looking at the labels would
flatter its own p-values, and a higher degree's negative lobes would turn a deficit into an excess.
"""

from typing import Any

import numpy as np

from ...engine.episodes import Binomials
from ...engine.local import KERNELS
from ...engine.sums import LEAF_SIZE, Moments, WeightedTree
from ...engine.trees import build_tree
from ...engine.widening import make_windows
from .geometry import distinct_places
from .people import People

NARROWING = 3  # each window's radius over the next one's
_CELLS_PER_RADIUS = 9  # of the widest window
_PILOT_ROWS = 2000
_FEWEST_PLACES = 7  # a district and its neighbours

_Cells = tuple[Any, dict[str, np.ndarray]]  # a tree, and the people of each kind in its order


def typical_share(people: People) -> float:
    """Of all rows, in the widest window.

    It shrinks faster than the best window for estimation does, so an excess is not smeared far.
    """
    cases, controls = people.totals
    return min(2 * (1 / cases + 1 / controls) ** 0.5, 0.5)


def reference_radius(people: People) -> float:
    """Of the widest window, from the pooled rows and the sample sizes alone."""
    from scipy.spatial import KDTree

    people = people.pooled()[0]
    if people.places.shape[1] == 1:
        raise ValueError("all cases and controls lie at one location")
    share, ends = typical_share(people), people.sizes.cumsum()
    stride = ends[-1] // max(_PILOT_ROWS, int(20 / share)) + 1
    picked = np.searchsorted(ends, np.arange(0, ends[-1], stride), side="right")
    pilot, distinct = people.places.T[picked], people.places.T[np.unique(picked)]
    probes = pilot[:: len(pilot) // 200 + 1]
    by_rows = KDTree(pilot).query(probes, [max(int(share * len(pilot)), 2)])[0]
    by_places = KDTree(distinct).query(probes, [min(_FEWEST_PLACES, (len(distinct) + 1) // 2)])[0]
    radius = np.median(np.maximum(by_rows, by_places))
    return float(radius or people.places.std(1).max())


def binomials_of(moments: np.ndarray, people: People, workers: int) -> Binomials:
    """From the sums that `Binomials.of` takes, with each period's chance that a row is a case."""
    counts = people.by_stratum
    return Binomials.of(moments, counts[0] / np.maximum(counts.sum(0), 1), counts.sum(0), workers)


class WindowSums:
    """Kernel sums at any points, over the people merged into cells far smaller than a window."""

    def __init__(self, people: People, radius: float, kernel: str, workers: int) -> None:
        offsets = people.places - np.median(people.places, axis=1, keepdims=True)
        self._cell = distinct_places(np.floor(offsets * _CELLS_PER_RADIUS / radius))[1]
        self.people, self.radius, self.kernel, self.workers = people, radius, kernel, workers
        self._whole = self._merged(slice(None))

    def controls_near(self, points: np.ndarray) -> np.ndarray:
        """How many lie in the widest window at each of the (2, points)."""
        return np.rint(self._sums(points, self.radius, [self._whole], ("controls", 0))[0, :, 0])

    def people_near(self, points: np.ndarray, runs: list[tuple[int, int]]) -> np.ndarray:
        """The cases and the controls there in each run of periods: (2, points, runs)."""
        wanted = ("cases", 0), ("controls", 0)
        return np.rint(self._sums(points, self.radius, self._during(runs), *wanted))

    def binomials(self, points: np.ndarray, radius: float) -> Binomials:
        """The windows at the (2, points), in each period."""
        parts = self._during([(i, i + 1) for i in range(self.people.periods)])
        moments = self._sums(points, radius, parts, ("all", 1), ("all", 2), ("cases", 1))
        return binomials_of(moments, self.people, self.workers)

    def _during(self, runs: list[tuple[int, int]]) -> list[_Cells | None]:
        period = self.people.period
        if len(runs) == 1:
            return [self._whole]
        return [self._merged((first <= period) & (period < stop)) for first, stop in runs]

    def _merged(self, chosen: Any) -> _Cells | None:
        cell, people = self._cell[chosen], self.people.at(chosen)
        if not len(cell):
            return None
        values = people.sizes, people.cases, *(people.places * people.sizes)
        sums = np.array([np.bincount(cell, own) for own in values])
        sizes, cases, x, y = sums[:, sums[0] > 0]
        tree, order = build_tree(np.array([x, y]) / sizes, np.ones(2), LEAF_SIZE, self.workers)
        sizes, cases = sizes[order], cases[order]
        return tree, {"all": sizes, "cases": cases, "controls": sizes - cases}

    def _sums(
        self,
        points: np.ndarray,
        radius: float,
        parts: list[_Cells | None],
        *wanted: tuple[str, int],
    ) -> np.ndarray:
        """For each kind of people with a power of the kernel, an array of shape (points, parts)."""
        (power, cone), radii = KERNELS[self.kernel], np.full(2, radius)
        tree, order = build_tree(points, np.ones(2), 12, self.workers)
        windows = make_windows(tree, radii, radii, None, self.workers)
        sums = np.zeros((len(wanted), len(parts), len(order)))
        for rows, (kind, times) in zip(sums, wanted, strict=True):
            request = Moments(0, power * times, cone if times else 0)
            for row, part in zip(rows, parts, strict=True):
                if part:
                    cells = WeightedTree(part[0], part[1][kind], summarise=False)
                    row[order] = cells.moments(windows, request, self.workers)[0, : len(order)]
        return sums.transpose(0, 2, 1)
