"""The balance term: a last, linear term of log r that improves the columns' weighted means.

The logistic loss hardly depends on the largest ratios, so many models fit about equally well and
yet give very different weights. Among those models, this moves towards one that balances. The
term's direction comes from approximate entropy balancing, and its length is limited by how much
loss it may add.

Unlike calibration, which solves for exact means at given rows, the term is part of the model and
applies at any point. Its L1 penalty leaves it out of the columns that are balanced well enough.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from ..data.prepare import Levels, Prepared
from ..engine.fitting.ratio import Ratio
from ..engine.formulas.formula import Builder, Formula
from ..starts.features import NORMAL_SCORE, Feature, flags, forms
from ..starts.solver import TermFit
from . import policy

_GREATEST_EXPONENT = 30  # The slopes are bounded so that no weight grows by more than exp(30).


def balance_term(ratio: Ratio, fit: TermFit, columns: Sequence[Prepared]) -> Formula | None:
    """Returns the term to add to log r, or None if it is not needed or could not help.

    `fit` is that of the start alone, and must hold all the rows.
    """
    rows = fit.rows
    features = [
        feature
        for column in columns
        if len(column.columns) == 1
        for feature in _features_to_balance(column)
    ]
    if not features or not fit.fitted_terms or rows.weights.min() < 0:
        return None
    x_weights, y_weights = (w / w.sum() for w in np.split(rows.weights, [rows.split]))
    weights = y_weights * np.nan_to_num(ratio.predict(rows.columns[:, rows.split :]))
    if weights.sum() < 1 - policy.MOST_WEIGHT_SHORTFALL:
        return None
    weights /= weights.sum()

    b = Builder()
    values = b.formula([f.write(b) for f in features]).values(rows.columns, rows.workers)
    target = np.einsum("fr,r->f", values[:, : rows.split], x_weights)
    values -= target[:, None]
    # Indicators are standardised too. A rare one differs by chance, so its variance has a floor.
    is_flag = np.array([feature.is_flag for feature in features])
    spreads = np.where(
        is_flag, np.sqrt(np.maximum(target * (1 - target), policy.LEAST_FLAG_VARIANCE)), 1
    )
    values /= spreads[:, None]
    y_values = values[:, rows.split :]
    if np.abs(np.einsum("fr,r->f", y_values, weights)).max() <= policy.MOST_IMBALANCE:
        return None

    slopes = _balancing_slopes(y_values, weights)
    term = np.einsum("f,fr->r", slopes, values)
    # To second order, the term adds this to the loss. It is shortened to fit the budget.
    added_loss = 0.5 * (fit.state.weights[0] * term**2).sum()
    length = min((policy.BALANCING_LOSS_PER_EDF * fit.edf / added_loss) ** 0.5, 1.0)
    # The intercept undoes the term's effect on the mean weight.
    mean_factor = (weights * np.exp(length * term[rows.split :])).sum()
    slopes *= length / spreads
    return _linear_formula(features, slopes, -(slopes * target).sum() - np.log(mean_factor))


def _features_to_balance(column: Prepared) -> list[Feature]:
    if isinstance(column, Levels):
        return flags(column, policy.BALANCED_LEVELS)
    return [feature for feature in forms(column) if feature.form != NORMAL_SCORE]


def _balancing_slopes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the slopes that bring each weighted mean of `values` within a tolerance of zero.

    The weights times exp(slopes . values) are the nearest such weights in relative entropy. The
    dual is a log-sum-exp plus an L1 penalty, which is smooth in the slopes' positive and negative
    parts.
    """
    count = len(values)

    def dual(parts: np.ndarray) -> tuple[float, np.ndarray]:
        slopes = parts[:count] - parts[count:]
        balanced = weights * np.exp(np.einsum("f,fr->r", slopes, values))
        means = np.einsum("fr,r->f", values, balanced) / balanced.sum()
        value = np.log(balanced.sum()) + policy.BALANCE_TOLERANCE * parts.sum()
        return value, np.concatenate([means, -means]) + policy.BALANCE_TOLERANCE

    steepest = _GREATEST_EXPONENT / np.abs(values).max(1).sum()
    parts = minimize(dual, np.zeros(2 * count), jac=True, bounds=[(0, steepest)] * (2 * count)).x
    return parts[:count] - parts[count:]


def _linear_formula(features: list[Feature], slopes: np.ndarray, intercept: float) -> Formula:
    b = Builder()
    return b.formula([b.sum([b.one, *(f.write(b) for f in features)], [intercept, *slopes])])


def with_balance_term(ratio: Ratio, term: Formula) -> Ratio:
    """Returns the ratio with `term` added to the logarithm of its start."""
    assert ratio.start is not None
    b = Builder()
    logarithm = b.formula([b.sum([*b.include(ratio.start.logarithm), *b.include(term)], [1, 1])])
    return replace(ratio, start=replace(ratio.start, logarithm=logarithm))
