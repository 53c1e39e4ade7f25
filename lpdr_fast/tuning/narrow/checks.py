"""Signs that smooth terms and a ladder do not suit a pair, so that the search must take it."""

import math

import numpy as np

from ...data.pooled import PooledPairs
from ...engine.cells import Cells
from ...engine.cuts import step_gains
from ...engine.logistic import Regression
from ...engine.scoring import CellLoss
from ...starts.smooth import Regressions
from .. import policy


def has_steps(regressions: Regressions, rich: Regression) -> np.ndarray:
    """Whether a few sharp cuts explain as much as the smooth terms, after the price of each."""
    rows, price = regressions.rows, policy.CUT_PRICE + 2 * math.log(regressions.width)
    gains = step_gains(
        regressions.axes, rows.weights, rows.spans, policy.MOST_CUTS, regressions.workers
    )
    return (gains - price).cumsum(1).max(1) > np.maximum(
        -(rich.loss + 2 * rich.edf + rich.price), 0
    )


def has_ridge(
    regressions: Regressions, rich: Regression, columns: tuple[int, ...], cells: np.ndarray
) -> np.ndarray:
    """Whether large surfaces imitate a curve along one direction. `cells` has each row's."""
    found = regressions.has_surfaces(rich, columns)
    found &= rich.edf > policy.RIDGE_EDF * len(columns)
    if len(pairs := found.nonzero()[0]):
        sizes = np.linalg.eigvalsh(regressions.slope_scatter(rich.coefficients, cells)[pairs])
        found[pairs] = sizes[:, -1] > policy.RIDGE_SHARE * sizes.sum(1)
    return found


def has_detail(cells: Cells, fitted: np.ndarray, edf: np.ndarray) -> np.ndarray:
    """Whether fine cells stray from a local fit, which has these values there."""
    assert cells.offsets is not None
    table = cells.side_by_side
    places = cells.offsets[:-1, None] + np.arange(table.sums.shape[-1])
    values = fitted[np.minimum(places, cells.offsets[1:, None] - 1)]
    return CellLoss.of(table, 1.0).misfit(values, edf) > policy.MISFIT


def is_unbalanced(rows: PooledPairs, values: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """Whether the weights miss a mean of 1, or the numerator's means of standardised `values`."""
    weights = np.exp(log_ratio * rows.by_row([0, 1]))
    totals = rows.totals(weights)
    gaps = np.abs(np.subtract(*(rows.totals(weights * values) / totals).swapaxes(0, 1))).max(0)
    noise = policy.MISFIT * np.sqrt((1 / rows.sizes).sum(0))
    is_off = np.abs(totals[1] / rows.sizes[1] - 1) > policy.IMBALANCE
    return is_off | (gaps > np.maximum(noise, policy.IMBALANCE))
