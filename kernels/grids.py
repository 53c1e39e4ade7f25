"""Sums residuals into the cells of many grids, and scores how far each grid is from noise.

Let a cell's rows have the total gradient g, curvature h and variance s. Without an effect g is N(0,
s), and under a normal effect of variance v it is N(0, s + v h^2). With k = v h^2 / s, the log of
the ratio of those likelihoods is

    (k / (1 + k) g^2 / s - log(1 + k)) / 2

A grid's score is the sum of this over its cells.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    address,
    entry,
    intrinsic,
    keep_rolled,
    largest,
    load,
    load_at,
    splat,
    store,
    store_at,
)
from .launch import Kernel
from .scratch import scratch

# Each row adds these to its cell: the loss's gradient, its curvature, the gradient's variance, and
# the number of rows that it stands for.
GRADIENT, CURVATURE, VARIANCE, ROWS = range(4)
PRIORS = 8
GRIDS_PER_TASK = 8


class GridJob(NamedTuple):
    """The grids to score. Each crosses some scales, and a scale merges a column's bins."""

    bins: np.ndarray  # (columns, rows)
    residuals: np.ndarray  # (rows, 4)
    owners: np.ndarray  # This gives each scale's column.
    cells: np.ndarray  # (scales, most bins): this gives each bin's cell.
    sizes: np.ndarray  # Each scale has this many cells.
    grids: np.ndarray  # (grids, scales in each): neighbours often differ only in the last scale.
    most_cells: int
    fewest_rows: int  # A cell with fewer rows has no effect.
    variances: np.ndarray  # (1, PRIORS): these are the prior variances v to try.
    out: np.ndarray  # (grids, PRIORS)


@intrinsic
def _add_row(_: Any, sums: Any, cell: Any, residuals: Any, row: Any) -> Any:
    """Adds `residuals[row]` to `sums[cell]`, as one short vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four, zero = ir.VectorType(ir.DoubleType(), 4), args[1].type(0)
        target, source = (
            address(context, builder, sums, args[i], args[i + 1], zero) for i in (0, 2)
        )
        added = builder.fadd(load_at(builder, target, four), load_at(builder, source, four))
        store_at(builder, target, added)
        return context.get_dummy_value()

    return types.void(sums, types.intp, residuals, types.intp), generate


@inlined
def _place_rows(job: Any, grid: int, stems: Any) -> None:
    """Fills `stems` with each row's cell along all but the grid's last scale."""
    for axis in range(job.grids.shape[1] - 1):
        scale = entry(job.grids, grid, axis)
        column, size = job.owners[scale], job.sizes[scale] if axis else 0
        for row in range(len(job.residuals)):
            keep_rolled()
            cell_on_scale = entry(job.cells, scale, entry(job.bins, column, row))
            stems[np.uint64(row)] = stems[np.uint64(row)] * size + cell_on_scale


@inlined
def _score(job: Any, grid: int, sums: Any, cells: int, products: Any) -> None:
    """Writes a grid's score under each prior variance, from the sums in its cells."""
    for first in range(0, PRIORS, LANES):
        prior, fit, growth = load(job.variances, 0, first), splat(0.0), splat(1.0)
        store(job.out, grid, first, fit)
        for cell in range(cells + 1):
            if cell < cells and entry(sums, cell, ROWS) >= job.fewest_rows:
                per_noise = 1 / (entry(sums, cell, VARIANCE) + 1e-300)
                signal = prior * (entry(sums, cell, CURVATURE) ** 2 * per_noise)
                fit += signal / (signal + 1.0) * (entry(sums, cell, GRADIENT) ** 2 * per_noise)
                growth *= signal + 1.0
            # Logarithms are slow, so each is of a long product.
            if cell == cells or (cell & 7 == 0 and largest(growth) > 1e150):
                store(products, 0, 0, growth)
                for lane in range(LANES):
                    keep_rolled()
                    job.out[grid, first + lane] -= np.log(entry(products, 0, lane))
                growth = splat(1.0)
        store(job.out, grid, first, (load(job.out, grid, first) + fit) * 0.5)


@routine
def _score_grids(job: Any, first: int, stop: int, stems: Any, sums: Any, products: Any) -> None:
    last = job.grids.shape[1] - 1
    for grid in range(first, stop):
        scale, is_new = entry(job.grids, grid, last), grid == first
        column, size = job.owners[scale], job.sizes[scale]
        cells = size
        for axis in range(last):
            keep_rolled()
            cells *= job.sizes[entry(job.grids, grid, axis)]
            is_new |= entry(job.grids, grid, axis) != entry(job.grids, max(grid - 1, 0), axis)
        if is_new:
            _place_rows(job, grid, stems)
        for k in range(0, 4 * cells, LANES):
            store(sums, 0, k, splat(0.0))
        for row in range(len(job.residuals)):
            cell_on_scale = entry(job.cells, scale, entry(job.bins, column, row))
            _add_row(sums, stems[np.uint64(row)] * size + cell_on_scale, job.residuals, row)
        _score(job, grid, sums, cells, products)


@Kernel
def score_grids(job: GridJob, first: int, last: int) -> None:
    stems, sums = np.zeros(len(job.residuals), np.int32), scratch(job.most_cells + 2, int64(4))
    stop = min(last * GRIDS_PER_TASK, len(job.grids))
    _score_grids(job, first * GRIDS_PER_TASK, stop, stems, sums, scratch(int64(1), int64(LANES)))
