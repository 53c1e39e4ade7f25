"""Looks for the columns in which a start's residuals differ from noise, and corrects it there.

The residuals are summed into the cells of grids over one to four columns, at several widths, and by
level or by value. A grid whose marginal likelihood pays its price joins the start.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.people import FEWEST_PEOPLE, People
from ..data.prepare import Numbers, Prepared
from ..data.samples import spread_rows
from ..engine.formula import Builder
from ..engine.grids import PRIOR_VARIANCES, grid_evidence
from ..starts.grid import Grid, Layout, node_holders, node_sums
from ..starts.pair import Pair
from ..starts.scales import Scale, scales_of
from ..starts.solver import Fit, begin, begin_with, step
from . import policy
from .comparing import cost_of
from .rivals import settled

Found = tuple[float, tuple[int, ...], float]  # evidence less the price; scales; the best prior


class GridSearch:
    def __init__(self, columns: Sequence[Prepared], fit: Fit, counts: bool) -> None:
        rows = fit.rows
        self.rows, self.counts, self._terms_alone = rows, counts, fit
        most = max(policy.SEARCHED_VALUES // len(columns), policy.FEWEST_SEARCHED)
        self.searched: Any = slice(None) if len(rows) <= most else spread_rows(len(rows), most)
        seen, weights = rows.columns[:, self.searched], np.abs(rows.weights[self.searched])
        self.row_counts = np.abs(rows.weights) if counts else np.ones(len(rows))
        self.people = People.of_rows(
            rows.columns, rows.cluster_ids, self.row_counts if counts else None
        )
        self.bins = np.array([column.bins(seen) for column in columns], dtype=np.uint16)
        by_column = [
            scales_of(column, own, seen, weights, self.people.take(self.searched))
            for column, own in zip(columns, self.bins, strict=True)
        ]
        self.scales = [scale for own in by_column for scale in own]
        self.owners = np.repeat(np.arange(len(columns)), list(map(len, by_column)))
        self.sizes = np.array([scale.size for scale in self.scales], dtype=np.int64)
        self.cells = np.zeros((len(self.scales), max(c.bin_count for c in columns)), np.uint16)
        for cells, scale in zip(self.cells, self.scales, strict=True):
            cells[: len(scale.cells)] = scale.cells
        # A scale also has nodes for gaps and rare levels, which may hold no row.
        used = [np.bincount(own).nonzero()[0] for own in self.bins]
        self.filled = np.array(
            [
                len(set(s.cells[used[i]].tolist()))
                for s, i in zip(self.scales, self.owners, strict=True)
            ]
        )
        self.corners = np.array([1 + scale.is_smooth for scale in self.scales])
        # Each column's scale of about four parts, which sees a wave in either phase.
        self.coarse = [self.scales.index(own[min(1, len(own) - 1)]) for own in by_column if own]
        self._designs: dict[Layout, Any] = {}

    @cached_property
    def least_mean_weight(self) -> float:
        return min(_mean_weight(self._terms_alone), 1) - policy.OVERLAP_FOR_DETAIL

    def _price(self, depth: int) -> float:
        """The log of the number of grids that were as easy to name."""
        return math.log(math.comb(len(self.scales), depth)) + policy.GRID_PRICE

    def _scored(self, residuals: np.ndarray, grids: np.ndarray, most_rows: int = 0) -> list[Found]:
        """The few best of some grids, which all cross as many scales."""
        bins = self.bins
        if 0 < most_rows < len(residuals):
            rows = spread_rows(len(residuals), most_rows)
            bins, residuals = bins.take(rows, 1), residuals[rows]
        fits = self.filled[grids].prod(1) <= len(residuals) + policy.FEW_NODES
        fits &= (self.sizes * self.corners)[grids].prod(1) <= policy.MOST_NODES
        if not len(grids := grids[fits]):
            return []
        scales = self.owners, self.cells, self.sizes
        evidence = grid_evidence(bins, residuals, scales, grids, FEWEST_PEOPLE, self.rows.workers)
        best, price, found = evidence.max(1), self._price(grids.shape[1]), {}
        for i in np.argsort(-best.round(6), kind="stable")[: 3 * policy.BEAM]:
            key = tuple(sorted(grids[i].tolist()))
            found[key] = float(best[i]) - price, key, float(PRIOR_VARIANCES[evidence[i].argmax()])
        return list(found.values())[: policy.BEAM]

    def _swept(self, residuals: np.ndarray, depth: int) -> list[tuple[int, ...]]:
        """The best of all coarse grids, on as many rows as can be afforded.

        A beam alone would miss a pattern whose margins are flat.
        """
        sets = math.comb(len(self.coarse), depth)
        if not sets or (rows := policy.SWEPT_VALUES // sets) < policy.SWEPT_PER_CELL * 4**depth:
            return []
        grids = np.array(list(itertools.combinations(self.coarse, depth)))
        return [key for _, key, _ in self._scored(residuals, grids, rows)]

    def _beam(self, residuals: np.ndarray, among: np.ndarray, is_swept: bool) -> list[list[Found]]:
        """The best grids of each depth, from adding one of the scales `among` at a time."""
        found: list[list[Found]] = []
        for depth in range(1, min(policy.MOST_CROSSED, len(set(self.owners[among]))) + 1):
            grids = [
                [*stem, scale]
                for stem in ([key for _, key, _ in found[-1]] if found else [()])
                for scale in among[~np.isin(self.owners[among], self.owners[list(stem)])].tolist()
            ]
            if is_swept and depth > 1:
                grids += map(list, self._swept(residuals, depth))
            found.append(
                self._scored(residuals, np.array(grids, dtype=np.int64).reshape(-1, depth))
            )
        return found

    def _best(
        self,
        residuals: np.ndarray,
        sources: frozenset[Prepared] | None,
        known: set[tuple[Scale, ...]],
    ) -> Found | None:
        def best_of(found: Iterable[Found]) -> Found | None:
            return max(
                (own for own in found if tuple(self.scales[i] for i in own[1]) not in known),
                default=None,
            )

        [among] = np.nonzero([sources is None or scale.column in sources for scale in self.scales])
        beams = self._beam(residuals, among, sources is None)
        best = best_of(itertools.chain(*(beams if sources is None else beams[-1:])))
        # Each of its widths was chosen before the later columns were known.
        for column in (
            self.owners[list(best[1])]
            if best and len(best[1]) > 1 and best[0] > -policy.SCREEN_MARGIN
            else ()
        ):
            assert best is not None
            stem = [scale for scale in best[1] if self.owners[scale] != column]
            grids = [[*stem, scale] for scale in (self.owners == column).nonzero()[0].tolist()]
            best = best_of([best, *self._scored(residuals, np.array(grids))])
        return best if best and best[0] > 0 else None

    def proposal(self, fit: Fit, among: frozenset[Prepared] | None) -> Grid | None:
        """The grid that promises most, with no effects yet."""
        curvature, gradient = fit.state.weights
        # At worst, all the rows of a cluster share a cell.
        dispersion = max(self.rows.clusters.design_effect(gradient), 1.0)
        sizes = np.abs(self.rows.weights)
        noise = dispersion * curvature * (1 if self.counts else sizes)
        residuals = np.column_stack([gradient, curvature, noise, self.row_counts])[self.searched]
        known = {grid.layout.scales for grid in fit.model.grids}
        if (found := self._best(np.ascontiguousarray(residuals), among, known)) is None:
            return None
        _, key, prior = found
        layout = Layout(tuple(self.scales[i] for i in key))
        dispersion = max(dispersion, fit.dispersion)
        return Grid(
            layout,
            self._price(len(key)),
            prior / dispersion,
            dispersion,
            *np.zeros((2, layout.size)),
        )

    def refitted(self, fit: Fit, place: int) -> Fit:
        """After a Newton step in one of its grids."""
        grids = list(fit.model.grids)
        if (layout := grids[place].layout) not in self._designs:
            design = layout.design(self.rows.columns)
            self._designs[layout] = design, node_holders(design, self.people)
        (design, holders), (curvature, gradient) = self._designs[layout], fit.state.weights
        sums = node_sums(design, curvature, gradient, holders)
        grids[place] = grids[place].refitted(sums)
        return _with_grids(fit, grids)


def _with_grids(fit: Fit, grids: Sequence[Grid]) -> Fit:
    return begin(fit.rows, replace(fit.model, grids=tuple(grids)))


def _mean_weight(fit: Fit) -> float:
    """Over the denominator's rows, each as if the grids had been fitted without it."""
    b, below = Builder(), slice(fit.rows.split, None)
    variances = [grid.variance(b) for grid in fit.model.grids]
    formula = b.formula([b.sum(variances, np.ones(len(variances)))])
    influences = formula.values(fit.rows.columns)[0] * fit.state.weights[1] / fit.rows.weights
    # As in a divergence, r is capped so that no single row decides the mean.
    cap = math.log(2 * math.sqrt(len(fit.rows) - fit.rows.split))
    logs = (fit.state.log_ratio - influences.clip(-1, 1))[below].clip(max=cap)
    return float(np.average(np.exp(logs), weights=fit.rows.weights[below]))


def _costs_overlap(fit: Fit, search: GridSearch) -> bool:
    """Whether grids tell the samples apart by detail in their numbers, as two timetables would.

    Nearby numbers can stand in for each other, so the weights are better without that detail.
    """
    has_numbers = any(isinstance(column, Numbers) for column in fit.model.grids[-1].sources)
    return has_numbers and _mean_weight(fit) < search.least_mean_weight


def _with_best_grid(
    fit: Fit, search: GridSearch, among: frozenset[Prepared] | None = None
) -> Fit | None:
    """If one is found, over any columns or over exactly those `among`."""
    if (grid := search.proposal(fit, among)) is None:
        return None
    trial = _with_grids(fit, [*fit.model.grids, grid])
    for _ in range(policy.GRID_STEPS):
        trial = search.refitted(trial, -1)
    # The search took the loss to be quadratic, so the real one must confirm it.
    *others, grid = trial.model.grids
    gain = (fit.state.loss - trial.state.loss) / grid.dispersion + grid.evidence + grid.price
    if not gain > 0 or _costs_overlap(trial, search):
        return None
    trial = trial._replace(model=replace(trial.model, grids=(*others, replace(grid, gain=gain))))
    for place in range(len(others)):
        trial = search.refitted(trial, place)
    return settled(step(trial))


def imitated(fit: Fit) -> list[frozenset[Prepared]]:
    """The sets of columns in which several rules, or a pair, may be saying a part of a grid."""
    counts = Counter(frozenset(term.sources) for term in fit.terms if term.kind == "rule")
    found = [sources for sources, rules in counts.items() if rules > 1 and len(sources) > 1]
    found += [frozenset(t.sources) for t in fit.terms if isinstance(t, Pair) and t.omits_levels]
    return list(dict.fromkeys(found))


def with_grid_instead(fit: Fit, search: GridSearch, sources: frozenset[Prepared]) -> Fit:
    """In place of the rules and pairs among those columns, which leave it too little to find."""
    kept = [
        m
        for m in fit.members
        if not (m.term.kind in ("rule", "pair") and sources.issuperset(m.term.sources))
    ]
    return _with_best_grid(step(begin_with(fit, kept)), search, sources) or settled(fit)


def corrected(fit: Fit, search: GridSearch) -> Fit:
    """The start, with a grid wherever its residuals call for one."""
    for sources in imitated(fit):
        rivals = fit, with_grid_instead(fit, search, sources)
        fit = min(rivals, key=lambda own: own.state.loss / own.dispersion + cost_of(own))
    while len(fit.model.grids) < policy.MOST_GRIDS and (found := _with_best_grid(fit, search)):
        fit = found
    return fit
