"""A start that the user gives, as a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.samples import Samples
from ..data.schema import Schema
from ..engine.start import GivenRatio


def given_ratio(start: Callable[[Any], Any], schema: Schema, samples: Samples) -> GivenRatio:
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
