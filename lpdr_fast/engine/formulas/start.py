"""Evaluates starts: the global models r0 of the ratio, which the local fit multiplies."""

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
    """A ratio from the user's own function. Formulas read its logarithm as one more column."""

    function: Callable[[np.ndarray], np.ndarray]  # It takes the encoded columns.
    scale: float  # The function's values are divided by this.
    low: np.ndarray  # This and the next two fields describe each column of the training rows.
    high: np.ndarray
    spread: np.ndarray

    def logarithm(self, columns: np.ndarray) -> np.ndarray:
        # A ratio of zero could never be corrected by multiplying.
        values = self.function(columns) / self.scale
        return np.log(np.where(values == 0, 0.1, np.maximum(values, 1e-4)))

    def series(self, columns: np.ndarray, jets: Jets) -> np.ndarray:
        """Returns the Taylor series of the logarithm, by central differences.

        Each order has the step that balances truncation against rounding.
        """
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
    """Returns the columns, with the logarithm of any given ratio as a last column."""
    return columns if given is None else np.vstack([columns, given.logarithm(columns)])


class StartPart(NamedTuple):
    """Describes one summand of log r0, for `explain`."""

    kind: str
    columns: tuple[int, ...]
    description: str


@dataclass(frozen=True, eq=False)
class Start:
    """A fitted start and its uncertainty. log r0 is a formula, clipped to `bounds`."""

    name: Any
    logarithm: Formula  # It has one output.
    # Its outputs are the slope of log r0 in each coefficient, and then a further variance.
    noise: Formula
    # This is the coefficients' covariance, as far as a local fit's own variance omits it.
    covariance: np.ndarray
    shares: Formula  # It has an output for each of the `parts`.
    parts: tuple[StartPart, ...]
    bounds: tuple[float, float] = UNBOUNDED
    given: GivenRatio | None = None

    def scaled(self, factor: float) -> "Start":
        """Returns this start multiplied by a constant."""
        b, shift = Builder(), math.log(factor)
        logarithm = b.formula([b.sum([*b.include(self.logarithm), b.one], [1, shift])])
        return replace(
            self, logarithm=logarithm, bounds=(self.bounds[0] + shift, self.bounds[1] + shift)
        )

    def bounds_at(self, columns: np.ndarray) -> Any:
        return self.bounds

    def covariance_times(self, slopes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the covariance times slopes of shape (derivatives, coefficients, points)."""
        return self.covariance @ slopes

    def unbounded(self, columns: np.ndarray, workers: int) -> np.ndarray:
        """Returns log r0 at each point, before it is clipped."""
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
        """Returns the Taylor series of r0, of shape (series terms, points)."""
        logarithm = self.logarithm.series(self._inputs(columns, jets), jets)[:, 0]
        held = logarithm[0].clip(*self.bounds_at(columns))
        logarithm[1:, held != logarithm[0]] = 0
        logarithm[0] = held
        return jets.exponential(logarithm)

    def noise_series(self, columns: np.ndarray, jets: Jets) -> tuple[np.ndarray, np.ndarray]:
        """Returns the series of log r0's slope in each coefficient, and its further variance."""
        series = self.noise.series(self._inputs(columns, jets), jets)
        return series[:, :-1], series[0, -1]


class ManyStarts(Start):
    """The starts of a batch. A point's last column tells its pair.

    The formulas look up their numbers by that column. The covariance has the pairs along its first
    axis, and each bound is an array.
    """

    def bounds_at(self, columns: np.ndarray) -> Any:
        return np.take(self.bounds, columns[-1].astype(np.intp), axis=1)

    def covariance_times(self, slopes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        pairs, counts = np.unique(columns[-1].astype(np.intp), return_counts=True)
        # Each pair's points are consecutive. Padding them to one length allows one matrix product.
        is_point = np.arange(counts.max()) < counts[:, None]
        table = np.zeros((len(slopes), *is_point.shape, slopes.shape[1]))
        table[:, is_point] = slopes.swapaxes(1, 2)
        return (table @ self.covariance[pairs])[:, is_point].swapaxes(1, 2)
