"""Means in the numerator's population, of outcomes that are seen on the denominator."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..data.kinds import BadValuesError
from ..data.prepare import PREPARED_ROWS, Prepared, prepare
from ..data.samples import Samples, Shard, sample_of
from ..data.schema import Schema
from ..data.tables import read_table
from ..engine.options import check_level
from ..engine.ratio import Ratio
from .fitted import Fitted
from .intervals import Interval
from .markup import html_facts, text_facts
from .robust_mean import OUTCOME, log_ratios, robust_mean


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


def read_outcome(outcome: Any, label: str, rows: int, weights: np.ndarray | None) -> np.ndarray:
    """At the rows whose weight is not zero."""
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


def prepared_columns(fitted: Fitted) -> list[Prepared]:
    x, y = (sample.pilot.thinned(PREPARED_ROWS) for sample in fitted.samples)
    return prepare(fitted.schema.levels, fitted.schema.periods, x, y, fitted.samples[0].counts)


def for_mean(shard: Shard, outcome: np.ndarray | None, ratio: Ratio) -> Shard:
    """With the columns that `robust_mean` needs. The numerator's rows have no outcome."""
    ratios, zeros = ratio.predict(shard.columns), np.zeros(len(shard))
    rest = (zeros, zeros, zeros + 1) if outcome is None else (outcome, np.nan_to_num(ratios), zeros)
    return Shard(np.vstack([shard.columns, log_ratios(ratios), *rest]), shard.weights, shard.units)


def samples_for_mean(fitted: Fitted, outcome: np.ndarray) -> Samples:
    """In memory. `outcome` is at the denominator's rows whose weight is not zero."""
    x, y = (
        sample_of(for_mean(sample.pilot, own, fitted.ratio), sample.is_numerator, sample.counts)
        for sample, own in zip(fitted.samples, (None, outcome), strict=True)
    )
    return x, y


def _outcome_sums(shard: Shard, origin: float) -> np.ndarray:
    outcome = shard.columns[OUTCOME]
    return np.array([shard.row_weights @ (outcome - origin), (~np.isin(outcome, (0, 1))).sum()])


def mean_of(fitted: Fitted, samples: Samples) -> Mean:
    """The rows of the `samples` are as `for_mean` gives them."""
    y = samples[1]
    estimate = robust_mean(samples, 1, prepared_columns(fitted), fitted.options.workers)
    total, others = y.total(_outcome_sums, origin := y.pilot.columns[OUTCOME, 0])
    value = estimate.value if others else min(max(estimate.value, 0.0), 1.0)
    plain = float(origin + total / y.weight)
    return Mean(value, *estimate.uncertainty(samples), plain, fitted.overlap.uncovered, not others)
