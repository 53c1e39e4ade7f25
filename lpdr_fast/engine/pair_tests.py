"""Runs the kernels that test many pairs of samples for equal distributions."""

from typing import Any

import numpy as np

from ..kernels import splitting, waves
from ..kernels.launch import workers_for
from ..kernels.waves import FORMS

__all__ = ["FORMS"]


def wave_sums(columns: np.ndarray, *, workers: int, **fields: Any) -> np.ndarray:
    """Returns the features' sums, of shape (slots, features). `fields` are those of a `WaveJob`."""
    features = fields["widths"].sum() + len(fields["products"])
    sums = np.zeros((fields["slots"].max() + 1, features))
    job = waves.WaveJob(np.ascontiguousarray(columns), sums=sums, **fields)
    waves.sum_waves(job, len(job.offsets) - 1, workers_for(1000 * columns.size, workers))
    return sums


def tail_pvalues(sums: np.ndarray, *, workers: int, **fields: Any) -> np.ndarray:
    """Returns each pair's permutation p-value. `fields` are those of a `TailJob`."""
    job = splitting.TailJob(sums, pvalues=np.empty(len(fields["seeds"])), **fields)
    splitting.split_tails(job, len(job.seeds), workers_for(1000 * sums.size, workers))
    return job.pvalues
