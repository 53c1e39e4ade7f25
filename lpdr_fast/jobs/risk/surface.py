"""The log relative risk: a map's one use of the fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...api import warn_of
from ...data.samples import sample_of, shard_of
from ...data.schema import Schema
from ...engine.options import Options
from ...inference.estimate import estimate_at
from ...inference.fitted import fit_samples
from .people import People


class Surface(NamedTuple):
    """At some points. `log_risk` is NaN where a given window is empty or trimmed."""

    log_risk: np.ndarray
    standard_error: np.ndarray
    bandwidth: float
    degree: int


def fit_surface(
    schema: Schema, everyone: People, phase: tuple[int, int], options: Options, points: np.ndarray
) -> Surface:
    """Of the people in one run of periods, with round windows, at points of shape (2, points).

    Under conditional risk, the controls are weighted to have the cases' share in each period.
    Joint risk is multiplied by the phase's share of the cases over its share of the controls.
    """
    people = everyone.during(*phase)
    pooled, place = people.pooled()
    controls = np.bincount(place, people.controls * _matching_weights(people)[people.period])
    samples = (
        sample_of(shard_of(pooled.places, pooled.cases.astype(float)), True, counts=True),
        sample_of(shard_of(pooled.places, controls), False, counts=True),
    )
    fitted = fit_samples(schema, samples, replace(options, round_windows=True))
    warn_of(fitted.overlap)
    estimate = estimate_at(fitted, np.ascontiguousarray(points), (0, 0))
    error = np.maximum(estimate.standard_error, estimate.row_effect)
    # A ratio below half its own error cannot be told from zero, whose log would swamp the map.
    ratio = np.maximum(estimate.value, error / (2 + error))
    ratio[(estimate.status == "trimmed") | (ratio == 0)] = np.nan
    log_risk, error = np.log(ratio), error / ratio
    if not people.is_conditional:
        own, totals = np.array(people.totals), np.array(everyone.totals)
        log_risk -= np.diff(np.log(own / totals))
        error = np.sqrt(error**2 + np.sum(1 / own - 1 / totals))
    return Surface(log_risk, error, float(fitted.bandwidth.min()), fitted.degree)


def _matching_weights(people: People) -> np.ndarray:
    """For a control of each period. They add up to the effective number of controls."""
    cases, controls = people.by_stratum
    weights = cases / np.maximum(controls, 1)
    weights /= weights.max()
    own = people.by_period[1]
    return weights * ((own @ weights) / (own @ weights**2))
