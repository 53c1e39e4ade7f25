"""Does arithmetic on truncated Taylor series in several variables, which are also called jets.

A series is an array whose first axis holds its coefficients. Running a computation on series in
place of numbers gives its exact derivatives.
"""

import itertools
import math
from functools import lru_cache

import numpy as np

MultiIndex = tuple[int, ...]


class Jets:
    """The series that hold just the terms on which the derivatives in `wanted` depend.

    The constant comes first. With `log`, the wanted derivatives are those of a series' logarithm.
    """

    def __init__(self, wanted: tuple[MultiIndex, ...], log: bool = False) -> None:
        terms = sorted({j for k in wanted for j in _divisors(k)}, key=lambda k: (sum(k), k))
        self.indices, self.log = wanted, log
        self.position = {k: i for i, k in enumerate(terms)}
        self.powers = np.array(terms, dtype=np.int64)
        self.order = sum(terms[-1])
        self.wanted = np.array([self.position[k] for k in wanted])
        self.factorials = np.array([math.prod(map(math.factorial, k)) for k in wanted], dtype=float)
        self._products = [
            (i, self.position[j], self.position[tuple(a - b for a, b in zip(k, j, strict=True))])
            for i, k in enumerate(terms)
            for j in _divisors(k)
        ]

    def __len__(self) -> int:
        return len(self.powers)

    def multiply(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if len(self) == 1:
            return left * right
        product = np.zeros(np.broadcast_shapes(left.shape, right.shape))
        for k, i, j in self._products:
            product[k] += left[i] * right[j]
        return product

    def compose(self, slopes: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Returns the sum over k of slopes[k - 1] (series - its constant)^k, by Horner's rule.

        If `slopes` are a function's Taylor coefficients at that constant, this is the function of
        the series, apart from its own constant term.
        """
        change, result = series.copy(), np.zeros_like(series)
        change[0] = 0
        for slope in slopes[: self.order][::-1]:
            result[0] += slope
            result = self.multiply(change, result)
        return result

    def exponential(self, series: np.ndarray) -> np.ndarray:
        result = self.compose(1 / np.cumprod(np.arange(1.0, self.order + 1)), series)
        result[0] = 1
        return result * np.exp(series[0])

    def power(self, series: np.ndarray, exponent: np.ndarray | float) -> np.ndarray:
        """Returns a power of a series whose constant term is positive."""
        orders = np.arange(1, self.order + 1).reshape(-1, *[1] * (series.ndim - 1))
        binomial = np.cumprod((exponent + 1 - orders) / (orders * series[0]), axis=0)
        result = self.compose(binomial, series)
        result[0] = 1
        return result * series[0] ** exponent

    def of_columns(self, columns: np.ndarray) -> np.ndarray:
        """Returns the series of the columns themselves: (series terms, columns, points)."""
        if len(self) == 1:
            return columns[None]
        series = np.zeros((len(self), *columns.shape))
        series[0] = columns
        is_linear = self.powers.sum(1, keepdims=True) == 1
        series[np.nonzero(self.powers * is_linear)] = 1
        return series

    def derivatives(self, series: np.ndarray) -> np.ndarray:
        """Returns the wanted derivatives of a series, along the first axis."""
        if len(self) == 1:
            return series
        return series[self.wanted] * self.factorials.reshape(-1, *[1] * (series.ndim - 1))

    def values(self, series: np.ndarray) -> np.ndarray:
        """Returns the wanted derivatives of a series, or with `log` those of its logarithm.

        The logarithm is NaN unless the constant is positive.
        """
        if not self.log:
            return self.derivatives(series)
        constant = np.where(series[0] > 0, series[0], np.nan)
        orders = np.arange(1.0, self.order + 1)
        logarithm = self.compose((-1) ** (orders + 1) / orders, series / constant)
        logarithm[0] = np.log(constant)
        return self.derivatives(logarithm)

    def slopes(self, series: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """Returns how `values` moves, to first order, with each of some changes in the series.

        `changes` has the shape (series terms, changes, points), and the result (derivatives,
        changes, points).
        """
        if self.log:
            is_positive = series[0] > 0
            inverse = self.power(np.where(is_positive, series, 1.0), -1.0) * is_positive
            changes = self.multiply(changes, inverse[:, None])
        return self.derivatives(changes)


def _divisors(powers: MultiIndex) -> list[MultiIndex]:
    """Returns the powers of every monomial that divides this one."""
    return list(itertools.product(*(range(power + 1) for power in powers)))


@lru_cache(maxsize=64)
def jets_for(*wanted: MultiIndex, log: bool = False) -> Jets:
    return Jets(wanted, log)
