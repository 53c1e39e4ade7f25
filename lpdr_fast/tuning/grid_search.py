"""Looks for columns in which a start's residuals differ from noise, and adds grids there.

The residuals are summed into the cells of many grids, each of which crosses the binnings of one to
four columns. If every cell has an independent normal effect, those sums have a marginal likelihood
in closed form. A beam search finds the grid that gains most beyond its penalty.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.people import FEWEST_PEOPLE, People
from ..data.prepare import Numbers, Prepared
from ..data.samples import spread_rows
from ..engine.formulas.formula import Builder
from ..engine.terms.grids import PRIOR_VARIANCES, grid_evidence
from ..starts.binnings import Binning, binnings_of
from ..starts.grid import Grid, GridBasis, knot_holders, knot_sums
from ..starts.pair import Pair
from ..starts.solver import TermFit, begin, begin_with, step
from ..starts.term import FittedTerm
from . import policy
from .comparing import cost_of
from .convergence import converged

_COARSE_PARTS = 4  # A column's second binning has so many parts, which see a wave in either phase.
_SPARE = 3  # A grid may be listed in several orders, so more are ranked than the beam holds.


class _ScoredGrid(NamedTuple):
    """A grid that has been scored on the residuals. Such tuples compare by their net gain."""

    net_gain: float
    binnings: tuple[int, ...]  # These are rising positions in `GridSearch.binnings`.
    prior_variance: float


class GridSearch:
    """Holds every binning of every column on a fit's rows, and finds and fits grids of them.

    Its methods pass around `residuals`, of shape (searched rows, 4), as `grid_evidence` takes them.
    """

    def __init__(self, columns: Sequence[Prepared], terms_only: TermFit, counts: bool) -> None:
        rows = terms_only.rows
        self.rows, self.counts, self._terms_only = rows, counts, terms_only
        self.row_counts = np.abs(rows.weights) if counts else np.ones(len(rows))
        self.people = People.of_rows(
            rows.columns, rows.cluster_ids, self.row_counts if counts else None
        )
        most = max(policy.SEARCHED_VALUES // len(columns), policy.FEWEST_SEARCHED_ROWS)
        self.searched: Any = slice(None) if len(rows) <= most else spread_rows(len(rows), most)
        seen, weights = rows.columns[:, self.searched], np.abs(rows.weights[self.searched])
        people = self.people.take(self.searched)
        self.bins = np.array([column.bins(seen) for column in columns], dtype=np.uint16)
        by_column = [
            binnings_of(column, bins, seen, weights, people)
            for column, bins in zip(columns, self.bins, strict=True)
        ]
        self.binnings = list(itertools.chain(*by_column))
        self.coarse = [
            self.binnings.index(some[min(1, len(some) - 1)]) for some in by_column if some
        ]

        # Each of these arrays has an entry for each binning.
        self.owners = np.repeat(np.arange(len(columns)), list(map(len, by_column)))
        self.sizes = np.array([binning.size for binning in self.binnings], dtype=np.int64)
        self.corners = np.array([2 if binning.is_smooth else 1 for binning in self.binnings])
        self.parts = np.zeros((len(self.binnings), max(c.bin_count for c in columns)), np.uint16)
        # The parts for missing values and rare levels may hold no row.
        self.filled_sizes = np.zeros_like(self.sizes)
        filled_bins = [np.bincount(bins).nonzero()[0] for bins in self.bins]
        for k, binning in enumerate(self.binnings):
            self.parts[k, : len(binning.parts)] = binning.parts
            self.filled_sizes[k] = len(set(binning.parts[filled_bins[self.owners[k]]].tolist()))
        self._designs: dict[GridBasis, Any] = {}
        # In these sets of columns no grid paid, even in place of their terms.
        self.without_grid: set[frozenset[Prepared]] = set()

    @cached_property
    def least_mean_weight(self) -> float:
        """Returns how low grids over numbers may take the mean weight."""
        return min(_mean_weight(self._terms_only), 1) - policy.MOST_OVERLAP_LOSS

    def proposal(self, fit: TermFit, columns: frozenset[Prepared] | None) -> Grid | None:
        """Returns the best new grid, with no effects yet, or None if none gains its penalty.

        If `columns` are given, the grid crosses all of those and no others.
        """
        curvature, score = fit.state.weights
        # At worst, all the rows of a cluster share a cell.
        design_effect = max(self.rows.clusters.design_effect(score), 1.0)
        variance = design_effect * curvature
        if not self.counts:
            variance *= np.abs(self.rows.weights)
        residuals = np.column_stack([score, curvature, variance, self.row_counts])[self.searched]
        known = {grid.basis.binnings for grid in fit.model.grids}
        best = self._best(np.ascontiguousarray(residuals), columns, known)
        if best is None or not best.net_gain > 0:
            return None
        basis = GridBasis(self._binnings_of(best))
        dispersion = max(design_effect, fit.dispersion)
        return Grid(
            basis,
            penalty=self._penalty(len(best.binnings)),
            prior_variance=best.prior_variance / dispersion,
            dispersion=dispersion,
            effects=np.zeros(basis.size),
            information=np.zeros(basis.size),
        )

    def refitted(self, fit: TermFit, index: int) -> TermFit:
        """Returns the fit after a Newton step in one of its grids."""
        grids = list(fit.model.grids)
        basis = grids[index].basis
        if basis not in self._designs:
            design = basis.design(self.rows.columns)
            self._designs[basis] = design, knot_holders(design, self.people)
        design, holders = self._designs[basis]
        curvature, score = fit.state.weights
        grids[index] = grids[index].refitted(knot_sums(design, curvature, score, holders))
        return _begin_with_grids(fit, grids)

    def _binnings_of(self, grid: _ScoredGrid) -> tuple[Binning, ...]:
        return tuple(self.binnings[k] for k in grid.binnings)

    def _penalty(self, depth: int) -> float:
        """Returns the penalty of a grid of `depth` binnings, from the number of such grids."""
        return math.log(math.comb(len(self.binnings), depth)) + policy.GRID_PENALTY

    def _best(
        self,
        residuals: np.ndarray,
        columns: frozenset[Prepared] | None,
        known: set[tuple[Binning, ...]],
    ) -> _ScoredGrid | None:
        def best_new(grids: Iterable[_ScoredGrid]) -> _ScoredGrid | None:
            return max((g for g in grids if self._binnings_of(g) not in known), default=None)

        if columns is None:
            beams = self._beams(residuals, np.arange(len(self.binnings)), is_exhaustive=True)
        else:
            allowed = np.flatnonzero([binning.column in columns for binning in self.binnings])
            beams = self._beams(residuals, allowed, is_exhaustive=False)[-1:]
        best = best_new(itertools.chain(*beams))
        if best is None or len(best.binnings) == 1 or best.net_gain <= -policy.SCREEN_MARGIN:
            return best
        # Each binning was chosen before the later columns were known, so it is chosen again.
        for column in self.owners[list(best.binnings)]:
            others = [k for k in best.binnings if self.owners[k] != column]
            grids = np.array([[*others, k] for k in np.flatnonzero(self.owners == column)])
            best = best_new([best, *self._scored(residuals, grids)]) or best
        return best

    def _beams(
        self, residuals: np.ndarray, allowed: np.ndarray, *, is_exhaustive: bool
    ) -> list[list[_ScoredGrid]]:
        """Returns the best grids of each depth, found by adding one `allowed` binning at a time."""
        owners = self.owners[allowed]
        beams: list[list[_ScoredGrid]] = []
        stems: list[tuple[int, ...]] = [()]
        for depth in range(1, min(policy.MOST_GRID_COLUMNS, len(set(owners))) + 1):
            grids = [
                (*stem, k)
                for stem in stems
                for k in allowed[~np.isin(owners, self.owners[list(stem)])].tolist()
            ]
            if is_exhaustive and depth > 1:
                grids += self._best_coarse(residuals, depth)
            table = np.array(grids, dtype=np.int64).reshape(-1, depth)
            beams.append(self._scored(residuals, table))
            stems = [grid.binnings for grid in beams[-1]]
        return beams

    def _best_coarse(self, residuals: np.ndarray, depth: int) -> list[tuple[int, ...]]:
        """Returns the best coarse grids among all sets of columns, if enough rows can be afforded.

        A beam alone would miss a pattern whose margins are flat.
        """
        sets = math.comb(len(self.coarse), depth)
        if not sets:
            return []
        rows = policy.EXHAUSTIVE_VALUES // sets
        if rows < policy.EXHAUSTIVE_ROWS_PER_CELL * _COARSE_PARTS**depth:
            return []
        grids = np.array(list(itertools.combinations(self.coarse, depth)))
        return [grid.binnings for grid in self._scored(residuals, grids, rows)]

    def _scored(
        self, residuals: np.ndarray, grids: np.ndarray, most_rows: int | None = None
    ) -> list[_ScoredGrid]:
        """Returns the best few of some `grids`, of shape (grids, depth), with the best first."""
        bins = self.bins
        if most_rows is not None and most_rows < len(residuals):
            rows = spread_rows(len(residuals), most_rows)
            bins, residuals = bins.take(rows, 1), residuals[rows]
        is_small = self.filled_sizes[grids].prod(1) <= len(residuals) + policy.SPARE_GRID_CELLS
        is_small &= (self.sizes * self.corners)[grids].prod(1) <= policy.MOST_KNOTS
        grids = grids[is_small]
        if not len(grids):
            return []
        tables = self.owners, self.parts, self.sizes
        evidence = grid_evidence(bins, residuals, tables, grids, FEWEST_PEOPLE, self.rows.workers)
        gains, penalty = evidence.max(1), self._penalty(grids.shape[1])
        distinct = {}
        # Gains are rounded, so that the order of a sum cannot break a tie.
        for i in np.argsort(-gains.round(6), kind="stable")[: _SPARE * policy.BEAM_WIDTH]:
            binnings = tuple(sorted(grids[i].tolist()))
            prior_variance = float(PRIOR_VARIANCES[evidence[i].argmax()])
            distinct[binnings] = _ScoredGrid(float(gains[i]) - penalty, binnings, prior_variance)
        return list(distinct.values())[: policy.BEAM_WIDTH]


def with_grids(fit: TermFit, search: GridSearch) -> TermFit:
    """Returns the start with a grid wherever its residuals call for one."""
    for columns in imitated_columns(fit):
        fit = min(fit, with_grid_instead(fit, search, columns), key=_penalised_loss)
    while len(fit.model.grids) < policy.MOST_GRIDS:
        richer = _with_best_grid(fit, search, None)
        if richer is None:
            break
        fit = richer
    return fit


def _penalised_loss(fit: TermFit) -> float:
    return fit.state.loss / fit.dispersion + cost_of(fit)


def imitated_columns(fit: TermFit) -> list[frozenset[Prepared]]:
    """Returns the sets of columns in which several rules, or a pair, may be imitating a grid."""
    rules = Counter(frozenset(term.sources) for term in fit.terms if term.kind == "rule")
    sets = [columns for columns, count in rules.items() if count > 1 and len(columns) > 1]
    sets += [frozenset(t.sources) for t in fit.terms if isinstance(t, Pair) and t.omits_levels]
    return list(dict.fromkeys(sets))


def with_grid_instead(fit: TermFit, search: GridSearch, columns: frozenset[Prepared]) -> TermFit:
    """Returns the fit with a grid in place of the rules and pairs within some columns, if one pays.

    While those terms are in the model, they leave the grid too little to find.
    """

    def is_replaced(fitted: FittedTerm) -> bool:
        return fitted.term.kind in ("rule", "pair") and columns.issuperset(fitted.term.sources)

    kept = [fitted for fitted in fit.fitted_terms if not is_replaced(fitted)]
    richer = _with_best_grid(step(begin_with(fit, kept)), search, columns)
    if richer is None:
        search.without_grid.add(columns)
    return richer or converged(fit)


def _with_best_grid(
    fit: TermFit, search: GridSearch, columns: frozenset[Prepared] | None
) -> TermFit | None:
    """Returns the fit with one more grid, or None if no grid is worth having."""
    proposal = search.proposal(fit, columns)
    if proposal is None:
        return None
    richer = _begin_with_grids(fit, [*fit.model.grids, proposal])
    for _ in range(policy.GRID_NEWTON_STEPS):
        richer = search.refitted(richer, -1)
    # The search took the loss to be quadratic, so the real loss must confirm the gain.
    *earlier, grid = richer.model.grids
    gain = (fit.state.loss - richer.state.loss) / grid.dispersion + grid.evidence + grid.penalty
    if not gain > 0 or _loses_overlap(richer, search):
        return None
    model = replace(richer.model, grids=(*earlier, replace(grid, gain=gain)))
    richer = richer._replace(model=model)
    for index in range(len(earlier)):
        richer = search.refitted(richer, index)
    return converged(step(richer))


def _begin_with_grids(fit: TermFit, grids: Sequence[Grid]) -> TermFit:
    return begin(fit.rows, replace(fit.model, grids=tuple(grids)))


def _loses_overlap(fit: TermFit, search: GridSearch) -> bool:
    """Tells whether the last grid separates the samples by fine detail in their numbers.

    Two timetables differ in that way. Nearby numbers can stand in for each other, so the weights
    are more useful without that detail.
    """
    has_numbers = any(isinstance(column, Numbers) for column in fit.model.grids[-1].sources)
    return has_numbers and _mean_weight(fit) < search.least_mean_weight


def _mean_weight(fit: TermFit) -> float:
    """Returns the mean of r over the denominator, with each row left out of the grids' fits."""
    rows, b = fit.rows, Builder()
    variances = [grid.variance(b) for grid in fit.model.grids]
    formula = b.formula([b.sum(variances, np.ones(len(variances)))])
    # To first order, a row moves its own log r by the posterior variance there, times its score.
    influences = formula.values(rows.columns)[0] * fit.state.weights[1] / rows.weights
    left_out = (fit.state.log_ratio - influences.clip(-1, 1))[rows.split :]
    # As in a divergence, r is capped so that no single row decides the mean.
    cap = math.log(2 * math.sqrt(len(left_out)))
    return float(np.average(np.exp(left_out.clip(max=cap)), weights=rows.weights[rows.split :]))
