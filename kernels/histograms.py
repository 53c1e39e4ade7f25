"""Sums curvatures and scores into the bins of columns, and finds each column's best cut."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import entry
from .launch import Kernel


class HistogramJob(NamedTuple):
    """Binned columns, one to a task. Bin 0 holds the missing values."""

    bins: np.ndarray  # (all columns, rows)
    columns: np.ndarray  # These are the columns to sum.
    sizes: np.ndarray  # Each of all the columns has this many bins.
    rows: np.ndarray  # These are the rows to sum.
    weights: np.ndarray  # (2, rows to sum): each has a curvature and a score.
    curvature: float  # This and `score` are totals over all the rows, summed here or not.
    score: float
    sums: np.ndarray  # (columns, 2 x most bins): each bin has its curvature, and then its score.
    # (columns, 4): the best cut has a gain, the first bin above it, 1 if it takes the upper side,
    # and 1 if it takes the missing values.
    cuts: np.ndarray


@routine
def _best_cut(job: Any, i: int, size: int) -> None:
    """Finds the side of a cut whose mean score differs most from that of all other rows.

    The gain is that of a Newton step for the side, under a small ridge penalty.
    """
    sums, best = job.sums[i], job.cuts[i]
    all_curvature = all_score = curvature_below = score_below = 0.0
    for b in range(1, size):
        all_curvature, all_score = all_curvature + sums[2 * b], all_score + sums[2 * b + 1]
    mean = job.score / job.curvature
    for b in range(1, size):
        for case in range(4 if sums[0] > 0 else 2):
            # Bit 0 of the case takes the upper side, and bit 1 the missing values.
            inside = all_curvature - curvature_below if case & 1 else curvature_below
            inside += sums[0] if case & 2 else 0.0
            score = all_score - score_below if case & 1 else score_below
            score += sums[1] if case & 2 else 0.0
            square = (score - mean * inside) ** 2
            spread = 2 * inside * (1 - inside / job.curvature) + 4
            if square > best[0] * spread * (1 + 1e-9):
                best[0], best[1], best[2], best[3] = square / spread, b, case & 1, case >> 1
        curvature_below, score_below = curvature_below + sums[2 * b], score_below + sums[2 * b + 1]


@Kernel
def cut_columns(job: HistogramJob, first: int, last: int) -> None:
    for i in range(first, last):
        column, sums = job.columns[i], job.sums[i]
        for j in range(len(job.rows)):
            at = np.uint64(2 * entry(job.bins, column, job.rows[np.uint64(j)]))
            sums[at] += entry(job.weights, 0, j)
            sums[at + np.uint64(1)] += entry(job.weights, 1, j)
        _best_cut(job, i, job.sizes[column])
