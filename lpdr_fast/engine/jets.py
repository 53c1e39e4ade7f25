"""Arithmetic on truncated Taylor series, whose terms lie along the first axis of an array."""

import itertools
import math
from functools import lru_cache

import numpy as np

MultiIndex = tuple[int, ...]


class Jets:
    """Series with the terms that the derivatives in `wanted` depend on, the constant first."""

    def __init__(self, wanted: tuple[MultiIndex, ...]) -> None:
        terms = sorted({j for k in wanted for j in _divisors(k)}, key=lambda k: (sum(k), k))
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

    def exponential_of_slopes(self, series: np.ndarray) -> np.ndarray:
        """exp(series - its constant term), by Horner's rule."""
        slopes, one = series.copy(), np.zeros_like(series)
        slopes[0], one[0] = 0, 1
        result = one
        for power in range(self.order, 0, -1):
            result = one + self.multiply(slopes, result) / power
        return result

    def derivatives(self, series: np.ndarray) -> np.ndarray:
        """The wanted derivatives of a series."""
        if len(self) == 1:
            return series
        return series[self.wanted] * self.factorials.reshape(-1, *[1] * (series.ndim - 1))


def _divisors(powers: MultiIndex) -> list[MultiIndex]:
    return list(itertools.product(*(range(power + 1) for power in powers)))


@lru_cache(maxsize=64)
def jets_for(*wanted: MultiIndex) -> Jets:
    return Jets(wanted)
