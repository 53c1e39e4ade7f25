"""Sums the variances of a formula's scores, with and without allowing for clusters.

For an output v with mean m, and rows with scores s and score variances w, these are

    the sum over clusters of (the cluster's sum of s (v - m))^2    and    the sum of w (v - m)^2.
"""

from typing import NamedTuple

import numpy as np

from .compiling import int64
from .formula import RUN, run_steps
from .lanes import LANES, entry
from .launch import Kernel
from .scratch import scratch


class ScoreVarianceJob(NamedTuple):
    """A formula as in `FormulaJob`, and rows that are sorted by cluster."""

    columns: np.ndarray
    steps: np.ndarray
    numbers: np.ndarray
    table: np.ndarray
    outputs: np.ndarray
    means: np.ndarray  # (outputs,)
    rows: np.ndarray  # (3, rows): s, w, and a 1 at the last row of each cluster.
    bounds: np.ndarray  # Each task begins at one of these rows, and has whole clusters.
    out: np.ndarray  # (tasks, 3, outputs): the two variances, and the sum of an unfinished cluster.


@Kernel
def sum_score_variances(job: ScoreVarianceJob, first: int, last: int) -> None:
    registers = scratch(len(job.steps), int64(RUN + LANES))
    for task in range(first, last):
        out, stop = job.out[task], job.bounds[task + 1]
        for start in range(job.bounds[task], stop, RUN):
            count = min(RUN, stop - start)
            run_steps(job, registers, start, count)
            for k in range(len(job.outputs)):
                register, mean = job.outputs[k], job.means[k]
                clustered, independent, running = out[0, k], out[1, k], out[2, k]
                for j in range(count):
                    value, ends = (
                        entry(registers, register, j) - mean,
                        entry(job.rows, 2, start + j),
                    )
                    independent += value * value * entry(job.rows, 1, start + j)
                    running += value * entry(job.rows, 0, start + j)
                    clustered += running * running * ends
                    running *= 1.0 - ends
                out[0, k], out[1, k], out[2, k] = clustered, independent, running
