"""Searches for cuts in columns: the best one in each, or a small tree of them."""

import numpy as np

from ...kernels import steps
from ...kernels.histograms import HistogramJob, cut_columns
from ...kernels.launch import workers_for


def best_cuts(
    bins: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    totals: tuple[float, float],
    workers: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's histogram and its best cut: the `sums` and `cuts` of a `HistogramJob`.

    `totals` are the curvature and the score of all the rows. The other arguments are that job's
    fields.
    """
    sums, cuts = np.zeros((len(columns), 2 * sizes.max())), np.zeros((len(columns), 4))
    job = HistogramJob(bins, columns, sizes, rows, weights, *totals, sums, cuts)
    cut_columns(job, len(columns), workers_for(200 * len(rows) * len(columns), workers))
    return sums, cuts


def step_gains(
    places: np.ndarray, weights: np.ndarray, spans: np.ndarray, cuts: int, workers: int
) -> np.ndarray:
    """Returns the fall in logistic loss at each cut of a greedy tree, of shape (pairs, cuts).

    The arguments are described in `StepJob`.
    """
    job = steps.StepJob(np.ascontiguousarray(places), weights, spans, np.empty((len(spans), cuts)))
    steps.cut_in_steps(job, len(spans), workers_for(100 * cuts * places.size, workers))
    return job.gains
