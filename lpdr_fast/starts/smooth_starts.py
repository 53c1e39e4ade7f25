"""Turns the coefficients of the smooth terms into a `Start`, for one pair or for a whole batch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.formulas.formula import Builder, Formula
from ..engine.formulas.start import ManyStarts, Start, StartPart
from .forms import Forms
from .smooth_terms import FIRST_WAVE, Product, all_products, write_product


class SmoothStarts(NamedTuple):
    """A start for each of some pairs of samples, which lie along the first axis of each array."""

    coefficients: np.ndarray  # They are those of `all_products`.
    covariance: np.ndarray  # It covers the leading coefficients. The others have no variance.
    bounds: np.ndarray  # They hold the least and the greatest log r0, in the shape (pairs, 2).

    def start(
        self, forms: Forms, places: Sequence[int], labels: Sequence[str], asked: Any
    ) -> Start:
        """Returns the start that the engine runs.

        The forms' columns have these `places` among the `labels`. `asked` is the option `start`.
        """
        products = all_products(len(places))
        [used] = np.nonzero(self.coefficients.any(0))
        parts: dict[StartPart, list[int]] = {}
        for i in used[used > 0].tolist():
            parts.setdefault(_part(products[i], places, labels), []).append(i)

        b, sums = Builder(places), []
        for indices in [0], *parts.values():  # The intercept belongs to no part.
            registers = [write_product(b, forms, products[i]) for i in indices]
            sums.append(b.combination(registers, self.coefficients[:, indices], len(places)))
        logarithm = b.formula([b.sum(sums, np.ones(len(sums)))])
        by_part = logarithm._replace(outputs=np.array(sums[1:], dtype=np.int64))

        name = _name(products[used.max(initial=0)]) if asked == "auto" else asked
        noise, covariance = self._noise(forms, places)
        if len(covariance) > 1:
            low, high = self.bounds.T
            return ManyStarts(
                name, logarithm, noise, covariance, by_part, tuple(parts), (low, high)
            )
        low, high = self.bounds[0].tolist()
        return Start(name, logarithm, noise, covariance[0], by_part, tuple(parts), (low, high))

    def _noise(self, forms: Forms, places: Sequence[int]) -> tuple[Formula, np.ndarray]:
        """Returns `Start.noise` and the covariance, for the coefficients that have a variance."""
        b, products = Builder(places), all_products(len(places))
        uncertain = np.union1d(0, np.nonzero(self.covariance.any((0, 1)))[0])
        design = [write_product(b, forms, products[i]) for i in uncertain]
        no_other_variance = b.sum([], [])
        covariance = self.covariance[:, uncertain[:, None], uncertain]
        # It must be exactly symmetric, since a file keeps one half.
        return b.formula([*design, no_other_variance]), (covariance + covariance.swapaxes(1, 2)) / 2


def _part(product: Product, places: Sequence[int], labels: Sequence[str]) -> StartPart:
    """Returns the part under which `explain` lists a basis function."""
    columns = tuple(dict.fromkeys(places[column] for column, _ in product))
    description = " and ".join(labels[column] for column in columns)
    return StartPart("column" if len(columns) == 1 else "pair", columns, description)


def _name(last: Product) -> str | None:
    """Returns what `DensityRatio.start` calls a start, from the last basis function it uses."""
    if any(factor >= FIRST_WAVE for _, factor in last):
        return "terms"
    return {0: None, 1: "linear", 2: "quadratic"}[len(last)]
