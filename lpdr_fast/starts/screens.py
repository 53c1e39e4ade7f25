"""Screens: cheap score tests on a fit's residuals, which rank the curves and pairs to propose.

They ignore the correlations between basis functions. The solver's evidence then decides.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..data.prepare import Numbers, Prepared
from ..data.samples import spread_rows
from ..engine.formulas.formula import Builder, Formula
from .curve import Curve
from .features import ANGLE, Feature, curve_forms
from .likelihood import Likelihood
from .linear import Quadratic
from .pair import MarginalBasis, Pair
from .solver import TermFit
from .term import Term

MOMENT_ROWS = 2048  # The means and variances of basis functions are taken from so many rows.
_PRIOR_VARIANCES = 4.0 ** np.arange(-6, 2)[:, None]  # A curve is screened under the best of these.
# The screen of pairs multiplies about so many functions in all, and at most so many of a column.
_MOST_FUNCTIONS = 200
_MOST_PER_COLUMN = 3
_MOST_CROSSED = 24  # With more columns than this, the quadratic has only squares.
# A column that correlates with its normal score by more than this is used as it is.
_NEAR_NORMAL = 0.95
_Z_SCORE_PER_RULE = 3.0  # A pair is ranked as if each rule on its columns gave it this z-score.

# Each term comes with a statistic that is larger the more the term is likely to gain.
Ranked = list[tuple[Term, float]]


def main_form(column: Prepared) -> Feature | None:
    """Returns the form that best stands for a column, or None if the column has only flags."""
    choices = curve_forms(column)
    if not choices:
        return None
    is_near_normal = isinstance(column, Numbers) and column.normal_correlation > _NEAR_NORMAL
    return choices[0] if is_near_normal else choices[-1]


def quadratic_terms(columns: Sequence[Prepared], penalty: float) -> list[Term]:
    """Returns a list of the quadratic term in some columns, which is empty if they have none."""
    forms = [main_form(column) for column in columns]
    features = [form for form in forms if form is not None and form.form != ANGLE]
    # The square of a lone column of two values would only repeat its linear term.
    if not features or (len(features) == 1 and features[0].source.bin_count <= 3):
        return []
    return [Quadratic(features, penalty, crossed=len(features) <= _MOST_CROSSED)]


class _ScreenedBasis(NamedTuple):
    """The basis functions of many curves or columns, as the outputs of one formula."""

    formula: Formula
    variances: np.ndarray  # They are those of each function, or else of each product of two.
    firsts: np.ndarray  # The functions of each curve or column begin at these outputs.


class Screens:
    """Holds every curve and pair that may be proposed, and ranks them for a given fit."""

    def __init__(
        self,
        columns: Sequence[Prepared],
        rows: Likelihood,
        curve_penalty: float,
        pair_penalty: float,
    ) -> None:
        self.columns, self.pair_penalty = columns, pair_penalty
        self.moment_rows = rows.columns
        if len(rows) > MOMENT_ROWS:
            self.moment_rows = rows.columns.take(spread_rows(len(rows), MOMENT_ROWS), axis=1)
        self.curves: list[Curve] = []
        for column in columns:
            choices: Sequence[Feature | None] = curve_forms(column) or [None]
            penalty = math.log(len(columns) * len(choices)) + curve_penalty
            self.curves += [Curve(column, along, penalty) for along in choices]
        # The search knows terms by identity, so each pair is made only once.
        self._pairs: dict[tuple[int, int], list[Pair]] = {}

    @cached_property
    def _curve_basis(self) -> _ScreenedBasis:
        b, no_coefficients = Builder(), np.empty(0)
        formula = b.formula([r for curve in self.curves for r in curve.basis(b, no_coefficients)])
        variances = formula.values(self.moment_rows).var(1) + 1 / self.moment_rows.shape[1]
        firsts = np.cumsum([0] + [curve.basis_size for curve in self.curves[:-1]])
        return _ScreenedBasis(formula, variances, firsts)

    @cached_property
    def _curve_priors(self) -> np.ndarray:
        return _PRIOR_VARIANCES * np.concatenate([curve.profiles[0] for curve in self.curves])

    def ranked_curves(self, fit: TermFit) -> Ranked:
        """Returns every curve, with the evidence that it would add if its waves were orthogonal."""
        basis, priors, rows = self._curve_basis, self._curve_priors, fit.rows
        curvature, score = fit.state.weights.sum(1)
        sums = basis.formula.sums(rows.columns, fit.state.weights, False, rows.workers)
        centred_scores = sums.score_sums - sums.curvature_sums * (score / curvature)
        squares = centred_scores**2 / fit.dispersion
        # A posterior precision is so many times the prior's.
        ratios = 1 + priors * basis.variances * curvature
        gains = 0.5 * (priors * squares / ratios - np.log(ratios))
        by_curve = np.add.reduceat(gains, basis.firsts, axis=1).max(0)
        return list(zip(self.curves, by_curve.tolist(), strict=True))

    @cached_property
    def _marginals(self) -> list[list[MarginalBasis]]:
        """Returns each column's marginal bases, with that of its main form first."""
        return [
            [
                MarginalBasis(column, form, self.moment_rows)
                for form in dict.fromkeys([main_form(column), *curve_forms(column)])
            ]
            for column in self.columns
        ]

    @cached_property
    def _product_basis(self) -> _ScreenedBasis:
        each = min(max(_MOST_FUNCTIONS // len(self.columns), 1), _MOST_PER_COLUMN)
        b = Builder()
        # Levels have no order of smoothness, so more of them are needed.
        bases = [main.write(b)[: each if main.along else 2 * each] for main, *_ in self._marginals]
        registers = [register for basis in bases for register in basis]
        squares = b.formula([b.product(register, register) for register in registers])
        count = self.moment_rows.shape[1]
        moments = squares.sums(self.moment_rows, np.ones((2, count)), True, 1)
        # Rare flags may never meet in so few rows, though they do in the whole sample.
        if_independent = np.outer(moments.curvature_sums, moments.curvature_sums) / count
        variances = np.maximum(moments.products, if_independent / 2) / count + 1e-6
        firsts = np.cumsum([0, *map(len, bases[:-1])])
        return _ScreenedBasis(b.formula(registers), variances, firsts)

    def _excess(self, fit: TermFit) -> np.ndarray:
        """Returns the score test's chi-squared, less 1, for each product of two functions."""
        basis, rows = self._product_basis, fit.rows
        # `sums` weights the products by the first row, so the scores are put there.
        swapped = fit.state.weights[::-1].copy()
        scores = basis.formula.sums(rows.columns, swapped, True, rows.workers).products
        return scores**2 / (basis.variances * fit.state.weights[0].sum() * fit.dispersion) - 1

    def ranked_pairs(self, fit: TermFit, count: int) -> Ranked:
        """Returns the terms of the `count` pairs of columns that interact most, with z-scores."""
        if len(self.columns) < 2:
            return []
        excess, firsts = self._excess(fit), self._product_basis.firsts
        sizes = np.diff(firsts, append=len(excess))
        totals = np.add.reduceat(np.add.reduceat(excess, firsts, axis=0), firsts, axis=1)
        first, second = np.triu_indices(len(firsts), 1)
        z_scores = (totals / np.sqrt(2 * np.outer(sizes, sizes)))[first, second]
        return [
            (pair, float(z_scores[k]))
            for k in np.argsort(-z_scores, kind="stable")[:count]
            for pair in self._pairs_of(int(first[k]), int(second[k]))
        ]

    def quadratic_z_score(self, fit: TermFit) -> float:
        """Returns the z-score of all the columns' products or of all their squares, if greater."""
        if len(self.columns) < 2:
            return np.inf
        excess, firsts = self._excess(fit), self._product_basis.firsts
        first, second = np.triu_indices(len(firsts), 1)
        of_products = float(excess[firsts[first], firsts[second]].sum()) / math.sqrt(2 * len(first))
        of_squares = excess[firsts, firsts].sum() / math.sqrt(2 * len(firsts))
        return max(of_products, of_squares)

    def pairs_behind_rules(self, terms: Sequence[Term]) -> Ranked:
        """Returns the pairs that the rules among `terms` may be imitating."""
        rules = [term for term in terms if term.kind == "rule"]
        positions = [sorted(map(self.columns.index, rule.sources)) for rule in rules]
        counts = Counter(two for columns in positions for two in combinations(columns, 2))
        return [
            (pair, _Z_SCORE_PER_RULE * count)
            for two, count in counts.items()
            for pair in self._pairs_of(*two)
        ]

    def _pairs_of(self, i: int, j: int) -> list[Pair]:
        """Returns the pair of two columns' normal scores, and then that of their values.

        A column with only one form uses it in both, so there may be only one pair.
        """
        if (i, j) not in self._pairs:
            first, second = (sorted(self._marginals[k], key=_form_name) for k in (i, j))
            choices = dict.fromkeys([(first[0], second[0]), (first[-1], second[-1])])
            term_count = math.comb(len(self.columns), 2) * len(choices)
            penalty = math.log(term_count) + self.pair_penalty
            self._pairs[i, j] = [Pair(*marginals, penalty) for marginals in choices]
        return self._pairs[i, j]


def _form_name(marginal: MarginalBasis) -> str:
    return "" if marginal.along is None else marginal.along.form
