"""Widens windows where denominator rows are thin."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...kernels import widen
from ...kernels.launch import task_count, workers_for
from ...kernels.tree import STOP, Tree
from .circles import on_circles
from .groups import Groups
from .sums import Windows

_ONE_GROUP = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Widening:
    """Each window grows until its kernel mass of denominator rows is at least `mass`."""

    cells: np.ndarray  # This is `WidenJob.cells`.
    mass: Any  # This is one number, or one for each group.
    # This is `LocalView.periods`, or has a column for each cell and its point.
    periods: np.ndarray | None = None

    @classmethod
    def of(
        cls, denominator: np.ndarray, mass: Any, scales: Any = 1.0, periods: Any = None
    ) -> "Widening":
        """Builds it from `Cells.denominator`, for cells side by side.

        `scales` multiplies the cells' places.
        """
        axes, cells = len(denominator) // 2, denominator.copy()
        cells[:axes] *= scales
        cells[axes:-1] *= scales**2
        return cls(cells.reshape(len(cells), -1), mass, periods)

    def straightened(self, bandwidth: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns the cells, bandwidths and points, with periodic distances taken as chords."""
        if self.periods is None:
            return self.cells, bandwidth, points
        axes, is_round = len(bandwidth), self.periods.any(1)
        means, variances = on_circles(self.cells[:axes], self.periods), self.cells[axes:-1]
        cells = np.vstack([means, variances, 0 * variances[is_round], self.cells[-1]])
        return cells, np.append(bandwidth, bandwidth[is_round]), on_circles(points, self.periods)


def make_windows(
    tree: Tree, bandwidth: np.ndarray, scale: np.ndarray, widening: Widening | None, workers: int
) -> Windows:
    """Returns the windows about the points of a tree that has one group."""
    count = int(tree.nodes[0, STOP])
    radii = window_radii(tree.columns, count, bandwidth, widening, workers)
    return Windows(tree.columns, Groups.whole(count), tree, radii, bandwidth, scale)


def window_radii(
    points: np.ndarray,
    count: int,
    bandwidth: np.ndarray,
    widening: Widening | None,
    workers: int,
    groups: Groups | None = None,
) -> np.ndarray:
    """Returns the windows' radii in bandwidths, of shape (1, points + padding).

    Only the first `count` points are widened. Without `widening`, every radius is 1.
    """
    radii = np.empty((1, points.shape[1]))
    radii.fill(1)
    if widening is not None and len(bandwidth):
        masses, keys = np.atleast_1d(widening.mass), _ONE_GROUP
        if groups is not None and groups.keys is not None:
            keys = groups.keys.repeat(groups.sizes)
        cells, bandwidth, points = widening.straightened(bandwidth, points)
        job = widen.WidenJob(cells, 1 / bandwidth, masses, points, keys, count, radii)
        workers = workers_for(2 * count * widening.cells.size / len(masses), workers)
        widen.widen_windows(job, task_count(count, widen.POINTS_PER_TASK), workers)
    return radii
