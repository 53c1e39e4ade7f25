"""The two kernels behind a screen: sums of features, and small p-values from those."""

from typing import Any

import numpy as np

from ..kernels import splitting, waves
from ..kernels.waves import FORMS
from .sums import workers_for

__all__ = ["FORMS"]


def wave_sums(columns: np.ndarray, *, workers: int, **fields: Any) -> np.ndarray:
    """The `sums` of a WaveJob, from its other fields."""
    features = fields["widths"].sum() + len(fields["products"])
    sums = np.zeros((fields["slots"].max() + 1, features))
    job = waves.WaveJob(np.ascontiguousarray(columns), sums=sums, **fields)
    waves.sum_waves(job, len(job.offsets) - 1, workers_for(1000 * columns.size, workers))
    return sums


def tail_pvalues(sums: np.ndarray, *, workers: int, **fields: Any) -> np.ndarray:
    """The `pvalues` of a SplitJob, from its other fields."""
    job = splitting.SplitJob(sums, pvalues=np.empty(len(fields["seeds"])), **fields)
    splitting.split_tails(job, len(job.seeds), workers_for(1000 * sums.size, workers))
    return job.pvalues
