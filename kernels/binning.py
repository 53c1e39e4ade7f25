"""Sums over the cells of a lattice."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import LANES, count_positive, entry, load
from .launch import Kernel

# What a cell holds, for row weight u and tilt t. Sums of |u| z, then of |u| z^2, follow.
COUNT, WEIGHT, SIZE = range(3)  # 1, u, |u|
CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED_TWICE = range(3, 6)  # u t, |u| t, |u| t^2
SQUARE_CLASS_WEIGHTED, SQUARE = range(6, 8)  # u^2 t, (u t)^2
TOTALS = 8
PER_START = TOTALS - CLASS_WEIGHTED

_RUN = 256  # rows whose cells are found first, so that waits for those cells' memory overlap


class BinJob(NamedTuple):
    places: np.ndarray  # (axes, rows)
    weights: np.ndarray
    class_weights: np.ndarray  # (starts, rows)
    edges: np.ndarray  # (axes, a multiple of LANES^2), each row ending in infinity; or no rows
    guides: np.ndarray  # the last edge of each vector of edges
    strides: np.ndarray  # of the axes, among the cells
    cells: np.ndarray  # of each row, where there are no edges; otherwise empty
    rows_per_task: int
    sums: np.ndarray  # (tasks, cells, sums): as above, then PER_TILT for each further start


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
        own, weight = sums[cells[j]], job.weights[np.uint64(start + j)]
        size = abs(weight)
        own[COUNT] += 1.0
        own[WEIGHT] += weight
        own[SIZE] += size
        for a in range(axes):
            value = entry(job.places, a, start + j)
            own[np.uint64(TOTALS + a)] += size * value
            own[np.uint64(TOTALS + axes + a)] += size * value * value
        for k in range(len(job.class_weights)):
            class_weight = entry(job.class_weights, k, start + j)
            at = np.uint64(2 * axes + PER_START * k if k else 0)
            own[at + np.uint64(CLASS_WEIGHTED)] += weight * class_weight
            own[at + np.uint64(SIZE_CLASS_WEIGHTED)] += size * class_weight
            own[at + np.uint64(SIZE_CLASS_WEIGHTED_TWICE)] += size * class_weight * class_weight
            own[at + np.uint64(SQUARE_CLASS_WEIGHTED)] += size * size * class_weight
            own[at + np.uint64(SQUARE)] += (size * class_weight) ** 2


@Kernel
def bin_rows(job: BinJob, first: int, last: int) -> None:
    cells = np.empty(_RUN, np.uint64)
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, len(job.weights))
        for start in range(task * job.rows_per_task, stop, _RUN):
            _add_rows(job, job.sums[task], start, min(_RUN, stop - start), cells)
