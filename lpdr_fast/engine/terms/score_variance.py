"""Measures how much weights and clusters add to the variance of each coefficient's score."""

import numpy as np

from ...kernels.launch import workers_for
from ...kernels.score_variance import ScoreVarianceJob, sum_score_variances
from ..formulas.formula import Formula

_TASKS = 4  # Their number affects the rounding, so it does not depend on the threads.


class ClusteredRows:
    """Holds rows in the order of their clusters. With no `cluster_ids`, each row is a cluster."""

    def __init__(self, columns: np.ndarray, cluster_ids: np.ndarray | None, workers: int) -> None:
        count = columns.shape[1]
        ids = np.arange(count) if cluster_ids is None else cluster_ids
        self.order, self.workers = np.argsort(ids, kind="stable"), workers
        self.columns = columns.take(self.order, axis=1)
        self.is_last = np.append(np.diff(ids[self.order]) != 0, True)
        edges = np.append(0, self.is_last.nonzero()[0] + 1)
        self.bounds = edges[edges.searchsorted(np.arange(_TASKS + 1) * count // _TASKS)]

    def score_variances(
        self, design: Formula, means: np.ndarray, scores: np.ndarray, row_variances: np.ndarray
    ) -> np.ndarray:
        """Returns the variance of each output's score, and that for independent rows: (2, outputs).

        The outputs are centred at their `means`. The last two arrays are in the rows' first order.
        """
        rows = np.array([scores[self.order], row_variances[self.order], self.is_last])
        out = np.zeros((_TASKS, 3, len(means)))
        job = ScoreVarianceJob(self.columns, *design, means, rows, self.bounds, out)
        work = 100 * len(scores) * len(means)
        sum_score_variances(job, _TASKS, workers_for(work, self.workers))
        return out.sum(0)[:2]
