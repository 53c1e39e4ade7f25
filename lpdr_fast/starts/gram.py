"""Sums a model's Gram matrix, reusing the last one for as long as the curvature hardly changes.

For p coefficients the matrix costs p^2 for each row, and the score only p. Late in a search, a step
changes few terms and moves the rows' curvature little. So the score is always exact, which leaves
the optimum where it is, but the products of terms that the last matrix had are copied from it.
"""

import numpy as np

from ..engine.formulas.formula import Formula
from .model import TermModel
from .term import Term

_CHEAP_WORK = 1e9  # Below so many rows times p^2, a matrix takes milliseconds and is summed anew.
# The curvature may drift by this root mean square, relative to itself. Such changes largely cancel
# in a sum over rows.
_MOST_DRIFT = 0.2


class GramCache:
    """Holds the last costly Gram matrix of some rows, and the curvature that it was summed with."""

    def __init__(self, columns: np.ndarray, workers: int) -> None:
        self.columns, self.workers = columns, workers
        self._curvature: np.ndarray | None = None
        self._gram = np.empty((0, 0))
        self._places: dict[Term, np.ndarray] = {}  # These are each term's rows in the matrix.

    def sums(self, model: TermModel, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the Gram matrix and the score. `weights` has each row's curvature and score."""
        design, (curvature, row_scores) = model.design, weights
        size = len(design.outputs)
        if len(curvature) * size**2 < _CHEAP_WORK:
            sums = design.sums(self.columns, weights, True, self.workers)
            return sums.products, sums.score_sums
        if self._curvature is None or _drift(self._curvature, curvature) > _MOST_DRIFT:
            self._curvature, self._places = curvature, {}
        places, earlier = _places_in(model), np.full(size, -1)
        for term in places.keys() & self._places.keys():
            earlier[places[term]] = self._places[term]
        # New products take the old curvature too, so that the matrix stays positive definite.
        self._gram, score = self._extended(design, earlier, np.array([self._curvature, row_scores]))
        self._places = places
        return self._gram.copy(), score

    def _extended(
        self, design: Formula, earlier: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sums what is new. `earlier` has each output's row in the last matrix, or else -1."""
        order = np.argsort(earlier < 0, kind="stable")
        copied = earlier[earlier >= 0]
        known_first = design._replace(outputs=design.outputs[order])
        sums = known_first.sums(self.columns, weights, True, self.workers, len(copied))
        sums.products[: len(copied), : len(copied)] = self._gram[np.ix_(copied, copied)]
        back = order.argsort()
        return sums.products[np.ix_(back, back)], sums.score_sums[back]


def _places_in(model: TermModel) -> dict[Term, np.ndarray]:
    """Returns the positions of each term's coefficients, unless its basis depends on them."""
    places, first = {}, 1  # The intercept comes before the terms.
    for fitted in model.fitted_terms:
        size = len(fitted.coefficients)
        if size == fitted.term.basis_size:
            places[fitted.term] = np.arange(first, first + size)
        first += size
    return places


def _drift(before: np.ndarray, after: np.ndarray) -> float:
    """Returns the root mean square of the relative changes."""
    changes = 2 * (after - before) / (after + before + 1e-300)
    return float(np.sqrt(np.mean(changes**2)))
