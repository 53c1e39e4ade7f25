"""The automatic fit in a few continuous columns, for many pairs of samples at once.

The ladder stands on two starts: none, and the best polynomial in log r. Its mean is averaged with
those polynomials alone. A pair that this does not explain is left to the search for terms.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..data.pooled import PooledPairs
from ..data.schema import Schema
from ..engine.cells import Cells
from ..engine.cuts import step_gains
from ..engine.division import Division
from ..engine.lattice import bin_known
from ..engine.logistic import Regression
from ..engine.options import Options
from ..engine.scoring import CellLoss, WindowScorer
from ..starts.forms import Forms, forms_of, quantiles_of
from ..starts.smooth import Regressions, SmoothStarts
from . import policy
from .bounds import bounds_between
from .ladder import Choice, Ladder, Window, cell_count, local_share
from .stacking import taken

_PRICES = policy.LINEAR_PRICE, policy.QUADRATIC_PRICE, policy.CURVE_PRICE, policy.PAIR_PRICE
_HEAP_MARKS = np.linspace(0, 1, 101)


class NarrowFits(NamedTuple):
    """Fits whose local fits have the same columns. Each array has the pairs along its first axis."""

    places: tuple[int, ...]  # of the columns that were fitted, among the user's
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
    cost: np.ndarray  # as for a ladder, beyond that of r = 1
    is_explained: np.ndarray


def is_narrow(schema: Schema, width: int, options: Options) -> bool:
    """For `width` columns that vary. Under a named start, only a search tells which matter."""
    is_special = schema.has_categories or callable(options.start) or options.round_windows
    return 0 < width <= (policy.NARROW if options.start == "auto" else 1) and not is_special


def _are_continuous(rows: PooledPairs, in_order: np.ndarray) -> np.ndarray:
    """With no gaps, heaps, codes at an end, or negative weights; and enough rows, but not many."""
    sizes, marks = rows.totals(np.ones(1)), quantiles_of(in_order, rows.rows, _HEAP_MARKS)
    found = (sizes.min(0) >= 3 * policy.LEAST_MASS) & (rows.rows <= policy.MOST_EXACT_ROWS)
    found &= np.minimum.reduceat(rows.weights, rows.offsets[:-1:2]) > 0
    ends = np.take_along_axis(
        in_order,
        ((rows.rows[:, None] - 1) * [0, 0, 1, 1] + [0, 5, -5, 0])[None] % in_order.shape[2],
        2,
    )
    found &= (ends[..., ::2] < ends[..., 1::2]).all((0, 2))
    return found & (marks[..., :-4] < marks[..., 4:]).all((1, 2))


def fit_narrow(
    rows: PooledPairs, options: Options, *, may_have_copies: bool = False
) -> Iterator[NarrowFits]:
    """The pairs that it explains. No pair's fit depends on which others are there."""
    in_order, width = rows.in_order(), len(rows.columns)
    is_plain = _are_continuous(rows, in_order)
    if may_have_copies:
        is_plain &= ~rows.have_units(in_order, is_plain)
    sizes = np.where(is_plain, np.rint(np.log2(rows.totals(np.ones(1)).sum(0)) * 2), 0)
    for size in np.unique(sizes[is_plain]):
        [pairs] = (sizes == size).nonzero()
        forms = forms_of(in_order[:, pairs], rows.rows[pairs])
        regressions = Regressions(rows.take(pairs), forms, options.workers)
        is_apart = regressions.least_variances() > policy.CLOSE_COLUMNS
        for fits in _on_best_columns(regressions, tuple(range(width)), 2 ** (size / 2), options):
            fits = taken(fits, (fits.is_explained & is_apart[fits.pairs]).nonzero()[0])
            if len(fits.pairs):
                yield fits._replace(pairs=pairs[fits.pairs])


def _on_best_columns(
    regressions: Regressions,
    columns: tuple[int, ...],
    size: float,
    options: Options,
    wider: Regression | None = None,
) -> list[NarrowFits]:
    """Each pair's fit on `columns`, or on fewer where that weighs more. `size` is about its rows."""
    trial = _Trial(regressions, columns, size, options)
    fits, wider = trial.fits(wider), trial.simple if wider is None else wider
    is_left, found = np.ones(len(fits.pairs), dtype=bool), []
    for axis, pairs in trial.idle_axes(fits.cost):
        own = Regressions(
            regressions.rows.take(pairs), taken(regressions.forms, pairs), options.workers
        )
        for fewer in _on_best_columns(
            own, columns[:axis] + columns[axis + 1 :], size, options, taken(wider, pairs)
        ):
            fewer = fewer._replace(pairs=pairs[fewer.pairs], cost=fewer.cost + policy.AXIS_PRICE)
            found.append(fewer := taken(fewer, (fewer.cost < fits.cost[fewer.pairs]).nonzero()[0]))
            is_left[fewer.pairs] = False
    return [*found, taken(fits, is_left.nonzero()[0]) if found else fits]


class _Trial:
    """The ladder along some of the columns, which ignores the others."""

    def __init__(
        self, regressions: Regressions, columns: tuple[int, ...], size: float, options: Options
    ) -> None:
        self.regressions, self.rows, self.columns, self.options = (
            regressions,
            regressions.rows,
            columns,
            options,
        )
        self.pairs = np.arange(self.rows.pair_count)
        self.simple, degree = regressions.polynomial(columns, options.start, _PRICES)
        self.rich, self.prices = self.simple, np.zeros(len(degree))
        self.starts = [self._bounded(self.simple.coefficients)]
        if options.start == "auto":
            self.rich, self.prices = regressions.with_curves(self.simple, columns, _PRICES)
            self.starts += [
                self._bounded(0 * self.rich.coefficients),
                self._bounded(self.rich.coefficients),
            ]
        count = cell_count(size, len(columns))
        self._divide(count, max(int(size / (8 * count)), 6))
        scorer = WindowScorer(self.coarse, 1.0, options.kernel, options.workers)
        # A local polynomial of its start's degree absorbs the start's noise, which so costs no more.
        lowest, self.loss = (
            np.array([degree, 0 * degree][: len(self.starts)]),
            self.simple.loss.clip(max=1e9),
        )
        # The curves and surfaces tell the axes apart, so stretched windows gain nothing here.
        self.ladder = Ladder(
            scorer,
            count,
            regressions.sizes[1],
            self.loss + 0 * lowest,
            lowest,
            replace(options, round_windows=True),
        )
        self.choice: Choice = self.ladder.climb()

    def _bounded(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, bounds on log r0, and its value at each row."""
        values, offsets = self.regressions.log_ratio(coefficients), self.rows.offsets[:-1]
        low, tops = np.minimum.reduceat(values, offsets[::2]), np.maximum.reduceat(values, offsets)
        bounds = bounds_between(low, np.maximum(tops[::2], tops[1::2]), tops[1::2])
        return (
            coefficients,
            np.column_stack(bounds),
            np.minimum(values, bounds[1].repeat(self.rows.rows)),
        )

    def _divide(self, count: int, leaf_size: int) -> None:
        """Into fine cells for the fit, and about `count` coarse ones for the ladder."""
        rows, places, fewest = (
            self.rows,
            self.regressions.axes[list(self.columns)],
            policy.FEWEST_IN_CELL,
        )
        division = Division(
            places, rows.weights, np.ones_like(rows.weights), leaf_size, rows.offsets[::2]
        )
        fine = division.about(4 * count, fewest)
        [merged] = np.isin(fine, division.about(count, fewest)).nonzero()
        self.row_cells = np.empty(len(rows.weights), dtype=np.int64)
        self.row_cells[division.order] = np.arange(len(fine)).repeat(
            np.diff(fine, append=len(rows.weights))
        )
        self.parents = np.arange(len(merged)).repeat(np.diff(merged, append=len(fine)))
        below, log_odds = rows.is_denominator, self.regressions.log_odds.repeat(rows.rows)
        chances = expit(np.array([own[2] + log_odds for own in self.starts]) * (2.0 * below - 1))
        sums = bin_known(
            places, rows.weights, chances, self.row_cells + len(fine) * below, len(fine)
        )
        self.fine = [Cells(own, fine.searchsorted(rows.offsets[::2])) for own in sums]
        self.coarse = [cells.merged(merged) for cells in self.fine]

    def idle_axes(self, cost: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each axis, with the pairs whose start hardly uses it. A pair comes at most once."""
        if len(self.columns) > 1:
            uses = np.array([self.regressions.use_of(self.rich, i) for i in self.columns])
            is_idle = (uses.min(0) < policy.IDLE_USE) & (cost < -2 * policy.LOCAL_PRICE)
            for axis in np.unique(uses.argmin(0)[is_idle]).tolist():
                yield axis, (is_idle & (uses.argmin(0) == axis)).nonzero()[0]

    def fits(self, wider: Regression | None) -> NarrowFits:
        """`wider` is the polynomial in all the columns, if this trial has fewer."""
        choice, rich, fine = self.choice, self.rich, self.fine[0]
        alone = (
            self.loss
            + self.ladder.scorer.leads[-1]
            + rich.freedom
            + policy.PRICE_SHARE * self.prices
        )
        local = choice.loss
        # A local fit on the very start that stands alone is no second opinion, so it must win.
        is_rival = (choice.start > 0) | rich.has_blocks[:, 3:].any(1)
        share = local_share(local - alone, rich.freedom * is_rival)
        is_simple = choice.start[:, None] == 0
        coefficients, bounds = (
            np.where(is_simple, *(own[i] for own in (self.starts * 2)[:2])) for i in (0, 1)
        )
        local_start = SmoothStarts(coefficients, np.zeros((len(share), 1, 1)), bounds)
        mixed = rich.coefficients + share[:, None] * (coefficients - rich.coefficients)
        _, mixed_bounds, log_start = self._bounded(mixed)
        assert fine.offsets is not None
        are_simple = is_simple[:, 0].repeat(np.diff(fine.offsets))
        cells = Cells(
            np.where(are_simple, *(own.sums for own in (self.fine * 2)[:2])), fine.offsets
        )
        cost = np.minimum(alone, local)
        is_explained = (
            np.isfinite(rich.loss + self.simple.loss)
            & (choice.is_resolved | (share < 0.5))
            & self._beats_steps()
            & ~self._is_ridge()
        )
        return NarrowFits(
            tuple(range(self.regressions.width)),
            self.columns,
            self.pairs,
            self.regressions.forms,
            SmoothStarts(mixed, (1 - share[:, None, None]) * rich.covariance, mixed_bounds),
            local_start,
            local_start if wider is None else self._with_slopes(local_start, wider),
            share,
            choice.window,
            choice.rougher,
            cells.pooled(),
            self.coarse[0],
            cost,
            is_explained & self._leaves_little(cells, log_start, share),
        )

    def _with_slopes(self, start: SmoothStarts, wider: Regression) -> SmoothStarts:
        """With what `wider` has in the columns that were left out, and the noise of a slope there."""
        is_other = self.regressions.features_beyond(self.columns)
        coefficients = start.coefficients + is_other * wider.coefficients
        variances = np.outer(
            1 / self.regressions.sizes[0] + 1 / self.regressions.sizes[1],
            is_other[: 1 + self.regressions.width],
        )
        covariance = variances[..., None] * np.eye(variances.shape[1])
        return SmoothStarts(coefficients, covariance, self._bounded(coefficients)[1])

    def _beats_steps(self) -> np.ndarray | bool:
        """Whether the smooth start explains more than a few sharp cuts would."""
        if self.options.start != "auto":
            return True
        rows, workers = self.rows, self.options.workers
        gains = step_gains(
            self.regressions.axes, rows.weights, rows.spans, policy.MOST_CUTS, workers
        )
        return (gains - policy.CUT_PRICE - 2 * np.log(self.regressions.width)).cumsum(1).max(
            1
        ) < -self.rich.loss - 2 * self.rich.freedom - self.prices

    def _is_ridge(self) -> np.ndarray:
        """Whether the start's surfaces imitate a curve along one direction, which would be better."""
        is_ridge = self.rich.has_blocks[:, 3 + len(self.columns) :].any(1)
        is_ridge &= self.rich.freedom > policy.RIDGE_FREEDOM * len(self.columns)
        if is_ridge.any():
            sizes = np.linalg.eigvalsh(self.regressions.slope_products(self.rich.coefficients))
            is_ridge &= sizes[:, -1] > policy.RIDGE_SHARE * sizes.sum(1)
        return is_ridge

    def _leaves_little(self, cells: Cells, log_start: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Whether the fine cells show no detail, and the weights balance the columns' means."""
        rows, choice, coarse = self.rows, self.choice, self.coarse[0].offsets
        assert coarse is not None and cells.offsets is not None
        is_real = np.arange(choice.value.shape[1]) < np.diff(coarse)[:, None]
        value, table = choice.value[is_real][self.parents].clip(0.02), cells.side_by_side
        places = np.minimum(
            cells.offsets[:-1, None] + np.arange(table.sums.shape[-1]), len(value) - 1
        )
        misfit = CellLoss.of(table, 1.0).misfit(value[places], choice.freedom)
        log_ratio = (
            log_start + (np.log(value) * share.repeat(np.diff(cells.offsets)))[self.row_cells]
        )
        weights = np.exp(log_ratio * rows.is_denominator)
        mean = rows.totals(weights) / self.regressions.sizes
        means = rows.totals(weights * self.regressions.values) / (mean * self.regressions.sizes)
        noise = policy.MISFIT * np.sqrt((1 / self.regressions.sizes).sum(0))
        is_balanced = np.abs(means[:, 0] - means[:, 1]).max(0) < np.maximum(policy.IMBALANCE, noise)
        return (misfit < policy.MISFIT) & is_balanced & (np.abs(mean[1] - 1) < policy.IMBALANCE)
