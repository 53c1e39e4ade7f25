"""Counts the cases and controls in the round windows that a map's tests use.

These windows do not come from the tuned surface. A window that was chosen by looking at the labels
would flatter its own p-values, and the negative lobes of a higher degree would turn a deficit into
an excess.
"""

from typing import Any, NamedTuple

import numpy as np

from ...engine.episodes import Binomials
from ...engine.fitting.local import KERNELS
from ...engine.moments.sums import LEAF_SIZE, Moments, WeightedTree
from ...engine.moments.trees import build_tree
from ...engine.moments.widening import make_windows
from .counts import CaseCounts
from .geometry import distinct_places

NARROWING = 3  # Each size of window has this many times the radius of the next.
_SQUARES_A_RADIUS = 9  # People are merged into squares this much smaller than the widest radius.
_POINTS_A_LEAF = 12
_SUBSAMPLE_ROWS = 2000  # The widest radius is found from about this many rows.
_FEWEST_NEIGHBOURS = 20  # The subsample grows until a window holds this many of its rows.
_PROBES = 200
_FEWEST_PLACES = 7  # The widest window holds at least a district and its neighbours.


class _PeopleTree(NamedTuple):
    tree: Any
    people: dict[str, np.ndarray]  # It holds "all", "cases" and "controls", in the tree's order.


def widest_share(counts: CaseCounts) -> float:
    """Returns the share of all rows that the widest window typically holds.

    It shrinks faster than the best window for estimation does, so an excess is not smeared far.
    """
    cases, controls = counts.totals
    return min(2 * (1 / cases + 1 / controls) ** 0.5, 0.5)


def widest_radius(counts: CaseCounts) -> float:
    """Returns the widest window's radius, from the pooled rows and the sample sizes alone.

    It is the median distance from a row to the nearest `widest_share` of the rows.
    """
    from scipy.spatial import KDTree

    counts, _ = counts.over_all_times()
    if counts.places.shape[1] == 1:
        raise ValueError("all cases and controls lie at one location")
    share, ends = widest_share(counts), counts.sizes.cumsum()
    stride = ends[-1] // max(_SUBSAMPLE_ROWS, int(_FEWEST_NEIGHBOURS / share)) + 1
    picked = np.searchsorted(ends, np.arange(0, ends[-1], stride), side="right")
    rows, places = counts.places.T[picked], counts.places.T[np.unique(picked)]
    probes = rows[:: len(rows) // _PROBES + 1]
    by_rows = KDTree(rows).query(probes, [max(int(share * len(rows)), 2)])[0]
    by_places = KDTree(places).query(probes, [min(_FEWEST_PLACES, (len(places) + 1) // 2)])[0]
    radius = np.median(np.maximum(by_rows, by_places))
    return float(radius or counts.places.std(1).max())


def binomials_of(moments: np.ndarray, counts: CaseCounts, workers: int) -> Binomials:
    """Returns the windows' binomials, where a row is a case with the chance of its stratum."""
    cases, controls = counts.by_stratum
    rows = cases + controls
    return Binomials.of(moments, cases / np.maximum(rows, 1), rows, workers)


class WindowSums:
    """Gives weighted sums of the people in windows at any points, which have the shape (2, points).

    For speed, people are first merged into squares that are far smaller than a window.
    """

    def __init__(self, counts: CaseCounts, radius: float, kernel: str, workers: int) -> None:
        self.counts, self.radius, self.kernel, self.workers = counts, radius, kernel, workers
        offsets = counts.places - np.median(counts.places, axis=1, keepdims=True)
        _, self._square = distinct_places(np.floor(offsets * _SQUARES_A_RADIUS / radius))
        self._all_times = self._tree_of(slice(None))

    def controls_near(self, points: np.ndarray) -> np.ndarray:
        """Returns the number of controls in the widest window at each point."""
        sums = self._sums(points, self.radius, [self._all_times], ("controls", 0))
        return np.rint(sums[0, :, 0])

    def people_near(self, points: np.ndarray, runs: list[tuple[int, int]]) -> np.ndarray:
        """Returns the cases and controls in the widest windows, by run: (2, points, runs)."""
        trees = self._trees_during(runs)
        return np.rint(self._sums(points, self.radius, trees, ("cases", 0), ("controls", 0)))

    def binomials(self, points: np.ndarray, radius: float) -> Binomials:
        """Returns the binomials of the windows at the points, in each time slice."""
        trees = self._trees_during([(i, i + 1) for i in range(self.counts.slice_count)])
        moments = self._sums(points, radius, trees, ("all", 1), ("all", 2), ("cases", 1))
        return binomials_of(moments, self.counts, self.workers)

    def _trees_during(self, runs: list[tuple[int, int]]) -> list[_PeopleTree | None]:
        """Returns a tree for each run of time slices. Together the runs must cover all times."""
        if len(runs) == 1:
            return [self._all_times]
        return [self._tree_of(self.counts.is_during(*run)) for run in runs]

    def _tree_of(self, entries: Any) -> _PeopleTree | None:
        """Returns a tree of the squares' centres of mass, or None if there are no entries."""
        square, counts = self._square[entries], self.counts.take(entries)
        if not len(square):
            return None
        summands = counts.sizes, counts.cases, *(counts.places * counts.sizes)
        sums = np.array([np.bincount(square, summand) for summand in summands])
        sizes, cases, x, y = sums[:, sums[0] > 0]
        tree, order = build_tree(np.array([x, y]) / sizes, np.ones(2), LEAF_SIZE, self.workers)
        sizes, cases = sizes[order], cases[order]
        return _PeopleTree(tree, {"all": sizes, "cases": cases, "controls": sizes - cases})

    def _sums(
        self,
        points: np.ndarray,
        radius: float,
        trees: list[_PeopleTree | None],
        *wanted: tuple[str, int],
    ) -> np.ndarray:
        """Returns sums of shape (wanted, points, trees).

        Each of `wanted` is a kind of people and a power of the kernel. The power 0 counts them.
        """
        power, cone = KERNELS[self.kernel]
        radii = np.full(2, radius)
        tree, order = build_tree(points, np.ones(2), _POINTS_A_LEAF, self.workers)
        windows = make_windows(tree, radii, radii, None, self.workers)
        sums = np.zeros((len(wanted), len(trees), len(order)))
        for i, (kind, exponent) in enumerate(wanted):
            request = Moments(0, power * exponent, cone if exponent else 0)
            for j, source in enumerate(trees):
                if source is not None:
                    weighted = WeightedTree(source.tree, source.people[kind], summarise=False)
                    moments = weighted.moments(windows, request, self.workers)
                    sums[i, j, order] = moments[0, : len(order)]
        return sums.transpose(0, 2, 1)
