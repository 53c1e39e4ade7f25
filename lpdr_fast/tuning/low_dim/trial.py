"""Fits many pairs on one set of columns: a ladder of local fits, averaged with the smooth terms.

The ladder stands on two starts: the polynomial in log r that the evidence picks, and r0 = 1. The
standalone start has all the smooth terms. If the user names a start, it plays all three parts.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...engine.binning.cells import Cells
from ...engine.fitting.ratio import SMALL_FACTOR
from ...engine.fitting.scoring import WindowScorer
from ...engine.options import Options
from ...engine.terms.logistic import LogisticFits
from ...starts.forms import Forms
from ...starts.smooth import SmoothRegressions, has_curves
from ...starts.smooth_starts import SmoothStarts
from ...starts.smooth_terms import Penalties
from .. import policy
from ..averaging import local_share
from ..bounds import bounds_between
from ..ladder import AveragedWindow, Ladder, cell_count
from .cells import nested_cells
from .checks import has_fine_detail, has_single_index, has_steps, is_unbalanced

_PENALTIES = Penalties(
    linear=policy.LINEAR_PENALTY,
    quadratic=policy.QUADRATIC_PENALTY,
    curve=policy.CURVE_PENALTY,
    # No screen stands before a surface here, so it must show a clear gain instead.
    surface=policy.PAIR_PENALTY + policy.LEAST_GAIN,
)
# The starts come in this order. If the user names one, it is the only one.
_POLYNOMIAL, _CONSTANT, _STANDALONE = 0, 1, -1
_UNCONVERGED_LOSS = 1e9  # It stands in for an infinite loss, until the checks refuse that pair.


class LowDimFits(NamedTuple):
    """Fits that use the same columns. Each array has the pairs along its first axis."""

    places: tuple[int, ...]  # The columns that were offered have these places among the user's.
    columns: tuple[int, ...]  # The fits use these, among those that were offered.
    pairs: np.ndarray  # This is each pair's position among those that the caller gave.
    forms: Forms
    start: SmoothStarts  # This is the weighted mean of the standalone start and the next one.
    local_start: SmoothStarts  # The local fits stand on this one.
    rougher_start: SmoothStarts  # This one also has a slope in each column that they leave out.
    share: np.ndarray  # This is the local fit's weight in the model.
    window: AveragedWindow
    rougher_window: AveragedWindow
    cells: Cells
    coarse: Cells  # Windows are widened by these cells.
    loss: np.ndarray  # This is the held-out loss, beyond that of r = 1.
    passes_checks: np.ndarray


class ColumnTrial:
    """The regressions and the ladder on some columns, for pairs of about `size` rows each."""

    def __init__(
        self,
        regressions: SmoothRegressions,
        columns: tuple[int, ...],
        size: float,
        options: Options,
    ) -> None:
        self.regressions, self.columns = regressions, columns
        self.rows = rows = regressions.rows
        self.is_automatic = options.start == "auto"
        self.polynomial, degrees = regressions.polynomial(columns, options.start, _PENALTIES)
        self.standalone = self.polynomial
        self.log_starts = [regressions.log_ratio(self.polynomial.coefficients)]
        # A local polynomial of at least its start's degree absorbs that start's noise.
        lowest_degrees = [degrees]
        if self.is_automatic:
            self.standalone = regressions.with_curves(self.polynomial, columns, _PENALTIES)
            self.log_starts.append(np.zeros(len(rows.weights)))
            self.log_starts.append(regressions.log_ratio(self.standalone.coefficients))
            lowest_degrees.append(np.zeros_like(degrees))

        count = cell_count(size, len(columns))
        capped = [self._capped(log_start) for log_start in self.log_starts]
        self.cells = nested_cells(rows, regressions.axes[list(columns)], capped, size, count)
        scorer = WindowScorer(self.cells.coarse, 1.0, options.kernel, options.workers)
        # These are each start's losses beyond that of r = 1, in the shape (starts, pairs).
        self.start_losses = np.minimum(self.polynomial.loss, _UNCONVERGED_LOSS) + scorer.leads
        # The ladder measures losses from the polynomial's, so adding that refers them to r = 1.
        costs = np.array([self.start_losses[_POLYNOMIAL]] * len(lowest_degrees))
        # The curves and surfaces tell the axes apart, so stretched windows would gain nothing.
        options = replace(options, round_windows=True)
        self.ladder = Ladder(scorer, count, costs, np.array(lowest_degrees), options).climb()

    def fits(self, full_polynomial: LogisticFits | None) -> LowDimFits:
        """Averages each pair's local fit with its standalone start, and checks the result.

        `full_polynomial` is the polynomial in all the columns, if this trial has fewer.
        """
        ladder, standalone, rows = self.ladder, self.standalone, self.rows
        on_polynomial = ladder.start == _POLYNOMIAL
        standalone_loss = self.start_losses[_STANDALONE] + standalone.edf + standalone.penalty
        starts_differ = ~on_polynomial | has_curves(standalone)
        share = local_share(ladder.loss - standalone_loss, standalone.edf * starts_differ)

        # The constant start is the polynomial with all its coefficients set to zero.
        coefficients = self.polynomial.coefficients * on_polynomial[:, None]
        log_local = self.log_starts[_POLYNOMIAL] * on_polynomial.repeat(rows.rows)
        no_noise = np.zeros((rows.pair_count, 1, 1))
        local_start = SmoothStarts(coefficients, no_noise, self._bounds(log_local))
        rougher_start = local_start
        if full_polynomial is not None:
            rougher_start = self._with_omitted_columns(local_start, full_polynomial)

        log_standalone = self.log_starts[_STANDALONE]
        log_mean = log_standalone + share.repeat(rows.rows) * (log_local - log_standalone)
        mean_start = SmoothStarts(
            standalone.coefficients + share[:, None] * (coefficients - standalone.coefficients),
            (1 - share[:, None, None]) * standalone.covariance,
            self._bounds(log_mean),
        )
        cells = self._cells_under(on_polynomial)
        return LowDimFits(
            places=tuple(range(self.regressions.width)),
            columns=self.columns,
            pairs=np.arange(rows.pair_count),
            forms=self.regressions.forms,
            start=mean_start,
            local_start=local_start,
            rougher_start=rougher_start,
            share=share,
            window=ladder.window,
            rougher_window=ladder.rougher,
            cells=cells.pooled(),
            coarse=self.cells.coarse[0],
            loss=np.minimum(standalone_loss, ladder.loss),
            passes_checks=self._passes_checks(cells, log_mean, share),
        )

    def _bounds(self, log_start: np.ndarray) -> np.ndarray:
        """Returns the bounds on log r0, of shape (pairs, 2), from its values at the rows."""
        firsts = self.rows.offsets[:-1]
        least = np.minimum.reduceat(log_start, firsts[::2])
        at_x, at_y = np.maximum.reduceat(log_start, firsts).reshape(-1, 2).T
        return np.column_stack(bounds_between(least, np.maximum(at_x, at_y), at_y))

    def _capped(self, log_start: np.ndarray) -> np.ndarray:
        """Returns log r0 at the rows, held under its upper bound. No row is below the lower one."""
        if not log_start.any():
            return log_start
        return np.minimum(log_start, self._bounds(log_start)[:, 1].repeat(self.rows.rows))

    def _cells_under(self, on_polynomial: np.ndarray) -> Cells:
        """Returns each pair's fine cells under the start that its ladder chose."""
        polynomial = self.cells.fine[_POLYNOMIAL]
        if not self.is_automatic:
            return polynomial
        by_cell = on_polynomial.repeat(polynomial.counts)
        sums = np.where(by_cell, polynomial.sums, self.cells.fine[_CONSTANT].sums)
        return Cells(sums, polynomial.offsets)

    def _with_omitted_columns(self, start: SmoothStarts, full: LogisticFits) -> SmoothStarts:
        """Returns a start for the intervals, which allows for the columns that were left out.

        It has the `full` polynomial's terms in those columns, and the noise of a slope in each.
        """
        is_omitted = self.regressions.avoids(self.columns)
        coefficients = start.coefficients + is_omitted * full.coefficients
        is_slope = np.diag(is_omitted[: 1 + self.regressions.width])
        covariance = (1 / self.rows.sizes).sum(0)[:, None, None] * is_slope
        bounds = self._bounds(self.regressions.log_ratio(coefficients))
        return SmoothStarts(coefficients, covariance, bounds)

    def _passes_checks(self, cells: Cells, log_start: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Tells whether each fit converged, and shows none of the signs in `checks`."""
        ladder, regressions, nested = self.ladder, self.regressions, self.cells
        # Each fine cell takes the fit's value at its coarse cell, in a table that has padding.
        is_cell = np.arange(ladder.value.shape[1]) < nested.coarse[0].counts[:, None]
        fitted = ladder.value[is_cell][nested.parents].clip(SMALL_FACTOR)
        log_ratio = log_start + (np.log(fitted) * share.repeat(cells.counts))[nested.row_cells]
        log_ratio = log_ratio.clip(max=policy.GREATEST_LOG)

        passes = np.isfinite(self.standalone.loss + self.polynomial.loss) & ladder.is_resolved
        passes &= ~has_fine_detail(cells, fitted, ladder.edf)
        passes &= ~is_unbalanced(self.rows, regressions.values, log_ratio)
        if self.is_automatic:
            row_cells = nested.parents[nested.row_cells]
            passes &= ~has_steps(regressions, self.standalone)
            passes &= ~has_single_index(regressions, self.standalone, self.columns, row_cells)
        return passes
