"""Signs that a low-dimensional fit does not suit a pair, so that the full search must take it.

Each check returns a truth value for each pair.
"""

import math

import numpy as np

from ...data.pooled import PooledPairs
from ...engine.binning.cells import Cells
from ...engine.fitting.scoring import CellLoss
from ...engine.terms.cuts import step_gains
from ...engine.terms.logistic import LogisticFits
from ...starts.smooth import SmoothRegressions, has_surfaces
from .. import policy


def has_steps(regressions: SmoothRegressions, standalone: LogisticFits) -> np.ndarray:
    """Tells whether a small tree of cuts gains more than the smooth terms, after penalties."""
    rows = regressions.rows
    gains = step_gains(
        regressions.axes, rows.weights, rows.spans, policy.MOST_TREE_CUTS, regressions.workers
    )
    cut_penalty = policy.TREE_CUT_PENALTY + 2 * math.log(regressions.width)
    tree_gain = (gains - cut_penalty).cumsum(1).max(1)
    smooth_gain = -(standalone.loss + 2 * standalone.edf + standalone.penalty)
    return tree_gain > np.maximum(smooth_gain, 0)


def has_single_index(
    regressions: SmoothRegressions,
    standalone: LogisticFits,
    columns: tuple[int, ...],
    row_cells: np.ndarray,
) -> np.ndarray:
    """Tells whether large surfaces are imitating a curve along one direction."""
    is_suspect = has_surfaces(standalone, columns)
    is_suspect &= standalone.edf > policy.SINGLE_INDEX_EDF * len(columns)
    [pairs] = is_suspect.nonzero()
    if len(pairs):
        scatter = regressions.gradient_scatter(standalone.coefficients, row_cells)[pairs]
        eigenvalues = np.linalg.eigvalsh(scatter)
        is_suspect[pairs] = eigenvalues[:, -1] > policy.SINGLE_INDEX_SHARE * eigenvalues.sum(1)
    return is_suspect


def has_fine_detail(cells: Cells, fitted: np.ndarray, edf: np.ndarray) -> np.ndarray:
    """Tells whether the fine cells stray from a local fit that has these `fitted` values there."""
    assert cells.offsets is not None
    table = cells.side_by_side
    # The table pads each pair to the same number of cells. The padding repeats the last value.
    indices = cells.offsets[:-1, None] + np.arange(table.sums.shape[-1])
    values = fitted[np.minimum(indices, cells.offsets[1:, None] - 1)]
    return CellLoss.of(table, 1.0).misfit(values, edf) > policy.MISFIT_Z_SCORE


def is_unbalanced(rows: PooledPairs, values: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """Tells whether the weights miss a mean of 1, or the numerator's means of some columns.

    `values` holds those columns, standardised, and `log_ratio` holds log r at the same rows.
    """
    weights = np.exp(log_ratio * rows.by_row([0, 1]))  # The numerator's rows keep a weight of 1.
    totals = rows.totals(weights)
    means = rows.totals(weights * values) / totals
    imbalance = np.abs(means[:, 0] - means[:, 1]).max(0)
    noise = policy.MISFIT_Z_SCORE * np.sqrt((1 / rows.sizes).sum(0))
    misses_one = np.abs(totals[1] / rows.sizes[1] - 1) > policy.MOST_IMBALANCE
    return misses_one | (imbalance > np.maximum(noise, policy.MOST_IMBALANCE))
