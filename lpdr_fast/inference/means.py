"""Doubly robust means: a regression's mean over the target, and its weighted residuals.

The estimate is right if either the weights or the regression are. To first order it does not
depend on errors in either, so its variance is that of a sum over independent units.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..data.kinds import BadValuesError
from ..data.prepare import PREPARED_ROWS, Prepared, prepare
from ..data.samples import Shard
from ..data.schema import Schema
from ..data.tables import read_table
from ..data.variance import Clusters, stratified_error
from ..engine.options import check_level
from .fitted import Fitted
from .intervals import Interval
from .markup import html_facts, text_facts
from .regression import regress
from .remainder import remainder

_EXTREME = 1000.0  # bounds r where it is a regressor, since a local fit can be zero


@dataclass(frozen=True, eq=False, repr=False)
class Average:
    """A number with its uncertainty: what `Mean` and `Effect` share."""

    value: float
    standard_error: float
    degrees_of_freedom: float
    unadjusted: float
    uncovered_share: float

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Student's interval, which widens where a few rows or clusters carry most of the error.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Interval
            `(low, high)`, in the outcome's unit.
        """
        quantile = stdtrit(self.degrees_of_freedom, 0.5 + check_level(confidence_level) / 2)
        half = float(quantile) * self.standard_error
        return Interval(self._bounded(self.value - half), self._bounded(self.value + half))

    def _bounded(self, value: float) -> float:
        return value

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def _figures(self, title: str) -> dict[str, str]:
        """To the third digit of the standard error."""
        size = self.standard_error or abs(self.value) / 1000 or 1
        form = f"{{:,.{max(2 - math.floor(math.log10(size)), 0)}f}}".format
        return {
            title: form(self.value),
            "standard error": form(self.standard_error),
            "95% interval": " to ".join(map(form, self.confidence_interval())),
            "unadjusted": form(self.unadjusted),
        } | ({"not covered": f"{self.uncovered_share:.1%}"} if self.uncovered_share else {})

    def __repr__(self) -> str:
        return text_facts(self._facts())

    def _repr_html_(self) -> str:
        return html_facts(self._facts())


@dataclass(frozen=True, eq=False, repr=False)
class Mean(Average):
    """The mean that an outcome, seen on the denominator's rows, has in the numerator's population.

    Attributes
    ----------
    value : float
        In the outcome's unit.
    standard_error : float
        Of `value`, from both samples, with their row weights and clusters.
    degrees_of_freedom : float
        Of the standard error.
    unadjusted : float
        The outcome's mean in the denominator, under its row weights alone.
    uncovered_share : float
        Of the numerator, where the denominator has no rows. There `value` is an extrapolation,
        whose error the interval does not hold.
    is_share : bool
        Whether the outcome is 0 or 1. If so, `value` and the interval stay between those.
    """

    is_share: bool

    def _bounded(self, value: float) -> float:
        return min(max(value, 0.0), 1.0) if self.is_share else value

    def _facts(self) -> dict[str, str]:
        return self._figures("mean")


class Linearised(NamedTuple):
    """An estimate, whose error is about the sum of the pooled rows' `errors`."""

    value: float
    errors: np.ndarray
    bias_variance: float = 0.0

    def minus(self, other: "Linearised") -> "Linearised":
        return Linearised(
            self.value - other.value,
            self.errors - other.errors,
            self.bias_variance + other.bias_variance,
        )


def read_outcome(outcome: Any, label: str, rows: int, weights: np.ndarray | None) -> np.ndarray:
    """At the rows whose weight is not zero."""
    if isinstance(outcome, str):
        raise TypeError(f"{label} must hold the values, such as table[{outcome!r}], not a name")
    table = read_table(outcome, label)
    if (len(table.columns), table.rows) != (1, rows):
        raise ValueError(
            f"{label} must hold one value for each of the denominator's {rows:,} rows, "
            f"got shape {(table.rows, len(table.columns))}"
        )
    try:
        [values] = Schema.of_numbers(None, 1).encode(
            table if weights is None else table.take(weights != 0)
        )
    except BadValuesError as error:
        remark = error.remark or "; leave those rows out before fitting"
        raise BadValuesError(label, error.counts, remark) from None
    return values


class Groups:
    """The rows of both samples of a fit, the numerator's first."""

    def __init__(self, fitted: Fitted, reverse: Fitted | None = None) -> None:
        self.reverse = reverse  # a fit of 1 / r, which makes the two samples' roles the same
        self.fitted, (x, y) = fitted, (sample.pilot for sample in fitted.samples)
        self.counts, self.sides = fitted.samples[0].counts, (slice(len(x)), slice(len(x), None))
        self.columns = np.hstack([x.columns, y.columns])
        self.weights = np.append(x.row_weights, y.row_weights)
        self.units = None if x.units is None or y.units is None else np.append(x.units, y.units)
        self.is_first = np.arange(len(self.weights)) < len(x)

    @cached_property
    def _prepared(self) -> list[Prepared]:
        x, y = (sample.pilot.thinned(PREPARED_ROWS) for sample in self.fitted.samples)
        return prepare(self.fitted.schema.levels, x, y, self.counts)

    @cached_property
    def _log_ratio(self) -> np.ndarray:
        def logarithm(fitted: Fitted) -> np.ndarray:
            """An empty window has only numerator rows, so r is large there."""
            return np.log(np.fmin(fitted.ratio.predict(self.columns), _EXTREME).clip(1 / _EXTREME))

        forward = logarithm(self.fitted)
        return forward if self.reverse is None else (forward - logarithm(self.reverse)) / 2

    def shares(self, factors: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """The row weights times `factors`, scaled to a sum of one."""
        weights = self.weights[rows] * factors
        if not weights.sum() > 0:
            raise ValueError("every weight is zero, since the samples do not overlap")
        return weights / weights.sum()

    def plain_mean(self, side: int, outcome: np.ndarray) -> Linearised:
        shares, errors = self.shares(np.ones(1), self.sides[side]), np.zeros(len(self.weights))
        value = float(outcome[0] + shares @ (outcome - outcome[0]))
        errors[self.sides[side]] = shares * (outcome - value)
        return Linearised(value, errors)

    def mean(
        self, side: int, outcome: np.ndarray, ratios: np.ndarray, target: np.ndarray
    ) -> Linearised:
        """Of an outcome that one side has, among all the rows as `target` weights them.

        `ratios` make that side's rows resemble the target. Both multiply the row weights.
        """
        own, shard = self.sides[side], self.fitted.samples[side].pilot
        shares, target = self.shares(ratios, own), self.shares(target)
        centre = self.plain_mean(side, outcome).value
        if not (reach := float(np.abs(outcome - centre).max())):
            return Linearised(centre, np.zeros(len(target)))
        offsets = (outcome - centre) / reach
        scale = float(np.average(offsets**2, weights=np.abs(shard.row_weights))) ** 0.5
        values = offsets / scale
        rows = Shard(np.vstack([shard.columns, values]), shard.weights, shard.units)
        regression = regress(self._prepared, rows, self.counts, self.fitted.options.workers)
        predicted, imbalance = regression.predict(self.columns), target.copy()
        imbalance[own] -= shares
        indices, places = np.array([self._log_ratio, predicted]), regression.places
        rest = remainder(
            regression.fit,
            self._prepared,
            self.columns,
            indices,
            imbalance,
            places + (own.start or 0),
        )
        value = shares @ values + imbalance @ predicted + rest.shift
        # The estimate is linear in the outcomes. The regression adds to each one's weight what the
        # ratios left unbalanced, so their shrinkage does not make the error look small.
        shares[places] += rest.slopes
        predicted[own][places] = regression.held_out
        errors, residuals = target * (predicted - target @ predicted), values - predicted[own]
        errors[own] += shares * (residuals - shares @ residuals)
        unit = scale * reach
        return Linearised(float(centre + unit * value), unit * errors, unit**2 * rest.bias_variance)

    def uncertainty(self, estimate: Linearised) -> tuple[float, float]:
        """The standard error, and Satterthwaite's degrees of freedom for it."""
        errors, copies, strata = estimate.errors, np.ones(len(self.weights)), 1 + self.is_first
        if self.units is not None:
            # A unit is in the numerator, in the denominator or in both. Either kind may be few.
            clusters = Clusters(self.units)
            first, second = clusters.sums(np.array([self.is_first, ~self.is_first])) > 0
            errors, copies, strata = clusters.sums(errors), np.ones(len(first)), 2 * first + second
        elif self.counts:
            errors, copies = errors / self.weights, np.abs(self.weights)
        return stratified_error(errors, strata, copies, estimate.bias_variance)


def mean_of(fitted: Fitted, outcome: np.ndarray, ratios: np.ndarray) -> Mean:
    """`outcome` and `ratios` are at the denominator's rows whose weight is not zero."""
    groups = Groups(fitted)
    estimate = groups.mean(1, outcome, ratios, groups.is_first)
    plain = groups.plain_mean(1, outcome).value
    is_share = bool(np.isin(outcome, (0, 1)).all())
    value = min(max(estimate.value, 0.0), 1.0) if is_share else estimate.value
    return Mean(value, *groups.uncertainty(estimate), plain, fitted.overlap.uncovered, is_share)
