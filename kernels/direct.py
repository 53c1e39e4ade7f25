"""Kernel-weighted moments about query points with no tree: each point reads its group's rows.

That is quicker than building trees when the points are few, or the rows are.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64
from .lanes import LANES, entry, splat, store
from .launch import Kernel
from .runs import RUN, RUN_WIDTH, Rows, load_run
from .scratch import scratch
from .window import sum_window

_BLOCK = 32  # points that share one copy of the rows


class DirectJob(NamedTuple):
    """A task is `per_task` points in a row: a block of one group, or several whole groups."""

    rows: Rows
    spans: np.ndarray  # (2, groups): the first row that each group of points reads, and the stop
    points: np.ndarray  # (axes, points + padding), by group
    offsets: np.ndarray  # of the groups, among the points
    per_task: int
    first_groups: np.ndarray  # of each task
    scales: np.ndarray  # (windows, 2 x axes), as `sum_window` takes them
    nested: np.ndarray  # (windows, 2): each window to do, and 1 if it lies inside the one before
    polynomial: np.ndarray  # (terms, points + padding); no rows where there is none
    code: int
    targets: np.ndarray  # (moments, 2): each total's row of `out`, and its row of `factors`
    factors: np.ndarray  # (requests, groups or 1): what the sums are multiplied by
    out: np.ndarray  # (windows x moments, points + padding)


@inlined
def _sum_block(job: Any, work: Any, group: int, first: int, points: int) -> None:
    run, near, totals, origin = work
    windows, moments, stride = len(job.scales), len(job.targets), job.points.shape[1]
    near_at, stop = int64(near.ctypes.data), entry(job.spans, 1, group)
    for i in range(points * windows):
        for k in range(0, moments, LANES):
            store(totals, i, k, splat(0.0))
    for start in range(entry(job.spans, 0, group), stop, RUN):
        count = min(RUN, stop - start)
        load_run(job.rows, start, count, run)
        store(run, 0, count, splat(np.nan))
        for q in range(points):
            found, shift = 0, 8 * (first + q)
            for i in range(windows):
                window = entry(job.nested, i, 0)
                source = (
                    int64(run.ctypes.data),
                    count,
                    int64(job.points.ctypes.data) + shift,
                    stride,
                )
                if entry(job.nested, i, 1):
                    source = near_at, found, int64(origin.ctypes.data), 0
                arguments = (
                    source[0],
                    source[1],
                    near_at,
                    source[2],
                    int64(job.polynomial.ctypes.data) + shift,
                    source[3],
                    int64(job.scales.ctypes.data) + window * job.scales.strides[0],
                    int64(totals.ctypes.data) + (window * points + q) * totals.strides[0],
                )
                found = sum_window(job.code, arguments)
    for window in range(windows):
        for k in range(moments):
            row = np.uint64(window * moments + entry(job.targets, k, 0))
            factor = entry(job.factors, entry(job.targets, k, 1), group % job.factors.shape[1])
            q = 0
            while q < points:
                job.out[row, np.uint64(first + q)] = entry(totals, window * points + q, k) * factor
                q += 1


@Kernel
def sum_directly(job: DirectJob, first: int, last: int) -> None:
    lines, width = job.rows.axes + len(job.rows.weights) + len(job.rows.tilts), int64(RUN_WIDTH)
    work = (
        scratch(lines, width),
        scratch(lines + 1, width),
        scratch(_BLOCK * len(job.scales), (len(job.targets) + 7) // 8 * 8),
        scratch(int64(1), int64(1)),
    )
    for task in range(first, last):
        point, group = task * job.per_task, job.first_groups[task]
        stop = min(point + job.per_task, job.offsets[len(job.offsets) - 1])
        while point < stop:
            group += job.offsets[group + 1] == point
            end = min(min(stop, job.offsets[group + 1]), point + _BLOCK)
            _sum_block(job, work, group, point, end - point)
            point = end
