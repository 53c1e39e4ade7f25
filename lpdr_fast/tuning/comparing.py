"""Scores a finished local fit against the start that would stand alone."""

import numpy as np

from ..data.samples import Samples
from ..engine.binning.cells import WEIGHT, Cells
from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.leave_one_out import (
    numerator_floor,
    without_denominator_row,
    without_numerator_row,
)
from ..engine.fitting.local import LocalFit
from ..engine.fitting.ratio import LEVERAGE, MASS, VALUE
from ..engine.fitting.scoring import CellLoss
from ..engine.moments.view import LocalView
from ..starts.solver import TermFit
from .bounds import bounds_of


def cost_of(fit: TermFit) -> float:
    """Returns what a start's loss gains by chance, from its edf and the choice of its terms."""
    penalties = sum(term.penalty for term in fit.terms) + sum(
        grid.penalty for grid in fit.model.grids
    )
    return fit.edf / fit.dispersion + penalties


def _value_and_leverage(
    details: np.ndarray, numerator_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the fit and the leverage of a row of weight 1. An empty window gives 1 and 0.

    The engine's leverage is for weights that add up to one, so it is divided by the sample's size.
    """
    has_rows = details[MASS] > 0
    value = np.where(has_rows, details[VALUE], 1)
    leverage = np.where(has_rows, details[LEVERAGE], 0) / numerator_size
    return value, leverage


def loss_on_cells(details: np.ndarray, cells: Cells, base: Cells, design_effect: float) -> float:
    """Returns a local fit's leave-one-out loss on cells, beyond that of the start alone.

    `details` is the fit at `cells`, which are summed under its own start. `base` holds the same
    cells under the start alone.
    """
    fitted = _value_and_leverage(details, cells.sums[0, WEIGHT].sum())
    at_x, at_y, _, cost = CellLoss.of(cells, design_effect).held_out(*fitted)
    between = cells.odds / base.odds
    return float(CellLoss.of(base, design_effect).of_factors(at_x * between, at_y * between) + cost)


def loss_on_rows(
    fit: LocalFit | BlendedFit, view: LocalView, alone: TermFit, samples: Samples
) -> tuple[float, float]:
    """Returns a local fit's leave-one-out loss beyond that of the start `alone`, and its error.

    The loss is taken on that start's pooled rows. The error is its standard error, if those rows
    are a subsample of all.
    """
    rows, (x, y) = alone.rows, samples
    points = view.points(rows.columns[: len(x.low)], rows.workers)
    start = np.asarray(points.start)
    value, leverage = _value_and_leverage(fit.evaluate(points, 0, errors=False).details, x.size)
    is_x = rows.signs > 0
    chance = 1 / (1 + 1 / (view.odds * start))
    # A pooled row's weight also stands for the rows that the subsample left out.
    kept = np.where(is_x, rows.split / x.rows, (len(rows) - rows.split) / y.rows)
    one_row = np.sign(rows.weights) if x.counts else rows.weights * kept
    leverage = leverage * one_row * np.where(is_x, 1 - chance, chance)
    held_out = np.where(
        is_x,
        without_numerator_row(value, leverage, numerator_floor(x.size)),
        without_denominator_row(value, leverage),
    )
    log_alone = alone.state.log_ratio.clip(*bounds_of(alone, True))
    log_ratio = np.log(held_out * start)
    excess = (rows.losses(log_ratio) - rows.losses(log_alone)) / x.design_effect
    return float(excess.sum()), float(np.square(excess).sum() ** 0.5)
