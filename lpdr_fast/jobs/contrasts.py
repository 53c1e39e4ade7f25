"""The results of `effect`: the two adjusted means, their difference and their ratio."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..engine.options import check_level
from ..inference.intervals import Interval
from ..inference.means.averages import Average, Mean
from ..inference.means.shares import difference_interval, error_of_difference, ratio_interval
from ..inference.weights.balance import Balance

ESTIMANDS = {
    "att": "effect on the treated",
    "atc": "effect on the controls",
    "ate": "effect on everyone",
    "ato": "effect where the groups overlap",
}
GROUPS = "treated", "controls"


@dataclass(frozen=True, eq=False, repr=False)
class MeanRatio:
    """The mean with treatment over that without: for an outcome of 0 or 1, the risk ratio.

    Attributes
    ----------
    value : float
        The ratio. It is infinite, or NaN, if the mean without treatment is 0.
    """

    value: float
    _means: tuple[Mean, Mean] = field(repr=False)
    _correlation: float = field(repr=False)

    @property
    def standard_error(self) -> float:
        """The delta method's error. Prefer the interval, since a ratio's errors are skewed."""
        top, bottom = self._means
        spread = error_of_difference(
            top.standard_error, self.value * bottom.standard_error, self._correlation
        )
        return spread / abs(bottom.value) if bottom.value else math.nan

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return Fieller's interval, which is built from the intervals of the two means.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Interval
            `(low, high)`. It is unbounded where the mean without treatment may be 0.
        """
        return ratio_interval(*self._parts(check_level(confidence_level)))

    def _parts(self, level: float) -> tuple[tuple[float, float], tuple[Interval, Interval], float]:
        """Returns the two means' values, their intervals and their correlation."""
        top, bottom = self._means
        ends = top.confidence_interval(level), bottom.confidence_interval(level)
        return (top.value, bottom.value), ends, self._correlation

    def __repr__(self) -> str:
        return "{:.3g} ({:.3g} to {:.3g})".format(self.value, *self.confidence_interval())


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Average):
    """An average effect: the outcome with treatment, less the outcome without it.

    Attributes
    ----------
    value : float
        The estimate, in the outcome's unit.
    standard_error : float
        The error of `value`. It allows for estimated weights, design weights and clusters.
    degrees_of_freedom : float
        The degrees of freedom of the standard error.
    unadjusted : float
        The difference in the groups' means, under their row weights alone.
    uncovered_share : float
        The share of the estimand's population that has no counterpart in the other group. There
        `value` is an extrapolation, whose error the interval does not include. It is 0 for "ato".
    is_share : bool
        Whether the outcome is 0 or 1. If so, the interval is Newcombe's, from those of the means.
    estimand : str
        "att", "atc", "ate" or "ato".
    treated_mean, control_mean : Mean
        The outcome's mean in the estimand's population, with treatment and without.
    ratio : MeanRatio
        The first of those over the second, with its own `confidence_interval()`.
    treated_weights, control_weights : ndarray of shape (rows,)
        Weights that make each group resemble the estimand's population, once they are multiplied by
        any row weights. Each has a mean of one.
    effective_sample_sizes : tuple of float
        The effective sizes of the treated and of the controls, under their final weights.
    balance : Balance
        The balance of the treated against the controls, before and after weighting.
    """

    estimand: str
    treated_mean: Mean
    control_mean: Mean
    ratio: MeanRatio
    treated_weights: np.ndarray
    control_weights: np.ndarray
    effective_sample_sizes: tuple[float, float]
    balance: Balance

    def _null(self) -> float:
        return 0.0

    def _share_interval(self, level: float) -> Interval:
        return difference_interval(*self.ratio._parts(level))

    def _facts(self) -> dict[str, str]:
        rows = len(self.treated_weights), len(self.control_weights)
        facts = self._figures(f"{ESTIMANDS[self.estimand]} ({self.estimand.upper()})")
        facts["mean with treatment"] = self.treated_mean._with_interval()
        facts["mean without"] = self.control_mean._with_interval()
        if min(self.treated_mean.value, self.control_mean.value) >= 0:
            facts["their ratio"] = repr(self.ratio)
        return facts | {
            group: f"{count:,} rows, worth {size:,.0f} when weighted"
            for group, count, size in zip(GROUPS, rows, self.effective_sample_sizes, strict=True)
        }
