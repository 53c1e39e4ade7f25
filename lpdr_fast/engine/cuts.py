"""Histograms over binned columns, with each column's best cut."""

import numpy as np

from ..kernels import steps
from ..kernels.histograms import HistogramJob, cut_columns
from .sums import workers_for


def best_cuts(
    bins: np.ndarray,
    sizes: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    totals: tuple[float, float],
    workers: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `sums` and `cuts` of a HistogramJob, for `weights` at the `rows`."""
    sums, cuts = np.zeros((len(columns), 2 * sizes.max())), np.zeros((len(columns), 4))
    job = HistogramJob(bins, columns, sizes, rows, weights, *totals, sums, cuts)
    cut_columns(job, len(columns), workers_for(200 * len(rows) * len(columns), workers))
    return sums, cuts


def step_gains(
    places: np.ndarray, weights: np.ndarray, spans: np.ndarray, cuts: int, workers: int
) -> np.ndarray:
    """As in StepJob."""
    job = steps.StepJob(np.ascontiguousarray(places), weights, spans, np.empty((len(spans), cuts)))
    steps.cut_in_steps(job, len(spans), workers_for(100 * cuts * places.size, workers))
    return job.gains
