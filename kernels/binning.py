"""Sums over the cells of a lattice."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import LANES, count_positive, entry, load
from .launch import Kernel

# What a cell holds, for row weight u and tilt t. Sums of |u| z, then of |u| z^2, follow.
COUNT, WEIGHT, SIZE = range(3)  # 1, u, |u|
TILTED, SIZE_TILTED, SIZE_TILTED_TWICE = range(3, 6)  # u t, |u| t, |u| t^2
SQUARE_TILTED, SQUARE = range(6, 8)  # u^2 t, (u t)^2
TOTALS = 8


class BinJob(NamedTuple):
    places: np.ndarray  # (axes, rows)
    weights: np.ndarray
    tilts: np.ndarray
    edges: np.ndarray  # (axes, a multiple of LANES^2), each row ending in infinity; or no rows
    guides: np.ndarray  # the last edge of each vector of edges
    strides: np.ndarray  # of the axes, among the cells
    rows_per_task: int
    sums: np.ndarray  # (tasks, cells, TOTALS + 2 x axes). With no edges, each row is a cell


@routine
def _add_rows(job: Any, sums: Any, start: int, stop: int) -> None:
    axes = len(job.places)
    for row in range(start, stop):
        index = 0 if len(job.edges) else row
        for a in range(len(job.edges)):
            value, coarse = entry(job.places, a, row), 0
            for j in range(0, job.guides.shape[1], LANES):
                coarse += count_positive(value - load(job.guides, a, j))
            fine = count_positive(value - load(job.edges, a, coarse * LANES))
            index += (coarse * LANES + fine) * job.strides[a]
        cell, weight, tilt = np.uint64(index), job.weights[row], job.tilts[row]
        size = abs(weight)
        sums[cell, COUNT] += 1.0
        sums[cell, WEIGHT] += weight
        sums[cell, SIZE] += size
        sums[cell, TILTED] += weight * tilt
        sums[cell, SIZE_TILTED] += size * tilt
        sums[cell, SIZE_TILTED_TWICE] += size * tilt * tilt
        sums[cell, SQUARE_TILTED] += size * size * tilt
        sums[cell, SQUARE] += (size * tilt) ** 2
        for a in range(axes):
            value = entry(job.places, a, row)
            sums[cell, TOTALS + a] += size * value
            sums[cell, TOTALS + axes + a] += size * value * value


@Kernel
def bin_rows(job: BinJob, first: int, last: int) -> None:
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, len(job.weights))
        _add_rows(job, job.sums[task], task * job.rows_per_task, stop)
