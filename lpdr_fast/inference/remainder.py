"""Corrects a doubly robust mean for what both of its fits left out.

Its bias is the product of their errors. Each fit drops the terms that it cannot tell from noise,
and where a confounder has many such terms their products add up. So the regression takes one more
Newton step, with many more terms that are hardly shrunk. That would spoil its predictions, but in a
mean their noise averages out. The same step gives each outcome's weight in the final estimate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.prepare import Levels, Prepared
from ..engine.evidence import VARIANCES
from ..engine.formula import Builder, Formula
from ..starts.features import flags, wave_count, waves
from ..starts.linear import linear_features
from ..starts.rare import level_sums
from ..starts.screens import main_form
from ..starts.solver import Fit

_MOST_COLUMNS = 32
_WAVES = 5
_EDF = 4.0  # a term's prior variance over its noise: four fifths of its imbalance is removed
_INDEX_EDF = 100.0  # the few terms in the two fits themselves cost almost no noise
_RARE = 0.04  # a flag of less variance is shrunk as if it had this much


class Remainder(NamedTuple):
    shift: float  # of the estimate
    slopes: np.ndarray  # of the regression's part of the estimate, in each fitted row's outcome
    bias_variance: float  # what shrinkage leaves, by the prior


class Terms(NamedTuple):
    """The regression's terms and the further ones. They read two indices after a row's columns."""

    design: Formula
    rare: list[Levels]  # the columns whose rare levels have effects
    centres: np.ndarray  # of the indices, log r and the prediction
    spreads: np.ndarray

    def sums(
        self, columns: np.ndarray, indices: np.ndarray, weights: np.ndarray, workers: int
    ) -> list[np.ndarray]:
        """Of the terms, and then of each rare column's levels, under each of two `weights`."""
        rows = _with_indices(columns, indices, self.centres, self.spreads)
        found = self.design.sums(rows, weights, False, workers)
        levels = (level_sums(column, columns, weights) for column in self.rare)
        return [np.array([found.curvature_sums, found.score_sums]), *levels]


def _with_indices(
    columns: np.ndarray, indices: np.ndarray, centres: np.ndarray, spreads: np.ndarray
) -> np.ndarray:
    return np.vstack([columns, ((indices - centres) / spreads).clip(-4, 4)])


class FurtherStep:
    """The Newton step, from the rows that the regression was fitted to."""

    def __init__(
        self, fit: Fit, prepared: Sequence[Prepared], indices: np.ndarray, places: np.ndarray
    ) -> None:
        """`indices` are those of both samples, and `fit` saw the rows at `places` among them."""
        scale = indices.mean(1, keepdims=True), indices.std(1, keepdims=True) + 1e-9
        self.fit, self.seen = fit, _with_indices(fit.rows.columns, indices[:, places], *scale)
        self.builder = b = Builder()
        self.known = fit.model.write_design(b)
        self.few, self.many = _further_terms(b, _leading(prepared, self.seen), len(self.seen) - 2)
        design = b.formula(self.known + self.few + self.many)
        self.terms = Terms(design, [levels.column for levels in fit.model.used_rare], *scale)

    def remainder(self, imbalances: list[np.ndarray]) -> Remainder:
        """For the gap that the weights leave between the samples, in each of `Terms.sums`."""
        fit, seen, b, known, few, many = (
            self.fit,
            self.seen,
            self.builder,
            self.known,
            self.few,
            self.many,
        )
        model, workers, (curvature, _) = fit.model, fit.rows.workers, fit.state.weights
        _, score, gram = self.terms.design.sums(seen, fit.state.weights, True, workers)
        # However few the rows, the many terms together are expected to explain only their noise.
        edf = min(_EDF, float(fit.rows.weights.sum()) / max(len(many), 1))
        information = np.maximum(gram.diagonal() - gram[0] ** 2 / gram[0, 0], _RARE * gram[0, 0])
        further = np.repeat([_INDEX_EDF, edf], [len(few), len(many)])
        blocks = [block for member in model.members for block in member.blocks]
        priors = [VARIANCES[block.scale] * block.profiles[block.shape] for block in blocks]
        precision = 1 / np.concatenate([[np.inf], *priors, further / information[len(known) :]])
        move = np.linalg.solve(gram + np.diag(precision), imbalances[0])
        slopes = curvature * b.formula([b.sum(known + few + many, move)]).values(seen, workers)[0]
        # The fit is at its optimum in its own terms, so only the further ones pull.
        shift, bias = float(move[len(known) :] @ score[len(known) :]), float(precision @ move**2)
        for levels, imbalance in zip(model.used_rare, imbalances[1:], strict=True):
            [left] = imbalance - level_sums(levels.column, seen, slopes[None])
            move = left * levels.variances / fit.dispersion
            codes = np.fmin(seen[levels.column.column], len(left) - 1).astype(np.intp)
            slopes += curvature * move[codes]
            bias += float(move @ move) * fit.dispersion / levels.variances[-1]
        return Remainder(shift, slopes, bias * fit.dispersion)


def _first_term(b: Builder, column: Prepared) -> int:
    form = main_form(column)
    if form is not None:
        return form.waves(b, 1)[0]
    return next((flag.write(b) for flag in flags(column, 1)), b.one)


def _leading(prepared: Sequence[Prepared], rows: np.ndarray) -> Sequence[Prepared]:
    """Of many columns, those that most follow either index. The indices are the last two rows."""
    if len(prepared) <= _MOST_COLUMNS:
        return prepared
    b, centred = Builder(), rows[-2:] - rows[-2:].mean(1, keepdims=True)
    sums = b.formula([_first_term(b, column) for column in prepared]).sums(rows, centred, False, 1)
    return [
        prepared[i]
        for i in np.argsort(-np.hypot(sums.curvature_sums, sums.score_sums))[:_MOST_COLUMNS]
    ]


def _further_terms(
    b: Builder, prepared: Sequence[Prepared], at: int
) -> tuple[list[int], list[int]]:
    """Curves in the two indices; then each column's curve, and its products with the indices."""
    first, second = b.column(at), b.column(at + 1)
    few = [first, second, b.product(first, second), *waves(b, first, 3)[2:], waves(b, second, 2)[2]]
    many = [feature.write(b) for feature in linear_features(prepared)]
    for column in prepared:
        if (form := main_form(column)) is not None:
            many += form.waves(b, wave_count(form, _WAVES))[1:]
        many += [b.product(_first_term(b, column), index) for index in (first, second)]
    return few, many
