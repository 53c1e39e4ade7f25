"""A mean with its uncertainty, and several of them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..engine.options import check_level
from .intervals import Interval
from .linearised import Linearised, Uncertainty
from .markup import html_facts, html_table, text_facts
from .shares import share_interval

_MOST_SHOWN = 60


class Sensitivity(NamedTuple):
    """How strong an unmeasured difference would have to be to change a conclusion.

    Attributes
    ----------
    bias : float
        In the outcome's unit: by how much its mean would have to differ between the samples, among
        rows that are alike in every column.
    standardised : float
        The same, in standard deviations of the outcome among such rows. A hidden variable gives
        this much if it is the product of two numbers: the variable's partial correlation with the
        outcome, and its standardised difference between the samples.
    """

    bias: float
    standardised: float


@dataclass(frozen=True, eq=False, repr=False)
class Average:
    """A number with its uncertainty: what `Mean` and `Effect` share."""

    value: float
    standard_error: float
    degrees_of_freedom: float
    unadjusted: float
    uncovered_share: float
    is_share: bool
    _uncertainty: Uncertainty = field(repr=False)

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Student's interval, which widens where a few rows or clusters carry most of the weight.

        For an outcome of 0 or 1 it is Wilson's, which holds even where there are no events.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Interval
            `(low, high)`, in the outcome's unit.
        """
        level = check_level(confidence_level)
        if self.is_share:
            return self._of_shares(level)
        half = self._quantile(level) * self._uncertainty.error
        return Interval(self.value - half, self.value + half)

    def sensitivity(self, null: float | None = None, confidence_level: float = 0.95) -> Sensitivity:
        """How strong a difference that no column shows would have to be, to change the conclusion.

        The interval assumes that the outcome behaves alike in both samples, given the columns.

        Parameters
        ----------
        null : float, optional
            The conclusion is that the truth is not this; the result is 0 if the interval holds it.
            For an effect the default is 0. For a mean, the default conclusion is the interval
            itself: the result would take a truth that equals `value` outside it.
        confidence_level : float, default 0.95

        Returns
        -------
        Sensitivity
        """
        low, high = self.confidence_interval(confidence_level)
        if (null := self._null() if null is None else null) is None:
            sides = self.value - low, high - self.value
            bias = min(sides) or max(sides)  # a share of 0 can be wrong in one direction only
        else:
            bias = max(low - null, null - high, 0.0)
        spread = self._uncertainty.residual_spread
        return Sensitivity(bias, bias / spread if spread else math.inf if bias else 0.0)

    def _null(self) -> float | None:
        return None

    def _quantile(self, level: float) -> float:
        return float(stdtrit(self.degrees_of_freedom, 0.5 + level / 2))

    def _of_shares(self, level: float) -> Interval:
        error, _, row_share, _ = self._uncertainty
        return share_interval(self.value, error, row_share, self._quantile(level))

    def _written(self, number: float) -> str:
        """To the third digit of the standard error."""
        sizes = self.standard_error, self.is_share / 100, abs(self.value) / 1000, 1
        size = next(own for own in sizes if own > 0)
        return f"{number:,.{max(2 - math.floor(math.log10(size)), 0)}f}"

    def _with_interval(self) -> str:
        return f"{self._written(self.value)} ({self._interval_text()})"

    def _interval_text(self) -> str:
        return " to ".join(map(self._written, self.confidence_interval()))

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def _figures(self, title: str) -> dict[str, str]:
        facts = {
            title: self._written(self.value),
            "standard error": self._written(self.standard_error),
            "95% interval": self._interval_text(),
            "unadjusted": self._written(self.unadjusted),
        }
        if self.uncovered_share:
            facts["not covered"] = f"{self.uncovered_share:.1%}"
        bias, standardised = self.sensitivity()
        if 0 < standardised < math.inf:
            change = "spoil the interval" if self._null() is None else "bring the interval to 0"
            facts["sensitivity"] = (
                f"a hidden difference of {self._written(bias)} ({standardised:.2g} residual "
                f"standard deviations) would {change}"
            )
        return facts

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
        Of `value`, from both samples, with their row weights and clusters. It is NaN where one row
        or cluster has all the weight.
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

    def _facts(self) -> dict[str, str]:
        return self._figures("mean")


def mean_from(estimate: Linearised, unadjusted: float, uncovered: float, is_share: bool) -> Mean:
    value = float(np.clip(estimate.value, 0, 1)) if is_share else estimate.value
    found = estimate.uncertainty(is_share)
    return Mean(value, *found[:2], float(unadjusted), uncovered, is_share, found)


@dataclass(frozen=True, eq=False, repr=False)
class Means(Mapping[Any, Mean]):
    """Several means: a mapping from each one's label to its `Mean`.

    A label is the outcome, the category or the subgroup, or a tuple of those that vary.

    Attributes
    ----------
    names : tuple of str
        What the parts of a label are, from "outcome", "category" and "group".
    """

    names: tuple[str, ...]
    _means: dict[tuple, Mean] = field(repr=False)

    def __getitem__(self, label: Any) -> Mean:
        return self._means[label if len(self.names) > 1 else (label,)]

    def __iter__(self) -> Iterator[Any]:
        return (label if len(self.names) > 1 else label[0] for label in self._means)

    def __len__(self) -> int:
        return len(self._means)

    @property
    def value(self) -> np.ndarray:
        """Of each mean, in the labels' order."""
        return np.array([own.value for own in self.values()])

    @property
    def standard_error(self) -> np.ndarray:
        """Of each mean, in the labels' order."""
        return np.array([own.standard_error for own in self.values()])

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Each mean's own interval.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Interval
            `(low, high)`, as arrays in the labels' order.
        """
        ends = [own.confidence_interval(confidence_level) for own in self.values()]
        return Interval(*np.reshape(ends, (-1, 2)).T)

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """The means as a table.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        pandas.DataFrame
            Indexed by label, with `value`, `standard_error`, `low`, `high`, `unadjusted`, and the
            standardised `sensitivity`.
        """
        import pandas as pd

        index = pd.MultiIndex.from_tuples(list(self._means), names=self.names)
        records = [record_of(own, confidence_level) for own in self.values()]
        return pd.DataFrame(records, index if len(self.names) > 1 else index.get_level_values(0))

    def _rows(self) -> list[list[str]]:
        header = [
            *self.names,
            "mean",
            "standard error",
            "95% interval",
            "unadjusted",
            "sensitivity",
        ]
        return [header] + [
            [
                *("" if part is None else str(part) for part in label),
                *list(own._figures("mean").values())[:4],
                f"{own.sensitivity().standardised:.2g}",
            ]
            for label, own in list(self._means.items())[:_MOST_SHOWN]
        ]

    def _rest(self) -> str:
        return f"and {len(self) - _MOST_SHOWN:,} more, in to_frame()" * (len(self) > _MOST_SHOWN)

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = [f"{{:{'<>'[i >= len(self.names)]}{width}}}" for i, width in enumerate(widths)]
        return "\n".join([*("  ".join(forms).format(*row) for row in rows), self._rest()]).rstrip()

    def _repr_html_(self) -> str:
        header, *rows = self._rows()
        return html_table(header, rows) + f"<p>{self._rest()}</p>" * bool(self._rest())


def record_of(average: Average, confidence_level: float) -> dict[str, float]:
    """A line of a table."""
    low, high = average.confidence_interval(confidence_level)
    return {
        "value": average.value,
        "standard_error": average.standard_error,
        "low": low,
        "high": high,
        "unadjusted": average.unadjusted,
        "sensitivity": average.sensitivity(None, confidence_level).standardised,
    }
