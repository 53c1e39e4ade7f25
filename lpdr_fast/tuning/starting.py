"""Takes a start from the prepared columns to the form that the engine runs."""

from collections.abc import Sequence
from functools import cached_property

from ..data.prepare import PREPARED_ROWS, Prepared, prepare
from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..engine.options import Options
from ..engine.start import GivenRatio, Start, with_given
from ..starts.building import start_of
from ..starts.features import Names
from ..starts.grid_pass import on_all_rows
from ..starts.likelihood import FullDataLikelihood
from ..starts.model import TermModel
from ..starts.solver import Fit, begin, settle, step
from . import policy
from .bounds import bounds_of
from .growth import Growth
from .residuals import GridSearch, corrected, imitated, with_grid_instead
from .rivals import least_gain, settled
from .stages import stages_of


class StartSearch:
    def __init__(
        self, schema: Schema, samples: Samples, options: Options, given: GivenRatio | None
    ) -> None:
        self.schema, self.samples, self.options, self.given = schema, samples, options, given
        shards = [sample.pilot.thinned(PREPARED_ROWS) for sample in samples]
        x, y = (
            Shard(with_given(shard.columns, given), shard.weights, shard.cluster_ids)
            for shard in shards
        )
        levels = [*schema.levels, None][: len(x.columns)]
        self.columns = prepare(levels, schema.periods, x, y, samples[0].counts)
        stages = stages_of(samples, self.columns, given, options.workers)
        empty = TermModel(given_column=-1 if given is None else len(schema))
        self.growth = Growth(self.columns, stages, empty)
        self.is_whole = len(stages[-1]) == sum(sample.rows for sample in samples)

    def asked(self) -> Fit:
        return self.finished(self.growth.asked(self.options.start))

    @cached_property
    def _terms(self) -> Fit:
        return self.growth.grow()

    @cached_property
    def _search(self) -> GridSearch:
        return GridSearch(self.columns, self._terms, self.samples[0].counts)

    def grown(self) -> Fit:
        """The terms, and grids for what those leave."""
        fit = corrected(self._terms, self._search) if self.columns else self._terms
        # A local fit may yet replace a smooth grid, so that waits for its pass.
        if self.is_whole or not (grids := [own for own in fit.model.grids if not own.is_smooth]):
            return fit
        return settled(step(begin(fit.rows, on_all_rows(fit, grids, self.samples, self.given))))

    def standing_alone(self, fit: Fit) -> Fit:
        """Finished, and with its smooth grids fitted to all rows too."""
        fit = self.finished(fit)
        if self.is_whole or not (grids := [own for own in fit.model.grids if own.is_smooth]):
            return fit
        model = on_all_rows(fit, grids, self.samples, self.given)
        log_ratio = model.logarithm.values(fit.rows.columns, fit.rows.workers)[0]
        return fit._replace(model=model, state=fit.state._replace(log_ratio=log_ratio))

    def finished(self, fit: Fit, passes: int = policy.MOST_PASSES) -> Fit:
        """With Newton steps over all rows, where the search saw only some."""
        for _ in range(0 if self.is_whole else passes):
            was_whole, least = (
                isinstance(fit.rows, FullDataLikelihood),
                least_gain(fit) / policy.SUBSAMPLE_ERROR,
            )
            if was_whole and fit.predicted_decrease < least / 2:
                break
            rows = FullDataLikelihood.over(self.growth.stages[-1], self.samples, self.given)
            here = begin(rows, fit.model)
            # Each pass also checks the step before it.
            if was_whole and here.state.loss > fit.state.loss:
                return settle(step(here), least, policy.MOST_PASSES)
            fit = step(here, is_checked=False)
            fit = fit._replace(state=rows.on_pooled(fit.model, here.state))
        return fit

    def start(self, fit: Fit, absorbed: Sequence[Prepared] = ()) -> Start:
        """The `absorbed` columns are a local fit's axes."""
        name = fit.model.name if self.options.start == "auto" else self.options.start
        bounds = bounds_of(fit, self.is_whole)
        if fit.model.name is None and self.given is None:
            bounds = 0.0, 0.0  # with no term r0 is 1, whatever the last step left of the intercept
        return start_of(fit, absorbed, name, Names(self.schema), self.given, bounds)

    def with_nearly_admitted(
        self, fit: Fit, start: Start, absorbed: Sequence[Prepared] = (), is_rival: bool = False
    ) -> Start:
        """The fit's `start`, or a richer one for the intervals.

        A local fit tells what is left out in the `absorbed` columns, and a rival's noise there.
        """
        if not self.options.needs_intervals or len(absorbed) == len(self.columns):
            return start
        for sources in imitated(fit):
            fit = with_grid_instead(begin(self._search.rows, fit.model), self._search, sources)
        return self.start(
            self.growth.with_nearly_admitted(fit, absorbed), absorbed if is_rival else ()
        )
