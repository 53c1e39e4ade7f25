"""How far each window must be widened to hold a given kernel mass of denominator rows."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import LANES, if_above, load, splat, store, total
from .launch import Kernel
from .scratch import scratch

POINTS_PER_TASK = 256


class WidenJob(NamedTuple):
    """Rows come as cells. Adding a cell's variance to its distance never overstates its mass."""

    cells: np.ndarray  # (2 x axes + 1, cells + padding): means, variances, then rows
    per_bandwidth: np.ndarray
    mass: float  # less than the rows in all
    points: np.ndarray  # (axes, points + padding)
    n_points: int
    radii: np.ndarray  # (1, points + padding)


@routine
def _squared_radius(cells: Any, distances: Any, mass: float, limit: float) -> float:
    """Newton's method in 1/radius^2, of which the mass is convex and piecewise linear.

    Every step lands at or above the answer, and the last one is exact whatever the first `limit`.
    """
    last_spare = -np.inf
    for _ in range(2000):
        rows = moment = splat(0.0)
        for j in range(0, distances.shape[1], LANES):
            distance = load(distances, 0, j)
            inside = if_above(limit, distance, load(cells, len(cells) - 1, j), 0.0)
            rows, moment = rows + inside, moment + inside * distance
        spare = total(rows) - mass
        if spare == last_spare:
            break
        limit, last_spare = (total(moment) / spare, spare) if spare > 0 else (limit * 4, -np.inf)
        if limit <= 1:
            return 1.0
    return limit


@Kernel
def widen_windows(job: WidenJob, first: int, last: int) -> None:
    axes, width = len(job.per_bandwidth), job.cells.shape[1]
    distances, variances = scratch(int64(1), width), scratch(int64(1), width)
    for a in range(axes):
        for j in range(0, width, LANES):
            variance = load(job.cells, axes + a, j) * job.per_bandwidth[a] ** 2
            store(variances, 0, j, load(variances, 0, j) + variance)
    limit = 1.0  # neighbours come in turn, so each is a good first guess for the next
    for point in range(first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, job.n_points)):
        for j in range(0, width, LANES):
            distance = load(variances, 0, j)
            for a in range(axes):
                gap = (load(job.cells, a, j) - job.points[a, point]) * job.per_bandwidth[a]
                distance += gap * gap
            store(distances, 0, j, distance)
        limit = _squared_radius(job.cells, distances, job.mass, limit)
        job.radii[0, point] = np.sqrt(limit)
