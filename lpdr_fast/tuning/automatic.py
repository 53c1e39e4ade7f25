"""The automatic fit: grows the start, tries local fits on it and on its rivals, and builds the winner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..data.prepare import PREPARED_ROWS, Prepared, prepare
from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..data.units import window_copies
from ..engine.cells import Cells, Lattice, bin_samples
from ..engine.local import Advance, LocalFit
from ..engine.ratio import Ratio
from ..engine.start import GivenRatio, Start, with_given
from ..engine.view import View
from ..starts.building import averaged, start_of
from ..starts.features import Names
from ..starts.likelihood import Whole
from ..starts.model import TermModel
from ..starts.solver import Fit, begin, settle, step
from . import policy
from .anchors import blend, first_spacing, place_anchors
from .bounds import bounds_of
from .growth import Growth
from .local import LocalTuner, fine_edges, rougher_fit
from .comparing import loss_on_cells, loss_on_rows
from .options import Options
from .plans import Axes, Plan, leaves_detail, plans_for, plans_on
from .stages import stages_of

STAGES = 4  # as counted for the progress bar


class Tuned(NamedTuple):
    ratio: Ratio
    rougher: Ratio  # of less bias and more noise, for the intervals
    bandwidth: np.ndarray  # for each column, in its unit
    blend_gap: float | None


class Trial(NamedTuple):
    score: float  # held-out loss, beyond that of the start alone
    fit: Fit
    axes: Axes
    local: LocalFit


class Tuner:
    def __init__(
        self, schema: Schema, samples: Samples, options: Options, given: GivenRatio | None
    ) -> None:
        self.schema, self.samples, self.options, self.given = schema, samples, options, given
        shards = [sample.pilot.thinned(PREPARED_ROWS) for sample in samples]
        x, y = (Shard(with_given(shard.columns, given), shard.weights) for shard in shards)
        self.columns = prepare([*schema.levels, None][: len(x.columns)], x, y, samples[0].counts)
        self.stages = stages_of(samples, self.columns, given, options.workers)
        self.few = self.stages[0].columns[: len(schema)]
        empty = TermModel(given_column=-1 if given is None else len(schema))
        self.growth, rows = Growth(self.columns, self.stages, empty), sum(s.rows for s in samples)
        self.is_whole = len(self.stages[-1]) == rows
        self.is_blended = options.method == "blended" or (
            options.method == "auto" and rows > policy.MOST_EXACT_ROWS
        )

    def asked_start(self) -> Start:
        """Under a given bandwidth."""
        return self._start(self._finished(self.growth.asked(self.options.start)), self.columns)

    def _finished(self, fit: Fit) -> Fit:
        """With Newton steps over all rows, where the search saw only some."""
        if self.is_whole:
            return fit
        fit = step(begin(Whole.over(self.growth.stages[-1], self.samples, self.given), fit.model))
        return settle(fit, policy.SETTLED / policy.SUBSAMPLE_ERROR, policy.MOST_PASSES)

    def _start(self, fit: Fit, absorbed: Sequence[Prepared]) -> Start:
        name = fit.model.name if self.options.start == "auto" else self.options.start
        return start_of(
            fit, absorbed, name, Names(self.schema), self.given, bounds_of(fit, self.is_whole)
        )

    def tune(self, advance: Advance) -> Tuned:
        own = [column for column in self.columns if max(column.columns) < len(self.schema)]
        if self.options.start in (None, "linear", "quadratic"):
            alone = self._finished(self.growth.asked(self.options.start))
            plans = plans_on(self.growth, own, self.options)
        else:
            rich, plans = plans_for(self.growth.grow(), self.growth, own, self.options)
            alone = self._finished(rich)
            if self.is_whole:
                plans = [plan for plan in plans if plan.rivals or leaves_detail(rich, plan.axes)]
        advance(STAGES - 2)
        self._count_copies(alone, plans)
        trials = self._trials(alone, plans)
        advance(2)
        best = min(trials, key=lambda trial: trial.score, default=None)
        if best is not None and best.fit is not alone:
            # Near a tie, the mean of two models is better than either.
            share = float(
                expit(
                    -best.score
                    / (policy.TIE + policy.TIE_PER_FREEDOM * alone.freedom / alone.dispersion)
                )
            )
            if share > policy.LEAST_SHARE:
                return self._with_local(
                    best, alone, 1.0 if share > 1 - policy.LEAST_SHARE else share
                )
        elif best is not None and best.score < 0:
            return self._with_local(best, alone, 1.0)
        ratio = Ratio(self.samples, self._start(alone, ()), None, self.options.workers)
        rougher = (
            replace(ratio, start=self._start(self.growth.doubting(alone, ()), ()))
            if self.options.needs_intervals
            else ratio
        )
        return Tuned(
            ratio, rougher, np.full(len(self.schema), np.inf), 0.0 if self.is_blended else None
        )

    def _count_copies(self, alone: Fit, plans: list[Plan]) -> None:
        rows, (x, y) = self.stages[-1], self.samples
        if rows.units is not None:
            copies = alone.dispersion
            if plans:
                places, share = (
                    plans[0].axes.formula.values(rows.columns),
                    len(rows) / (x.rows + y.rows),
                )
                copies = window_copies(places, rows.weights, rows.split, rows.units, share)
            self.samples = replace(x, copies=copies), replace(y, copies=copies)

    def _trials(self, alone: Fit, plans: list[Plan]) -> list[Trial]:
        """All plans are binned in one pass."""
        if not plans:
            return []
        (x, y), lattices, trials = self.samples, [], []
        for axes, rivals, _ in plans:
            views = [
                View(
                    axes.formula,
                    np.ones(len(axes.formula.outputs)),
                    self._start(fit, axes.columns),
                    x.size / y.size,
                )
                for fit in (alone, *rivals)
            ]
            lattices.append(Lattice(views, fine_edges(axes.formula, self.samples, self.few)))
        for plan, lattice, fine in zip(
            plans, lattices, bin_samples(self.samples, lattices, self.options.workers), strict=True
        ):
            tuner = LocalTuner(fine, self.samples, self.options)
            tried = [0] * (
                plan.is_asked or tuner.misfits() or not (self.is_whole or plan.rivals)
            ) + list(range(1, len(fine)))
            if tried:
                fits = [alone, *plan.rivals]
                i, local = tuner.best_fit(lattice.views, tried, [_cost(fit) for fit in fits])
                score = self._loss(local, fine[i], fine[0], alone) + _cost(fits[i]) - _cost(alone)
                trials.append(
                    Trial(
                        score + policy.AXIS_PRICE * len(local.bandwidth), fits[i], plan.axes, local
                    )
                )
        return trials

    def _loss(self, local: LocalFit, own: Cells, base: Cells, alone: Fit) -> float:
        """Held out, beyond that of the start alone.

        Cells hold every row but hide what differs within them, so a subsample of rows may overrule.
        """
        fit = place_anchors(local, first_spacing(local)) if self.is_blended else local
        loss, error = loss_on_rows(fit, local.view, alone, self.samples)
        if self.is_whole:
            return loss
        details = fit.evaluate(own.points(local.view.odds), 0, errors=False).details
        return max(
            loss_on_cells(details, own, base, self.samples[0].copies),
            loss - policy.OVERRULING * error,
        )

    def _with_local(self, trial: Trial, alone: Fit, share: float) -> Tuned:
        local, absorbed, workers, gap = trial.local, trial.axes.columns, self.options.workers, None
        start = relaxed = local.view.start
        if len(absorbed) < len(self.columns) and self.options.needs_intervals:
            relaxed = self._start(self.growth.doubting(trial.fit, absorbed), absorbed)
        if share < 1:
            start = averaged(start, self._start(alone, ()), share)
        ratio = Ratio(self.samples, start, local, workers, share)
        rougher = Ratio(self.samples, relaxed, rough := rougher_fit(local), workers)
        if self.is_blended:
            blended, spacing, gap = blend(local, self.few[:, self.stages[0].split :])
            if gap > policy.WORST_BLEND_GAP and local.cells is not None:
                gap = 0.0  # the cells are few, so the fit is made on them at each point
            else:
                ratio, rougher = (
                    replace(ratio, fit=blended),
                    replace(rougher, fit=place_anchors(rough, spacing)),
                )
        bandwidth = np.full(len(self.schema), np.inf)
        for column, steps in trial.axes.reach.items():
            bandwidth[column] = (steps * local.bandwidth).min()
        return Tuned(ratio, rougher, bandwidth, gap)


def _cost(fit: Fit) -> float:
    """What a start's loss gains by chance: through its coefficients, and the choice of its terms."""
    return fit.freedom / fit.dispersion + policy.PRICE_SHARE * sum(
        m.term.price for m in fit.members
    )
