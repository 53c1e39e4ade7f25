"""How well weights meet the margins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...inference.balance import Balance
from ...inference.caps import design_effect
from ...inference.markup import html_facts, text_facts
from .raking import Raking


@dataclass(frozen=True, eq=False, repr=False)
class MarginSummary(Balance):
    """How well weights meet the margins, and what they cost.

    It has the attributes of a `Balance`, with an entry for each level and each mean. A margin
    tells no spread, nor the distribution behind a mean, so those are NaN.

    Attributes
    ----------
    target, before, after : ndarray
        Each entry's share or mean: in the population, under the design weights alone, and under
        the final weights.
    n_denominator : int
        Rows whose design weight is not zero.
    cap : float or None
        The cap in force.
    largest_weight : float
        The weights have a mean of 1.
    effective_sample_size, design_effect : float
        Kish's, of the final weights; and the rows over that size.
    """

    target: np.ndarray
    before: np.ndarray
    after: np.ndarray
    n_denominator: int
    cap: float | None
    largest_weight: float
    effective_sample_size: float
    design_effect: float

    def _facts(self) -> dict[str, str]:
        capped = " (capped)" * (self.largest_weight == self.cap)
        return {
            "rows": f"{self.n_denominator:,}",
            "largest weight": f"{self.largest_weight:.4g}{capped}",
            "effective sample size": f"{self.effective_sample_size:,.0f}",
            "design effect": f"{self.design_effect:.2f}",
        }

    def __repr__(self) -> str:
        return f"{text_facts(self._facts())}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return html_facts(self._facts()) + super()._repr_html_()


def summary_of(raking: Raking, weights: np.ndarray, cap: float | None) -> MarginSummary:
    rows, names, means, spreads = raking.rows, [], list[Any](), list[Any]()
    both = rows.row_weights, rows.row_weights * weights
    for own in raking.margins:
        if own.levels is None:
            known = ~np.isnan(own.rows)
            names.append(own.title)
            means.append([[np.average(own.rows[known], weights=w[known])] for w in both])
            spreads.append([own.rows[known & (both[0] > 0)].std()])
        else:
            names += [f"{own.title}={level}" for level in own.levels]
            means.append([np.bincount(own.rows, w / w.sum(), len(own.levels)) for w in both])
            shares = np.array([own.targets, means[-1][0]])
            spreads.append(np.sqrt((shares * (1 - shares)).mean(0).clip(0)))
    target, found = np.concatenate([own.targets for own in raking.margins]), np.hstack(means)
    gaps, spread, unknown = target - found, np.concatenate(spreads), np.full(found.shape, np.nan)
    is_level = np.array([own.levels is not None for own in raking.margins])[raking.owners]
    count, effect = np.count_nonzero(both[0]), design_effect(weights, rows, False)
    differences = gaps / np.where(spread > 0, spread, np.inf)
    distances = np.where(is_level, np.abs(gaps), np.nan)
    arrays = np.vstack([differences, unknown, distances, target, found])
    fields: Any = *arrays, count, cap, float(weights.max()), count / effect, effect
    return MarginSummary(tuple(names), raking.owners, *fields)
