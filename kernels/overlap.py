"""Bounds how far a numerator strays from its denominator, to clear most pairs of samples cheaply.

A run is a set of numerator rows with no denominator row among them, in the order of one column.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import entry
from .launch import Kernel
from .runs import StridedRows

# These are the rows of `StrayJob.out`. AT_ENDS is the longest run beyond either end of the
# denominator, and WITHIN bounds any run between two of its values. Both are the worst over the
# columns. EMPTY counts the probes, a few numerator rows, whose windows hold no denominator row.
AT_ENDS, WITHIN, EMPTY = range(3)


class StrayJob(NamedTuple):
    numerator: StridedRows
    denominator: StridedRows
    # (4, pairs): the numerator has a first row and a stop, and then the denominator.
    spans: np.ndarray
    per_bandwidth: np.ndarray
    # The numerator is cut into so many equal parts, and each probe lies this far along its part.
    probes: np.ndarray
    per_task: int
    out: np.ndarray  # (3, pairs)


@routine
def _value(rows: Any, row: int, axis: int) -> float:
    return entry(rows.values, 0, row * rows.row_step + axis * rows.axis_step)


@routine
def _bound_runs(job: Any, pair: int, axis: int, bins: Any) -> None:
    """Raises a pair's AT_ENDS and WITHIN by a histogram of one column, which needs no sorting.

    A run lies in the bins from one that holds a denominator row to the next that does.
    """
    first, stop, low, high = job.spans[2, pair], job.spans[3, pair], np.inf, -np.inf
    for row in range(first, stop):
        value = _value(job.denominator, row, axis)
        low, high = min(low, value), max(high, value)
    size = min(stop - first, bins.shape[1] - 3)
    scale = size / (high - low + 1e-300)
    for i in range(size + 3):
        bins[0, i] = bins[1, i] = 0
    for row in range(first, stop):
        bins[1, np.uint64((_value(job.denominator, row, axis) - low) * scale + 1)] = 1
    for row in range(job.spans[0, pair], job.spans[1, pair]):
        value = _value(job.numerator, row, axis)
        place = 0.0 if value < low else size + 2.0 if value > high else (value - low) * scale + 1
        bins[0, np.uint64(place)] += 1
    run = longest = 0
    for i in range(1, size + 2):
        run += bins[0, i]
        longest, run = max(longest, run), int64(bins[0, i]) if bins[1, i] else run
    job.out[AT_ENDS, pair] = max(job.out[AT_ENDS, pair], max(bins[0, 0], bins[0, size + 2]))
    job.out[WITHIN, pair] = max(job.out[WITHIN, pair], longest)


@routine
def _is_empty(job: Any, pair: int, probe: int) -> bool:
    """Returns whether no denominator row lies clearly inside the window about a numerator row."""
    for row in range(job.spans[2, pair], job.spans[3, pair]):
        squared = 0.0
        for axis in range(len(job.per_bandwidth)):
            gap = _value(job.denominator, row, axis) - _value(job.numerator, probe, axis)
            squared += (gap * job.per_bandwidth[axis]) ** 2
        if squared < 0.999:
            return False
    return True


@Kernel
def bound_strays(job: StrayJob, first: int, last: int) -> None:
    bins = np.empty((2, 4096), np.int32)
    for pair in range(first * job.per_task, min(last * job.per_task, job.out.shape[1])):
        job.out[AT_ENDS, pair] = job.out[WITHIN, pair] = job.out[EMPTY, pair] = 0
        for axis in range(len(job.per_bandwidth)):
            _bound_runs(job, pair, axis, bins)
        start, rows = job.spans[0, pair], job.spans[1, pair] - job.spans[0, pair]
        parts = min(len(job.probes), rows)
        for part in range(parts):
            begin, end = part * rows // parts, (part + 1) * rows // parts
            probe = start + begin + int64(job.probes[part] * (end - begin))
            job.out[EMPTY, pair] += _is_empty(job, pair, probe)
