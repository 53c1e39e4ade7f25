"""The fixed set of terms that a low-dimensional fit offers to the evidence.

These are a linear and a quadratic term in the columns' values, the same in their normal scores, a
curve for each column, and a surface for each two columns. They mirror `linear`, `curve` and `pair`,
but are plain tables that depend only on the number of columns, so many pairs can share them.

Each column has a few *factors*: its value, its normal score, and then the waves of that score.
Every basis function is a product of at most two factors.
"""

import itertools
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from ..engine.formulas.formula import Builder
from ..engine.terms.evidence import INTERCEPT, LEFT_OUT, RidgeBlock
from .features import waves
from .forms import NORMAL_SCORE, VALUE, Forms
from .term import product_profiles, wave_profiles

_CURVE_WAVES, _SURFACE_WAVES = 10, 5
FIRST_WAVE = 2  # The factors before this one are the value and the normal score.
FACTORS = FIRST_WAVE + _CURVE_WAVES

# The terms begin with these polynomials, each of which is a degree and a form.
POLYNOMIALS = [(degree, form) for degree in (1, 2) for form in (VALUE, NORMAL_SCORE)]

# A basis function lists its factors, each as a column and one of that column's factors.
Product = tuple[tuple[int, int], ...]


class Penalties(NamedTuple):
    """The penalty of each kind of term, before the log of the number of such terms is added."""

    linear: float
    quadratic: float
    curve: float
    surface: float


class _SmoothTerm(NamedTuple):
    kind: str  # It names a field of `Penalties`.
    products: list[Product]
    profiles: np.ndarray
    peers: int = 1  # There are so many terms like it, itself included.
    is_forced_by_name: bool = False  # It must stay if the user asks for a start of its degree.


@cache
def _terms(columns: tuple[int, ...]) -> list[_SmoothTerm]:
    """Returns the polynomials, then the curves, and then the surfaces, of some columns."""
    terms = []
    for degree, form in POLYNOMIALS:
        monomials = itertools.combinations_with_replacement(columns, degree)
        products = [tuple((i, form) for i in monomial) for monomial in monomials]
        kind = "linear" if degree == 1 else "quadratic"
        profiles = np.ones((1, len(products)))
        terms.append(_SmoothTerm(kind, products, profiles, is_forced_by_name=form == VALUE))
    for i in columns:
        products = [((i, FIRST_WAVE + k),) for k in range(_CURVE_WAVES)]
        terms.append(_SmoothTerm("curve", products, wave_profiles(_CURVE_WAVES), len(columns)))
    marginal = wave_profiles(_SURFACE_WAVES)
    for i, j in itertools.combinations(columns, 2):
        orders = np.ndindex(_SURFACE_WAVES, _SURFACE_WAVES)
        products = [((i, FIRST_WAVE + k), (j, FIRST_WAVE + m)) for k, m in orders]
        profiles = product_profiles(marginal, marginal)
        terms.append(_SmoothTerm("surface", products, profiles, math.comb(len(columns), 2)))
    return terms


@cache
def all_products(width: int) -> tuple[Product, ...]:
    """Returns every basis function of so many columns, in the order of the coefficients.

    The constant comes first, and the columns' values come next.
    """
    return (), *(product for term in _terms(tuple(range(width))) for product in term.products)


@cache
def factor_table(width: int) -> np.ndarray:
    """Returns the places of each basis function's two factors, with -1 for none: (functions, 2)."""
    table = np.full((len(all_products(width)), 2), -1)
    for row, product in zip(table, all_products(width), strict=True):
        row[: len(product)] = [column * FACTORS + factor for column, factor in product]
    return table


@cache
def offered(
    width: int, columns: tuple[int, ...], degree: int | None, penalties: Penalties, is_named: bool
) -> tuple[np.ndarray, list[RidgeBlock]]:
    """Returns the coefficients' places among `all_products`, and the blocks, for some `columns`.

    The terms are the polynomials up to a `degree`, or all of them if that is None. If the start
    `is_named` by the user, its polynomials in the values cannot be dropped.
    """
    terms = _terms(columns)
    if degree is not None:
        terms = terms[: sum(lower <= degree for lower, _ in POLYNOMIALS)]
    places = [0, *(all_products(width).index(p) for term in terms for p in term.products)]
    blocks = [INTERCEPT]
    for term in terms:
        penalty = getattr(penalties, term.kind) + math.log(term.peers)
        if is_named and term.is_forced_by_name:
            penalty = -np.inf
        blocks.append(RidgeBlock(term.profiles, LEFT_OUT, 0, penalty, 1.0))
    return np.array(places), blocks


def write_product(b: Builder, forms: Forms, product: Product) -> int:
    factors = [write_factor(b, forms, column, factor) for column, factor in product]
    if not factors:
        return b.one
    return factors[0] if len(factors) == 1 else b.product(*factors)


def write_factor(b: Builder, forms: Forms, column: int, factor: int) -> int:
    # Where no pair's column is bent, its normal score is its value, which is then written once.
    is_score = factor != VALUE and forms.is_bent[:, NORMAL_SCORE, column].any()
    form = NORMAL_SCORE if is_score else VALUE
    value = b.once_as((column, form), lambda: forms.write(b, form, column))
    return value if factor < FIRST_WAVE else waves(b, value, factor - FIRST_WAVE + 1)[-1]
