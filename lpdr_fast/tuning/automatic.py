"""The automatic fit: grows the start, tries local fits on it, and picks among them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..data.samples import Samples
from ..data.units import window_copies
from ..engine.blended import BlendedFit
from ..engine.cells import Cells
from ..engine.lattice import Lattice, bin_samples
from ..engine.local import Advance, LocalFit
from ..engine.ratio import Ratio
from ..engine.view import View
from ..starts.axes import Axes
from ..starts.building import averaged
from ..starts.solver import Fit
from . import policy
from .anchors import blend, first_spacing, on_same_anchors, place_anchors
from .balancing import balancing_tilt, tilted
from .comparing import cost_of, loss_on_cells, loss_on_rows
from .local import LocalTuner, fine_edges, rougher_fit
from .plans import Plan, leaves_detail, plans_for, plans_on
from .starting import Starter

STAGES = 4  # as counted for the progress bar


class Tuned(NamedTuple):
    ratio: Ratio
    rougher: Ratio  # of less bias and more noise, for the intervals
    bandwidth: np.ndarray  # for each column, in its unit
    blend_gap: float | None


class Trial(NamedTuple):
    score: float  # held-out loss, beyond that of the start alone
    fit: Fit  # of its start
    axes: Axes
    local: LocalFit
    blended: BlendedFit | None


class Tuner:
    def __init__(self, starter: Starter) -> None:
        self.starter, self.options, self.samples = starter, starter.options, starter.samples
        self.width, self.few = len(starter.schema), starter.growth.stages[0]
        self.is_large = sum(sample.rows for sample in self.samples) > policy.MOST_EXACT_ROWS
        self.blends = (
            self.is_large if self.options.method == "auto" else self.options.method == "blended"
        )

    def tune(self, advance: Advance) -> Tuned:
        alone, plans = self._plans()
        advance(STAGES - 2)
        self.samples = self._with_copies(alone, plans)
        best = min(self._trials(alone, plans), key=lambda trial: trial.score, default=None)
        advance(2)
        if best is not None and (share := _share(best, alone)):
            return self._balanced(self._with_local(best, alone, share), alone)
        return self._balanced(self._without_local(alone), alone)

    def _balanced(self, tuned: Tuned, alone: Fit) -> Tuned:
        """A start that the user chose keeps its form, and very large samples need no help."""
        if self.options.start != "auto" or not self.starter.is_whole:
            return tuned
        if (tilt := balancing_tilt(tuned.ratio, alone, self.starter.columns)) is None:
            return tuned
        return tuned._replace(ratio=tilted(tuned.ratio, tilt), rougher=tilted(tuned.rougher, tilt))

    def _without_local(self, alone: Fit) -> Tuned:
        alone, workers = self.starter.standing_alone(alone), self.options.workers
        start = self.starter.start(alone)
        ratio, rougher = (
            Ratio(self.samples, s, None, workers)
            for s in (start, self.starter.doubting(alone, start))
        )
        return Tuned(ratio, rougher, np.full(self.width, np.inf), 0.0 if self.blends else None)

    def _plans(self) -> tuple[Fit, list[Plan]]:
        """The start that would stand alone, and the local fits to try."""
        starter, growth = self.starter, self.starter.growth
        own = [column for column in starter.columns if max(column.columns) < self.width]
        if self.options.start in (None, "linear", "quadratic"):
            return starter.asked(), plans_on(starter, own, self.options)
        rich, plans = plans_for(starter.grown(), growth, own, self.options)
        if starter.is_whole:
            return rich, [plan for plan in plans if plan.rivals or leaves_detail(rich, plan.axes)]
        # Where a rival may replace it, one pass is enough to tell.
        return starter.finished(
            rich, 1 if any(p.rivals for p in plans) else policy.MOST_PASSES
        ), plans

    def _with_copies(self, alone: Fit, plans: list[Plan]) -> Samples:
        rows, (x, y), copies = self.starter.growth.stages[-1], self.samples, alone.dispersion
        if rows.units is None:
            return x, y
        if plans:
            places, share = (
                plans[0].axes.formula.values(rows.columns),
                len(rows) / (x.rows + y.rows),
            )
            copies = window_copies(places, rows.weights, rows.split, rows.units, share)
        return replace(x, copies=copies), replace(y, copies=copies)

    def _lattice(self, alone: Fit, plan: Plan) -> Lattice:
        along, odds = plan.axes.formula, self.samples[0].size / self.samples[1].size
        starts = [self.starter.start(fit, plan.axes.columns) for fit in (alone, *plan.rivals)]
        views = [View(along, np.ones(len(along.outputs)), start, odds) for start in starts]
        return Lattice(views, fine_edges(along, self.samples, self.few.columns))

    def _trials(self, alone: Fit, plans: list[Plan]) -> list[Trial]:
        """All plans are binned in one pass."""
        lattices, trials = [self._lattice(alone, plan) for plan in plans], []
        binned = bin_samples(self.samples, lattices, self.options.workers) if plans else []
        for plan, (views, _), fine in zip(plans, lattices, binned, strict=True):
            tuner, fits = LocalTuner(fine, self.samples, self.options), [alone, *plan.rivals]
            # Rows that the search never saw may hold a faint trend, which no test of cells finds.
            on_top = plan.is_asked or not (self.starter.is_whole or plan.rivals) or tuner.misfits()
            on_top &= not any(grid.lies_along(plan.axes.columns) for grid in alone.model.grids)
            if tried := range(not on_top, len(fits)):
                i, local = tuner.best_fit(views, tried, list(map(cost_of, fits)))
                blended = place_anchors(local, first_spacing(local)) if self.is_large else None
                score = self._loss(blended or local, local.view, fine[i], fine[0], alone)
                score += cost_of(fits[i]) - cost_of(alone) + policy.AXIS_PRICE * len(local.unit)
                trials.append(Trial(score, fits[i], plan.axes, local, blended))
        return trials

    def _loss(
        self, fit: LocalFit | BlendedFit, view: View, own: Cells, base: Cells, alone: Fit
    ) -> float:
        """Cells hold every row but hide what differs within them, so a subsample may overrule."""
        loss, error = loss_on_rows(fit, view, alone, self.samples)
        if self.starter.is_whole:
            return loss
        details = fit.evaluate(own.points(view.odds), 0, errors=False).details
        on_cells = loss_on_cells(details, own, base, self.samples[0].copies)
        return max(on_cells, loss - policy.OVERRULING * error)

    def _with_local(self, trial: Trial, alone: Fit, share: float) -> Tuned:
        starter, local, workers, gap = self.starter, trial.local, self.options.workers, None
        if self.options.method == "exact":
            local = replace(local, cells=None)
        start, rough = local.view.start, rougher_fit(local)
        assert start is not None
        rougher = Ratio(
            self.samples, starter.doubting(trial.fit, start, trial.axes.columns), rough, workers
        )
        if share < 1:
            start = averaged(start, starter.start(starter.standing_alone(alone)), share)
        ratio = Ratio(self.samples, start, local, workers, share)
        if self.blends:
            first = trial.blended or place_anchors(local, first_spacing(local))
            blended, gap = blend(first, self.few.columns[: self.width, self.few.split :])
            if gap > policy.WORST_BLEND_GAP and local.cells is not None:
                gap = 0.0  # the fit is made on its cells at each point instead
            else:
                ratio = replace(ratio, fit=blended)
                rougher = replace(rougher, fit=on_same_anchors(rough, blended))
        bandwidth = np.full(self.width, np.inf)
        for column, steps in trial.axes.reach.items():
            bandwidth[column] = (steps * local.bandwidth).min()
        return Tuned(ratio, rougher, bandwidth, gap)


def _share(trial: Trial, alone: Fit) -> float:
    """Of a trial in the model. Near a tie, its mean with the start alone is better than either."""
    if trial.fit is alone:
        return float(trial.score < -policy.ON_TOP_PRICE)
    tie = policy.TIE + policy.TIE_PER_FREEDOM * alone.freedom / alone.dispersion
    share = float(expit(-trial.score / tie))
    return share if policy.LEAST_SHARE < share < 1 - policy.LEAST_SHARE else float(share > 0.5)
