"""Ridge logistic regressions on the smooth terms, for many pairs of samples at once.

With so few columns no search is needed, and all the terms are offered to the evidence together.
Results have the pairs along their first axis.
"""

from typing import Any

import numpy as np

from ..data.pooled import PooledPairs
from ..engine.formulas.formula import Builder
from ..engine.moments.trees import padded
from ..engine.terms.evidence import RidgeBlock, barred, block_table
from ..engine.terms.logistic import LogisticDesign, LogisticFits
from .forms import AXIS, NORMAL_SCORE, VALUE, Forms
from .smooth_terms import (
    FACTORS,
    POLYNOMIALS,
    Penalties,
    all_products,
    factor_table,
    offered,
    write_factor,
)

_HIGHEST_DEGREE = {None: 0, "linear": 1, "quadratic": 2, "auto": 2}  # The keys are starts.
# The intercept has the first block. Each polynomial has one, and then the curves have theirs.
_BLOCK_DEGREES = np.array([0, *(degree for degree, _ in POLYNOMIALS)])
_FIRST_CURVE = len(_BLOCK_DEGREES)
_NORMAL_SCORE_BLOCKS = slice(2, None, 2)
_DIFFERENCE_STEP = 0.1  # Gradients are finite differences over this many standard deviations.


def has_curves(regression: LogisticFits) -> np.ndarray:
    """Tells for each pair whether it has any term beyond the polynomials."""
    return np.logical_or.reduce(regression.has_blocks[:, _FIRST_CURVE:], axis=1)


def has_surfaces(regression: LogisticFits, columns: tuple[int, ...]) -> np.ndarray:
    return np.logical_or.reduce(regression.has_blocks[:, _FIRST_CURVE + len(columns) :], axis=1)


class SmoothRegressions:
    """The factors of the smooth terms at the rows of some pairs, ready for regressions on them.

    A regression may use only some of the columns. Its coefficients are still those of log r for
    `all_products`, with zeros for the rest.
    """

    def __init__(self, rows: PooledPairs, forms: Forms, workers: int) -> None:
        self.rows, self.forms, self.workers = rows, forms, workers
        self.width = width = len(rows.columns)
        b = Builder()
        outputs = [write_factor(b, forms, *factor) for factor in np.ndindex(width, FACTORS)]
        for column in range(width):
            is_bent = forms.is_bent[:, AXIS, column].any()
            outputs.append(forms.write(b, AXIS, column) if is_bent else outputs[column * FACTORS])
        self._formula = b.formula(outputs)
        row_pairs = np.arange(rows.pair_count).repeat(rows.rows)
        table = self._formula.values(padded(np.vstack([rows.columns, row_pairs])), workers)
        # Both of these have the shape (columns, rows).
        self.values = table[:-width:FACTORS, : len(row_pairs)]
        self.axes = table[-width:, : len(row_pairs)]
        self._design = LogisticDesign(
            table, padded(rows.weights[None]), factor_table(width), rows.spans
        )

    def log_ratio(self, coefficients: np.ndarray) -> np.ndarray:
        """Returns log r at every row, given a row of coefficients for each pair."""
        return self._design.log_odds(coefficients, self.workers)

    def polynomial(
        self, columns: tuple[int, ...], start: Any, penalties: Penalties
    ) -> tuple[LogisticFits, np.ndarray]:
        """Returns the polynomial that `start` names or the evidence picks, and its degrees."""
        degree = _HIGHEST_DEGREE[start]
        places, blocks = offered(self.width, columns, degree, penalties, start != "auto")
        tables = np.tile(block_table(blocks), (self.rows.pair_count, 1, 1))
        # Where no column is bent, the normal scores would only repeat the values.
        is_straight = ~self.forms.is_bent[:, NORMAL_SCORE, columns].any(1)
        repeated = is_straight, _NORMAL_SCORE_BLOCKS
        tables[repeated] = barred(tables[repeated])
        zeros = np.zeros((self.rows.pair_count, len(self._design.factors)))
        regression = self._fitted(zeros, places, blocks, tables)
        return regression, (regression.has_blocks * _BLOCK_DEGREES[: len(blocks)]).max(1)

    def with_curves(
        self, polynomial: LogisticFits, columns: tuple[int, ...], penalties: Penalties
    ) -> LogisticFits:
        """Goes on from a polynomial to the regression on all the terms that the evidence admits."""
        places, blocks = offered(self.width, columns, None, penalties, False)
        tables = np.tile(block_table(blocks), (self.rows.pair_count, 1, 1))
        tables[:, : polynomial.tables.shape[1]] = polynomial.tables
        return self._fitted(polynomial.coefficients, places, blocks, tables)

    def _fitted(
        self, initial: np.ndarray, places: np.ndarray, blocks: list[RidgeBlock], tables: np.ndarray
    ) -> LogisticFits:
        """Fits the coefficients at some `places`. The result's loss is beyond that of r = 1."""
        sizes = self.rows.sizes
        log_odds = np.log(sizes[0] / sizes[1])
        design = self._design._replace(factors=self._design.factors[places])
        beginning = initial[:, places]
        beginning[:, 0] += log_odds
        fitted = design.fitted(beginning, blocks, tables, self.workers)
        fitted.coefficients[:, 0] -= log_odds
        # The sizes of the samples are fixed, so the intercept is surer than in a regression
        # (Prentice and Pyke), and it is not counted as a degree of freedom.
        fitted.covariance[:, 0, 0] -= (1 / sizes).sum(0)
        # A pair with no term has r = 1 exactly.
        has_terms = np.logical_or.reduce(fitted.has_blocks[:, 1:], axis=1)
        coefficients = np.zeros_like(initial)
        coefficients[:, places] = fitted.coefficients * has_terms[:, None]
        covariance = np.zeros((len(initial), places[-1] + 1, places[-1] + 1))
        covariance[:, places[:, None], places] = fitted.covariance * has_terms[:, None, None]
        null_loss = -(sizes * np.log(sizes / sizes.sum(0))).sum(0)
        return fitted._replace(
            coefficients=coefficients,
            covariance=covariance,
            loss=fitted.loss - null_loss,
            edf=np.maximum(fitted.edf - 1, 0) * has_terms,
        )

    def gradient_scatter(self, coefficients: np.ndarray, row_cells: np.ndarray) -> np.ndarray:
        """Returns the scatter matrix of the gradient of log r, of shape (pairs, columns, columns).

        The gradient is taken in the standardised columns, up to a constant factor, at the centres
        of some cells. `row_cells` holds each row's cell, and they are numbered pair by pair.
        """
        rows, width = self.rows, self.width
        sizes = np.bincount(row_cells, rows.weights)
        centres = np.array([np.bincount(row_cells, x * rows.weights) for x in rows.columns]) / sizes
        offsets = np.append(np.minimum.reduceat(row_cells, rows.offsets[:-1:2]), len(sizes))
        cell_pairs = np.arange(rows.pair_count).repeat(np.diff(offsets))
        # Each centre is followed by a short step from it along each column.
        steps = _DIFFERENCE_STEP * self.forms.column_scale[cell_pairs, VALUE].T
        moved = centres[..., None] + steps[..., None] * np.eye(width, width + 1, 1)[:, None]
        points = np.vstack([moved.reshape(width, -1), cell_pairs.repeat(width + 1)])
        spans = (width + 1) * np.column_stack([offsets[:-1], offsets[1:], offsets[1:]])
        design = self._design._replace(values=self._formula.values(padded(points)), spans=spans)
        logs = design.log_odds(coefficients, self.workers).reshape(-1, width + 1)
        # A constant goes before the slopes, so that their products give the means too.
        slopes = np.column_stack([np.ones(len(logs)), logs[:, 1:] - logs[:, :1]])
        sums = np.add.reduceat(np.einsum("c,ca,cb->cab", sizes, slopes, slopes), offsets[:-1])
        return sums[:, 1:, 1:] - sums[:, 1:, :1] * sums[:, :1, 1:] / sums[:, :1, :1]

    def least_variances(self) -> np.ndarray:
        """Returns each pair's least variance along any direction in its standardised columns."""
        rows = self.rows
        if self.width == 1:
            return np.ones(rows.pair_count)
        products = rows.totals(self.values * self.values[:, None]).sum(2) / rows.sizes.sum(0)
        return np.linalg.eigvalsh(products.T)[:, 0]

    def greatest_z_score(self, regression: LogisticFits, column: int) -> np.ndarray:
        """Returns each pair's greatest absolute z-score among the coefficients of a column."""
        variances = regression.covariance.diagonal(0, 1, 2)
        products = all_products(self.width)[: variances.shape[1]]
        places = [k for k, product in enumerate(products) if any(i == column for i, _ in product)]
        errors = np.sqrt(variances[:, places] + 1e-300)
        return (np.abs(regression.coefficients[:, places]) / errors).max(1)

    def avoids(self, columns: tuple[int, ...]) -> np.ndarray:
        """Tells for each basis function whether it varies, but in none of these columns."""
        return np.array(
            [
                bool(product) and not any(i in columns for i, _ in product)
                for product in all_products(self.width)
            ]
        )
