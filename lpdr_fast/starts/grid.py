"""Grids: a random effect at each knot of a few crossed binnings, for shapes that no term has.

The knots are too many for the solver's dense matrices, but each row touches only a few. So a grid
is a sparse ridge regression, fitted in turn with the terms, which see it as an offset.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from ..data.people import People, PeopleByPlace
from ..data.prepare import Prepared
from ..engine.formulas.formula import Builder, Formula
from ..engine.formulas.start import StartPart
from .binnings import Binning
from .features import Names
from .term import LONGEST_STEP, part_of


@dataclass(frozen=True, eq=False)
class GridBasis:
    """The tensor product of some binnings, with a basis function for each knot."""

    binnings: tuple[Binning, ...]

    @property
    def size(self) -> int:
        return math.prod(binning.size for binning in self.binnings)

    def corners(self, b: Builder) -> list[tuple[int, int]]:
        """Writes each knot that a row touches, with its weight in the interpolation."""
        return b.once(_corners, self)

    @cached_property
    def _formula(self) -> Formula:
        b = Builder()
        return b.formula(list(itertools.chain(*self.corners(b))))

    def design(self, columns: np.ndarray) -> Any:
        """Returns the sparse design matrix, of shape (rows, knots)."""
        values = self._formula.values(columns).T
        knots, weights = values[:, ::2].astype(np.int32), values[:, 1::2]
        firsts = np.arange(0, knots.size + 1, knots.shape[1])
        # A corner of weight zero may lie past the last knot.
        entries = weights.ravel(), knots.ravel().clip(max=self.size - 1), firsts
        return sparse.csr_array(entries, shape=(len(values), self.size))


def _corners(b: Builder, basis: GridBasis) -> list[tuple[int, int]]:
    strides = np.cumprod([1, *(binning.size for binning in basis.binnings[:-1])])
    corners: list[tuple[list[int], int]] = [([], b.one)]
    for binning in basis.binnings:
        corners = [
            ([*knots, knot], weight if factor == b.one else b.product(weight, factor))
            for knots, weight in corners
            for knot, factor in binning.write(b)
        ]
    return [(b.sum(knots, strides), weight) for knots, weight in corners]


class KnotSums(NamedTuple):
    """The sums over rows that a grid's Newton step needs. Those of several shards can be added."""

    score: np.ndarray
    gram: Any  # This matrix is sparse.
    holders: PeopleByPlace


def knot_holders(design: Any, people: People) -> PeopleByPlace:
    """Returns the people whose rows touch each knot."""
    rows, knots = design.nonzero()
    return people.take(rows).at(knots, design.shape[1])


def knot_sums(
    design: Any, curvature: np.ndarray, score: np.ndarray, holders: PeopleByPlace
) -> KnotSums:
    return KnotSums(score @ design, (design.T @ (design * curvature[:, None])).tocsr(), holders)


@dataclass(frozen=True, eq=False)
class Grid:
    """A summand of log r0, whose effects at the knots have independent normal priors."""

    basis: GridBasis
    penalty: float
    prior_variance: float  # It is measured in multiples of the dispersion.
    dispersion: float
    effects: np.ndarray
    information: np.ndarray  # This is the Gram matrix's diagonal, or 0 where people are too few.
    gain: float = 0.0  # This is the evidence that it brought when it entered, before its penalty.

    @property
    def sources(self) -> tuple[Prepared, ...]:
        return tuple(binning.column for binning in self.basis.binnings)

    @property
    def is_smooth(self) -> bool:
        return all(binning.is_smooth for binning in self.basis.binnings)

    def lies_along(self, axes: Sequence[Prepared]) -> bool:
        """Tells whether a local fit along these columns would do its work, and do it better."""
        return self.is_smooth and set(self.sources) <= set(axes)

    @property
    def evidence(self) -> float:
        """Returns its part of the evidence, apart from the loss, as if knots were independent."""
        ridge = self.effects @ self.effects / (self.prior_variance * self.dispersion)
        log_determinant = np.log1p(self.prior_variance * self.information).sum()
        return -0.5 * float(ridge + log_determinant) - self.penalty

    @property
    def edf(self) -> float:
        return self.dispersion * float((1 - 1 / (1 + self.prior_variance * self.information)).sum())

    def write(self, b: Builder) -> int:
        return self._interpolated(b, self.effects, squares_weights=False)

    def variance(self, b: Builder) -> int:
        variances = self.dispersion / (self.information + 1 / self.prior_variance)
        return self._interpolated(b, variances, squares_weights=True)

    def _interpolated(self, b: Builder, table: np.ndarray, *, squares_weights: bool) -> int:
        total = None
        for knot, weight in self.basis.corners(b):
            factor = b.product(weight, weight) if squares_weights else weight
            entry = b.lookup(knot, table)
            total = (
                b.product(entry, factor) if total is None else b.product(entry, factor, 1, total, 1)
            )
        assert total is not None
        return total

    def part(self, names: Names) -> StartPart:
        kind = {1: "column", 2: "pair"}.get(len(self.sources), "interaction")
        return part_of(kind, self.sources, names)

    def refitted(self, sums: KnotSums, length: float = 1.0) -> "Grid":
        """Returns the grid after a Newton step of some `length`, with its prior variance updated.

        A knot with too few people keeps an effect of zero, since a saved model would show it.
        """
        [used] = sums.holders.are_enough().nonzero()
        gram, before = sums.gram[used][:, used], self.effects[used]
        precision = gram + sparse.eye_array(len(used)) / self.prior_variance
        score = sums.score[used] - before / self.prior_variance
        preconditioner = sparse.diags_array(1 / precision.diagonal())
        move = cg(precision, score, rtol=1e-3, maxiter=50, M=preconditioner)[0]
        effects, information = np.zeros((2, self.basis.size))
        effects[used] = before + length * move.clip(-LONGEST_STEP, LONGEST_STEP)
        information[used] = gram.diagonal()
        grid = replace(self, effects=effects, information=information)
        # This is MacKay's update, in which the last prior variance counts as one more effect.
        squares = effects @ effects / self.dispersion + self.prior_variance
        return replace(grid, prior_variance=float(squares / (grid.edf / self.dispersion + 1)))
