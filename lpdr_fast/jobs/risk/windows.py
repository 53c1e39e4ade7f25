"""The share of cases in round windows, and how surprising it is.

The windows do not come from the tuned surface: one that was chosen by looking at the labels would
flatter its own p-values, and a higher degree's negative lobes would turn a deficit into an excess.
"""

from typing import NamedTuple

import numpy as np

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


def typical_share(people: People) -> float:
    """Of all rows, in the widest window.

    It shrinks faster than the best window for estimation does, so an excess is not smeared far.
    """
    cases, controls = people.totals
    return min(2 * (1 / cases + 1 / controls) ** 0.5, 0.5)


def reference_radius(people: People) -> float:
    """Of the widest window, from the pooled rows and the sample sizes alone."""
    from scipy.spatial import KDTree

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


class Binomials(NamedTuple):
    """For each window, the binomial count whose share varies as the window's weighted one does."""

    trials: np.ndarray
    per_mass: np.ndarray  # turns a kernel sum of cases into successes
    chance: float

    @classmethod
    def of(cls, mass: np.ndarray, square: np.ndarray, people: People) -> "Binomials":
        """From each window's sums, over all rows, of the kernel and of its square."""
        cases, controls = people.totals
        spread = square - mass**2 / (cases + controls)
        # A window that is empty, or weighs all rows alike, can show nothing.
        informative = (mass > 1e-3) & (spread > 1e-9 * square)
        per_mass = np.divide(mass, spread, out=np.zeros_like(mass), where=informative)
        return cls(mass * per_mass, per_mass, cases / (cases + controls))

    def tail(self, case_mass: np.ndarray, sign: int) -> np.ndarray:
        """The chance of as many cases (`sign` 1) or as few (-1). It is sound for a few rows."""
        from scipy.special import betainc

        found, chance = np.clip(case_mass * self.per_mass, 0, self.trials), self.chance
        if sign < 0:
            found, chance = self.trials - found, 1 - chance
        tail, some = np.ones(len(found)), found > 0
        tail[some] = betainc(found[some], (self.trials - found)[some] + 1, chance)
        return tail

    def deviance(self, case_mass: np.ndarray) -> np.ndarray:
        """The log likelihood ratio, negative for a deficit, for masses of shape (windows, draws).

        Unlike a z score, it means much the same in a window of three rows as in one of thousands.
        """
        trials = np.maximum(self.trials, 1e-300)[:, None]
        share = case_mass * (self.per_mass[:, None] / trials)
        np.clip(share, 1e-15, 1 - 1e-15, out=share)
        rest = 1 - share
        ratio = share * np.log(share / self.chance) + rest * np.log(rest / (1 - self.chance))
        return np.copysign(ratio * trials, share - self.chance)


class WindowSums:
    """Kernel sums at any points, over the people merged into cells far smaller than a window."""

    def __init__(self, people: People, radius: float, kernel: str, workers: int) -> None:
        offsets = people.places - np.median(people.places, axis=1, keepdims=True)
        cell = distinct_places(np.floor(offsets * _CELLS_PER_RADIUS / radius))[1]
        sizes = np.bincount(cell, people.sizes)
        means = np.array([np.bincount(cell, axis * people.sizes) for axis in people.places]) / sizes
        self._tree, order = build_tree(means, np.ones(2), LEAF_SIZE, workers)
        self._sizes, self._cases = sizes[order], np.bincount(cell, people.cases)[order]
        self._people, self._radius, self._kernel, self._workers = people, radius, kernel, workers

    def controls_near(self, points: np.ndarray) -> np.ndarray:
        """How many lie in the widest window at each of the (2, points)."""
        return np.rint(self._sums(points, self._radius, (self._sizes - self._cases, 0))[0])

    def binomials(self, points: np.ndarray, radius: float) -> tuple[Binomials, np.ndarray]:
        """The windows at the (2, points), and their kernel sums of cases."""
        mass, square, cases = self._sums(
            points, radius, (self._sizes, 1), (self._sizes, 2), (self._cases, 1)
        )
        return Binomials.of(mass, square, self._people), cases

    def _sums(
        self, points: np.ndarray, radius: float, *wanted: tuple[np.ndarray, int]
    ) -> np.ndarray:
        """A row for each pair of counts and a power of the kernel."""
        (power, cone), radii = KERNELS[self._kernel], np.full(2, radius)
        tree, order = build_tree(points, np.ones(2), 12, self._workers)
        windows = make_windows(tree, radii, radii, None, self._workers)
        sums = np.empty((len(wanted), len(order)))
        for row, (counts, times) in zip(sums, wanted, strict=True):
            request = Moments(0, power * times, cone if times else 0)
            rows = WeightedTree(self._tree, counts, summarise=False)
            row[order] = rows.moments(windows, request, self._workers)[0, : len(order)]
        return sums
