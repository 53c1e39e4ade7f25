"""Scores grids of cells by the residuals that they hold."""

import numpy as np

from ...kernels.grids import GRIDS_PER_TASK, PRIORS, GridJob, score_grids
from ...kernels.launch import task_count, workers_for

# A cell's effect on log r may have these prior variances.
PRIOR_VARIANCES = 4.0 ** (1 - np.arange(PRIORS))


def grid_evidence(
    bins: np.ndarray,
    residuals: np.ndarray,
    scales: tuple[np.ndarray, np.ndarray, np.ndarray],
    grids: np.ndarray,
    fewest_rows: int,
    workers: int,
) -> np.ndarray:
    """Returns each grid's log marginal likelihood ratio under each of the PRIOR_VARIANCES.

    `scales` holds the `owners`, `cells` and `sizes` of a `GridJob`, which describes the arguments.
    """
    most_cells, out = int(scales[2][grids].prod(1).max()), np.empty((len(grids), PRIORS))
    job = GridJob(
        bins, residuals, *scales, grids, most_cells, fewest_rows, PRIOR_VARIANCES[None], out
    )
    workers = workers_for(10 * len(grids) * len(residuals), workers)
    score_grids(job, task_count(len(grids), GRIDS_PER_TASK), workers)
    return out
