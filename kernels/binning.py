"""Sums weighted rows into the cells of a lattice.

A row has a weight u and a place z. Under each start it also has a class weight t, which is its
chance of belonging to the other sample. The constants below name the sums that a cell keeps.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import LANES, count_positive, entry, load
from .launch import Kernel

# These index a cell's sums. The sums of |u| z along each axis follow, and then those of |u| z^2.
COUNT, WEIGHT, SIZE = range(3)  # 1, u, |u|
CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED_TWICE = range(3, 6)  # u t, |u| t, |u| t^2
SQUARE_CLASS_WEIGHTED, SQUARE = range(6, 8)  # u^2 t, (u t)^2
TOTALS = 8
PER_START = TOTALS - CLASS_WEIGHTED  # So many of the sums depend on the start.

_RUN = 256  # The cells of so many rows are found first, so that the waits for their memory overlap.


class BinJob(NamedTuple):
    """The rows to sum. Their cells are found from `edges`, or else are given in `cells`."""

    places: np.ndarray  # (axes, rows)
    weights: np.ndarray
    class_weights: np.ndarray  # (starts, rows)
    # (axes, a multiple of LANES^2): each row ends in infinity. It may have no rows.
    edges: np.ndarray
    # These are the last edge in each vector of edges, for a search in two steps.
    guides: np.ndarray
    strides: np.ndarray  # A step along each axis adds this much to a cell's index.
    cells: np.ndarray  # It is empty if there are edges.
    rows_per_task: int
    sums: np.ndarray  # (tasks, cells, sums): each start after the first appends PER_START sums.


@routine
def _add_rows(job: Any, sums: Any, start: int, count: int, cells: Any) -> None:
    axes = len(job.places)
    for j in range(count):
        index = 0 if len(job.edges) else job.cells[start + j]
        for a in range(len(job.edges)):
            value, coarse = entry(job.places, a, start + j), 0
            for k in range(0, job.guides.shape[1], LANES):
                coarse += count_positive(value - load(job.guides, a, k))
            fine = count_positive(value - load(job.edges, a, coarse * LANES))
            index += (coarse * LANES + fine) * job.strides[a]
        cells[j] = index
    for j in range(count):
        cell, weight = sums[cells[j]], job.weights[np.uint64(start + j)]
        size = abs(weight)
        cell[COUNT] += 1.0
        cell[WEIGHT] += weight
        cell[SIZE] += size
        for a in range(axes):
            value = entry(job.places, a, start + j)
            cell[np.uint64(TOTALS + a)] += size * value
            cell[np.uint64(TOTALS + axes + a)] += size * value * value
        for k in range(len(job.class_weights)):
            class_weight = entry(job.class_weights, k, start + j)
            at = np.uint64(2 * axes + PER_START * k if k else 0)
            cell[at + np.uint64(CLASS_WEIGHTED)] += weight * class_weight
            cell[at + np.uint64(SIZE_CLASS_WEIGHTED)] += size * class_weight
            cell[at + np.uint64(SIZE_CLASS_WEIGHTED_TWICE)] += size * class_weight * class_weight
            cell[at + np.uint64(SQUARE_CLASS_WEIGHTED)] += size * size * class_weight
            cell[at + np.uint64(SQUARE)] += (size * class_weight) ** 2


@Kernel
def bin_rows(job: BinJob, first: int, last: int) -> None:
    cells = np.empty(_RUN, np.uint64)
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, len(job.weights))
        for start in range(task * job.rows_per_task, stop, _RUN):
            _add_rows(job, job.sums[task], start, min(_RUN, stop - start), cells)
