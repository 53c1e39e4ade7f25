"""Wraps a start that the user gives as a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.samples import Samples
from ..data.schema import Schema
from ..engine.formulas.start import GivenRatio

_TOLERATED_SCALE = 3  # A function is left as it is if its mean is within this factor of 1.
_SPREAD_ROWS = 256  # The spreads only set the steps of finite differences, so a few rows will do.


def given_ratio(start: Callable[[Any], Any], schema: Schema, samples: Samples) -> GivenRatio:
    """Returns the user's function as the engine calls it, on encoded columns."""
    x, y = samples
    function = _CheckedStart(start, schema)
    mean = float(np.average(function(y.pilot.columns), weights=y.pilot.weights))
    # A ratio has a mean of 1 over the denominator. A start far from that would give one sample's
    # rows almost no class weight, so it is rescaled.
    scale = 1.0 if mean <= 0 or 1 / _TOLERATED_SCALE < mean < _TOLERATED_SCALE else mean
    low, high = np.fmin(x.low, y.low), np.fmax(x.high, y.high)
    # The middle two thirds of a normal sample span two standard deviations.
    ordered = np.sort(y.pilot.thinned(_SPREAD_ROWS).columns, axis=1)
    sixth = ordered.shape[1] // 6
    spread = np.nan_to_num(ordered[:, -1 - sixth] - ordered[:, sixth]) / 2
    fallback = np.where(high > low, high - low, 1)
    return GivenRatio(function, scale, low, high, np.where(spread > 0, spread, fallback))


@dataclass(frozen=True)
class _CheckedStart:
    """Calls a user's start on decoded rows, and checks its answer."""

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
