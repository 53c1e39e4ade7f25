"""Fits the log relative risk. This is the only use that a map makes of the density ratio."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...api import warn_of
from ...data.samples import sample_of, shard_of
from ...data.schema import Schema
from ...engine.options import Options
from ...inference.estimate import estimate_at
from ...inference.fitted import fit_samples
from .counts import CaseCounts


class Surface(NamedTuple):
    """The fit at some points. `log_risk` is NaN where a given window is empty or trimmed."""

    log_risk: np.ndarray
    standard_error: np.ndarray
    bandwidth: float
    degree: int


def fit_surface(
    schema: Schema,
    everyone: CaseCounts,
    segment: tuple[int, int],
    options: Options,
    points: np.ndarray,
) -> Surface:
    """Fits the people of one segment of time with round windows, at points of shape (2, points).

    Under conditional risk, the controls are weighted to have the cases' share in each time slice.
    Joint risk is multiplied by the segment's share of the cases over its share of the controls.
    """
    counts = everyone.during(*segment)
    by_place, place = counts.over_all_times()
    controls = np.bincount(place, counts.controls * _control_weights(counts)[counts.time_slice])
    samples = (
        sample_of(shard_of(by_place.places, by_place.cases.astype(float)), True, counts=True),
        sample_of(shard_of(by_place.places, controls), False, counts=True),
    )
    fitted = fit_samples(schema, samples, replace(options, round_windows=True))
    warn_of(fitted.overlap)
    estimate = estimate_at(fitted, np.ascontiguousarray(points), (0, 0))
    error = np.maximum(estimate.standard_error, estimate.row_effect)
    # A ratio below half its own error cannot be told from zero, whose log would swamp the map.
    ratio = np.maximum(estimate.value, error / (2 + error))
    ratio[(estimate.status == "trimmed") | (ratio == 0)] = np.nan
    log_risk, log_error = np.log(ratio), error / ratio
    if not counts.is_conditional:
        in_segment, totals = np.array(counts.totals), np.array(everyone.totals)
        log_case_share, log_control_share = np.log(in_segment / totals)
        log_risk += log_case_share - log_control_share
        log_error = np.sqrt(log_error**2 + np.sum(1 / in_segment - 1 / totals))
    return Surface(log_risk, log_error, float(fitted.bandwidth.min()), fitted.degree)


def _control_weights(counts: CaseCounts) -> np.ndarray:
    """Returns the weight of a control in each time slice.

    Over all the controls, the weights add up to their effective number, so they can pass as counts.
    """
    cases, controls = counts.by_stratum
    weights = cases / np.maximum(controls, 1)
    weights /= weights.max()
    by_slice = counts.by_slice[1]
    return weights * ((by_slice @ weights) / (by_slice @ weights**2))
