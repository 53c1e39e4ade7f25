"""Runs a formula, which is a list of steps, over rows: for its values, or for sums of them.

Each step fills one register, a vector over the rows, from earlier ones. So one compiled copy serves
every kind of term.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .elementary import arcsinh
from .lanes import LANES, entry, if_above, larger, load, root, rounded, smaller, splat, store
from .launch import Kernel
from .products import GROUP, add_products
from .scratch import scratch

RUN = 128  # So many rows go through the steps together.

# A step is (kind, a, b, c), with two numbers p and q. Beside each kind is the value that it
# computes, where r[a] is the register of step a.
ONE = 0  # 1
COLUMN = 1  # column a
PRODUCT = 2  # p r[a] r[b] + q r[c]
SUM = 3  # the sum of c products, listed from table[b] as pairs of a register and its factor
CUBICS = 4  # p plus the c cubic pieces from table[b], or q where r[a] is NaN; see `_cubics`
WITHIN = 5  # 1 where p <= r[a] <= q, and otherwise 0
LOOKUP = 6  # table[b + r[a]] for a code under c; p for any other code, and q for NaN
PER_ROOT = 7  # 1 / sqrt(r[a]^2 + p)
ARCSINH = 8  # arcsinh(r[a])
WRAPPED = 9  # r[a], moved by whole periods q to within half a period of p

PIECE = 5  # A piece of CUBICS takes this many numbers in the table.


class FormulaJob(NamedTuple):
    """A formula, the rows to run it on, and room for its values or for their weighted sums."""

    columns: np.ndarray  # (columns, rows)
    steps: np.ndarray  # (steps, 4)
    numbers: np.ndarray  # (steps, 2)
    table: np.ndarray
    outputs: np.ndarray  # These are the registers that hold the results.
    rows_per_task: int
    values: np.ndarray  # (outputs, rows), or empty
    weights: np.ndarray  # (2, rows), or empty: each row has a curvature and a score.
    # (tasks, outputs, GROUP), or empty: the first two columns sum each output times those weights.
    margins: np.ndarray
    # (tasks, outputs, padded), or empty: the upper triangle sums the products of two outputs, times
    # the curvature.
    products: np.ndarray
    known: int  # The products among so many leading outputs may be left out.


@inlined
def _cubics(table: Any, first: int, count: int, given: Any, value: Any) -> Any:
    """Returns `value` plus a piecewise cubic at `given`.

    A piece is an origin, 1 / its width, and the coefficients of u, u^2 and u^3. Here u is the share
    of the piece that lies below `given`, so a piece is constant outside its span.
    """
    for at in range(first, first + PIECE * count, PIECE):
        u = smaller(larger((given - table[at]) * table[at + 1], 0.0), 1.0)
        value += ((u * table[at + 4] + table[at + 3]) * u + table[at + 2]) * u
    return value


@routine
def run_steps(job: Any, r: Any, start: int, count: int) -> None:
    """Fills the registers `r` for `count` rows from `start`."""
    table = job.table
    for k in range(len(job.steps)):
        kind, a = entry(job.steps, k, 0), entry(job.steps, k, 1)
        b, c = entry(job.steps, k, 2), entry(job.steps, k, 3)
        p, q = entry(job.numbers, k, 0), entry(job.numbers, k, 1)
        if kind == PRODUCT:
            for j in range(0, count, LANES):
                store(r, k, j, load(r, a, j) * load(r, b, j) * p + load(r, c, j) * q)
        elif kind == COLUMN:
            in_vectors = count - count % LANES
            for j in range(0, in_vectors, LANES):
                store(r, k, j, load(job.columns, a, start + j))
            for j in range(in_vectors, count):
                r[k, j] = entry(job.columns, a, start + j)
        elif kind == CUBICS:
            for j in range(0, count, LANES):
                given = load(r, a, j)
                store(r, k, j, if_above(np.inf, given, _cubics(table, b, c, given, splat(p)), q))
        elif kind == WITHIN:
            for j in range(0, count, LANES):
                given = load(r, a, j)
                inside = if_above(p, given, 0.0, if_above(given, q, 0.0, 1.0))
                store(r, k, j, if_above(np.inf, given, inside, 0.0))
        elif kind == LOOKUP:
            for j in range(count):
                code = entry(r, a, j)
                r[k, j] = table[b + int64(code)] if 0 <= code < c else p if code == code else q
        elif kind == PER_ROOT:
            for j in range(0, count, LANES):
                store(r, k, j, 1.0 / root(load(r, a, j) * load(r, a, j) + p))
        elif kind == ARCSINH:
            for j in range(0, count, LANES):
                store(r, k, j, arcsinh(load(r, a, j)))
        elif kind == WRAPPED:
            for j in range(0, count, LANES):
                given = load(r, a, j)
                store(r, k, j, given - rounded((given - p) * (1 / q)) * q)
        else:
            # This is a SUM, or ONE. Four vectors go at a time, so that their additions overlap.
            for j in range(0, count, 4 * LANES):
                w = x = y = z = splat(1.0 if kind == ONE else 0.0)
                for at in range(b, b + 2 * c, 2):
                    source, factor = int64(table[at]), table[at + 1]
                    w += load(r, source, j) * factor
                    x += load(r, source, j + LANES) * factor
                    y += load(r, source, j + 2 * LANES) * factor
                    z += load(r, source, j + 3 * LANES) * factor
                store(r, k, j, w)
                store(r, k, j + LANES, x)
                store(r, k, j + 2 * LANES, y)
                store(r, k, j + 3 * LANES, z)


@routine
def _add_sums(job: Any, r: Any, work: Any, task: int, start: int, count: int) -> None:
    """Adds a run of rows to the task's `margins`, and then to its `products` if it has any."""
    values, weights, tile = work
    size = len(values)
    for j in range(count + -count % LANES):
        for side in range(2):
            weights[side, j] = entry(job.weights, side, start + j) if j < count else 0.0
    for k in range(size):
        for j in range(0, count, LANES):
            store(values, k, j, load(r, job.outputs[k], j))
    for first in range(-GROUP, size if len(job.products) else 0, GROUP):
        if 0 <= first <= job.known - GROUP:
            continue
        for k in range(max(first, 0), min(first + GROUP, size)):
            for j in range(0, count, LANES):
                store(tile, k - first, j, load(weights, 0, j) * load(values, k, j))
        if first < 0:
            left, right, sums = weights, values, job.margins[task]
        else:
            left, right, sums = tile, values[: first + GROUP], job.products[task]
        add_products(left, right, count, sums, max(first, 0))


@Kernel
def run_formula(job: FormulaJob, first: int, last: int) -> None:
    # The spare vector keeps the registers from sharing a few sets of the cache.
    rows, width = job.columns.shape[1], int64(RUN + LANES)
    r = scratch(len(job.steps), width)
    work = (
        scratch(len(job.outputs) if len(job.margins) else int64(0), width),
        scratch(int64(GROUP), width),
        scratch(int64(GROUP), width),
    )
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, rows)
        for start in range(task * job.rows_per_task, stop, RUN):
            count = min(RUN, stop - start)
            run_steps(job, r, start, count)
            for k in range(len(job.values)):
                for j in range(count):
                    job.values[k, np.uint64(start + j)] = entry(r, job.outputs[k], j)
            if len(job.margins):
                _add_sums(job, r, work, task, start, count)
