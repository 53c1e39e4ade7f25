"""The fit at a given bandwidth, where at most the degree and a named start are left to fit."""

from dataclasses import replace
from functools import cache

import numpy as np

from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..data.variance import window_design_effect
from ..engine.fitting.held_out import held_out_losses
from ..engine.fitting.local import LocalFit
from ..engine.fitting.ratio import Ratio
from ..engine.formulas.start import GivenRatio, Start
from ..engine.moments.basis import count_terms, is_feasible
from ..engine.moments.view import ColumnAxes, LocalView, column_axes
from ..engine.options import Options, check_terms
from ..engine.survey import spreads_of
from ..starts.building import start_as_given
from ..starts.features import Names
from . import policy
from .result import TunedRatios, with_design_effect
from .start_search import StartSearch


def tune_at_bandwidth(
    schema: Schema, samples: Samples, options: Options, given: GivenRatio | None
) -> TunedRatios:
    """Returns the local fit in the user's own columns, with no scaling or widening."""
    assert options.bandwidth is not None
    x, y = samples
    axes = column_axes(schema, samples, options.bandwidth)
    check_terms(len(axes.columns), options.degree or 0)
    if axes.strides is not None and options.method == "blended":
        raise ValueError('with categorical columns, method="blended" needs bandwidth="auto"')
    start = _asked_start(schema, samples, options, given)
    view = axes.view(options.bandwidth, start, x.size / y.size)
    samples = _allowing_for_clusters(samples, view, options.workers)
    local = fit_given(samples, view, options, spreads_of(y.pilot))
    ratio = Ratio(samples, start, local, options.workers)
    rougher = Ratio(samples, start, rougher_fit(local), options.workers)
    tuned = TunedRatios(ratio, rougher, options.bandwidth)
    if options.method == "blended" and len(axes.columns):
        return tuned.with_blend(y.pilot.columns)
    return tuned


def _asked_start(
    schema: Schema, samples: Samples, options: Options, given: GivenRatio | None
) -> Start | None:
    """Returns the start that the user gave or named. Here "auto" means that there is none."""
    if given is not None:
        return start_as_given(options.start, Names(schema), given)
    if options.start in ("auto", None):
        return None
    search = StartSearch(schema, samples, options, None)
    return search.start(search.named_fit(), search.columns)


def _allowing_for_clusters(samples: Samples, view: LocalView, workers: int) -> Samples:
    """Returns the samples with the design effect that their clusters have within a window."""
    x, y = samples[0].pilot, samples[1].pilot
    if x.cluster_ids is None or y.cluster_ids is None:
        return samples
    points = view.points(np.hstack([x.columns, y.columns]), workers)
    places = points.places * view.metric[:, None]
    if points.groups is not None:
        # Rows of different categories share no window, so they are put over two radii apart.
        places = np.vstack([places, np.pi * points.groups])
    weights = np.append(x.row_weights, y.row_weights)
    cluster_ids = np.append(x.cluster_ids, y.cluster_ids)
    return with_design_effect(samples, window_design_effect(places, weights, len(x), cluster_ids))


def fit_given(samples: Samples, view: LocalView, options: Options, spreads: np.ndarray) -> LocalFit:
    """Returns the local fit at the given bandwidth. `spreads` are the denominator's, by column."""
    assert isinstance(view.axes, ColumnAxes) and options.bandwidth is not None
    bandwidth = options.bandwidth[view.axes.columns]
    # Monomials on a far larger scale than the data's would lose digits.
    scale = np.minimum(bandwidth, spreads[view.axes.columns])
    fit = LocalFit(
        *samples,
        view,
        degree=options.degree or 0,
        bandwidth=bandwidth,
        scale=scale,
        kernel=options.kernel,
        trim=options.trim,
        widening=None,
        workers=options.workers,
    )
    return replace(fit, degree=_best_degree(fit)) if options.degree is None else fit


def rougher_fit(fit: LocalFit) -> LocalFit:
    """Returns a narrower fit of higher degree, whose bias is small beside its noise."""
    return LocalFit(
        fit.numerator,
        fit.denominator,
        fit.view,
        degree=_raised_degree(len(fit.scale), fit.degree),
        bandwidth=policy.ROUGHER_WIDTH * fit.bandwidth,
        scale=fit.scale,
        kernel=fit.kernel,
        trim=0.0,
        widening=None,
        workers=fit.workers,
    )


@cache
def _raised_degree(axes: int, degree: int) -> int:
    """Returns the degree raised by two, or by as much of that as the engine can carry."""
    return degree + sum(is_feasible(axes, degree + rise) for rise in (1, 2))


def _best_degree(fit: LocalFit) -> int:
    """Returns the degree of least held-out loss.

    The loss is taken on the rows themselves, since the window may be finer than any cells.
    """
    x, y = fit.numerator.of_pilot(), fit.denominator.of_pilot()
    fits = [
        replace(fit, numerator=x, denominator=y, degree=degree, trim=0.0)
        for degree in range(policy.HIGHEST_SCORED_DEGREE + 1)
        if count_terms(len(fit.scale), degree) <= policy.MOST_MONOMIALS
    ]
    losses = held_out_losses(fits, _scored_rows(fit, x.pilot), _scored_rows(fit, y.pilot))
    return int(losses.argmin())


def _scored_rows(fit: LocalFit, rows: Shard) -> Shard:
    """Returns an even subsample that does not depend on the order of the rows."""
    step = len(rows) // policy.SCORED_ROWS + 1
    if step == 1:
        return rows
    keys = np.einsum("a,ar->r", fit.view.metric, fit.view.axes.values(rows.columns))
    return rows.take(np.argsort(keys, kind="stable")[::step])
