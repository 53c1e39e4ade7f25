"""Tests for an excess of cases around each point, given where all the rows lie.

The statistic is the kernel-weighted share of cases among nearby rows. It does not use the tuned
surface: a window that was chosen by looking at the labels would flatter its own p-values, and
the negative lobes of a higher degree would turn a deficit nearby into an excess.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...engine.basis import basis
from ...engine.bootstrap import influence_sums, multiplied_rows
from ...engine.local import KERNELS
from ...engine.sums import LEAF_SIZE, Moments, WeightedTree, Windows
from ...engine.trees import build_tree, partition, subtree
from ...engine.widening import make_windows
from ...kernels.tree import START, Tree

_NARROW = 1 / 3  # the second window, for clusters that the first would dilute
_CELLS_PER_RADIUS = 9  # of the widest window
_PILOT_ROWS = 2000
_BATCH_VALUES = 4_000_000
_CHUNK = 256  # points whose draws stay in the cache


def reference_radii(cases: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """A wide and a narrow window, as (2, axes), from the pooled rows and the sample sizes alone.

    The wide one typically holds a share 2 / sqrt(nm / (n + m)) of the rows. That shrinks faster
    than the best window for estimation does, so an excess is not smeared far.
    """
    from scipy.spatial import KDTree

    share = min(2 * (1 / cases.shape[1] + 1 / controls.shape[1]) ** 0.5, 0.5)
    pooled = np.hstack([cases, controls])
    # Sorting makes the subsample blind to the labels and to the order of the rows.
    places = np.sort(pooled[0] + 1j * pooled[1])
    places = places[:: len(places) // max(_PILOT_ROWS, int(20 / share)) + 1]
    pilot = np.column_stack([places.real, places.imag])
    neighbour = max(int(share * len(pilot)), 2)
    distances = KDTree(pilot).query(pilot[:: len(pilot) // 200 + 1], [neighbour])[0]
    radius = np.median(distances[distances > 0]) if distances.any() else pooled.std(1).max()
    if radius == 0:
        raise ValueError("all cases and controls lie at one location")
    return radius * np.array([[1, 1], [_NARROW, _NARROW]])


@dataclass(frozen=True, eq=False)
class ExcessTest:
    """The pooled rows, merged into cells far smaller than a window, in the order of `tree`."""

    tree: Tree
    sizes: np.ndarray
    cases: np.ndarray
    radii: np.ndarray  # (windows, axes), widest first
    kernel: str
    workers: int

    @classmethod
    def of(
        cls, cases: np.ndarray, controls: np.ndarray, radii: np.ndarray, kernel: str, workers: int
    ) -> "ExcessTest":
        rows = np.hstack([cases, controls])
        offsets = rows - np.median(rows, axis=1, keepdims=True)
        corners = np.floor(offsets * _CELLS_PER_RADIUS / radii[0][:, None])
        _, cell, sizes = np.unique(
            corners[0] + 1j * corners[1], return_inverse=True, return_counts=True
        )
        means = np.array([np.bincount(cell, column) / sizes for column in rows])
        tree, order = build_tree(means, 1 / radii[0], LEAF_SIZE, workers)
        counts = np.bincount(cell[: cases.shape[1]], minlength=len(sizes))
        return cls(tree, sizes[order], counts[order], radii, kernel, workers)

    @property
    def places(self) -> np.ndarray:
        return self.tree.columns[:, : len(self.sizes)]

    @property
    def case_share(self) -> float:
        return float(self.cases.sum() / self.sizes.sum())

    def controls_near(self, points: np.ndarray) -> np.ndarray:
        """How many lie in each point's widest window."""
        return np.rint(self._sums_at(self.sizes - self.cases, points, self.radii[0], 0))

    def p_values(self, points: np.ndarray) -> np.ndarray:
        """A binomial tail at the window's effective count, which stays sound for a few rows."""
        from scipy.special import betainc

        least = np.ones(points.shape[1])
        for radius in self.radii:
            mass = self._sums_at(self.cases, points, radius, 1)
            for windows, positions in self._chunks(points, mass > 0, radius, len(mass)):
                trials, per_mass = self._trials(windows)
                found = np.clip(mass[positions] * per_mass, 1e-300, trials + 1e-300)
                tail = betainc(found, trials - found + 1, self.case_share)
                least[positions] = np.minimum(least[positions], tail)
        # Sidak's correction for the choice of window: nested ones are positively correlated.
        return least if len(self.radii) == 1 else least * (2 - least)

    def adjusted_p_values(self, points: np.ndarray, permutations: int, seed: int) -> np.ndarray:
        """The share of relabellings whose greatest score anywhere reaches each point's own."""
        rng = np.random.default_rng(seed)
        chunks = [
            (windows, positions, *self._trials(windows))
            for radius in self.radii
            for peopled in [self._sums_at(self.sizes, points, radius, 0) > 0]
            for windows, positions in self._chunks(points, peopled, radius, _CHUNK)
        ]
        observed, greatest = np.full(points.shape[1], -np.inf), np.full(permutations, -np.inf)
        for windows, positions, trials, per_mass in chunks:
            scores = self._scores(self._sums(self.cases, windows, 1), trials, per_mass)
            observed[positions] = np.maximum(observed[positions], scores)
        batch = _BATCH_VALUES // max(len(self.sizes), 4 * _CHUNK) + 1
        for first in range(0, permutations, batch):
            part = greatest[first : first + batch]
            cases = self._relabel(len(part), rng)
            for windows, _, trials, per_mass in chunks:
                mass = self._many_sums(cases, windows)
                np.maximum(part, self._scores(mass, trials, per_mass).max(1), out=part)
        below = np.searchsorted(np.sort(greatest), observed - 1e-6)
        return (permutations + 1 - below) / (permutations + 1)

    def _relabel(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        cases = int(self.cases.sum())
        if cases < 8 * len(self.sizes) and self.sizes.sum() < 10**7:
            return rng.multivariate_hypergeometric(self.sizes, cases, draws, method="count") * 1.0
        return rng.multivariate_hypergeometric(self.sizes, cases, draws) * 1.0

    def _many_sums(self, counts: np.ndarray, windows: Windows) -> np.ndarray:
        """Kernel sums of shape (draws, windows), for counts of shape (draws, cells)."""
        centres, (x, y) = windows.tree.columns[:, : windows.count], self.places
        low, high = centres.min(1) - windows.bandwidth, centres.max(1) + windows.bandwidth
        [near] = ((x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])).nonzero()
        rows = multiplied_rows(self.places[:, near], np.ones(len(near)), counts.take(near, 1))
        ones = np.ones_like(windows.radii)
        return influence_sums(rows, windows, basis(2, 0), self.kernel, ones, None, self.workers)

    def _scores(self, mass: np.ndarray, trials: np.ndarray, per_mass: np.ndarray) -> np.ndarray:
        """On the square root scale, or windows with few rows would set every maximum."""
        mass *= per_mass
        np.sqrt(np.maximum(mass, 0, out=mass), out=mass)
        mass -= np.sqrt(trials * self.case_share)
        return mass

    def _trials(self, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
        """The binomial count whose share varies as the window's does, and that over its mass."""
        mass, square = (self._sums(self.sizes, windows, power) for power in (1, 2))
        spread = square - mass**2 / self.sizes.sum()
        # A window that is empty, or weighs all rows alike, can show nothing.
        informative = (mass > 1e-3) & (spread > 1e-9 * square)
        per_mass = np.divide(mass, spread, out=np.zeros_like(mass), where=informative)
        return mass * per_mass, per_mass

    def _chunks(
        self, points: np.ndarray, chosen: np.ndarray, radius: np.ndarray, most: int
    ) -> Iterator[tuple[Windows, np.ndarray]]:
        """Windows at the chosen points, `most` neighbours at a time, with their positions."""
        positions = chosen.nonzero()[0]
        if len(positions):
            tree, order = build_tree(points.take(positions, 1), 1 / radius, 12, self.workers)
            for root in partition(tree, most):
                windows = make_windows(subtree(tree, root), radius, radius, None, self.workers)
                yield windows, positions[order[tree.nodes[root, START] :][: windows.count]]

    def _sums_at(
        self, counts: np.ndarray, points: np.ndarray, radius: np.ndarray, kernel_power: int
    ) -> np.ndarray:
        sums = np.empty(points.shape[1])
        for windows, positions in self._chunks(points, np.ones(len(sums), bool), radius, len(sums)):
            sums[positions] = self._sums(counts, windows, kernel_power)
        return sums

    def _sums(self, counts: np.ndarray, windows: Windows, kernel_power: int) -> np.ndarray:
        power, cone = KERNELS[self.kernel]
        request = Moments(0, power * kernel_power, cone if kernel_power else 0)
        rows = WeightedTree(self.tree, counts.astype(float), summarise=False)
        return rows.moments(windows, request, self.workers)[0, : windows.count]
