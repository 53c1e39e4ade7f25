"""Defines the paper's estimator, with the one rule that sets every degree and bandwidth."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

import lpdr_fast as lp
from lpdr_fast import study


def degree_for(smoothness: float) -> int:
    return math.ceil(smoothness) - 1


@dataclass(frozen=True)
class Estimator:
    """Fits a local polynomial of this degree, with h = n^(-1/(2 smoothness + d))."""

    degree: int
    smoothness: float
    log_factor: bool = False

    @classmethod
    def for_smoothness(cls, smoothness: float, *, log_factor: bool = False) -> "Estimator":
        return cls(degree_for(smoothness), smoothness, log_factor)

    def bandwidth(self, n: int, d: int) -> float:
        size = n / math.log(n) if self.log_factor else n
        return size ** (-1 / (2 * self.smoothness + d))

    def options(self, n: int, d: int) -> dict[str, Any]:
        return {"degree": self.degree, "bandwidth": self.bandwidth(n, d), "workers": 1}

    def fit(self, x: np.ndarray, y: np.ndarray) -> lp.DensityRatio:
        return lp.fit(x, y, **self.options(min(len(x), len(y)), x.shape[1]))

    def for_study(self, d: int, **options: Any) -> study.LocalPolynomial:
        """Returns the estimator for a study. It has no intervals unless `options` ask."""
        return study.LocalPolynomial(
            degree=self.degree,
            bandwidth=lambda n, m: self.bandwidth(min(n, m), d),
            **{"interval": None, "workers": 1} | options,
        )
