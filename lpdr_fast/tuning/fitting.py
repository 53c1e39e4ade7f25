"""Chooses between the automatic fit and the fit at a given bandwidth."""

from dataclasses import replace

import numpy as np

from ..data.pooled import PooledPairs
from ..data.reading import with_clusters
from ..data.samples import Samples
from ..data.schema import Schema
from ..data.variance import window_design_effect
from ..engine.local import Advance
from ..engine.options import Options, check_terms
from ..engine.ratio import Ratio
from ..engine.survey import spreads_of
from ..engine.view import own_axes
from ..starts.building import start_as_given
from ..starts.features import Names
from ..starts.given import given_ratio
from . import policy
from .anchors import blended
from .automatic import STAGES, Tuned, Tuner, on_rows
from .given import fit_given, rougher_fit
from .narrow.fitting import fit_narrow, is_narrow
from .narrow.models import bandwidth_of, ratios_of
from .starting import StartSearch

__all__ = ["STAGES", "Tuned", "tune"]


def tune(schema: Schema, samples: Samples, options: Options, advance: Advance = float) -> Tuned:
    """Rows are reached only through the samples' pilots and totals."""
    given = given_ratio(options.start, schema, samples) if callable(options.start) else None
    if options.bandwidth is None:
        samples = with_clusters(samples)
        if (tuned := _narrow(schema, samples, options)) is not None:
            advance(STAGES)
            return tuned
        return Tuner(StartSearch(schema, samples, options, given)).tune(advance)
    axes, (x, y), start = own_axes(schema, samples, options.bandwidth), samples, None
    check_terms(len(axes.columns), options.degree or 0)
    if axes.strides is not None and options.method == "blended":
        raise ValueError('with categorical columns, method="blended" needs bandwidth="auto"')
    if given is not None:
        start = start_as_given(options.start, Names(schema), given)
    elif options.start not in ("auto", None):
        start_search = StartSearch(schema, samples, options, None)
        start = start_search.start(start_search.asked(), start_search.columns)
    view = axes.view(options.bandwidth, start, x.size / y.size)
    if x.pilot.cluster_ids is not None and y.pilot.cluster_ids is not None:
        both = view.points(np.hstack([x.pilot.columns, y.pilot.columns]), options.workers)
        places = both.places * view.metric[:, None]
        if both.groups is not None:  # rows of different strata share no window
            places = np.vstack([places, np.pi * both.groups])
        weights, cluster_ids = (
            np.append(x.pilot.row_weights, y.pilot.row_weights),
            np.append(x.pilot.cluster_ids, y.pilot.cluster_ids),
        )
        design_effect = window_design_effect(places, weights, len(x.pilot), cluster_ids)
        samples = replace(x, design_effect=design_effect), replace(y, design_effect=design_effect)
    local = fit_given(samples, view, options, spreads_of(y.pilot))
    ratio, gap = Ratio(samples, start, local, options.workers), None
    rougher = Ratio(samples, start, rougher_fit(local), options.workers)
    if options.method == "blended" and len(axes.columns):
        ratio, rougher, gap = blended(ratio, rougher, y.pilot.columns)
    advance(STAGES)
    return Tuned(ratio, rougher, options.bandwidth, gap)


def _narrow(schema: Schema, samples: Samples, options: Options) -> Tuned | None:
    """As a batch of one, if a batch takes such samples and explains these."""
    x, y = samples
    [places] = (np.fmin(x.low, y.low) < np.fmax(x.high, y.high)).nonzero()
    if not is_narrow(schema, len(places), options) or x.rows + y.rows > policy.MOST_EXACT_ROWS:
        return None
    if x.counts or x.pilot.cluster_ids is not None or not (x.is_whole and y.is_whole):
        return None
    rows = PooledPairs.of(x.pilot, y.pilot, 1)
    if np.isnan(rows.columns).any():
        return None
    fits = next(fit_narrow(replace(rows, columns=rows.columns[places]), options), None)
    if fits is None:
        return None
    fits = fits._replace(places=tuple(places.tolist()))
    (ratio, rougher), gap = ratios_of(fits, samples, schema.labels, options), None
    if options.method == "blended":
        ratio, rougher, gap = blended(ratio, rougher, y.pilot.columns)
    elif options.method == "exact":
        ratio, rougher = on_rows(ratio), on_rows(rougher)
    return Tuned(ratio, rougher, bandwidth_of(fits, len(schema)), gap, is_final=True)
