"""Any shape in one column: a curve of a number, or an effect for each level."""

import numpy as np

from ..data.prepare import Prepared
from ..engine.formula import Builder
from .features import ANGLE, VALUE, Feature, flags, wave_count, waves
from .harmonics import harmonic_profiles
from .term import Term, wave_profiles

WAVES = 14
_HARMONICS = 24  # cosines and sines together
COMMON_LEVELS = 48  # that get a coefficient in the regression; see `rare` for the others
_SLOPE = 0.25  # the relative prior variance of a straight line, which goes on in the tails


class Curve(Term):
    """`along` is None for a column that has only flags."""

    kind = "column"

    def __init__(self, column: Prepared, along: Feature | None, price: float) -> None:
        self.sources, self.along, self.price = (column,), along, price
        self.flags = flags(column, COMMON_LEVELS, heaps=True)
        self.profiles = np.ones((1, len(self.flags)))
        if along is not None:
            is_round = along.form == ANGLE
            self.count = wave_count(along, _HARMONICS if is_round else WAVES)
            self.lines = [] if is_round else [along]
            shapes = (harmonic_profiles if is_round else wave_profiles)(self.count)
            others = [[_SLOPE] * len(self.lines) + [1] * len(self.flags)] * 3
            self.profiles = np.hstack([shapes, others])

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        marks = [flag.write(b) for flag in self.flags]
        if self.along is None:
            return marks
        return [*self.along.waves(b, self.count), *(own.write(b) for own in self.lines), *marks]


class Ends(Term):
    """A bend at each end of a column's range, where a curve's waves have levelled off."""

    kind = "column"
    price = 0.0
    profiles = np.ones((1, 2))

    def __init__(self, column: Prepared) -> None:
        self.sources = (column,)

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        line = Feature(self.sources[0], VALUE).write(b)
        square = b.product(line, line, 1, b.one, -1)
        return [square, b.product(square, waves(b, line, 1)[1])]
