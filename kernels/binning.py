"""Sums over the cells of lattices."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import entry
from .launch import Kernel

# Columns of a cell, for row weight u and tilt t. Sums of u z, then of u z^2, follow if asked for.
ROWS, TILTED, TILTED_SQUARE, WEIGHT_SQUARE = range(4)  # u, u t, u t^2, (u t)^2
TOTALS = 4


class BinJob(NamedTuple):
    columns: np.ndarray  # (axes, rows)
    scaling: np.ndarray  # (4, axes): low, high, centre, 1 / spread
    weights: np.ndarray  # empty where all are 1
    tilts: np.ndarray  # likewise
    axes: np.ndarray  # those that are cut
    edges: np.ndarray  # (cut axes, a power of two), each row ending in infinity
    lattices: np.ndarray  # (lattices, rank): which of the cut axes span each
    strides: np.ndarray  # (lattices, rank + 1): of those axes, then the lattice's first cell
    rows_per_task: int
    sums: np.ndarray  # (tasks, cells, TOTALS, or TOTALS + 2 x cut axes)


@routine
def _add_row(job: Any, sums: Any, row: int, bins: Any, scaled: Any) -> None:
    axes, rank = len(job.axes), job.lattices.shape[1]
    for i in range(axes):
        a = job.axes[i]
        value = max(entry(job.columns, a, row), entry(job.scaling, 0, a))
        value = min(value, entry(job.scaling, 1, a))
        scaled[i] = (value - entry(job.scaling, 2, a)) * entry(job.scaling, 3, a)
        found, step = 0, job.edges.shape[1] >> 1
        while step:
            found += step * (entry(job.edges, i, found + step - 1) < value)
            step >>= 1
        bins[i] = found
    weight = job.weights[row] if len(job.weights) else 1.0
    tilt = job.tilts[row] if len(job.tilts) else 1.0
    for lattice in range(len(job.lattices)):
        index = entry(job.strides, lattice, rank)
        for i in range(rank):
            index += bins[entry(job.lattices, lattice, i)] * entry(job.strides, lattice, i)
        cell = sums[np.uint64(index)]
        cell[ROWS] += weight
        cell[TILTED] += weight * tilt
        cell[TILTED_SQUARE] += weight * tilt * tilt
        cell[WEIGHT_SQUARE] += (weight * tilt) ** 2
        for i in range(axes if len(cell) > TOTALS else 0):
            cell[TOTALS + i] += weight * scaled[i]
            cell[TOTALS + axes + i] += weight * scaled[i] * scaled[i]


@Kernel
def bin_rows(job: BinJob, first: int, last: int) -> None:
    bins, scaled = np.empty(len(job.axes), np.uint32), np.empty(len(job.axes))
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, job.columns.shape[1])
        for row in range(task * job.rows_per_task, stop):
            _add_row(job, job.sums[task], row, bins, scaled)
