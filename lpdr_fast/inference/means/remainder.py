"""Corrects a doubly robust mean for the terms that both of its fits left out.

The mean's bias is the product of the ratio's error and the regression's. Each fit drops the terms
that it cannot tell from noise, and if a confounder has many such terms their products add up. So
the regression takes one more Newton step, with many further terms that are hardly shrunk. That
would spoil its predictions, but in a mean their noise averages out. The same step gives each
outcome's weight in the final estimate.

The further terms use the columns and two *indices*, which are log r and the regression's
prediction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.prepare import Levels, Prepared
from ...engine.formulas.formula import Builder, Formula
from ...engine.terms.evidence import VARIANCES
from ...starts.features import flags, wave_count, waves
from ...starts.linear import linear_features
from ...starts.rare import level_sums
from ...starts.screens import main_form
from ...starts.solver import TermFit

_MOST_COLUMNS = 32
_WAVES = 5
# This is a further term's prior variance over its noise. It removes 4/5 of the term's imbalance.
_PRIOR_RATIO = 4.0
_INDEX_PRIOR_RATIO = 100.0  # The terms in the indices alone are few, so they add almost no noise.
_LEAST_VARIANCE = 0.04  # A rarer indicator is shrunk as if it had this variance.
_FARTHEST = 4  # The indices are clipped at so many standard deviations.


class Remainder(NamedTuple):
    """What the further step changes in a mean, on the scale of the standardised outcome."""

    shift: float  # This is added to the estimate.
    slopes: np.ndarray  # The regression adds these to the fitted rows' weights in the estimate.
    bias_variance: float  # Under the prior, this is the variance of the bias that shrinkage leaves.


class ExtendedTerms(NamedTuple):
    """The regression's terms and the further ones, as functions of the columns and the indices."""

    design: Formula
    rare: list[Levels]  # The rare levels of these columns have effects in the regression.
    centres: np.ndarray  # This and `spreads` standardise the indices.
    spreads: np.ndarray

    def sums(
        self, columns: np.ndarray, indices: np.ndarray, weights: np.ndarray, workers: int
    ) -> list[np.ndarray]:
        """Sums the terms, and then each rare column's levels, under each of the two `weights`."""
        rows = _with_indices(columns, indices, self.centres, self.spreads)
        sums = self.design.sums(rows, weights, False, workers)
        levels = (level_sums(column, columns, weights) for column in self.rare)
        return [np.array([sums.curvature_sums, sums.score_sums]), *levels]


def _with_indices(
    columns: np.ndarray, indices: np.ndarray, centres: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    return np.vstack([columns, ((indices - centres) / spreads).clip(-_FARTHEST, _FARTHEST)])


class FurtherStep:
    """The Newton step with the further terms, on the rows that the regression was fitted to."""

    def __init__(
        self, fit: TermFit, prepared: Sequence[Prepared], indices: np.ndarray, positions: np.ndarray
    ) -> None:
        """Lists the terms. `indices` covers both samples, and `fit` saw the rows at `positions`."""
        centres = indices.mean(1, keepdims=True)
        spreads = indices.std(1, keepdims=True) + 1e-9
        self.fit = fit
        self.rows = _with_indices(fit.rows.columns, indices[:, positions], centres, spreads)
        self.builder = b = Builder()
        fitted_terms = fit.model.write_design(b)
        index_terms, column_terms = _further_terms(
            b, _leading_columns(prepared, self.rows), len(self.rows) - 2
        )
        self.registers = fitted_terms + index_terms + column_terms
        self.fitted_count = len(fitted_terms)
        # However few the rows, the column terms together are expected to explain only their noise.
        ratio = min(_PRIOR_RATIO, float(fit.rows.weights.sum()) / max(len(column_terms), 1))
        self.prior_ratios = np.repeat(
            [_INDEX_PRIOR_RATIO, ratio], [len(index_terms), len(column_terms)]
        )
        rare = [levels.column for levels in fit.model.used_rare]
        self.terms = ExtendedTerms(b.formula(self.registers), rare, centres, spreads)

    def remainder(self, imbalances: list[np.ndarray]) -> Remainder:
        """Returns the correction for the `imbalances` that the weights leave in the terms.

        They are the target's means less the weighted means, in the order of `ExtendedTerms.sums`.
        """
        fit, rows, b = self.fit, self.rows, self.builder
        workers, curvature = fit.rows.workers, fit.state.weights[0]
        _, score, gram = self.terms.design.sums(rows, fit.state.weights, True, workers)
        precisions = 1 / self._prior_variances(gram)
        solution = np.linalg.solve(gram + np.diag(precisions), imbalances[0])
        slopes = curvature * b.formula([b.sum(self.registers, solution)]).values(rows, workers)[0]
        # The fit is at its optimum in its own terms, so only the further terms have a score.
        shift = float(solution[self.fitted_count :] @ score[self.fitted_count :])
        bias = float(precisions @ solution**2)
        for levels, imbalance in zip(fit.model.used_rare, imbalances[1:], strict=True):
            [left] = imbalance - level_sums(levels.column, rows, slopes[None])
            effects = left * levels.variances / fit.dispersion
            codes = np.fmin(rows[levels.column.column], len(left) - 1).astype(np.intp)
            slopes += curvature * effects[codes]
            bias += float(effects @ effects) * fit.dispersion / levels.variances[-1]
        return Remainder(shift, slopes, bias * fit.dispersion)

    def _prior_variances(self, gram: np.ndarray) -> np.ndarray:
        """Returns the prior variance of each coefficient. The intercept's is infinite."""
        blocks = [block for member in self.fit.model.fitted_terms for block in member.blocks]
        fitted = [VARIANCES[block.scale] * block.profiles[block.shape] for block in blocks]
        centred_squares = gram.diagonal() - gram[0] ** 2 / gram[0, 0]
        information = np.maximum(centred_squares, _LEAST_VARIANCE * gram[0, 0])
        further = self.prior_ratios / information[self.fitted_count :]
        return np.concatenate([[np.inf], *fitted, further])


def _first_term(b: Builder, column: Prepared) -> int:
    """Writes the one term that stands for a column: a wave if it has one, or else an indicator."""
    form = main_form(column)
    if form is not None:
        return form.waves(b, 1)[0]
    return next((flag.write(b) for flag in flags(column, 1)), b.one)


def _leading_columns(prepared: Sequence[Prepared], rows: np.ndarray) -> Sequence[Prepared]:
    """Returns the columns that covary most with the indices, which are the last two of `rows`."""
    if len(prepared) <= _MOST_COLUMNS:
        return prepared
    b = Builder()
    centred = rows[-2:] - rows[-2:].mean(1, keepdims=True)
    sums = b.formula([_first_term(b, column) for column in prepared]).sums(rows, centred, False, 1)
    order = np.argsort(-np.hypot(sums.curvature_sums, sums.score_sums))
    return [prepared[i] for i in order[:_MOST_COLUMNS]]


def _further_terms(
    b: Builder, prepared: Sequence[Prepared], first_index: int
) -> tuple[list[int], list[int]]:
    """Writes the terms in the indices alone, and the terms in the columns.

    The latter are each column's curve and its products with the indices.
    """
    log_ratio, prediction = b.column(first_index), b.column(first_index + 1)
    index_terms = [log_ratio, prediction, b.product(log_ratio, prediction)]
    index_terms += [*waves(b, log_ratio, 3)[2:], waves(b, prediction, 2)[2]]
    column_terms = [feature.write(b) for feature in linear_features(prepared)]
    for column in prepared:
        if (form := main_form(column)) is not None:
            column_terms += form.waves(b, wave_count(form, _WAVES))[1:]
        for index in log_ratio, prediction:
            column_terms.append(b.product(_first_term(b, column), index))
    return index_terms, column_terms
