"""Starts: global models r0 of the ratio, which the local fit multiplies."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.samples import Shard
from ..kernels.launch import task_count
from ..kernels.logistic import RUN, LogisticJob, logistic_pass
from .jets import Jets
from .scaling import Scaling
from .sums import workers_for

NO_VALUES = np.empty(0)
_NO_SUMS = np.empty((0, 0, 0))

Bounds = tuple[float, float]
UNBOUNDED = -math.inf, math.inf


def run_logistic(
    shard: Shard,
    scaling: Scaling,
    pairs: np.ndarray,
    coefficients: np.ndarray,
    workers: int,
    label: tuple[float, Bounds, bool] | None = None,
) -> np.ndarray:
    """Each row's log-odds; or, given an offset, bounds and the rows' class, Newton's sums."""
    rows, size = len(shard), len(pairs)
    per_task = max(16 * RUN, task_count(rows, 64))
    tasks = task_count(rows, per_task)
    offset, (low, high), is_numerator = label or (0.0, UNBOUNDED, True)
    job = LogisticJob(
        shard.columns,
        scaling.table,
        pairs,
        np.array(coefficients),
        per_task,
        NO_VALUES if label else np.empty(rows),
        NO_VALUES if shard.weights is None else shard.weights,
        offset,
        offset + low,
        offset + high,
        1.0 if is_numerator else -1.0,
        np.zeros((tasks, size + 1, size + 4)) if label else _NO_SUMS,
    )
    logistic_pass(
        job, tasks, workers_for(rows * (size * size + 300 if label else 8 * size), workers)
    )
    return job.sums.sum(0) if label else job.log_odds


@dataclass(frozen=True, eq=False)
class LogisticStart:
    """log r0 is a polynomial in the scaled columns, held within the range seen in training."""

    name: str
    scaling: Scaling
    pairs: np.ndarray  # as in LogisticJob
    coefficients: np.ndarray
    information: np.ndarray  # the inverse of the coefficients' covariance, were they not shrunk
    shrinkage: np.ndarray  # the ridge penalty on each
    bounds: Bounds = UNBOUNDED

    def log_ratio(self, columns: np.ndarray, workers: int) -> np.ndarray:
        shard = Shard(np.ascontiguousarray(columns), None)
        values = run_logistic(shard, self.scaling, np.array(self.pairs), self.coefficients, workers)
        return values.clip(*self.bounds, out=values)

    def is_held(self, columns: np.ndarray) -> np.ndarray:
        """Where r0 is at a bound, and so moves with neither the point nor the coefficients."""
        values = self.log_ratio(columns, 1)
        return (values <= self.bounds[0]) | (values >= self.bounds[1])

    def features(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        """The Taylor series of each feature: (series terms, features, points)."""
        axes = np.arange(len(columns))
        factors = np.zeros((len(jets), len(axes) + 1, columns.shape[1]))
        factors[0, 0], factors[0, 1:] = 1, self.scaling.standardise(columns, axes)
        term, axis = np.nonzero(jets.powers * (jets.powers.sum(1, keepdims=True) == 1))
        factors[term, axis + 1] = 1 / self.scaling.spread[axis, None]
        return jets.multiply(factors[:, self.pairs[:, 0]], factors[:, self.pairs[:, 1]])

    def series(self, columns: np.ndarray, jets: Jets, workers: int) -> np.ndarray:
        value = np.exp(self.log_ratio(columns, workers))
        if len(jets) == 1:
            return value[None]
        logarithm = np.einsum("k,tkp->tp", self.coefficients, self.features(columns, jets))
        logarithm[:, self.is_held(columns)] = 0
        return value * jets.exponential_of_slopes(logarithm)

    def covariance_beyond(self, axes: np.ndarray, degree: int, shrunk: bool = False) -> np.ndarray:
        """The part of the coefficients' covariance that a local fit does not already absorb.

        A local polynomial on `axes` reproduces the features within its degree, so their noise is
        in its own variance. What is left is the difference between two nested models.
        """
        local = np.isin(self.pairs, [0, *(axes + 1)]).all(1) & ((self.pairs > 0).sum(1) <= degree)
        information = self.information + np.diag(self.shrinkage * shrunk)
        covariance, block = np.linalg.inv(information), np.ix_(local, local)
        covariance[block] -= np.linalg.inv(information[block])
        return covariance


@dataclass(frozen=True, eq=False)
class CallableStart:
    """Any other model's ratio. `function` takes the engine's columns."""

    name: Any
    function: Callable[[np.ndarray], np.ndarray]
    scaling: Scaling
    scale: float  # the function's values are divided by it

    def _ratio(self, columns: np.ndarray) -> np.ndarray:
        # A ratio of zero could never be corrected by multiplying.
        values = self.function(columns) / self.scale
        return np.where(values < 1e-12, 0.1, np.maximum(values, 1e-4))

    def log_ratio(self, columns: np.ndarray, workers: int) -> np.ndarray:
        return np.log(self._ratio(columns))

    def series(self, columns: np.ndarray, jets: Jets, workers: int) -> np.ndarray:
        """Central differences, each with the step that balances truncation against rounding."""
        series = np.zeros((len(jets), columns.shape[1]))
        for term, powers in zip(series, jets.powers, strict=True):
            step = self.scaling.spread * 1e-12 ** (1 / (powers.sum() + 2))
            # The function may be undefined outside the data, so the steps stay within it.
            room = (step * powers / 2)[:, None]
            inside = np.clip(
                columns, self.scaling.low[:, None] + room, self.scaling.high[:, None] - room
            )
            inside = np.where((room > 0) & (np.abs(inside - columns) <= room), inside, columns)
            for taken in itertools.product(*(range(power + 1) for power in powers)):
                share = math.prod(
                    (-1) ** t / (math.factorial(t) * math.factorial(p - t) * s**p)
                    for t, p, s in zip(taken, powers, step, strict=True)
                )
                moved = inside + (step * (powers / 2 - taken))[:, None]
                term += share * self._ratio(moved)
        return series


Start = LogisticStart | CallableStart


@dataclass(frozen=True, eq=False)
class Tilt:
    """Row weights that make the samples' ratio r / r0: each row's chance of the other class."""

    start: Start
    odds: float  # numerator rows to denominator rows

    def at(self, columns: np.ndarray, is_numerator: bool, workers: int) -> np.ndarray:
        return self.of_ratio(np.exp(self.start.log_ratio(columns, workers)), is_numerator)

    def of_ratio(self, ratio: np.ndarray, is_numerator: bool) -> np.ndarray:
        return (1.0 if is_numerator else ratio) / (1 + self.odds * ratio)

    def of_shard(self, shard: Shard, is_numerator: bool, workers: int) -> np.ndarray:
        return shard.cached(self, lambda: self.at(shard.columns, is_numerator, workers))
