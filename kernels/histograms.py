"""Histograms of two values over binned columns, and the best cut of each."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import entry
from .launch import Kernel


class HistogramJob(NamedTuple):
    """Bin 0 holds the gaps. A task is one column."""

    bins: np.ndarray  # (all columns, rows)
    columns: np.ndarray  # those that are wanted
    sizes: np.ndarray  # bins in each of all the columns
    rows: np.ndarray  # those that are summed
    weights: np.ndarray  # (2, those rows): a curvature and a pull
    curvature: float  # of all the rows
    score: float  # likewise
    sums: np.ndarray  # (wanted columns, 2 x most bins): curvature and pull of each bin in turn
    cuts: np.ndarray  # (wanted columns, 4): gain, first bin above, is above, takes the gaps


@routine
def _best_cut(job: Any, i: int, size: int) -> None:
    """The side whose mean pull most differs from that of all other rows."""
    sums, best = job.sums[i], job.cuts[i]
    whole = score_sums = below = drawn = 0.0
    for b in range(1, size):
        whole, score_sums = whole + sums[2 * b], score_sums + sums[2 * b + 1]
    mean = job.score / job.curvature
    for b in range(1, size):
        for case in range(4 if sums[0] > 0 else 2):
            inside = (whole - below if case & 1 else below) + (sums[0] if case & 2 else 0.0)
            score = (score_sums - drawn if case & 1 else drawn) + (sums[1] if case & 2 else 0.0)
            square, spread = (
                (score - mean * inside) ** 2,
                2 * inside * (1 - inside / job.curvature) + 4,
            )
            if square > best[0] * spread * (1 + 1e-9):
                best[0], best[1], best[2], best[3] = square / spread, b, case & 1, case >> 1
        below, drawn = below + sums[2 * b], drawn + sums[2 * b + 1]


@Kernel
def cut_columns(job: HistogramJob, first: int, last: int) -> None:
    for i in range(first, last):
        column, sums = job.columns[i], job.sums[i]
        for j in range(len(job.rows)):
            at = np.uint64(2 * entry(job.bins, column, job.rows[np.uint64(j)]))
            sums[at] += entry(job.weights, 0, j)
            sums[at + np.uint64(1)] += entry(job.weights, 1, j)
        _best_cut(job, i, job.sizes[column])
