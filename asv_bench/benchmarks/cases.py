"""Draws the seeded inputs that the benchmarks share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# Dimension, degree, rows in each sample and bandwidth, on the unit cube.
EXACT_CASES = [
    (1, 2, 10**6, 0.1),
    (2, 1, 10**5, 0.1),
    (2, 2, 10**6, 0.15),
    (3, 1, 10**5, 0.25),
    (5, 1, 10**5, 0.6),
]


def uniform(rows: int, axes: int) -> np.ndarray:
    return np.random.default_rng(0).random((2, rows, axes))


class Problem(NamedTuple):
    """g is uniform on the unit cube, or standard normal; r is proportional to `shape`."""

    axes: int
    is_gaussian: bool
    shape: Callable[[np.ndarray], np.ndarray]

    def _from_g(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return (rng.standard_normal if self.is_gaussian else rng.random)((rows, self.axes))

    def draw(self, rows: int, seed: int) -> tuple[np.ndarray, ...]:
        """Returns both samples, 2,000 fresh points from g, and r at those points."""
        rng = np.random.default_rng(seed)
        heights = self.shape(self._from_g(np.random.default_rng(0), 10**6))
        proposals = self._from_g(rng, int(1.2 * rows * heights.max() / heights.mean()) + 2000)
        x = proposals[rng.random(len(proposals)) * heights.max() < self.shape(proposals)][:rows]
        y, points = self._from_g(rng, rows), self._from_g(rng, 2000)
        return x, y, points, self.shape(points) / heights.mean()


def _bump(z: np.ndarray, centre: list[float], width: float) -> np.ndarray:
    return np.exp(-np.square((z - centre) / width).sum(1) / 2)


PROBLEMS = {
    "bump1": Problem(1, True, lambda z: 1 + 2 * _bump(z, [0.5], 0.2)),
    "step1": Problem(1, False, lambda z: 1 + 1.2 * (z[:, 0] > 0.6)),
    "ripple1": Problem(1, False, lambda z: 1 + 0.7 * np.sin(40 * np.pi * z[:, 0])),
    "ridge2": Problem(2, True, lambda z: 1 + 0.7 * np.sin(1.5 * z.sum(1))),
    "twin2": Problem(
        2, False, lambda z: 1 + 2 * _bump(z, [0.3, 0.3], 0.1) + _bump(z, [0.7, 0.8], 0.2)
    ),
    "peak2": Problem(2, False, lambda z: 1 + 13 * _bump(z, [0.3, 0.6], 0.025)),
    "ramp2": Problem(2, True, lambda z: 0.3 + 1.5 / (1 + np.exp(z[:, 1] - 3 * z[:, 0]))),
    "ball3": Problem(3, True, lambda z: 1 + 2 * _bump(z, [0.5, 0, 0], 0.87)),
    "fine3": Problem(3, False, lambda z: 1 + 0.7 * np.sin(9 * z[:, 0]) * np.cos(z[:, 1:] @ [8, 7])),
    "cross8": Problem(8, True, lambda z: 1 + 0.8 * np.tanh(2 * z[:, 3]) * np.tanh(2 * z[:, 6])),
}


def _pairs(z: np.ndarray) -> np.ndarray:
    """Sums three curves and three products, like the wide tables' rule of that name."""
    curves = 0.6 * np.sin(z[:, :3] * [0.9, 1.4, 1.9] + [0.5, 2, 4])
    return np.exp(0.7 * (curves + 1.5 * np.tanh(z[:, :3]) * np.tanh(z[:, 3:6])).sum(1))


def wide_pairs(rows: int, seed: int) -> tuple[np.ndarray, ...]:
    """Draws as `Problem.draw` does, in 20 columns. The samples' sizes vary a little by chance."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((2 * rows + 5000, 20))
    odds = _pairs(z)
    chance = odds / (1 + odds)
    heads, used = rng.random(len(z)) < chance, np.arange(len(z)) < 2 * rows
    fresh = (~heads & ~used).nonzero()[0][:2000]
    return z[heads & used], z[~heads & used], z[fresh], odds[fresh] * (1 / chance.mean() - 1)


def hellinger_error(estimate: np.ndarray, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((np.sqrt(np.maximum(estimate, 0)) - np.sqrt(truth)) ** 2)))


# Rows in each sample, axes, degree, bandwidth and points.
BATCH_CASES = [
    (100, 1, 1, 0.3, 3),
    (500, 1, 1, 0.2, 3),
    (500, 1, 2, 0.2, 50),
    (500, 2, 1, 0.35, 10),
    (2000, 2, 2, 0.35, 100),
    (2000, 3, 1, 0.5, 20),
    (250, 1, 0, 0.1, 1),
    (5000, 1, 3, 0.05, 7),
    (800, 4, 1, 0.8, 5),
    (1000, 2, 3, 0.6, 12),
]


def replicates(fits: int, rows: int, axes: int, points: int) -> tuple[np.ndarray, ...]:
    """Returns numerators and denominators on the unit cube, (fits, rows, axes), and points."""
    rng, shape = np.random.default_rng(0), (fits, rows, axes)
    return rng.random(shape) ** 0.8, rng.random(shape), rng.uniform(0.05, 0.95, (points, axes))


# Rows in each sample, and axes.
AUTOMATIC_CASES = [(500, 1), (2000, 1), (500, 2), (2000, 2), (2000, 3)]


def wavy_replicates(fits: int, rows: int, axes: int) -> tuple[np.ndarray, ...]:
    """Draws as `replicates` does, with r = 1 + 0.7 times a half wave in each column."""
    rng = np.random.default_rng(0)
    z, chances = rng.random((fits, 3 * rows, axes)), 1.7 * rng.random((fits, 3 * rows))
    is_dropped = chances > 1 + 0.7 * np.sin(4 * z + 0.5).prod(2)
    kept = np.argsort(is_dropped, kind="stable")[:, :rows, None]
    return np.take_along_axis(z, kept, 1), rng.random((fits, rows, axes)), rng.random((50, axes))
