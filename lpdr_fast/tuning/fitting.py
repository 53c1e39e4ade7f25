"""Chooses between the automatic fit and the fit at a given bandwidth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.reading import with_units
from ..data.samples import Samples
from ..data.schema import Schema
from ..data.units import window_copies
from ..engine.local import Advance
from ..engine.ratio import Ratio
from ..engine.start import GivenRatio
from ..engine.view import View
from ..starts.building import start_as_given
from ..starts.features import Names
from .anchors import blend, place_anchors
from .automatic import STAGES, Tuned, Tuner
from .given import fit_given, given_axes
from .local import rougher_fit
from .options import Options, check_terms

__all__ = ["STAGES", "Tuned", "tune"]


def tune(schema: Schema, samples: Samples, options: Options, advance: Advance = float) -> Tuned:
    """Rows are reached only through the samples' pilots and totals."""
    given = _given_ratio(options.start, schema, samples) if callable(options.start) else None
    if options.bandwidth is None:
        return Tuner(schema, with_units(samples), options, given).tune(advance)
    axes, (x, y), start = given_axes(schema, samples, options.bandwidth), samples, None
    check_terms(len(axes.columns), options.degree or 0)
    if axes.strata is not None and axes.strata.any() and options.method == "blended":
        raise ValueError('with categorical columns, method="blended" needs bandwidth="auto"')
    if given is not None:
        start = start_as_given(options.start, Names(schema), given)
    elif options.start not in ("auto", None):
        start = Tuner(schema, samples, options, None).asked_start()
    view = View(axes, 1 / options.bandwidth[axes.columns], start, x.size / y.size)
    if x.pilot.units is not None and y.pilot.units is not None:
        places = axes.values(np.hstack([x.pilot.columns, y.pilot.columns])) * view.metric[:, None]
        weights, units = (
            np.append(x.pilot.row_weights, y.pilot.row_weights),
            np.append(x.pilot.units, y.pilot.units),
        )
        copies = window_copies(places, weights, len(x.pilot), units)
        samples = replace(x, copies=copies), replace(y, copies=copies)
    local = fit_given(samples, view, options)
    ratio, gap = Ratio(samples, start, local, options.workers), None
    rougher = replace(ratio, fit=(rough := rougher_fit(local)))
    if options.method == "blended" and len(axes.columns):
        blended, spacing, gap = blend(local, y.pilot.columns)
        ratio, rougher = (
            replace(ratio, fit=blended),
            replace(rougher, fit=place_anchors(rough, spacing)),
        )
    advance(STAGES)
    return Tuned(ratio, rougher, options.bandwidth, gap)


def _given_ratio(start: Callable[[Any], Any], schema: Schema, samples: Samples) -> GivenRatio:
    function, (x, y) = _CheckedStart(start, schema), samples
    mean = float(np.average(function(y.pilot.columns), weights=y.pilot.weights))
    # A ratio has a mean near 1. One that is far from it would waste a sample's rows.
    scale = 1.0 if mean <= 0 or 1 / 3 < mean < 3 else mean
    low, high = np.fmin(x.low, y.low), np.fmax(x.high, y.high)
    few = np.sort(y.pilot.thinned(256).columns, axis=1)
    spread = np.nan_to_num(few[:, -1 - few.shape[1] // 6] - few[:, few.shape[1] // 6]) / 2
    return GivenRatio(
        function,
        scale,
        low,
        high,
        np.where(spread > 0, spread, np.where(high > low, high - low, 1)),
    )


@dataclass(frozen=True)
class _CheckedStart:
    """Calls a user's start on rows as the user knows them, and checks its answer."""

    function: Callable[[Any], Any]
    schema: Schema

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        if not columns.shape[1]:
            return np.empty(0)
        decoded = self.schema.decode(columns)
        if any(column.dtype != float for column in decoded):
            decoded = [column.astype(object) for column in decoded]
        values = np.asarray(self.function(np.column_stack(decoded)), dtype=float)
        if values.size != columns.shape[1]:
            raise ValueError(f"start gave shape {values.shape} for {columns.shape[1]:,} points")
        if bad := np.count_nonzero(~(np.isfinite(values) & (values >= 0))):
            raise ValueError(
                f"start gave {bad:,} negative or non-finite values; it must give a ratio"
            )
        return values.ravel()
