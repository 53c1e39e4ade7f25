"""Terms that hold many columns under one penalty: all of them, or all their products."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..data.prepare import Prepared
from ..engine.formula import Builder
from ..engine.start import Part
from .features import SCORE, VALUE, Feature, Names, flags, forms
from .term import Member, Term, columns_of

_LEVELS = 10  # of a column, in the linear term; its level effects have the others
_WIDEST = 256  # features under one penalty: the cost of choosing it grows as their cube
_FEW_COLUMNS = 3  # with more, squares alone would stand in for each column's own curve
_UNUSED = 1e-3  # the relative prior variance of a form that a shape passes over


def linear_features(columns: Sequence[Prepared]) -> list[Feature]:
    return [feature for column in columns for feature in forms(column) + flags(column, _LEVELS)]


def form_profiles(features: Sequence[Feature]) -> np.ndarray:
    """Both forms of each column; its values alone; its scores alone."""
    scored = {f.source for f in features if f.form == SCORE}
    if not scored:
        return np.ones((1, len(features)))
    rivals = [[f.form == form and f.source in scored for f in features] for form in (SCORE, VALUE)]
    return np.where([[False] * len(features), *rivals], _UNUSED, 1.0)


class Linear(Term):
    kind = "linear"

    def __init__(self, features: Sequence[Feature], price: float) -> None:
        self.features, self.price, self.profiles = features, price, form_profiles(features)
        self.sources = tuple(dict.fromkeys(feature.source for feature in features))

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return [feature.write(b) for feature in self.features]

    def within(self, columns: Sequence[Prepared], count: int) -> list[bool]:
        return [feature.source in columns for feature in self.features]

    def parts(self, b: Builder, member: Member, names: Names) -> Iterator[tuple[Part, int]]:
        places: dict[Prepared, list[int]] = {}
        for i, feature in enumerate(self.features):
            places.setdefault(feature.source, []).append(i)
        for source, own in places.items():
            register = b.sum([self.features[i].write(b) for i in own], member.coefficients[own])
            yield Part("column", columns_of((source,)), names.of(source)), register


def linear_terms(columns: Sequence[Prepared], price: float) -> list[Linear]:
    features = linear_features(columns)
    return [Linear(features[i : i + _WIDEST], price) for i in range(0, len(features), _WIDEST)]


class Quadratic(Term):
    """For many small changes of spread and correlation at once."""

    kind = "quadratic"

    def __init__(self, features: Sequence[Feature], price: float, *, crossed: bool = True) -> None:
        count = len(features)
        self.pairs = [(i, j) for i in range(count) for j in range(i, count if crossed else i + 1)]
        self.features, self.price = features, price
        self.sources = tuple(feature.source for feature in features)
        squares = np.array([i == j for i, j in self.pairs])
        self.profiles = np.array([np.where(squares, 0.5, 1), np.where(squares, 1, _UNUSED)])
        self.profiles = self.profiles[: 1 if squares.all() or count > _FEW_COLUMNS else 2]

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        r = [feature.write(b) for feature in self.features]
        return [b.product(r[i], r[j], 1, b.one, -(i == j)) for i, j in self.pairs]

    def parts(self, b: Builder, member: Member, names: Names) -> Iterator[tuple[Part, int]]:
        basis = self.basis(b, member.coefficients)
        for (i, j), register, factor in zip(self.pairs, basis, member.coefficients, strict=True):
            sources = tuple(dict.fromkeys([self.sources[i], self.sources[j]]))
            words = " and ".join(map(names.of, sources))
            yield (
                Part("column" if i == j else "pair", columns_of(sources), words),
                b.sum([register], [factor]),
            )
