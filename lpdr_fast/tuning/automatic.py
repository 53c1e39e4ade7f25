"""The full search: it grows the start, tunes local fits, and averages the best with the start."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.people import PeopleByPlace
from ..data.samples import Samples
from ..data.variance import window_design_effect
from ..engine.binning.cells import Cells
from ..engine.binning.lattice import CellLattice, bin_samples
from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.local import Advance, LocalFit
from ..engine.fitting.ratio import Ratio
from ..engine.moments.view import LocalView
from ..starts.axes import Axes
from ..starts.building import averaged
from ..starts.solver import TermFit
from . import policy
from .anchors import place_anchors
from .averaging import local_share
from .balancing import balance_term, with_balance_term
from .comparing import cost_of, loss_on_cells, loss_on_rows
from .local import LocalTuner, fine_edges
from .plans import Plan, plans_for_grown_start, plans_for_named_start
from .result import TunedRatios, are_large, with_design_effect
from .start_search import StartSearch

# The progress bar counts so many stages for the start, and as many for the local fits.
_HALF_OF_STAGES = 2
STAGES = 2 * _HALF_OF_STAGES


class _LocalCandidate(NamedTuple):
    """The tuned local fit of one plan."""

    loss: float  # This is its held-out loss, beyond that of the standalone start.
    share: float  # It would have this weight in a mean with the standalone start.
    start: TermFit
    axes: Axes
    local: LocalFit
    rougher: LocalFit
    blend: BlendedFit | None  # Large samples are scored through a first blend.


class Tuner:
    """Makes the automatic fit of one pair of samples. It is used once."""

    def __init__(self, search: StartSearch) -> None:
        self.search = search
        self.options = search.options
        self.samples = search.samples
        self.width = len(search.schema)
        self.first_subsample = search.term_search.subsamples[0]

    def tune(self, advance: Advance) -> TunedRatios:
        standalone, plans = self._standalone_and_plans()
        advance(_HALF_OF_STAGES)
        self.samples = self._allowing_for_clusters(standalone, plans)
        candidates = self._candidates(standalone, plans)
        best = min(
            candidates, key=lambda candidate: (-candidate.share, candidate.loss), default=None
        )
        advance(_HALF_OF_STAGES)
        tuned = self._start_only(standalone) if best is None else self._mean(best, standalone)
        rows = self.first_subsample.columns[: self.width, self.first_subsample.split :]
        tuned = tuned.with_method(self.options.method, rows, None if best is None else best.blend)
        return self._balanced(tuned, standalone)

    def _standalone_and_plans(self) -> tuple[TermFit, list[Plan]]:
        """Returns the standalone start, and the local fits that are worth trying."""
        search = self.search
        # A start that the user gave is one more column, which cannot be an axis.
        columns = [column for column in search.columns if max(column.columns) < self.width]
        if self.options.start in (None, "linear", "quadratic"):
            return search.named_fit(), plans_for_named_start(search, columns)
        standalone, plans = plans_for_grown_start(search, columns)
        # Where a simpler start may replace it, one pass over all rows is enough to tell.
        passes = 1 if any(plan.simpler_starts for plan in plans) else policy.MOST_PASSES
        return search.on_all_rows(standalone, passes), plans

    def _allowing_for_clusters(self, standalone: TermFit, plans: list[Plan]) -> Samples:
        """Returns the samples with the design effect that their clusters have on a local fit."""
        rows = self.search.term_search.subsamples[-1]
        if rows.cluster_ids is None:
            return self.samples
        if not plans:
            return with_design_effect(self.samples, standalone.dispersion)
        places = plans[0].axes.formula.values(rows.columns)
        share = len(rows) / sum(sample.rows for sample in self.samples)
        effect = window_design_effect(places, rows.weights, rows.split, rows.cluster_ids, share)
        return with_design_effect(self.samples, effect)

    def _candidates(self, standalone: TermFit, plans: list[Plan]) -> list[_LocalCandidate]:
        """Tunes the local fit of each plan, after one pass that sums the rows for them all."""
        if not plans:
            return []
        lattices = [self._lattice(standalone, plan) for plan in plans]
        binned = bin_samples(self.samples, lattices, self.options.workers)
        return [
            self._candidate(standalone, plan, views, cells, holders)
            for plan, (views, _), (cells, holders) in zip(plans, lattices, binned, strict=True)
        ]

    def _lattice(self, standalone: TermFit, plan: Plan) -> CellLattice:
        """Returns a plan's fine cells, as seen under the standalone start and each simpler one."""
        axes, odds = plan.axes, self.samples[0].size / self.samples[1].size
        # A wide window absorbs little of the standalone start's noise, so that start keeps it all.
        starts = [self.search.start(standalone)]
        starts += [self.search.start(fit, axes.columns) for fit in plan.simpler_starts]
        metric = np.ones(len(axes.formula.outputs))
        views = [LocalView(axes.formula, metric, start, odds, axes.periods) for start in starts]
        return CellLattice(
            views, fine_edges(axes.formula, self.samples, self.first_subsample.columns)
        )

    def _candidate(
        self,
        standalone: TermFit,
        plan: Plan,
        views: list[LocalView],
        cells: list[Cells],
        holders: PeopleByPlace,
    ) -> _LocalCandidate:
        """Tunes one plan's local fit. `views` and `cells` have an entry for each of its starts."""
        starts = [standalone, *plan.simpler_starts]
        costs = np.array([self._cost(fit, plan.axes) for fit in starts]) - cost_of(standalone)
        # The intercept only scales r, so it is not counted.
        edf = max(standalone.edf / standalone.dispersion - 1, 0)
        # A local fit on a simpler start is a second opinion, which is worth more in the mean. So
        # the ladder prefers it even if it is a little behind.
        ladder_costs = costs.copy()
        ladder_costs[0] += policy.LOCAL_FIT_PENALTY + edf
        tuner = LocalTuner(cells, holders, self.samples, self.options, plan.axes.periods)
        chosen, local, rougher = tuner.fits(views, ladder_costs)
        blend = place_anchors(local) if are_large(self.samples) else None
        loss = self._loss(blend or local, local.view, cells[chosen], cells[0], standalone)
        loss += costs[chosen]
        share = float(local_share(loss, edf if chosen > 0 else 0.0))
        return _LocalCandidate(loss, share, starts[chosen], plan.axes, local, rougher, blend)

    def _cost(self, start: TermFit, axes: Axes) -> float:
        """Returns what a start, and the choice of a local fit's columns, gain by chance."""
        sources = [term.sources for term in start.terms] + [g.sources for g in start.model.grids]
        if any(set(columns) <= set(axes.columns) for columns in sources):
            return cost_of(start)  # A term's penalty has paid for the choice of those columns.
        return cost_of(start) + math.log(math.comb(len(self.search.columns), len(axes.columns)))

    def _loss(
        self,
        fit: LocalFit | BlendedFit,
        view: LocalView,
        cells: Cells,
        standalone_cells: Cells,
        standalone: TermFit,
    ) -> float:
        """Returns a local fit's held-out loss, beyond that of the standalone start."""
        on_rows, error = loss_on_rows(fit, view, standalone, self.samples)
        if self.search.sees_all_rows:
            return on_rows
        # The cells hold every row, but hide what differs within them. So they decide, unless the
        # subsample clearly contradicts them.
        details = fit.evaluate(cells.points(view.odds), 0, errors=False).details
        on_cells = loss_on_cells(details, cells, standalone_cells, self.samples[0].design_effect)
        return max(on_cells, on_rows - policy.OVERRULING_Z_SCORE * error)

    def _start_only(self, standalone: TermFit) -> TunedRatios:
        """Returns the model where no local fit was tried."""
        fit = self.search.finished(standalone)
        start = self.search.start(fit)
        ratio = Ratio(self.samples, start, None, self.options.workers)
        rougher = replace(ratio, start=self.search.rougher_start(fit, start))
        return TunedRatios(ratio, rougher, np.full(self.width, np.inf))

    def _mean(self, best: _LocalCandidate, standalone: TermFit) -> TunedRatios:
        """Returns the weighted geometric mean of a local fit and the standalone start.

        The intervals rest on the rougher local fit, even if the local fit's share is zero.
        """
        search, workers = self.search, self.options.workers
        start = local_start = best.local.view.start
        assert start is not None and local_start is not None
        if best.share < 1:
            standalone_start = search.start(search.finished(standalone))
            start = (
                averaged(start, standalone_start, best.share) if best.share else standalone_start
            )
        bandwidth = np.full(self.width, np.inf)
        if best.share:
            ratio = Ratio(self.samples, start, best.local, workers, best.share)
            for column, scales in best.axes.column_scales.items():
                bandwidth[column] = (scales * best.local.bandwidth).min()
        else:
            ratio = Ratio(self.samples, start, None, workers)
        rougher_start = search.rougher_start(
            best.start, local_start, best.axes.columns, is_simpler=best.start is not standalone
        )
        rougher = Ratio(self.samples, rougher_start, best.rougher, workers)
        return TunedRatios(ratio, rougher, bandwidth)

    def _balanced(self, tuned: TunedRatios, standalone: TermFit) -> TunedRatios:
        """Adds a balance term to both ratios, if the weights miss the numerator's means."""
        # A start that the user chose keeps its form, and very large samples need no help.
        if self.options.start != "auto" or not self.search.sees_all_rows:
            return tuned
        term = balance_term(tuned.ratio, standalone, self.search.columns)
        if term is None:
            return tuned
        return tuned._replace(
            ratio=with_balance_term(tuned.ratio, term),
            rougher=with_balance_term(tuned.rougher, term),
        )
