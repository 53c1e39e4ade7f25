"""Histograms over binned columns, with each column's best cut."""

import numpy as np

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
