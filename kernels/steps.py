"""How much of the difference between two samples a few steps explain: a small greedy tree."""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import entry
from .launch import Kernel
from .scratch import scratch

BINS = 96  # along each axis
_REACH = 3.0  # deviations that the bins span on each side of zero


class StepJob(NamedTuple):
    places: np.ndarray  # (axes, rows), standardised
    weights: np.ndarray
    spans: np.ndarray  # (tasks, 3): the first row, the denominator's first, and the stop
    gains: np.ndarray  # (tasks, cuts): the fall in logistic loss at each further cut


@routine
def _loss(x: float, y: float) -> float:
    """Of a leaf with so many rows of each sample."""
    return x * math.log1p(y / x) + y * math.log1p(x / y) if x > 1e-9 and y > 1e-9 else 0.0


@inlined
def _bin(job: Any, axis: int, row: int) -> int:
    place = (entry(job.places, axis, row) + _REACH) * (BINS / (2 * _REACH))
    return int64(min(max(place, 0.0), BINS - 1.0))


@routine
def _find_cut(counts: Any, best: Any, leaf: int, axes: int) -> None:
    """Pearson's statistic picks the place, and the loss gives its gain."""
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
def _grow(job: Any, task: int, counts: Any, best: Any, leaves: Any) -> None:
    """The rows past a cut go to a new leaf. At first, all go to leaf 0."""
    start, split, stop = (
        entry(job.spans, task, 0),
        entry(job.spans, task, 1),
        entry(job.spans, task, 2),
    )
    axes, parent, axis, edge = len(job.places), int64(0), int64(0), int64(-1)
    for leaf in range(job.gains.shape[1]):
        for k in range(counts.shape[1]):
            counts[leaf, k] = 0.0
        for j in range(start, stop):
            if not leaf or (leaves[np.uint64(j - start)] == parent) & (_bin(job, axis, j) > edge):
                leaves[np.uint64(j - start)] = leaf
                for a in range(axes):
                    slot = np.uint64(2 * (a * BINS + _bin(job, a, j)) + (j >= split))
                    counts[leaf, slot] += job.weights[np.uint64(j)]
        for k in range(counts.shape[1] if leaf else 0):
            counts[parent, k] -= counts[leaf, k]
        _find_cut(counts, best, parent, axes)
        _find_cut(counts, best, leaf, axes)
        for other in range(leaf + 1):
            parent = other if best[other, 0] > best[parent, 0] else parent
        job.gains[task, leaf] = best[parent, 0]
        axis, edge = divmod(int64(best[parent, 1]), BINS)


@Kernel
def cut_in_steps(job: StepJob, first: int, last: int) -> None:
    cuts = job.gains.shape[1]
    counts, best = scratch(cuts, 2 * BINS * len(job.places)), scratch(cuts, int64(2))
    for task in range(first, last):
        _grow(job, task, counts, best, np.empty(job.spans[task, 2] - job.spans[task, 0], np.int64))
