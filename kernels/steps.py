"""Measures how much of the difference between two samples a small greedy tree of cuts explains."""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import entry
from .launch import Kernel
from .scratch import scratch

BINS = 96  # Each axis is cut into this many bins.
_REACH = 3.0  # The bins span this many standard deviations on each side of zero.


class StepJob(NamedTuple):
    places: np.ndarray  # (axes, rows), standardised
    weights: np.ndarray
    spans: np.ndarray  # (tasks, 3): a pair has a first row, a first denominator row and a stop.
    gains: np.ndarray  # (tasks, cuts): each further cut lowers the logistic loss by this much.


@routine
def _loss(x: float, y: float) -> float:
    """Returns the logistic loss of a leaf that has the weights x and y of the two samples."""
    return x * math.log1p(y / x) + y * math.log1p(x / y) if x > 1e-9 and y > 1e-9 else 0.0


@routine
def _find_cut(counts: Any, best: Any, leaf: int, axes: int) -> None:
    """Puts the gain and the bin of a leaf's best cut in `best[leaf]`.

    Pearson's statistic picks the bin, and the loss gives its gain.
    """
    x = y = most = 0.0
    for k in range(BINS):
        x, y = x + entry(counts, leaf, 2 * k), y + entry(counts, leaf, 2 * k + 1)
    best[leaf, 0] = left_x = left_y = 0.0
    for axis in range(axes):
        a = b = 0.0
        for k in range(axis * BINS, (axis + 1) * BINS - 1):
            a, b = a + entry(counts, leaf, 2 * k), b + entry(counts, leaf, 2 * k + 1)
            statistic = (a * y - b * x) ** 2 / ((a + b + 1) * (x + y - a - b + 1))
            if statistic > most * (1 + 1e-9):
                most, left_x, left_y, best[leaf, 1] = statistic, a, b, k
    best[leaf, 0] = _loss(x, y) - _loss(left_x, left_y) - _loss(x - left_x, y - left_y)


@routine
def _grow(job: Any, task: int, counts: Any, best: Any, slots: Any) -> None:
    """Grows one pair's tree, always cutting the leaf that gains most.

    The rows past a cut go to a new leaf. `slots` has a line for each axis, with each row's place in
    a leaf's `counts`. Its last two lines hold each row's leaf, and a list of the rows that move.
    """
    start, split, stop = job.spans[task, 0], job.spans[task, 1], job.spans[task, 2]
    axes, rows, weights = len(job.places), np.uint64(stop - start), job.weights[start:]
    for a in range(axes):
        line = job.places[a, start:]
        for j in range(rows):
            place = min(max((line[j] + _REACH) * (BINS / (2 * _REACH)), 0.0), BINS - 1.0)
            slots[a, j] = 2 * (a * BINS + int64(place)) + (int64(j) >= split - start)
    leaves, moved, parent, cut = slots[axes], slots[axes + 1], int64(0), int64(-1)
    leaves[:] = 0
    for leaf in range(job.gains.shape[1]):
        moving, line = np.uint64(0), slots[max(cut, 0) // BINS]
        for j in range(rows):
            moved[moving] = j
            moving += np.uint64((leaves[j] == parent) & (line[j] > 2 * cut + 1))
        histogram = counts[leaf]
        histogram[:] = 0.0
        for j in moved[:moving]:
            leaves[j] = leaf
            for a in range(axes):
                histogram[slots[a, j]] += weights[j]
        for k in range(len(histogram) if leaf else 0):
            counts[parent, k] -= histogram[k]
        _find_cut(counts, best, parent, axes)
        _find_cut(counts, best, leaf, axes)
        for other in range(leaf + 1):
            parent = other if best[other, 0] > best[parent, 0] else parent
        job.gains[task, leaf], cut = best[parent, 0], int64(best[parent, 1])


@Kernel
def cut_in_steps(job: StepJob, first: int, last: int) -> None:
    cuts, axes = job.gains.shape[1], len(job.places)
    counts, best = scratch(cuts, 2 * BINS * axes), scratch(cuts, int64(2))
    for task in range(first, last):
        rows = job.spans[task, 2] - job.spans[task, 0]
        _grow(job, task, counts, best, np.empty((axes + 2, rows), np.uint32))
