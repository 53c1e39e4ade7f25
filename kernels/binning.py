"""Sums over the cells of lattices."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, routine
from .lanes import LANES, count_positive, entry, load
from .launch import Kernel

# Columns of a cell, for row weight u and tilt t. Sums of u z, then of u z^2, follow if asked for.
ROWS, TILTED, TILTED_SQUARE, WEIGHT_SQUARE = range(4)  # u, u t, u t^2, (u t)^2
STARTED = 4  # u r0, for denominator rows
TOTALS = 5


class BinJob(NamedTuple):
    columns: np.ndarray  # (axes, rows)
    scaling: np.ndarray  # (4, axes): low, high, centre, 1 / spread
    weights: np.ndarray  # empty where all are 1
    tilts: np.ndarray  # likewise
    odds: float  # r0 = t / (1 - odds x t)
    axes: np.ndarray  # those that are cut
    edges: np.ndarray  # (cut axes, a multiple of LANES^2), each row ending in infinity
    guides: np.ndarray  # the last edge of each vector of edges
    lattices: np.ndarray  # (lattices, rank): which of the cut axes span each
    strides: np.ndarray  # (lattices, rank + 1): of those axes, then the lattice's first cell
    rows_per_task: int
    sums: np.ndarray  # (tasks, cells, TOTALS, or TOTALS + 2 x cut axes)


@inlined
def _add_row(job: Any, sums: Any, row: int, bins: Any, scaled: Any) -> None:
    axes, rank = len(job.axes), job.lattices.shape[1]
    for i in range(axes):
        a = job.axes[i]
        given, low, high = (
            entry(job.columns, a, row),
            entry(job.scaling, 0, a),
            entry(job.scaling, 1, a),
        )
        value = min(max(given, low), high)
        if abs(given - value) > high - low:
            return  # a wild row has no say in tuning
        scaled[i] = (value - entry(job.scaling, 2, a)) * entry(job.scaling, 3, a)
        coarse = 0
        for j in range(0, job.guides.shape[1], LANES):
            coarse += count_positive(value - load(job.guides, i, j))
        bins[i] = coarse * LANES + count_positive(value - load(job.edges, i, coarse * LANES))
    weight = job.weights[row] if len(job.weights) else 1.0
    tilt = job.tilts[row] if len(job.tilts) else 1.0
    for lattice in range(len(job.lattices)):
        index = entry(job.strides, lattice, rank)
        for i in range(rank):
            index += bins[entry(job.lattices, lattice, i)] * entry(job.strides, lattice, i)
        cell = np.uint64(index)
        sums[cell, ROWS] += weight
        sums[cell, TILTED] += weight * tilt
        sums[cell, TILTED_SQUARE] += weight * tilt * tilt
        sums[cell, WEIGHT_SQUARE] += (weight * tilt) ** 2
        sums[cell, STARTED] += weight * tilt / max(1 - job.odds * tilt, 1e-15)
        for i in range(axes if sums.shape[1] > TOTALS else 0):
            sums[cell, TOTALS + i] += weight * scaled[i]
            sums[cell, TOTALS + axes + i] += weight * scaled[i] * scaled[i]


@routine
def _add_rows(job: Any, sums: Any, start: int, stop: int, bins: Any, scaled: Any) -> None:
    for row in range(start, stop):
        _add_row(job, sums, row, bins, scaled)


@Kernel
def bin_rows(job: BinJob, first: int, last: int) -> None:
    bins, scaled = np.empty(len(job.axes), np.uint32), np.empty(len(job.axes))
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, job.columns.shape[1])
        _add_rows(job, job.sums[task], task * job.rows_per_task, stop, bins, scaled)
