"""The automatic fit: grows the start, climbs a ladder of local fits, and averages the two."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.samples import Samples
from ..data.variance import window_design_effect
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
from .anchors import blended, place_anchors
from .balancing import balance_term, with_balance_term
from .comparing import cost_of, loss_on_cells, loss_on_rows
from .ladder import local_share
from .local import LocalTuner, fine_edges
from .plans import Plan, plans_for, plans_on
from .starting import StartSearch

STAGES = 4  # as counted for the progress bar


class Tuned(NamedTuple):
    ratio: Ratio
    rougher: Ratio  # of less bias and more noise, for the intervals
    bandwidth: np.ndarray  # for each column, in its unit
    blend_gap: float | None
    is_final: bool = False  # a batch gives the same ratio, so it is not rescaled afterwards


class Trial(NamedTuple):
    score: float  # held-out loss, beyond that of the start alone
    share: float  # of the model
    fit: Fit  # of its start
    axes: Axes
    local: LocalFit
    rougher: LocalFit
    blended: BlendedFit | None


class Tuner:
    def __init__(self, start_search: StartSearch) -> None:
        self.start_search, self.options, self.samples = (
            start_search,
            start_search.options,
            start_search.samples,
        )
        self.width, self.few = len(start_search.schema), start_search.growth.stages[0]
        self.is_large = sum(sample.rows for sample in self.samples) > policy.MOST_EXACT_ROWS
        self.blends = (
            self.is_large if self.options.method == "auto" else self.options.method == "blended"
        )

    def tune(self, advance: Advance) -> Tuned:
        alone, plans = self._plans()
        advance(STAGES - 2)
        self.samples = self._with_copies(alone, plans)
        best = min(
            self._trials(alone, plans), key=lambda trial: (-trial.share, trial.score), default=None
        )
        advance(2)
        return self._balanced(self._model(best, alone), alone)

    def _balanced(self, tuned: Tuned, alone: Fit) -> Tuned:
        """A start that the user chose keeps its form, and very large samples need no help."""
        if self.options.start != "auto" or not self.start_search.is_whole:
            return tuned
        if (term := balance_term(tuned.ratio, alone, self.start_search.columns)) is None:
            return tuned
        return tuned._replace(
            ratio=with_balance_term(tuned.ratio, term),
            rougher=with_balance_term(tuned.rougher, term),
        )

    def _plans(self) -> tuple[Fit, list[Plan]]:
        """The start that would stand alone, and the local fits to try."""
        start_search, growth = self.start_search, self.start_search.growth
        own = [column for column in start_search.columns if max(column.columns) < self.width]
        if self.options.start in (None, "linear", "quadratic"):
            return start_search.asked(), plans_on(start_search, own, self.options)
        rich, plans = plans_for(start_search.grown(), growth, own, self.options)
        if start_search.is_whole:
            return rich, plans
        # Where a rival may replace it, one pass is enough to tell.
        return start_search.finished(
            rich, 1 if any(p.rivals for p in plans) else policy.MOST_PASSES
        ), plans

    def _with_copies(self, alone: Fit, plans: list[Plan]) -> Samples:
        rows, (x, y), design_effect = (
            self.start_search.growth.stages[-1],
            self.samples,
            alone.dispersion,
        )
        if rows.cluster_ids is None:
            return x, y
        if plans:
            places, share = (
                plans[0].axes.formula.values(rows.columns),
                len(rows) / (x.rows + y.rows),
            )
            design_effect = window_design_effect(
                places, rows.weights, rows.split, rows.cluster_ids, share
            )
        return replace(x, design_effect=design_effect), replace(y, design_effect=design_effect)

    def _lattice(self, alone: Fit, plan: Plan) -> Lattice:
        along, odds = plan.axes.formula, self.samples[0].size / self.samples[1].size
        # A wide window on the start itself absorbs little of its noise, so that start keeps it all.
        starts = [self.start_search.start(alone)]
        starts += [self.start_search.start(fit, plan.axes.columns) for fit in plan.rivals]
        metric = np.ones(len(along.outputs))
        views = [View(along, metric, start, odds, plan.axes.periods) for start in starts]
        return Lattice(views, fine_edges(along, self.samples, self.few.columns))

    def _trials(self, alone: Fit, plans: list[Plan]) -> list[Trial]:
        """All plans are binned in one pass."""
        lattices, trials = [self._lattice(alone, plan) for plan in plans], []
        binned = bin_samples(self.samples, lattices, self.options.workers) if plans else []
        for plan, (views, _), (fine, holders) in zip(plans, lattices, binned, strict=True):
            # The intercept only scales r, so it is not counted.
            fits, edf = [alone, *plan.rivals], max(alone.edf / alone.dispersion - 1, 0)
            costs = np.array([self._cost(fit, plan.axes) for fit in fits]) - cost_of(alone)
            # A rival that is only a little behind the start is worth more, as a second opinion.
            prices = costs + np.eye(len(fits))[0] * (policy.ON_TOP_PRICE + edf)
            tuner = LocalTuner(fine, holders, self.samples, self.options, plan.axes.periods)
            i, local, rough = tuner.fits(views, prices)
            blend = place_anchors(local) if self.is_large else None
            score = self._loss(blend or local, local.view, fine[i], fine[0], alone) + costs[i]
            share = float(local_share(score, edf * (i > 0)))
            trials.append(Trial(score, share, fits[i], plan.axes, local, rough, blend))
        return trials

    def _cost(self, start: Fit, axes: Axes) -> float:
        """A local fit pays for the choice of its columns, unless its start has paid already."""
        sources = [own.sources for own in start.terms] + [own.sources for own in start.model.grids]
        is_paid = any(set(own) <= set(axes.columns) for own in sources)
        sets = math.comb(len(self.start_search.columns), len(axes.columns))
        return cost_of(start) + (0 if is_paid else math.log(sets))

    def _loss(
        self, fit: LocalFit | BlendedFit, view: View, own: Cells, base: Cells, alone: Fit
    ) -> float:
        """Cells hold every row but hide what differs within them, so a subsample may overrule."""
        loss, error = loss_on_rows(fit, view, alone, self.samples)
        if self.start_search.is_whole:
            return loss
        details = fit.evaluate(own.points(view.odds), 0, errors=False).details
        on_cells = loss_on_cells(details, own, base, self.samples[0].design_effect)
        return max(on_cells, loss - policy.OVERRULING * error)

    def _model(self, trial: Trial | None, alone: Fit) -> Tuned:
        """The mean of a trial and the start alone. The intervals rest on the trial in any case."""
        start_search, workers, bandwidth = (
            self.start_search,
            self.options.workers,
            np.full(self.width, np.inf),
        )
        share = 0.0 if trial is None else trial.share
        standing = start_search.standing_alone(alone) if share < 1 else alone
        ratio = Ratio(self.samples, start_search.start(standing), None, workers)
        assert ratio.start is not None
        if trial is None:
            rougher = replace(ratio, start=start_search.with_nearly_admitted(standing, ratio.start))
        else:
            start = trial.local.view.start
            assert start is not None
            with_nearly_admitted = start_search.with_nearly_admitted(
                trial.fit, start, trial.axes.columns, trial.fit is not alone
            )
            rougher = Ratio(self.samples, with_nearly_admitted, trial.rougher, workers)
            if share:
                start = start if share == 1 else averaged(start, ratio.start, share)
                ratio = Ratio(self.samples, start, trial.local, workers, share)
                for column, steps in trial.axes.reach.items():
                    bandwidth[column] = (steps * trial.local.bandwidth).min()
        if self.options.method == "exact":
            return Tuned(on_rows(ratio), on_rows(rougher), bandwidth, None)
        if not self.blends:
            return Tuned(ratio, rougher, bandwidth, None)
        columns = self.few.columns[: self.width, self.few.split :]
        ratio, rougher, gap = blended(ratio, rougher, columns, trial and trial.blended)
        return Tuned(ratio, rougher, bandwidth, gap)


def on_rows(ratio: Ratio) -> Ratio:
    """With its local fit made on the rows themselves, in place of its cells."""
    return replace(ratio, fit=ratio.local and replace(ratio.local, cells=None))
