"""Projection pursuit: a curve along one learned direction, or a surface over two.

The term is f(a'x) or f(a'x, b'x), where x holds centred features and a and b are *loadings*. The
solver moves the loadings with all other coefficients, by Gauss-Newton steps.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebder

from ..engine.formulas.formula import Builder
from ..engine.formulas.start import StartPart
from ..engine.terms.evidence import VARIANCES, RidgeBlock, scale_of
from .features import Feature, Names, first_wave_slope, waves
from .linear import form_profiles
from .term import FittedTerm, Term, bilinear, centred, columns_of, product_profiles, wave_profiles

_WAVES = {1: 12, 2: 8}  # Each direction of a curve, or of a surface, has so many waves.
SPREAD = 0.65  # a'x begins with this standard deviation, so that its waves reach into the tails.
_LINE_VARIANCE = 0.1  # A straight line along each direction has this relative prior variance.
_STIFFNESS = 100.0  # A step stretches a direction by about a tenth, unless the rows insist.
_NAMED_COLUMNS = 4  # A description lists so many columns of each direction.
_LEAST_LOADING = 0.1  # A part omits columns whose loading is below this share of the greatest.


@cache
def _profiles(rank: int) -> np.ndarray:
    """Returns the profiles of the waves, or of their products, and then of the straight lines."""
    of_waves = wave_profiles(_WAVES[rank])
    with_constant = np.hstack([np.ones((len(of_waves), 1)), of_waves])
    table = with_constant if rank == 1 else product_profiles(with_constant, with_constant)
    return np.hstack([table[:, 1:], np.full((len(table), rank), _LINE_VARIANCE)])


@cache
def _differentiator(rank: int) -> np.ndarray:
    """Returns the matrix that takes a Chebyshev series to that of its derivative."""
    return chebder(np.eye(_WAVES[rank] + 1))


class Projection(Term):
    """A function of `rank` linear combinations of some features, with these means and covariance.

    Its coefficients are those of the waves, then a slope along each direction, and then the
    loadings of each direction in turn.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        means: np.ndarray,
        covariance: np.ndarray,
        rank: int,
        penalty: float,
    ) -> None:
        self.features, self.means, self.covariance = features, means, covariance
        self.rank, self.penalty = rank, penalty
        self.sources = tuple(dict.fromkeys(feature.source for feature in features))
        self.kind = "direction" if rank == 1 else "plane"
        self.profiles = _profiles(rank)

    def along(self, loadings: np.ndarray) -> FittedTerm:
        """Returns the term with a value of zero, and `loadings` of shape (rank, features).

        The solver cannot drop it, and may move its prior variances only within limits.
        """
        of_basis = RidgeBlock(
            self.profiles, scale_of(0.1), 0, -np.inf, 1.0, scale_of(0.01), scale_of(16)
        )
        typical = scale_of(SPREAD**2 / len(self.features))
        profiles = np.tile(form_profiles(self.features), self.rank)
        of_loadings = RidgeBlock(profiles, typical, 0, -np.inf, 1.0, typical - 2, typical + 2)
        coefficients = np.append(np.zeros(self.basis_size), loadings)
        return FittedTerm(self, coefficients, (of_basis, of_loadings))

    def loadings(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients[self.basis_size :].reshape(self.rank, -1)

    def column_loadings(self, coefficients: np.ndarray) -> np.ndarray:
        """Returns the loadings per standard deviation, summed by column: (rank, sources)."""
        owners = [self.sources.index(feature.source) for feature in self.features]
        spreads = np.sqrt(self.covariance.diagonal())
        return np.array([np.bincount(owners, row * spreads) for row in self.loadings(coefficients)])

    def centred_features(self, b: Builder) -> list[int]:
        return b.once(_centred_features, self)

    def directions(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes a row's coordinate along each direction."""
        # The builder remembers a result by its arguments, and an array is not hashable.
        return b.once(_directions, self, self.loadings(coefficients).tobytes())

    def _waves(self, b: Builder, coefficients: np.ndarray) -> list[list[int]]:
        return [waves(b, line, _WAVES[self.rank]) for line in self.directions(b, coefficients)]

    def _wave_products(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes every product of one wave along each direction, beginning with the constant."""
        by_direction = self._waves(b, coefficients)
        return by_direction[0] if self.rank == 1 else b.once(_products, *map(tuple, by_direction))

    def _series(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the Chebyshev series, with an axis for each direction, and the lines' slopes."""
        count = self.basis_size - self.rank
        series = np.append(0, coefficients[:count]).reshape([_WAVES[self.rank] + 1] * self.rank)
        return series, coefficients[count : self.basis_size]

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return self._wave_products(b, coefficients)[1:] + self.directions(b, coefficients)

    def value(self, b: Builder, coefficients: np.ndarray) -> int:
        if self.rank == 1:
            return b.sum(self.basis(b, coefficients), coefficients[: self.basis_size])
        first, second = self._waves(b, coefficients)
        series, line_slopes = self._series(coefficients)
        registers = [bilinear(b, first, series, second), *self.directions(b, coefficients)]
        return b.sum(registers, [1, *line_slopes])

    def slopes(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes the derivative in each loading: the slope along a direction, times a feature."""
        products = self._wave_products(b, coefficients)
        series, line_slopes = self._series(coefficients)
        features, slopes = self.centred_features(b), []
        for axis, line in enumerate(self.directions(b, coefficients)):
            derivative = np.zeros_like(series)
            derivative.swapaxes(0, axis)[:-1] = _differentiator(self.rank) @ series.swapaxes(
                0, axis
            )
            per_wave = b.sum(products, derivative.ravel())
            slope = b.product(per_wave, first_wave_slope(b, line), 1, b.one, line_slopes[axis])
            slopes += [b.product(slope, feature) for feature in features]
        return slopes

    def constrain_step(self, fitted: FittedTerm, gram: np.ndarray, score: np.ndarray) -> None:
        """Resists moves that only stretch or mix the directions within their own span.

        The curve or surface can undo such a move, so the loadings' prior would shrink them for
        ever. This cancels the prior's gradient along those moves, and adds curvature there.
        """
        size = self.basis_size
        if not fitted.coefficients[:size].any():
            return
        loadings, prior = self.loadings(fitted.coefficients), fitted.blocks[1]
        covariances = loadings @ self.covariance
        # Times a change in the loadings, these give its components along the present directions.
        duals = np.linalg.pinv(covariances @ loadings.T, hermitian=True) @ covariances
        prior_variances = VARIANCES[prior.scale] * prior.profiles[prior.shape]
        prior_gradient = loadings / prior_variances.reshape(self.rank, -1)
        score[size:] += (prior_gradient @ loadings.T @ duals).ravel()
        gram[size:, size:] += np.kron(np.eye(self.rank), _STIFFNESS * duals.T @ duals)

    def parts(
        self, b: Builder, fitted: FittedTerm, names: Names
    ) -> Iterator[tuple[StartPart, int]]:
        loadings = self.column_loadings(fitted.coefficients)
        description = "; ".join(self._describe(row, names) for row in loadings)
        sizes = np.abs(loadings).max(0)
        count = np.sum(sizes >= _LEAST_LOADING * sizes.max())
        sources = [self.sources[i] for i in np.argsort(-sizes, kind="stable")[:count]]
        yield StartPart(self.kind, columns_of(sources), description), fitted.write(b)

    def _describe(self, loadings: np.ndarray, names: Names) -> str:
        leading = np.argsort(-np.abs(loadings), kind="stable")[:_NAMED_COLUMNS]
        text = " ".join(f"{loadings[i]:+.2f} {names.of(self.sources[i])}" for i in leading)
        return f"{text} ..." if len(loadings) > _NAMED_COLUMNS else text


def _centred_features(b: Builder, term: Projection) -> list[int]:
    return centred(b, [feature.write(b) for feature in term.features], term.means)


def _directions(b: Builder, term: Projection, loadings: bytes) -> list[int]:
    rows = np.frombuffer(loadings).reshape(term.rank, -1)
    return [b.sum(term.centred_features(b), row) for row in rows]


def _products(b: Builder, first: tuple[int, ...], second: tuple[int, ...]) -> list[int]:
    return [b.product(i, j) for i in first for j in second]
