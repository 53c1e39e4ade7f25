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


def fit_surface(schema: Schema, people: People, options: Options, points: np.ndarray) -> Surface:
    """With round windows, at points of shape (2, points)."""
    samples = (
        sample_of(shard_of(people.places, people.cases.astype(float)), True, counts=True),
        sample_of(shard_of(people.places, people.controls.astype(float)), False, counts=True),
    )
    fitted = fit_samples(schema, samples, replace(options, round_windows=True))
    warn_of(fitted.overlap)
    estimate = estimate_at(fitted, np.ascontiguousarray(points), (0, 0))
    error = np.maximum(estimate.standard_error, estimate.row_effect)
    # A ratio below half its own error cannot be told from zero, whose log would swamp the map.
    ratio = np.maximum(estimate.value, error / (2 + error))
    ratio[(estimate.status == "trimmed") | (ratio == 0)] = np.nan
    return Surface(np.log(ratio), error / ratio, float(fitted.bandwidth.min()), fitted.degree)
