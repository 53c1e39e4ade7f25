"""Widens windows where denominator rows are thin."""

from dataclasses import dataclass

import numpy as np

from ..kernels import widen
from ..kernels.launch import task_count
from ..kernels.tree import STOP, Tree
from .groups import Groups
from .sums import Windows, workers_for


@dataclass(frozen=True)
class Widening:
    """Each window grows until its kernel mass of denominator rows is at least `mass`."""

    cells: np.ndarray  # as in WidenJob
    mass: float


def make_windows(
    tree: Tree, bandwidth: np.ndarray, unit: np.ndarray, widening: Widening | None, workers: int
) -> Windows:
    count = int(tree.nodes[0, STOP])
    radii = window_radii(tree.columns, count, bandwidth, widening, workers)
    return Windows(tree.columns, Groups.whole(count), tree, radii, bandwidth, unit)


def window_radii(
    points: np.ndarray, count: int, bandwidth: np.ndarray, widening: Widening | None, workers: int
) -> np.ndarray:
    """In bandwidths, of shape (1, columns of `points`). Only the first `count` are widened."""
    radii = np.empty((1, points.shape[1]))
    radii.fill(1)
    if widening is not None and len(bandwidth):
        job = widen.WidenJob(widening.cells, 1 / bandwidth, widening.mass, points, count, radii)
        workers = workers_for(2 * count * widening.cells.size, workers)
        widen.widen_windows(job, task_count(count, widen.POINTS_PER_TASK), workers)
    return radii
