"""Copies a run of rows into the processor's cache, from either layout of a matrix.

In the copy each axis has a line of its own, so that it can be read in vectors.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types

from .compiling import routine
from .lanes import LANES, address, entry, intrinsic, lanes, load, load_at, shuffle, store

RUN = 1024  # So many rows are copied at a time, so that they stay in the first-level cache.
RUN_WIDTH = RUN + 16  # Vector stores run past the last row.


class StridedRows(NamedTuple):
    """Weighted rows, of which row j has `values[0, j * row_step + a * axis_step]` on axis a."""

    values: np.ndarray
    axes: int
    row_step: int
    axis_step: int
    weights: np.ndarray  # (1, rows), or empty
    class_weights: np.ndarray  # (1, rows), or empty


def _spaced_load(step: int) -> Any:
    """Returns an intrinsic that loads every `step`-th value, by reading `step` whole vectors."""

    def typer(_: Any, matrix: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = address(context, builder, matrix, args[0], args[1].type(0), args[1])
            wide = load_at(builder, pointer, ir.VectorType(ir.DoubleType(), step * LANES))
            return shuffle(builder, wide, wide, list(range(0, step * LANES, step)))

        return lanes(matrix, types.intp), generate

    return intrinsic(typer)


_every_second, _every_third, _every_fourth = map(_spaced_load, (2, 3, 4))


@routine
def _copy_line(values: Any, first: int, step: int, count: int, run: Any, line: int) -> None:
    # The last rows go one by one, because a vector would read past the end of the caller's array.
    in_vectors = (count - 1) // LANES * LANES if step <= 4 else 0
    for j in range(0, in_vectors, LANES):
        if step == 1:
            store(run, line, j, load(values, 0, first + j))
        elif step == 2:
            store(run, line, j, _every_second(values, first + 2 * j))
        elif step == 3:
            store(run, line, j, _every_third(values, first + 3 * j))
        else:
            store(run, line, j, _every_fourth(values, first + 4 * j))
    j = in_vectors
    while j < count:
        run[np.uint64(line), np.uint64(j)] = entry(values, 0, first + j * step)
        j += 1


@routine
def load_run(rows: Any, start: int, count: int, run: Any) -> None:
    """Fills a line of `run` for each axis, then one each for any weights and class weights."""
    for line in range(rows.axes + len(rows.weights) + len(rows.class_weights)):
        values, first, step = rows.values, start * rows.row_step, rows.row_step
        if line < rows.axes:
            first += line * rows.axis_step
        else:
            values = rows.weights if line < rows.axes + len(rows.weights) else rows.class_weights
            first, step = start, 1
        _copy_line(values, first, step, count, run, line)
