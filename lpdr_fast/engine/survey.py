"""What each sample of a batch holds, from one compiled pass over its rows."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Shard
from ..kernels import survey
from ..kernels.launch import task_count
from .direct import kernel_rows
from .sums import workers_for

_TASK_VALUES = 100_000


class Survey(NamedTuple):
    """The samples lie along the last axis. Rows of weight zero count only in `checksum`."""

    checksum: np.ndarray  # not finite unless every value and weight is
    rows: np.ndarray
    weight: np.ndarray  # the sum of the row weights
    size: np.ndarray  # of their sizes
    square: np.ndarray  # of their squares
    low: np.ndarray  # (columns, samples)
    high: np.ndarray


def _run(kernel: survey.Kernel, shard: Shard, height: int, workers: int) -> np.ndarray:
    offsets = np.array([0, len(shard)]) if shard.offsets is None else shard.offsets
    samples, values = len(offsets) - 1, shard.columns.size
    per_task, out = _TASK_VALUES * samples // max(values, 1) + 1, np.empty((height, samples))
    job = survey.SurveyJob(kernel_rows(shard.columns, shard.weights), offsets, per_task, out)
    kernel(job, task_count(samples, per_task), workers_for(30 * values, workers))
    return out


def survey_of(shard: Shard, workers: int) -> Survey:
    axes = len(shard.columns)
    out = _run(survey.survey_rows, shard, survey.TOTALS + 2 * axes, workers)
    if shard.weights is None:
        out[survey.ROWS : survey.TOTALS] = (
            len(shard) if shard.offsets is None else np.diff(shard.offsets)
        )
    return Survey(*out[: survey.TOTALS], *out[survey.TOTALS :].reshape(2, axes, -1))


def spreads_of(shard: Shard, workers: int) -> np.ndarray:
    """The range of each sample's bulk, rounded up to a power of two: (columns, samples).

    It is infinite where the bulk is one value. The rounding lets like samples be fitted together.
    """
    ranges = _run(survey.measure_spreads, shard, len(shard.columns), workers)
    return np.ldexp(np.where(ranges > 0, 1.0, np.inf), np.frexp(ranges)[1])
