"""Cheap screens on the residuals, which rank curves and pairs. The evidence decides."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from ..data.prepare import Numbers, Prepared
from ..data.samples import spread_rows
from ..engine.formula import Builder, Formula
from .curve import Curve
from .features import ANGLE, Feature, curve_forms
from .likelihood import Likelihood
from .linear import Quadratic
from .pair import Pair, Side
from .solver import Fit
from .term import Term

MOMENT_ROWS = 2048
_PRIORS = 4.0 ** np.arange(-6, 2)[:, None]
_MOST_PAIRED = 200  # basis functions whose products are screened
_MOST_CROSSED = 24  # columns; beyond, the quadratic has only squares
_NEAR_NORMAL = (
    0.95  # a likeness above which the plain value is the better guess at a column's scale
)


def main_form(column: Prepared) -> Feature | None:
    found = curve_forms(column)
    is_plain = isinstance(column, Numbers) and column.normal_correlation > _NEAR_NORMAL
    return found[0 if is_plain else -1] if found else None


def _curve_choices(column: Prepared) -> list[Feature | None]:
    return [*curve_forms(column)] or [None]


def quadratic_term(columns: Sequence[Prepared], price: float) -> list[Quadratic]:
    features = [form for column in columns if (form := main_form(column)) is not None]
    features = [f for f in features if f.form != ANGLE]
    features = [f for f in features if len(features) > 1 or f.source.bin_count > 3]
    return [Quadratic(features, price, crossed=len(features) <= _MOST_CROSSED)] if features else []


class Screens:
    """Each screen gives terms, with a guess at the evidence that they would bring."""

    def __init__(
        self, columns: Sequence[Prepared], rows: Likelihood, curve_price: float, pair_price: float
    ) -> None:
        self.columns, self.pair_price = columns, pair_price
        self.few = rows.columns
        if len(rows) > MOMENT_ROWS:
            self.few = rows.columns.take(spread_rows(len(rows), MOMENT_ROWS), axis=1)
        self.curves = [
            Curve(column, along, math.log(len(columns) * len(choices)) + curve_price)
            for column in columns
            for choices in [_curve_choices(column)]
            for along in choices
        ]
        self._pairs: dict[tuple[int, int], list[Pair]] = {}

    @cached_property
    def _curve_bases(self) -> tuple[Formula, np.ndarray, np.ndarray]:
        b, nothing = Builder(), np.empty(0)
        formula = b.formula([r for curve in self.curves for r in curve.basis(b, nothing)])
        profile = np.concatenate([curve.profiles[0] for curve in self.curves])
        return formula, formula.values(self.few).var(1) + 1 / self.few.shape[1], profile

    def ranked_curves(self, fit: Fit) -> list[tuple[Term, float]]:
        """As if each wave were independent of all else."""
        (formula, variance, profile), rows = self._curve_bases, fit.rows
        curvature, score = fit.state.weights.sum(1)
        sums = formula.sums(rows.columns, fit.state.weights, False, rows.workers)
        squares = (
            sums.score_sums - sums.curvature_sums * (score / curvature)
        ) ** 2 / fit.dispersion
        growth = 1 + _PRIORS * profile * variance * curvature
        gains = 0.5 * (_PRIORS * profile * squares / growth - np.log(growth))
        firsts = np.cumsum([0] + [curve.profiles.shape[1] for curve in self.curves[:-1]])
        return list(
            zip(self.curves, np.add.reduceat(gains, firsts, axis=1).max(0).tolist(), strict=True)
        )

    @cached_property
    def _sides(self) -> list[list[Side]]:
        """Each column's main form first."""
        return [
            [
                Side(column, form, self.few)
                for form in dict.fromkeys([main_form(column), *curve_forms(column)])
            ]
            for column in self.columns
        ]

    def _short_bases(self, each: int) -> tuple[Formula, np.ndarray, np.ndarray]:
        b = Builder()
        # Levels have no order of smoothness, so more of them are needed.
        sides = [own[0] for own in self._sides]
        bases = [side.write(b)[: each if side.along else 2 * each] for side in sides]
        registers = [register for basis in bases for register in basis]
        squares = b.formula([b.product(register, register) for register in registers])
        count = self.few.shape[1]
        moments = squares.sums(self.few, np.ones((2, count)), True, 1)
        # Rare flags may never meet in so few rows, though they do in all.
        apart = np.outer(moments.curvature_sums, moments.curvature_sums) / count
        variance = np.maximum(moments.products, apart / 2) / count + 1e-6
        return b.formula(registers), variance, np.cumsum([0, *map(len, bases[:-1])])

    @cached_property
    def _all_short_bases(self) -> tuple[Formula, np.ndarray, np.ndarray]:
        each = min(max(_MOST_PAIRED // len(self.columns), 1), 3)
        return self._short_bases(each)

    def ranked_pairs(self, fit: Fit, count: int) -> tuple[list[tuple[Term, float]], float]:
        """The best pairs, and the like figure for all products at once, in standard deviations."""
        if len(self.columns) < 2:
            return [], np.inf
        (formula, variance, firsts), rows = self._all_short_bases, fit.rows
        products = formula.sums(
            rows.columns, fit.state.weights[::-1].copy(), True, rows.workers
        ).products
        excess = products**2 / (variance * fit.state.weights[0].sum() * fit.dispersion) - 1
        sizes = np.diff(firsts, append=len(excess))
        totals = np.add.reduceat(np.add.reduceat(excess, firsts, axis=0), firsts, axis=1)
        first, second = np.triu_indices(len(firsts), 1)
        scores = (totals / np.sqrt(2 * np.outer(sizes, sizes)))[first, second]
        found: list[tuple[Term, float]] = [
            (pair, float(scores[k]))
            for k in np.argsort(-scores, kind="stable")[:count]
            for pair in self._pairs_of(int(first[k]), int(second[k]))
        ]
        plain = excess[firsts[first], firsts[second]]
        squares = excess[firsts, firsts].sum() / math.sqrt(2 * len(firsts))
        return found, max(float(plain.sum()) / math.sqrt(2 * len(plain)), squares)

    def pairs_under(self, terms: Sequence[Term]) -> list[tuple[Term, float]]:
        """Rules can imitate a pair of their columns. Each such pair comes with their number."""
        places = [sorted(map(self.columns.index, t.sources)) for t in terms if t.kind == "rule"]
        counts = Counter(pair for own in places for pair in combinations(own, 2))
        return [
            (term, 3.0 * count) for pair, count in counts.items() for term in self._pairs_of(*pair)
        ]

    def _pairs_of(self, i: int, j: int) -> list[Pair]:
        """Of both columns' values, and of both their scores."""
        if (i, j) not in self._pairs:
            sides = [
                sorted(self._sides[k], key=lambda s: (s.along and s.along.form) or "")
                for k in (i, j)
            ]
            choices = dict.fromkeys((sides[0][k], sides[1][k]) for k in (0, -1))
            price = math.log(math.comb(len(self.columns), 2) * len(choices)) + self.pair_price
            self._pairs[i, j] = [Pair(*both, price) for both in choices]
        return self._pairs[i, j]
