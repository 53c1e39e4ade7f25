"""A curve along a learned direction, or a surface over a learned plane."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.polynomial.chebyshev import chebder

from ..engine.evidence import VARIANCES, Block, scale_of
from ..engine.formula import Builder
from ..engine.start import Part
from .features import Feature, Names, squash_slope, waves
from .linear import form_profiles
from .term import Member, Term, bilinear, columns_of, wave_profiles

_WAVES = {1: 12, 2: 8}  # along each direction
SPREAD = 0.65  # of a direction: its waves then reach into the tails, as a dense sum needs
_SLOPE = 0.1  # the relative prior variance of a straight line along each
_STIFFNESS = 100.0  # a direction stretches by about a tenth in a step, unless the rows insist
_NAMED_COLUMNS = 4


@cache
def _profiles(rank: int) -> np.ndarray:
    side = np.hstack([np.ones((3, 1)), wave_profiles(_WAVES[rank])])
    table = side if rank == 1 else (side[:, :, None] * side[:, None]).reshape(3, -1)
    return np.hstack([table[:, 1:], np.full((3, rank), _SLOPE)])


@cache
def _differentiator(rank: int) -> np.ndarray:
    return chebder(np.eye(_WAVES[rank] + 1))


class Projection(Term):
    """Its coefficients are those of its basis, then the loadings of each direction in turn."""

    def __init__(
        self,
        features: Sequence[Feature],
        means: np.ndarray,
        covariance: np.ndarray,
        rank: int,
        price: float,
    ) -> None:
        self.covariance = covariance
        self.features, self.means, self.rank, self.price = features, means, rank, price
        self.sources = tuple(dict.fromkeys(feature.source for feature in features))
        self.kind, self.profiles = ("direction", "plane")[rank - 1], _profiles(rank)

    def along(self, loadings: np.ndarray) -> Member:
        """Still flat. `loadings` has a row for each direction."""
        scale = scale_of(SPREAD**2 / len(self.features))
        profiles = np.tile(form_profiles(self.features), self.rank)
        blocks = (
            Block(self.profiles, scale_of(0.1), 0, -np.inf, 1.0, scale_of(0.01), scale_of(16)),
            Block(profiles, scale, 0, -np.inf, 1.0, scale - 2, scale + 2),
        )
        return Member(self, np.append(np.zeros(self.profiles.shape[1]), loadings), blocks)

    def loadings(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients[self.profiles.shape[1] :].reshape(self.rank, -1)

    def centred(self, b: Builder) -> list[int]:
        return b.once(_centred, self)

    def directions(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return b.once(_directions, self, self.loadings(coefficients).tobytes())

    def _waves(self, b: Builder, coefficients: np.ndarray) -> list[list[int]]:
        return [waves(b, line, _WAVES[self.rank]) for line in self.directions(b, coefficients)]

    def _grid(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        sides = self._waves(b, coefficients)
        return sides[0] if self.rank == 1 else b.once(_products, *map(tuple, sides))

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return self._grid(b, coefficients)[1:] + self.directions(b, coefficients)

    def value(self, b: Builder, coefficients: np.ndarray) -> int:
        size, sides = self.profiles.shape[1], self._waves(b, coefficients)
        if self.rank == 1:
            return b.sum(self.basis(b, coefficients), coefficients[:size])
        table = np.append(0, coefficients[: size - 2]).reshape(len(sides[0]), -1)
        registers = [bilinear(b, sides[0], table, sides[1]), *self.directions(b, coefficients)]
        return b.sum(registers, [1, *coefficients[size - 2 : size]])

    def slopes(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        grid, found = self._grid(b, coefficients), []
        table = np.append(0, coefficients[: len(grid) - 1]).reshape(
            [_WAVES[self.rank] + 1] * self.rank
        )
        centred = self.centred(b)
        for axis, line in enumerate(self.directions(b, coefficients)):
            bends = np.zeros_like(table)
            bends.swapaxes(0, axis)[:-1] = _differentiator(self.rank) @ table.swapaxes(0, axis)
            straight = coefficients[len(grid) - 1 + axis]
            slope = b.product(b.sum(grid, bends.ravel()), squash_slope(b, line), 1, b.one, straight)
            found += [b.product(slope, feature) for feature in centred]
        return found

    def add_penalty(self, member: Member, gram: np.ndarray, score: np.ndarray) -> None:
        """The surface can undo a stretch, so the loadings' prior would shrink them for ever."""
        size, loadings, prior = (
            self.profiles.shape[1],
            self.loadings(member.coefficients),
            member.blocks[1],
        )
        if not member.coefficients[:size].any():
            return
        spans = loadings @ self.covariance
        duals = np.linalg.pinv(spans @ loadings.T, hermitian=True) @ spans
        shrinking = loadings / (VARIANCES[prior.scale] * prior.profiles[prior.shape]).reshape(
            self.rank, -1
        )
        score[size:] += (shrinking @ loadings.T @ duals).ravel()
        gram[size:, size:] += np.kron(np.eye(self.rank), _STIFFNESS * duals.T @ duals)

    def sizes(self, coefficients: np.ndarray) -> np.ndarray:
        """How much each of the `sources` enters each direction."""
        owners = [self.sources.index(feature.source) for feature in self.features]
        spreads = np.sqrt(self.covariance.diagonal())
        return np.array([np.bincount(owners, row * spreads) for row in self.loadings(coefficients)])

    def parts(self, b: Builder, member: Member, names: Names) -> Iterator[tuple[Part, int]]:
        words, sizes = [], self.sizes(member.coefficients)
        for row in sizes:
            leaders = np.argsort(-np.abs(row), kind="stable")[:_NAMED_COLUMNS]
            listed = " ".join(f"{row[i]:+.2f} {names.of(self.sources[i])}" for i in leaders)
            words.append(listed + " ..." * (len(row) > _NAMED_COLUMNS))
        strength = np.abs(sizes).max(0)
        order = np.argsort(-strength, kind="stable")[: np.sum(strength >= 0.1 * strength.max())]
        columns = columns_of(tuple(self.sources[i] for i in order))
        yield Part(self.kind, columns, "; ".join(words)), member.write(b)


def _centred(b: Builder, term: Projection) -> list[int]:
    pairs = zip(term.features, term.means.tolist(), strict=True)
    return [b.product(feature.write(b), b.one, 1, b.one, -mean) for feature, mean in pairs]


def _directions(b: Builder, term: Projection, loadings: bytes) -> list[int]:
    rows = np.frombuffer(loadings).reshape(term.rank, -1)
    return [b.sum(term.centred(b), row) for row in rows]


def _products(b: Builder, first: tuple[int, ...], second: tuple[int, ...]) -> list[int]:
    return [b.product(i, j) for i in first for j in second]
