"""Robust location, spread and limits of each column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Scaling:
    """Values beyond `low` and `high` are treated as if they lay there."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @cached_property
    def table(self) -> np.ndarray:
        return np.array([self.low, self.high, self.centre, 1 / self.spread])

    def clip(self, columns: np.ndarray, axes: np.ndarray) -> np.ndarray:
        chosen = columns[axes]
        np.maximum(chosen, self.low[axes, None], out=chosen)
        return np.minimum(chosen, self.high[axes, None], out=chosen)

    def standardise(self, columns: np.ndarray, axes: np.ndarray) -> np.ndarray:
        return (self.clip(columns, axes) - self.centre[axes, None]) / self.spread[axes, None]
