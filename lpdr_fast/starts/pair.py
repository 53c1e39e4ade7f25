"""How two columns act together: the products of their short bases."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.prepare import Circular, Levels, Prepared
from ..engine.formula import Builder
from .features import Feature, flags, wave_count
from .harmonics import harmonic_profiles
from .term import Term, bilinear, wave_profiles

_WAVES = 6
_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Side:
    """A column's short basis. It is centred, so that a pair adds to the columns' own effects."""

    column: Prepared
    along: Feature | None
    rows: np.ndarray  # some encoded ones, for the means

    def _plain(self, b: Builder) -> list[int]:
        marks = [flag.write(b) for flag in flags(self.column, _LEVELS)]
        if self.along is None:
            return marks
        return self.along.waves(b, wave_count(self.along, _WAVES)) + marks

    @cached_property
    def _means(self) -> list[float]:
        b = Builder()
        return b.formula(self._plain(b)).values(self.rows).mean(1).tolist()

    @cached_property
    def profiles(self) -> np.ndarray:
        count = 0 if self.along is None else wave_count(self.along, _WAVES)
        shapes = (harmonic_profiles if isinstance(self.column, Circular) else wave_profiles)(count)
        return np.hstack([shapes, np.ones((3, len(self._means) - count))])

    def write(self, b: Builder) -> list[int]:
        return b.once(_centred, self)


def _centred(b: Builder, side: Side) -> list[int]:
    pairs = zip(side._plain(b), side._means, strict=True)
    return [b.product(register, b.one, 1, b.one, -mean) for register, mean in pairs]


class Pair(Term):
    kind = "pair"

    def __init__(self, first: Side, second: Side, price: float) -> None:
        self.sides, self.sources, self.price = (first, second), (first.column, second.column), price
        self.profiles = (first.profiles[:, :, None] * second.profiles[:, None]).reshape(3, -1)

    @property
    def omits_levels(self) -> bool:
        return any(isinstance(own, Levels) and len(own.order) > _LEVELS for own in self.sources)

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        first, second = (side.write(b) for side in self.sides)
        return [b.product(i, j) for i in first for j in second]

    def value(self, b: Builder, coefficients: np.ndarray) -> int:
        first, second = (side.write(b) for side in self.sides)
        return bilinear(b, first, coefficients.reshape(len(first), -1), second)
