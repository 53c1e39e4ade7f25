"""The term for an interaction of two columns: the tensor product of a short basis in each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.prepare import Circular, Levels, Prepared
from ..engine.formulas.formula import Builder
from .features import Feature, flags, wave_count
from .harmonics import harmonic_profiles
from .term import Term, bilinear, centred, product_profiles, wave_profiles

_WAVES = 6
_LEVELS = 10


@dataclass(frozen=True, eq=False)
class MarginalBasis:
    """One column's share of a pair: a few waves `along` one of its forms, and its flags.

    They are centred, so that a pair does not repeat the main effects of its columns.
    """

    column: Prepared
    along: Feature | None
    rows: np.ndarray  # These encoded rows give the means.

    def _uncentred(self, b: Builder) -> list[int]:
        indicators = [flag.write(b) for flag in flags(self.column, _LEVELS)]
        if self.along is None:
            return indicators
        return self.along.waves(b, wave_count(self.along, _WAVES)) + indicators

    @cached_property
    def _means(self) -> np.ndarray:
        b = Builder()
        return b.formula(self._uncentred(b)).values(self.rows).mean(1)

    @cached_property
    def profiles(self) -> np.ndarray:
        count = 0 if self.along is None else wave_count(self.along, _WAVES)
        is_periodic = isinstance(self.column, Circular)
        of_waves = harmonic_profiles(count) if is_periodic else wave_profiles(count)
        return np.hstack([of_waves, np.ones((len(of_waves), len(self._means) - count))])

    def write(self, b: Builder) -> list[int]:
        return b.once_as(self, lambda: centred(b, self._uncentred(b), self._means))


class Pair(Term):
    """Every product of a function from one marginal basis and a function from another."""

    kind = "pair"

    def __init__(self, first: MarginalBasis, second: MarginalBasis, penalty: float) -> None:
        self.first, self.second, self.penalty = first, second, penalty
        self.sources = first.column, second.column
        self.profiles = product_profiles(first.profiles, second.profiles)

    @property
    def omits_levels(self) -> bool:
        """Tells whether one of its columns has more levels than a marginal basis holds."""
        return any(
            isinstance(column, Levels) and len(column.order) > _LEVELS for column in self.sources
        )

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        first, second = self.first.write(b), self.second.write(b)
        return [b.product(i, j) for i in first for j in second]

    def value(self, b: Builder, coefficients: np.ndarray) -> int:
        first, second = self.first.write(b), self.second.write(b)
        return bilinear(b, first, coefficients.reshape(len(first), -1), second)
