"""Finds how far each window must be widened to hold a given kernel mass of denominator rows.

At squared radius R, the mass is the sum over cells of rows x max(1 - d / R, 0). Here d is a cell's
squared distance plus its variance, so the mass of the rows themselves is never overstated.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    count_positive,
    entry,
    if_above,
    lane_numbers,
    larger,
    largest,
    load,
    packed,
    smallest,
    splat,
    store,
    total,
)
from .launch import Kernel
from .scratch import scratch

POINTS_PER_TASK = 256
_ROOM = 1.4  # Cells are gathered out to this many times a guess at the squared radius.


class WidenJob(NamedTuple):
    """The denominator's cells, and the points whose radii are wanted."""

    # (2 x axes + 1, groups x padded cells): the rows are the means, the variances and the count.
    cells: np.ndarray
    per_bandwidth: np.ndarray
    masses: np.ndarray  # Each group's windows need this mass, which is less than all its rows.
    points: np.ndarray  # (axes, points + padding)
    groups: np.ndarray  # This gives each point's group. It is empty if there is only one.
    n_points: int
    radii: np.ndarray  # (1, points + padding), in bandwidths and at least 1


class _WidenScratch(NamedTuple):
    """The working memory. Cells are taken in runs of LANES, which are neighbours in space."""

    variances: np.ndarray  # (1, cells), in squared bandwidths
    # (2 x axes, runs): the low ends precede the high. Spare runs lie at infinity.
    boxes: np.ndarray
    runs: np.ndarray  # (1, runs): this lists the runs near the point.
    near: np.ndarray  # (2, cells): their cells have a squared distance and a count of rows.


@inlined
def _gather(job: Any, work: Any, first: int, point: int, reach: float) -> int:
    """Fills `near` with at least the cells within squared distance `reach`, and counts them.

    The cells of the point's group begin at `first`.
    """
    axes, listed = len(job.per_bandwidth), 0
    for j in range(0, work.boxes.shape[1], LANES):
        room = splat(reach)
        for a in range(axes):
            value = entry(job.points, a, point)
            gap = larger(load(work.boxes, a, j) - value, value - load(work.boxes, axes + a, j))
            gap = larger(gap, 0.0) * job.per_bandwidth[a]
            room -= gap * gap
        store(work.runs, 0, listed, packed(lane_numbers() + float(j), room))
        listed += count_positive(room)
    for i in range(listed):
        j = int64(entry(work.runs, 0, i)) * LANES
        distance = load(work.variances, 0, j)
        for a in range(axes):
            gap = load(job.cells, a, first + j) - entry(job.points, a, point)
            gap *= job.per_bandwidth[a]
            distance += gap * gap
        store(work.near, 0, i * LANES, distance)
        store(work.near, 1, i * LANES, load(job.cells, 2 * axes, first + j))
    return listed * LANES


@routine
def _squared_radius(job: Any, work: Any, group: int, point: int, limit: float) -> float:
    """Returns the squared radius that holds the mass, starting from the guess `limit`.

    This is Newton's method in 1 / radius^2, of which the mass is convex and piecewise linear. Every
    step lands at or above the answer, and the last one is exact whatever the guess.
    """
    last_spare, reach, count = -np.inf, 0.0, 0
    for _ in range(2000):
        if limit > reach:
            reach = _ROOM * limit
            count = _gather(job, work, group * work.variances.shape[1], point, reach)
        rows = moment = splat(0.0)
        for j in range(0, count, LANES):
            distance = load(work.near, 0, j)
            inside = if_above(limit, distance, load(work.near, 1, j), 0.0)
            rows, moment = rows + inside, moment + inside * distance
        spare = total(rows) - job.masses[group]
        if spare == last_spare:
            break
        limit, last_spare = (total(moment) / spare, spare) if spare > 0 else (limit * 4, -np.inf)
        if limit <= 1:
            return 1.0
    return limit


@routine
def _describe_runs(job: Any, work: Any, group: int) -> None:
    """Fills in the variances of a group's cells, and the bounding box of each run."""
    axes, width = len(job.per_bandwidth), work.variances.shape[1]
    for a in range(axes):
        for j in range(0, width, LANES):
            variance = load(job.cells, axes + a, group * width + j) * job.per_bandwidth[a] ** 2
            store(
                work.variances, 0, j, variance + (load(work.variances, 0, j) if a else splat(0.0))
            )
            work.boxes[a, j // LANES] = smallest(load(job.cells, a, group * width + j))
            work.boxes[axes + a, j // LANES] = largest(load(job.cells, a, group * width + j))
        for run in range(width // LANES, work.boxes.shape[1]):
            work.boxes[a, run] = np.inf


@Kernel
def widen_windows(job: WidenJob, first: int, last: int) -> None:
    axes, width, one = len(job.per_bandwidth), job.cells.shape[1] // len(job.masses), int64(1)
    runs = (width // LANES**2 + 1) * LANES
    work = _WidenScratch(
        scratch(one, width),
        scratch(2 * axes, runs),
        scratch(one, runs + LANES),
        scratch(int64(2), width),
    )
    # Neighbours come in turn, so each one's radius is a first guess for the next.
    limit, described = 1.0, -1
    for point in range(first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, job.n_points)):
        group = job.groups[point] if len(job.groups) else int64(0)
        if group != described:
            _describe_runs(job, work, group)
            limit, described = 1.0, group
        limit = _squared_radius(job, work, group, point, limit)
        job.radii[0, point] = np.sqrt(limit)
