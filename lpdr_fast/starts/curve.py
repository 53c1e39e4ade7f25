"""Terms for any shape in one column: a curve of a number, or an effect for each level."""

import numpy as np

from ..data.prepare import Prepared
from ..engine.formulas.formula import Builder
from .features import ANGLE, VALUE, Feature, flags, wave_count, waves
from .harmonics import harmonic_profiles
from .term import Term, wave_profiles

WAVES = 14
_HARMONICS = 24  # This counts the cosines and the sines together.
COMMON_LEVELS = 48  # So many levels get a coefficient in the regression. `rare` fits the others.
# A curve also has a straight line, with this relative prior variance, which goes on in the tails.
_LINE_VARIANCE = 0.25


class Curve(Term):
    """Waves and a line `along` one form of a column, and an effect for each of its flags.

    `along` is None for a column that has only flags, such as a category.
    """

    kind = "column"

    def __init__(self, column: Prepared, along: Feature | None, penalty: float) -> None:
        self.sources = (column,)
        self.along, self.penalty = along, penalty
        self.flags = flags(column, COMMON_LEVELS, point_masses=True)
        self.profiles = np.ones((1, len(self.flags)))
        if along is None:
            return
        if along.form == ANGLE:
            self.wave_count = wave_count(along, _HARMONICS)
            self.lines = []
            of_waves = harmonic_profiles(self.wave_count)
        else:
            self.wave_count = wave_count(along, WAVES)
            self.lines = [along]
            of_waves = wave_profiles(self.wave_count)
        of_others = [_LINE_VARIANCE] * len(self.lines) + [1] * len(self.flags)
        self.profiles = np.hstack([of_waves, [of_others] * len(of_waves)])

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        indicators = [flag.write(b) for flag in self.flags]
        if self.along is None:
            return indicators
        curves = self.along.waves(b, self.wave_count)
        return curves + [line.write(b) for line in self.lines] + indicators


class EdgeBends(Term):
    """A bend at each end of a column's range, where a curve's waves have levelled off.

    Only the start behind the intervals has this term. It allows for a wrong slope at a hard edge.
    """

    kind = "column"
    penalty = 0.0
    profiles = np.ones((1, 2))

    def __init__(self, column: Prepared) -> None:
        self.sources = (column,)

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        line = Feature(self.sources[0], VALUE).write(b)
        square = b.product(line, line, 1, b.one, -1)
        # The first wave is near -1 at one end and 1 at the other, so it tells the ends apart.
        return [square, b.product(square, waves(b, line, 1)[1])]
