"""A last tilt, which brings back the columns' means where a few large weights have thrown them off.

Logistic loss hardly feels the largest ratios, so many models fit about equally well and yet weight
very differently. Among those, this moves towards one that balances.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from ..data.prepare import Levels, Prepared
from ..engine.formula import Builder, Formula
from ..engine.ratio import Ratio
from ..starts.features import SCORE, Feature, flags, forms
from ..starts.solver import Fit
from . import policy


def balance_term(ratio: Ratio, fit: Fit, columns: Sequence[Prepared]) -> Formula | None:
    """What to add to log r. `fit` is the start alone, and its rows are all that there are."""
    rows = fit.rows
    features = [f for column in columns if len(column.columns) == 1 for f in _balanced(column)]
    if not features or not fit.members or rows.weights.min() < 0:
        return None
    x_weights, y_weights = (w / w.sum() for w in np.split(rows.weights, [rows.split]))
    weights = y_weights * np.nan_to_num(ratio.predict(rows.columns[:, rows.split :]))
    if weights.sum() < 1 - policy.MOST_MISSING:
        return None
    b = Builder()
    values = b.formula([f.write(b) for f in features]).values(rows.columns, rows.workers)
    target = np.einsum("fr,r->f", values[:, : rows.split], x_weights)
    values -= target[:, None]
    # Flags are put in deviations too. A rare one differs by chance, and is held less tightly.
    is_flag = np.array([feature.is_flag for feature in features])
    spreads = np.where(is_flag, np.sqrt(np.maximum(target * (1 - target), policy.RARE_VARIANCE)), 1)
    values /= spreads[:, None]
    weights /= weights.sum()
    if np.abs(np.einsum("fr,r->f", values[:, rows.split :], weights)).max() <= policy.IMBALANCE:
        return None
    slopes = _least_slopes(values[:, rows.split :], weights)
    term = np.einsum("f,fr->r", slopes, values)
    cost = 0.5 * (fit.state.weights[0] * term**2).sum()
    share = min((policy.BALANCING_COST * fit.edf / cost) ** 0.5, 1.0)
    growth = (weights * np.exp(share * term[rows.split :])).sum()
    slopes *= share / spreads
    return _linear(features, slopes, -(slopes * target).sum() - np.log(growth))


def _balanced(column: Prepared) -> list[Feature]:
    if isinstance(column, Levels):
        return flags(column, policy.BALANCED_LEVELS)
    return [feature for feature in forms(column) if feature.form != SCORE]


def _least_slopes(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the least change in entropy that leaves each weighted mean within a tolerance of zero."""

    def dual(parts: np.ndarray) -> tuple[float, np.ndarray]:
        balanced = weights * np.exp(
            np.einsum("f,fr->r", np.subtract(*parts.reshape(2, -1)), values)
        )
        means = np.einsum("fr,r->f", values, balanced) / balanced.sum()
        value = np.log(balanced.sum()) + policy.BALANCED * parts.sum()
        return value, np.concatenate([means, -means]) + policy.BALANCED

    size = 2 * len(values)  # the positive parts, then the negative ones
    steepest = 30 / np.abs(values).max(1).sum()  # no weight can overflow
    found = minimize(dual, np.zeros(size), jac=True, bounds=[(0, steepest)] * size)
    return np.subtract(*found.x.reshape(2, -1))


def _linear(features: list[Feature], slopes: np.ndarray, intercept: float) -> Formula:
    b = Builder()
    return b.formula([b.sum([b.one, *(f.write(b) for f in features)], [intercept, *slopes])])


def with_balance_term(ratio: Ratio, term: Formula) -> Ratio:
    assert ratio.start is not None
    b = Builder()
    logarithm = b.formula([b.sum([*b.include(ratio.start.logarithm), *b.include(term)], [1, 1])])
    return replace(ratio, start=replace(ratio.start, logarithm=logarithm))
