"""The linear and quadratic terms, each of which holds many columns under one prior variance."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..data.prepare import Prepared
from ..engine.formulas.formula import Builder
from ..engine.formulas.start import StartPart
from .features import NORMAL_SCORE, VALUE, Feature, Names, flags, forms
from .term import FittedTerm, Term, part_of

_LEVELS = 10  # The linear term has so many levels of a column. The column's `Curve` has more.
_MOST_FEATURES = 256  # A term has no more, since choosing its prior costs the cube of their number.
_FEW_COLUMNS = 3  # With more, a quadratic of squares alone would displace the columns' own curves.
_NEGLIGIBLE = 1e-3  # A profile gives this relative prior variance to what it all but leaves out.


def linear_features(columns: Sequence[Prepared]) -> list[Feature]:
    return [feature for column in columns for feature in forms(column) + flags(column, _LEVELS)]


def form_profiles(features: Sequence[Feature]) -> np.ndarray:
    """Returns the priors that use both forms of each column, its value only, or its normal score.

    If no column has two forms, there is only the first.
    """
    with_both = {feature.source for feature in features if feature.form == NORMAL_SCORE}
    if not with_both:
        return np.ones((1, len(features)))
    is_score = [feature.form == NORMAL_SCORE for feature in features]
    is_value = [feature.form == VALUE and feature.source in with_both for feature in features]
    return np.where([[False] * len(features), is_score, is_value], _NEGLIGIBLE, 1.0)


class Linear(Term):
    """A slope for each of many features."""

    kind = "linear"

    def __init__(self, features: Sequence[Feature], penalty: float) -> None:
        self.features, self.penalty = features, penalty
        self.profiles = form_profiles(features)
        self.sources = tuple(dict.fromkeys(feature.source for feature in features))

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return [feature.write(b) for feature in self.features]

    def acts_within(self, columns: Sequence[Prepared], count: int) -> list[bool]:
        return [feature.source in columns for feature in self.features]

    def parts(
        self, b: Builder, fitted: FittedTerm, names: Names
    ) -> Iterator[tuple[StartPart, int]]:
        by_column: dict[Prepared, list[int]] = {}
        for i, feature in enumerate(self.features):
            by_column.setdefault(feature.source, []).append(i)
        for source, indices in by_column.items():
            registers = [self.features[i].write(b) for i in indices]
            yield part_of("column", [source], names), b.sum(registers, fitted.coefficients[indices])


def linear_terms(columns: Sequence[Prepared], penalty: float) -> list[Term]:
    """Returns the linear term of some columns, in several pieces if it has very many features."""
    features = linear_features(columns)
    firsts = range(0, len(features), _MOST_FEATURES)
    return [Linear(features[first : first + _MOST_FEATURES], penalty) for first in firsts]


class Quadratic(Term):
    """The squares of some features and, if it is `crossed`, their products.

    It captures many small changes of spread and correlation at once.
    """

    kind = "quadratic"

    def __init__(self, features: Sequence[Feature], penalty: float, *, crossed: bool) -> None:
        count = len(features)
        self.features, self.penalty = features, penalty
        self.sources = tuple(feature.source for feature in features)
        self.pairs = [(i, j) for i in range(count) for j in range(i, count if crossed else i + 1)]
        is_square = np.array([i == j for i, j in self.pairs])
        # The square of a standard normal has twice the variance of a product of two.
        profiles = [np.where(is_square, 0.5, 1)]
        if count <= _FEW_COLUMNS and not is_square.all():
            profiles.append(np.where(is_square, 1, _NEGLIGIBLE))
        self.profiles = np.array(profiles)

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        x = [feature.write(b) for feature in self.features]
        # Each square is centred at its mean of 1.
        return [b.product(x[i], x[j], 1, b.one, -1 if i == j else 0) for i, j in self.pairs]

    def parts(
        self, b: Builder, fitted: FittedTerm, names: Names
    ) -> Iterator[tuple[StartPart, int]]:
        basis = self.basis(b, fitted.coefficients)
        for (i, j), register, factor in zip(self.pairs, basis, fitted.coefficients, strict=True):
            if i == j:
                part = part_of("column", [self.sources[i]], names)
            else:
                part = part_of("pair", [self.sources[i], self.sources[j]], names)
            yield part, b.sum([register], [factor])
