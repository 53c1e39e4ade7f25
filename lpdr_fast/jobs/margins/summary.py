"""The balance table of a sample against its margins."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ...data.margins import Margin
from ...inference.weights.balance import Balance
from ...inference.weights.caps import effective_size
from ...inference.weights.summary import largest_weight_text
from .raking import Raking


@dataclass(frozen=True, eq=False, repr=False)
class MarginSummary(Balance):
    """How well weights meet the margins, and what they cost.

    It is a `Balance`, with an entry for each level and each mean. A margin gives neither a spread
    nor the distribution behind a mean, so those measures are NaN.

    Attributes
    ----------
    target, before, after : ndarray
        Each entry's share or mean in the population, under the design weights alone, and under the
        final weights.
    n_denominator : int
        The number of rows whose design weight is not zero.
    cap : float or None
        The cap in force.
    largest_weight : float
        The largest weight, on the scale where their mean is 1.
    effective_sample_size, design_effect : float
        Kish's effective size under the final weights, and the number of rows over that size.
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
        return {
            "rows": f"{self.n_denominator:,}",
            "largest weight": largest_weight_text(self.largest_weight, self.cap),
            "effective sample size": f"{self.effective_sample_size:,.0f}",
            "design effect": f"{self.design_effect:.2f}",
        }


def summary_of(raking: Raking, weights: np.ndarray, cap: float | None) -> MarginSummary:
    margins, design = raking.margins, raking.rows.row_weights
    final = design * weights
    names, means, spreads = zip(
        *(_entries(margin, design, final) for margin in margins), strict=True
    )
    target = np.concatenate([margin.targets for margin in margins])
    achieved = np.hstack(means)
    spread = np.concatenate(spreads)
    is_level = np.array([margin.levels is not None for margin in margins])[raking.owners]
    standardised = (target - achieved) / np.where(spread > 0, spread, np.inf)
    distances = np.where(is_level, np.abs(target - achieved), np.nan)
    count = int(np.count_nonzero(design))
    size = effective_size(weights, raking.rows, counts=False)
    return MarginSummary(
        columns=tuple(chain.from_iterable(names)),
        owners=raking.owners,
        balance_before=standardised[0],
        balance_after=standardised[1],
        spread_before=np.full(len(target), np.nan),
        spread_after=np.full(len(target), np.nan),
        distance_before=distances[0],
        distance_after=distances[1],
        target=target,
        before=achieved[0],
        after=achieved[1],
        n_denominator=count,
        cap=cap,
        largest_weight=float(weights.max()),
        effective_sample_size=size,
        design_effect=count / size,
    )


def _entries(margin: Margin, design: np.ndarray, final: np.ndarray) -> tuple[list[str], Any, Any]:
    """Returns the names of a margin's entries, their means and their standard deviations.

    The means have the shape (2, entries), for the design weights and then the final weights.
    """
    if margin.levels is None:
        is_known = ~np.isnan(margin.rows)
        means = [[np.average(margin.rows[is_known], weights=w[is_known])] for w in (design, final)]
        return [margin.title], means, [margin.rows[is_known & (design > 0)].std()]
    shares = [np.bincount(margin.rows, w / w.sum(), len(margin.levels)) for w in (design, final)]
    both = np.array([margin.targets, shares[0]])
    pooled = np.sqrt((both * (1 - both)).mean(0).clip(0))
    return [f"{margin.title}={level}" for level in margin.levels], shares, pooled
