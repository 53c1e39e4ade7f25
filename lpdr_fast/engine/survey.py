"""Summarises each sample of a batch, in one compiled pass over its rows."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Shard, jitter
from ..kernels import overlap, survey
from ..kernels.launch import task_count, workers_for
from ..kernels.survey import CHECKSUM, ROWS, SIZE, TOTALS, WEIGHT
from .moments.direct import kernel_rows
from .moments.groups import Groups

__all__ = ["CHECKSUM", "ROWS", "SIZE", "TOTALS", "WEIGHT"]

PROBES = 32  # The windows of so many numerator rows are searched for a denominator row.
_JITTER = jitter(PROBES)
_TASK_VALUES = 100_000
_PAIRS_PER_TASK = 16


class Survey(NamedTuple):
    """Totals and ranges, with the samples along the last axis.

    Rows of weight zero count only in the checksum.
    """

    totals: np.ndarray  # Its rows are named in `kernels.survey`.
    low: np.ndarray  # (columns, samples)
    high: np.ndarray
    # These are as `spreads_of` returns them. It is empty unless they were asked for.
    spreads: np.ndarray


def survey_of(shard: Shard, workers: int, *, spreads: bool = False) -> Survey:
    offsets = Groups.whole(len(shard)).offsets if shard.offsets is None else shard.offsets
    axes, samples, values = len(shard.columns), len(offsets) - 1, shard.columns.size
    out = np.empty((TOTALS + (3 if spreads else 2) * axes, samples))
    per_task = _TASK_VALUES * samples // max(values, 1) + 1
    job = survey.SurveyJob(kernel_rows(shard.columns, shard.weights), offsets, per_task, out)
    survey.survey_rows(job, task_count(samples, per_task), workers_for(40 * values, workers))
    by_axis = out[TOTALS:]
    return Survey(out[:TOTALS], by_axis[:axes], by_axis[axes : 2 * axes], by_axis[2 * axes :])


def spreads_of(shard: Shard) -> np.ndarray:
    """Returns the range of the bulk of each column, or infinity if the bulk is one value.

    It is rounded up to a power of two, so that similar samples of a batch can be fitted together.
    """
    out, offsets = np.empty((len(shard.columns), 1)), Groups.whole(len(shard)).offsets
    survey.measure_spreads(survey.SurveyJob(kernel_rows(shard.columns), offsets, 1, out))
    return out[:, 0]


def stray_bounds(x: Shard, y: Shard, bandwidth: np.ndarray, workers: int) -> np.ndarray:
    """Returns bounds on each pair's lack of overlap, in the rows that `kernels.overlap` names.

    The probes are the rows of `x.thinned(PROBES)`.
    """
    count = max(1 if shard.offsets is None else len(shard.offsets) - 1 for shard in (x, y))
    spans = np.empty((4, count), dtype=np.int64)
    for i, shard in (0, x), (2, y):
        if shard.offsets is None:  # All the pairs share this sample.
            spans[i], spans[i + 1] = 0, len(shard)
        else:
            spans[i], spans[i + 1] = shard.offsets[:-1], shard.offsets[1:]
    rows, out = (kernel_rows(x.columns), kernel_rows(y.columns)), np.empty((3, count))
    job = overlap.StrayJob(*rows, spans, 1 / bandwidth, _JITTER, _PAIRS_PER_TASK, out)
    overlap.bound_strays(job, task_count(count, _PAIRS_PER_TASK), workers_for(1e5 * count, workers))
    return out
