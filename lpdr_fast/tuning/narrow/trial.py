"""Fits many pairs on the same columns: a ladder of local fits, averaged with the smooth terms.

The ladder stands on two starts: the polynomial in log r that the evidence picks, and none.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...engine.cells import Cells
from ...engine.logistic import Regression
from ...engine.options import Options
from ...engine.ratio import LEAST_FACTOR
from ...engine.scoring import WindowScorer
from ...starts.forms import Forms
from ...starts.smooth import Regressions, SmoothStarts
from .. import policy
from ..bounds import bounds_between
from ..ladder import Ladder, Window, cell_count, local_share
from .cells import binned
from .checks import has_detail, has_ridge, has_steps, is_unbalanced

# No screen stands before a surface here, so it must show a clear gain instead.
_SURFACE_PRICE = policy.PAIR_PRICE + policy.LEAST_GAIN
_PRICES = policy.LINEAR_PRICE, policy.QUADRATIC_PRICE, policy.CURVE_PRICE, _SURFACE_PRICE


class NarrowFits(NamedTuple):
    """Fits on the same columns. Each array has the pairs along its first axis."""

    places: tuple[int, ...]  # of the columns that were offered, among the user's
    columns: tuple[int, ...]  # among those
    pairs: np.ndarray
    forms: Forms
    start: SmoothStarts
    local_start: SmoothStarts  # that of the local fits
    rougher_start: SmoothStarts  # the same, with a slope in each column that they leave out
    share: np.ndarray  # as in Ratio
    window: Window
    rougher_window: Window
    cells: Cells
    coarse: Cells  # by which windows are widened
    loss: np.ndarray  # held out, and beyond that of r = 1
    is_explained: np.ndarray


class Trial:
    """`size` is about the rows in each pair."""

    def __init__(
        self, regressions: Regressions, columns: tuple[int, ...], size: float, options: Options
    ) -> None:
        self.regressions, self.rows, self.columns = regressions, regressions.rows, columns
        self.is_free = options.start == "auto"
        self.simple, degree = regressions.polynomial(columns, options.start, _PRICES)
        self.rich = (
            regressions.with_curves(self.simple, columns, _PRICES) if self.is_free else self.simple
        )
        # At each row: the polynomial; and then, unless the user named that, none and all the terms.
        self.logs = [regressions.log_ratio(self.simple.coefficients)]
        if self.is_free:
            self.logs += [
                np.zeros(len(self.rows.weights)),
                regressions.log_ratio(self.rich.coefficients),
            ]
        count, places = cell_count(size, len(columns)), regressions.axes[list(columns)]
        held = [
            np.minimum(own, self._bounds(own)[:, 1].repeat(self.rows.rows)) if own.any() else own
            for own in self.logs
        ]
        self.cells = binned(self.rows, places, held, size, count)
        scorer = WindowScorer(self.cells.coarse, 1.0, options.kernel, options.workers)
        self.losses = np.minimum(self.simple.loss, 1e9) + scorer.leads
        # A local polynomial of its start's degree absorbs that start's noise, so a start costs only
        # its loss. The curves and surfaces tell the axes apart, so stretched windows gain nothing.
        lowest = np.array([degree, 0 * degree][: len(self.logs)])
        costs, options = self.losses[0] + 0 * lowest, replace(options, round_windows=True)
        self.choice = Ladder(scorer, count, costs, lowest, options).climb()

    def _bounds(self, log_ratio: np.ndarray) -> np.ndarray:
        """For each pair, from log r0 at the rows."""
        starts = self.rows.offsets[:-1]
        least = np.minimum.reduceat(log_ratio, starts[::2])
        x, y = np.maximum.reduceat(log_ratio, starts).reshape(-1, 2).T
        return np.column_stack(bounds_between(least, np.maximum(x, y), y))

    def fits(self, widest: Regression | None) -> NarrowFits:
        """`widest` is the polynomial in all the columns, if this trial has fewer."""
        choice, rich, rows, fine = self.choice, self.rich, self.rows, self.cells.fine
        alone, is_simple = self.losses[-1] + rich.edf + rich.price, choice.start == 0
        is_rival = ~is_simple | self.regressions.has_curves(rich)
        share = local_share(choice.loss - alone, rich.edf * is_rival)
        own, logs = (
            self.simple.coefficients * is_simple[:, None],
            self.logs[0] * is_simple.repeat(rows.rows),
        )
        local_start = SmoothStarts(own, np.zeros((len(own), 1, 1)), self._bounds(logs))
        logs = self.logs[-1] + share.repeat(rows.rows) * (logs - self.logs[-1])
        mean = rich.coefficients + share[:, None] * (own - rich.coefficients)
        start = SmoothStarts(mean, (1 - share[:, None, None]) * rich.covariance, self._bounds(logs))
        are_simple = is_simple.repeat(fine[0].counts)
        cells = Cells(np.where(are_simple, fine[0].sums, fine[self.is_free].sums), fine[0].offsets)
        return NarrowFits(
            tuple(range(self.regressions.width)),
            self.columns,
            np.arange(rows.pair_count),
            self.regressions.forms,
            start,
            local_start,
            local_start if widest is None else self._with_slopes(local_start, widest),
            share,
            choice.window,
            choice.rougher,
            cells.pooled(),
            self.cells.coarse[0],
            np.minimum(alone, choice.loss),
            self._are_explained(cells, logs, share),
        )

    def _with_slopes(self, start: SmoothStarts, widest: Regression) -> SmoothStarts:
        """With what `widest` has in the columns that were left out, and a slope's noise in each."""
        is_other = self.regressions.features_beyond(self.columns)
        coefficients = start.coefficients + is_other * widest.coefficients
        slopes = np.diag(is_other[: 1 + self.regressions.width])
        covariance = (1 / self.rows.sizes).sum(0)[:, None, None] * slopes
        bounds = self._bounds(self.regressions.log_ratio(coefficients))
        return SmoothStarts(coefficients, covariance, bounds)

    def _are_explained(self, cells: Cells, log_start: np.ndarray, share: np.ndarray) -> np.ndarray:
        choice, regressions, (_, coarse, row_cells, parents) = (
            self.choice,
            self.regressions,
            self.cells,
        )
        is_real = np.arange(choice.value.shape[1]) < coarse[0].counts[:, None]
        fitted = choice.value[is_real][parents].clip(LEAST_FACTOR)
        log_ratio = log_start + (np.log(fitted) * share.repeat(cells.counts))[row_cells]
        found = np.isfinite(self.rich.loss + self.simple.loss) & choice.is_resolved
        found &= ~has_detail(cells, fitted, choice.edf)
        found &= ~is_unbalanced(
            self.rows, regressions.values, log_ratio.clip(max=policy.GREATEST_LOG)
        )
        if self.is_free:
            found &= ~has_steps(regressions, self.rich)
            found &= ~has_ridge(regressions, self.rich, self.columns, parents[row_cells])
        return found
