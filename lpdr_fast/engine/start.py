"""Starts: global models r0 of the ratio, which the local fit multiplies."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .formula import Builder, Formula
from .jets import Jets

UNBOUNDED = -math.inf, math.inf


@dataclass(frozen=True, eq=False)
class GivenRatio:
    """Any other model's ratio. Its logarithm is one more column, the last that a formula reads."""

    function: Callable[[np.ndarray], np.ndarray]  # of the encoded columns
    scale: float  # the function's values are divided by it
    low: np.ndarray  # of each column
    high: np.ndarray
    spread: np.ndarray

    def logarithm(self, columns: np.ndarray) -> np.ndarray:
        # A ratio of zero could never be corrected by multiplying.
        values = self.function(columns) / self.scale
        return np.log(np.where(values == 0, 0.1, np.maximum(values, 1e-4)))

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        """Central differences, each with the step that balances truncation against rounding."""
        series = np.zeros((len(jets), columns.shape[1]))
        for term, powers in zip(series, jets.powers, strict=True):
            step = self.spread * 1e-12 ** (1 / (powers.sum() + 2))
            # The function may be undefined outside the data, so the steps stay within it.
            room = (step * powers / 2)[:, None]
            inside = np.clip(columns, self.low[:, None] + room, self.high[:, None] - room)
            inside = np.where((room > 0) & (np.abs(inside - columns) <= room), inside, columns)
            for taken in itertools.product(*(range(power + 1) for power in powers)):
                share = math.prod(
                    (-1) ** t / (math.factorial(t) * math.factorial(p - t) * s**p)
                    for t, p, s in zip(taken, powers, step, strict=True)
                )
                term += share * self.logarithm(inside + (step * (powers / 2 - taken))[:, None])
        return series


def with_given(columns: np.ndarray, given: GivenRatio | None) -> np.ndarray:
    return columns if given is None else np.vstack([columns, given.logarithm(columns)])


class Part(NamedTuple):
    """One of the things that add up to log r0."""

    kind: str
    columns: tuple[int, ...]
    description: str


@dataclass(frozen=True, eq=False)
class Start:
    """log r0 is a formula, held within `bounds`."""

    name: Any
    logarithm: Formula  # one output
    noise: Formula  # its slope in each coefficient; then a variance that is independent of those
    covariance: np.ndarray  # of the coefficients, as far as a local fit's own variance omits it
    shares: Formula  # an output for each of the `parts`
    parts: tuple[Part, ...]
    bounds: tuple[float, float] = UNBOUNDED
    given: GivenRatio | None = None

    def scaled(self, factor: float) -> "Start":
        b, shift = Builder(), math.log(factor)
        logarithm = b.formula([b.sum([*b.include(self.logarithm), b.one], [1, shift])])
        return replace(
            self, logarithm=logarithm, bounds=(self.bounds[0] + shift, self.bounds[1] + shift)
        )

    def bounds_at(self, columns: np.ndarray) -> Any:
        return self.bounds

    def covariance_times(self, slopes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For slopes of shape (derivatives, coefficients, points)."""
        return self.covariance @ slopes

    def unbounded(self, columns: np.ndarray, workers: int) -> np.ndarray:
        return self.logarithm.values(with_given(columns, self.given), workers)[0]

    def ratio(self, columns: np.ndarray, workers: int) -> np.ndarray:
        values = self.unbounded(columns, workers)
        return np.exp(values.clip(*self.bounds_at(columns), out=values), out=values)

    def _inputs(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        series = jets.of_columns(columns)
        if self.given is None:
            return series
        return np.concatenate([series, self.given.series(columns, jets)[:, None]], axis=1)

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        """The Taylor series of r0: (series terms, points)."""
        logarithm = self.logarithm.series(self._inputs(columns, jets), jets)[:, 0]
        held = logarithm[0].clip(*self.bounds_at(columns))
        logarithm[1:, held != logarithm[0]] = 0
        logarithm[0] = held
        return jets.exponential(logarithm)

    def noise_series(self, columns: np.ndarray, jets: Jets) -> tuple[np.ndarray, np.ndarray]:
        """The series of log r0's slope in each coefficient, and its independent variance."""
        series = self.noise.series(self._inputs(columns, jets), jets)
        return series[:, :-1], series[0, -1]


class ManyStarts(Start):
    """Those of a batch. A point's last column is its pair, by which the formulas look up numbers.

    The covariance has the pairs along its first axis, and each bound is an array.
    """

    def bounds_at(self, columns: np.ndarray) -> Any:
        return np.take(self.bounds, columns[-1].astype(np.intp), axis=1)

    def covariance_times(self, slopes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pairs, counts = np.unique(columns[-1].astype(np.intp), return_counts=True)
        # Each pair's points come in a run, and go side by side for one product of matrices.
        is_point = np.arange(counts.max()) < counts[:, None]
        table = np.zeros((len(slopes), *is_point.shape, slopes.shape[1]))
        table[:, is_point] = slopes.swapaxes(1, 2)
        return (table @ self.covariance[pairs])[:, is_point].swapaxes(1, 2)
