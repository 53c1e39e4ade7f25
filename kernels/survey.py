"""Makes one pass over each group's rows, for the totals and ranges that a fit needs first."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    entry,
    if_above,
    intrinsic,
    lane_numbers,
    larger,
    largest,
    load,
    smaller,
    smallest,
    splat,
    store,
    total,
)
from .launch import Kernel
from .runs import RUN, RUN_WIDTH, StridedRows, load_run
from .scratch import scratch

# These are the first rows of `SurveyJob.out`. CHECKSUM is finite only if every value is. ROWS
# counts the rows of nonzero weight, and the others sum the weights, their absolute values and their
# squares.
CHECKSUM, ROWS, WEIGHT, SIZE, SQUARE = range(5)
TOTALS = 5  # Each axis's least value follows, then its greatest, and if there is room its spread.


class SurveyJob(NamedTuple):
    rows: StridedRows
    offsets: np.ndarray  # Each group's rows begin here.
    per_task: int  # A task has this many groups.
    out: np.ndarray  # (results, groups)


@inlined
def _add_line(job: Any, run: Any, count: int, axis: int, group: int) -> None:
    """Updates a group's range along one axis, and its checksum, from a run of rows."""
    axes, has_weights, out = job.rows.axes, len(job.rows.weights) > 0, job.out
    low, high = splat(out[TOTALS + axis, group]), splat(out[TOTALS + axes + axis, group])
    store(run, axis, count, splat(entry(run, axis, 0)))
    # Each value counts by its place, so that the checksum also shows a change of order.
    places, checksum = lane_numbers() + (1.0 + axis), splat(0.0)
    for j in range(0, count, LANES):
        value = load(run, axis, j)
        checksum, places = checksum + value * places, places + float(LANES)
        if has_weights:
            weight = load(run, axes, j)
            value = if_above(larger(weight, 0.0 - weight), 0.0, value, np.nan)
        low, high = smaller(value, low), larger(value, high)
    out[TOTALS + axis, group], out[TOTALS + axes + axis, group] = smallest(low), largest(high)
    out[CHECKSUM, group] = 0.999 * out[CHECKSUM, group] + total(checksum)


@inlined
def _add_weights(job: Any, run: Any, count: int, group: int) -> None:
    store(run, job.rows.axes, count, splat(0.0))
    rows = weights = sizes = squares = checksum = splat(0.0)
    for j in range(0, count, LANES):
        weight = load(run, job.rows.axes, j)
        size = larger(weight, 0.0 - weight)
        rows += if_above(size, 0.0, 1.0, 0.0)
        weights, sizes, squares = weights + weight, sizes + size, squares + weight * weight
        checksum += weight * (lane_numbers() + (j + 0.5))
    for row, sums in enumerate((checksum, rows, weights, sizes, squares)):
        job.out[row, group] += total(sums)


@intrinsic
def _power_of_two(_: Any, value: Any) -> Any:
    """Returns the greatest power of two that is at most `value`, by clearing its mantissa."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(64))
        return builder.bitcast(builder.and_(bits, bits.type(0x7FF << 52)), args[0].type)

    return value(value), generate


@routine
def _spread(rows: Any, start: int, stop: int, axis: int) -> float:
    """Returns the range from the third least to the third greatest of 32 evenly spread rows.

    A few outliers do not affect it. It is rounded up to a power of two, and is infinite if it is
    zero.
    """
    a = b = c = np.inf
    x = y = z = -np.inf
    for j in range(32 if stop > start else 0):
        # The jitter keeps a period in the rows' order from being hit in step.
        row = start + ((32 * j + (j * 13 & 31)) * (stop - start) >> 10)
        value = entry(rows.values, 0, row * rows.row_step + axis * rows.axis_step)
        a, b, c = min(a, value), min(b, max(a, value)), min(c, max(b, value))
        x, y, z = max(x, value), max(y, min(x, value)), max(z, min(y, value))
    return 2 * _power_of_two(z - c) if z - c > 1e-150 else np.inf


@routine
def _survey_groups(job: Any, run: Any, first: int, last: int) -> None:
    axes = job.rows.axes
    for group in range(first * job.per_task, min(last * job.per_task, job.out.shape[1])):
        stop = job.offsets[group + 1]
        unweighted = 0 if len(job.rows.weights) else stop - job.offsets[group]
        for row in range(TOTALS):
            job.out[row, group] = 0 if row == CHECKSUM else unweighted
        for axis in range(axes):
            job.out[TOTALS + axis, group], job.out[TOTALS + axes + axis, group] = np.inf, -np.inf
        for start in range(job.offsets[group], stop, RUN):
            count = min(RUN, stop - start)
            load_run(job.rows, start, count, run)
            if len(job.rows.weights):
                _add_weights(job, run, count, group)
            for axis in range(axes):
                _add_line(job, run, count, axis, group)
        for axis in range(len(job.out) - TOTALS - 2 * axes):
            job.out[TOTALS + 2 * axes + axis, group] = _spread(
                job.rows, job.offsets[group], stop, axis
            )


@Kernel
def survey_rows(job: SurveyJob, first: int, last: int) -> None:
    _survey_groups(job, scratch(job.rows.axes + 1, int64(RUN_WIDTH)), first, last)


@Kernel
def measure_spreads(job: SurveyJob, first: int, last: int) -> None:
    """Writes only the spread along each axis, for one group."""
    for axis in range(job.rows.axes):
        job.out[axis, 0] = _spread(job.rows, job.offsets[0], job.offsets[1], axis)
