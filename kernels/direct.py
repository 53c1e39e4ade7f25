"""Sums kernel-weighted moments about query points with no tree.

Each point reads all the rows of its group, through the code that `window` writes. That is quicker
than building trees when the points are few, or the rows are.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import LANES, entry, splat, store
from .launch import Kernel
from .runs import RUN, RUN_WIDTH, StridedRows, load_run
from .scratch import scratch
from .window import sum_window

_BLOCK = 32  # So many points share one copy of the rows.


class DirectJob(NamedTuple):
    """The rows, and the windows of one or more bandwidths about each point.

    A task is `per_task` consecutive points: a part of one group, or several whole groups.
    """

    rows: StridedRows
    spans: np.ndarray  # (2, groups): each group of points reads the rows from a first up to a stop.
    points: np.ndarray  # (axes, points + padding), sorted by group
    offsets: np.ndarray  # Each group begins here among the points.
    per_task: int
    # (windows, 2 x axes): each has its bandwidths, and then its monomials' scales.
    sizes: np.ndarray
    # (1, points + padding), or no rows. A job of one window may be widened by these factors.
    radii: np.ndarray
    # (windows, 2): each row names a window, and has 1 if it lies inside the one before.
    nested: np.ndarray
    polynomial: np.ndarray  # (terms, points + padding), or no rows
    code: int  # This is the address that `window.code_for` returns.
    # (moments, 2): each total has a row of `out`, and a power of the row weights.
    targets: np.ndarray
    weights: np.ndarray  # Row weights are divided by this: one number, or one for each group.
    design_effect: float  # This multiplies the sums under squared weights.
    out: np.ndarray  # (windows x moments, points + padding)


@inlined
def _sum_block(job: Any, work: Any, group: int, first: int, points: int) -> None:
    """Sums every window of some points of one group, reading the group's rows a run at a time."""
    run, near, totals, scales, origin = work
    windows, moments, stride = len(job.sizes), len(job.targets), job.points.shape[1]
    near_at, stop = int64(near.ctypes.data), entry(job.spans, 1, group)
    for i in range(points * windows):
        for k in range(0, moments, LANES):
            store(totals, i, k, splat(0.0))
    for start in range(entry(job.spans, 0, group), stop, RUN):
        count = min(RUN, stop - start)
        load_run(job.rows, start, count, run)
        store(run, 0, count, splat(np.nan))
        for q in range(points):
            # `sum_window` takes addresses, so the shift to this point is in bytes.
            inside, shift = 0, 8 * (first + q)
            for a in range(job.rows.axes if len(job.radii) else 0):
                scales[0, a] = 1 / (entry(job.sizes, 0, a) * entry(job.radii, 0, first + q))
            for i in range(windows):
                window = entry(job.nested, i, 0)
                source = (
                    int64(run.ctypes.data),
                    count,
                    int64(job.points.ctypes.data) + shift,
                    stride,
                )
                if entry(job.nested, i, 1):
                    # The last window left its rows in `near`, already centred on the point.
                    source = near_at, inside, int64(origin.ctypes.data), 0
                arguments = (
                    source[0],
                    source[1],
                    near_at,
                    source[2],
                    int64(job.polynomial.ctypes.data) + shift,
                    source[3],
                    int64(scales.ctypes.data) + window * scales.strides[0],
                    int64(totals.ctypes.data) + (window * points + q) * totals.strides[0],
                )
                inside = sum_window(job.code, arguments)
    share = 1 / job.weights[min(group, len(job.weights) - 1)]
    for window in range(windows):
        for k in range(moments):
            row = np.uint64(window * moments + entry(job.targets, k, 0))
            power = entry(job.targets, k, 1)
            factor = share * share * job.design_effect if power == 2 else share if power else 1.0
            q = 0
            while q < points:
                job.out[row, np.uint64(first + q)] = entry(totals, window * points + q, k) * factor
                q += 1


@routine
def _sum_points(job: Any, work: Any, point: int, stop: int) -> None:
    """Cuts the points from `point` up to `stop` into blocks of one group, and sums each."""
    group, beyond = int64(0), len(job.offsets) - 1
    points = job.offsets[beyond]
    for i in range(len(job.sizes)):
        for a in range(2 * job.rows.axes):
            work[3][i, a] = 1 / job.sizes[i, a]
    # A binary search finds the first point's group.
    while group + 1 < beyond:
        middle = (group + beyond) // 2
        group, beyond = (middle, beyond) if job.offsets[middle] <= point else (group, middle)
    while point < min(stop, points):
        group += job.offsets[group + 1] == point
        end = min(min(stop, job.offsets[group + 1]), point + _BLOCK)
        _sum_block(job, work, group, point, end - point)
        point = end
    for row in range(len(job.out) if stop >= points else 0):
        for padding in range(points, job.out.shape[1]):
            job.out[row, padding] = 0.0


@Kernel
def sum_directly(job: DirectJob, first: int, last: int) -> None:
    axes, windows, width = job.rows.axes, len(job.sizes), int64(RUN_WIDTH)
    lines = axes + len(job.rows.weights) + len(job.rows.class_weights)
    block = min(_BLOCK, job.out.shape[1])
    work = (
        scratch(lines, width),
        scratch(lines + axes + 2, width),
        scratch(block * windows, (len(job.targets) + 7) // 8 * 8),
        scratch(windows, 2 * axes),
        scratch(axes, axes),
    )
    _sum_points(job, work, first * job.per_task, last * job.per_task)
