"""Takes a start all the way from the samples to the form that the engine runs."""

from collections.abc import Sequence
from functools import cached_property

from ..data.prepare import PREPARED_ROWS, Prepared, prepare
from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..engine.formulas.start import GivenRatio, Start, with_given
from ..engine.options import Options
from ..starts.building import start_of
from ..starts.features import Names
from ..starts.full_data import FullDataLikelihood, with_grids_refitted
from ..starts.grid import Grid
from ..starts.model import TermModel
from ..starts.solver import TermFit, begin, iterate, step
from . import policy
from .bounds import bounds_of
from .convergence import converged, least_gain
from .grid_search import GridSearch, imitated_columns, with_grid_instead, with_grids
from .subsamples import subsamples_of
from .term_search import TermSearch


class StartSearch:
    """Prepares the columns of two samples, and finds, finishes and builds their starts.

    Terms and grids are searched on subsamples. Unless the last of those holds every row, a few
    passes over all rows then correct the coefficients.
    """

    def __init__(
        self, schema: Schema, samples: Samples, options: Options, given: GivenRatio | None
    ) -> None:
        self.schema, self.samples, self.options, self.given = schema, samples, options, given
        shards = [sample.pilot.thinned(PREPARED_ROWS) for sample in samples]
        x, y = (
            Shard(with_given(shard.columns, given), shard.weights, shard.cluster_ids)
            for shard in shards
        )
        # The log of a given start is one more numeric column, so that terms can reshape it too.
        levels = schema.levels if given is None else [*schema.levels, None]
        self.columns = prepare(levels, schema.periods, x, y, samples[0].counts)
        subsamples = subsamples_of(samples, self.columns, given, options.workers)
        empty = TermModel(given_column=-1 if given is None else len(schema))
        self.term_search = TermSearch(self.columns, subsamples, empty)
        self.sees_all_rows = len(subsamples[-1]) == sum(sample.rows for sample in samples)

    @cached_property
    def _terms_only(self) -> TermFit:
        return self.term_search.grow()

    @cached_property
    def _grid_search(self) -> GridSearch:
        return GridSearch(self.columns, self._terms_only, self.samples[0].counts)

    def named_fit(self) -> TermFit:
        """Returns the start that the option `start` names, fitted to all rows."""
        return self.on_all_rows(self.term_search.named_fit(self.options.start))

    def grown(self) -> TermFit:
        """Returns the terms that the search finds, with grids for whatever those leave."""
        fit = with_grids(self._terms_only, self._grid_search) if self.columns else self._terms_only
        # A local fit may yet replace a smooth grid, so its pass over all rows waits for `finished`.
        grids = [grid for grid in fit.model.grids if not grid.is_smooth]
        if self.sees_all_rows or not grids:
            return fit
        return converged(step(begin(fit.rows, self._with_grids_on_all_rows(fit, grids))))

    def finished(self, fit: TermFit) -> TermFit:
        """Returns a fit that is ready to stand alone, with even its smooth grids on all rows."""
        fit = self.on_all_rows(fit)
        grids = [grid for grid in fit.model.grids if grid.is_smooth]
        if self.sees_all_rows or not grids:
            return fit
        model = self._with_grids_on_all_rows(fit, grids)
        state = fit.state._replace(log_ratio=fit.rows.log_ratio(model))
        return fit._replace(model=model, state=state)

    def _with_grids_on_all_rows(self, fit: TermFit, grids: list[Grid]) -> TermModel:
        return with_grids_refitted(fit.model, grids, self.samples, self.given, self.options.workers)

    def on_all_rows(self, fit: TermFit, most_passes: int = policy.MOST_PASSES) -> TermFit:
        """Returns the fit after Newton steps over all rows, if the search saw only some."""
        if self.sees_all_rows:
            return fit
        for _ in range(most_passes):
            has_had_pass = isinstance(fit.rows, FullDataLikelihood)
            # A step that predicts this much leaves only the least gain for the next.
            tolerance = least_gain(fit) / policy.SUBSAMPLE_STEP_ERROR
            if has_had_pass and fit.predicted_decrease < tolerance / 2:
                break
            rows = FullDataLikelihood.over(
                self.term_search.subsamples[-1], self.samples, self.given
            )
            evaluated = begin(rows, fit.model)
            # A step is checked only by the next pass. Once one fails, each is checked at once.
            if has_had_pass and evaluated.state.loss > fit.state.loss:
                return iterate(step(evaluated), tolerance, policy.MOST_PASSES)
            fit = step(evaluated, is_checked=False)
            fit = fit._replace(state=rows.after_step(fit.model, evaluated.state))
        return fit

    def start(self, fit: TermFit, local_columns: Sequence[Prepared] = ()) -> Start:
        """Builds a fit's start. Its variance omits what a local fit in `local_columns` has."""
        name = fit.model.name if self.options.start == "auto" else self.options.start
        if fit.model.name is None and self.given is None:
            bounds = 0.0, 0.0  # With no term r0 is 1, whatever the last step left of the intercept.
        else:
            bounds = bounds_of(fit, self.sees_all_rows)
        return start_of(fit, local_columns, name, Names(self.schema), self.given, bounds)

    def rougher_start(
        self,
        fit: TermFit,
        start: Start,
        local_columns: Sequence[Prepared] = (),
        *,
        is_simpler: bool = False,
    ) -> Start:
        """Returns the start behind the intervals, which has the nearly admitted terms too.

        That is the fit's own `start` if no intervals are needed, or if a local fit covers every
        column. A start that `is_simpler` than the standalone one leaves its noise in the
        `local_columns` to the local fit.
        """
        if not self.options.needs_intervals or len(local_columns) == len(self.columns):
            return start
        for sources in imitated_columns(fit):
            search = self._grid_search
            if sources not in search.without_grid:
                fit = with_grid_instead(begin(search.rows, fit.model), search, sources)
        richer = self.term_search.with_nearly_admitted(fit, local_columns)
        return self.start(richer, local_columns if is_simpler else ())
