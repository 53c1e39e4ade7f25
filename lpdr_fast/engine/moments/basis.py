"""Lists monomials in several variables, and builds the index tables that the kernels work from."""

import math
from functools import cache, cached_property, lru_cache

import numpy as np

from ...kernels.polynomials import Tables, list_monomials

MAX_TERMS = 256
MAX_DEGREE = 10  # Beyond this, monomials are too ill-conditioned for double precision.


@cache
def count_terms(axes: int, degree: int) -> int:
    return math.comb(axes + degree, degree)


def is_feasible(axes: int, degree: int) -> bool:
    return degree <= MAX_DEGREE and count_terms(axes, degree) <= MAX_TERMS


class Basis:
    """The monomials up to a degree, in the order and the notation of `list_monomials`."""

    def __init__(self, axes: int, degree: int) -> None:
        self.axes, self.degree = axes, degree
        self.terms = list_monomials(axes, degree)
        self.position = {term: k for k, term in enumerate(self.terms)}

    def __len__(self) -> int:
        return len(self.terms)

    def _without(self, term: tuple[int, ...], axis: int) -> int:
        """Returns the index of `term` divided by one of its factors."""
        at = term.index(axis)
        return self.position[term[:at] + term[at + 1 :]]

    @cached_property
    def powers(self) -> np.ndarray:
        """Returns each term's power of each axis, of shape (terms, axes)."""
        powers = [[term.count(a) for a in range(self.axes)] for term in self.terms]
        return np.array(powers, dtype=np.int64).reshape(len(self), self.axes)

    @cached_property
    def tables(self) -> Tables:
        factors = [(0, 0)] + [(self.position[term[:-1]], term[-1]) for term in self.terms[1:]]
        # A shift builds Pascal's triangle along each axis in turn. In each sweep, high powers go
        # first.
        steps = sorted(
            (axis, sweep, -k, self._without(term, axis))
            for k, term in enumerate(self.terms)
            for axis in set(term)
            for sweep in range(term.count(axis))
        )
        shifts = [(-k, source, axis) for axis, _, k, source in steps]
        return Tables(
            np.array(factors, dtype=np.uint32),
            np.array(shifts, dtype=np.uint32).reshape(-1, 3),
            np.array([count_terms(self.axes, g) for g in range(self.degree + 1)]),
        )

    @cached_property
    def above(self) -> np.ndarray:
        """Returns the index of each term times each axis, for the terms below the top degree."""
        lower = [term for term in self.terms if len(term) < self.degree]
        table = [[self.position[tuple(sorted((*t, a)))] for a in range(self.axes)] for t in lower]
        return np.array(table, dtype=np.uint32).reshape(len(lower), self.axes)

    @cached_property
    def below(self) -> np.ndarray:
        """Returns the index of each term divided by each axis, or -1 if that is no factor."""
        table = [
            [self._without(t, a) if a in t else -1 for a in range(self.axes)] for t in self.terms
        ]
        return np.array(table, dtype=np.int64).reshape(len(self), self.axes)

    @cached_property
    def gram(self) -> np.ndarray:
        """Returns the index of each product of two terms, in the basis of twice the degree."""
        position = basis(self.axes, 2 * self.degree).position
        table = [[position[tuple(sorted(s + t))] for t in self.terms] for s in self.terms]
        return np.array(table, dtype=np.uint32)


@lru_cache(maxsize=128)
def basis(axes: int, degree: int) -> Basis:
    return Basis(axes, degree)
