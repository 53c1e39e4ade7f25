"""The results of `mean`: one mean with its uncertainty, and a mapping of several."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from ...engine.options import check_level
from ..intervals import Interval
from ..markup import html_facts, html_note, html_table, omitted_note, text_facts
from .linearised import Linearised, Uncertainty
from .shares import share_interval

_MOST_SHOWN = 60


class Sensitivity(NamedTuple):
    """How strong an unmeasured difference would have to be to change a conclusion.

    Attributes
    ----------
    bias : float
        How much the outcome's mean would have to differ between the samples, among rows that are
        alike in every column. It is in the outcome's unit.
    standardised : float
        The same, in standard deviations of the outcome among such rows. A hidden variable causes a
        standardised bias that is the product of two numbers: its partial correlation with the
        outcome, and its standardised difference between the samples.
    """

    bias: float
    standardised: float


@dataclass(frozen=True, eq=False, repr=False)
class Average:
    """An estimate with its uncertainty. It is the base class of `Mean` and `Effect`."""

    value: float
    standard_error: float
    degrees_of_freedom: float
    unadjusted: float
    uncovered_share: float
    is_share: bool
    _uncertainty: Uncertainty = field(repr=False)

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return Student's interval, which widens if a few rows or clusters hold most weight.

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
            return self._share_interval(level)
        half = self._quantile(level) * self._uncertainty.error
        return Interval(self.value - half, self.value + half)

    def sensitivity(self, null: float | None = None, confidence_level: float = 0.95) -> Sensitivity:
        """Return how strong a hidden difference would have to be to change the conclusion.

        The interval assumes that the outcome behaves alike in both samples, given the columns.

        Parameters
        ----------
        null : float, optional
            The value that the conclusion rules out. The result is the bias that would bring the
            interval to it, or 0 if the interval holds it already. For an effect the default is 0.
            For a mean, the default is to find the bias that would put `value` outside the interval.
        confidence_level : float, default 0.95

        Returns
        -------
        Sensitivity
        """
        low, high = self.confidence_interval(confidence_level)
        if null is None:
            null = self._null()
        if null is None:
            sides = self.value - low, high - self.value
            bias = min(sides) or max(sides)  # A share of 0 can be wrong in one direction only.
        else:
            bias = max(low - null, null - high, 0.0)
        spread = self._uncertainty.residual_spread
        if not spread:
            return Sensitivity(bias, math.inf if bias else 0.0)
        return Sensitivity(bias, bias / spread)

    def _null(self) -> float | None:
        """Returns the default `null` of `sensitivity`."""
        return None

    def _quantile(self, level: float) -> float:
        return float(stdtrit(self.degrees_of_freedom, 0.5 + level / 2))

    def _share_interval(self, level: float) -> Interval:
        error, row_share = self._uncertainty.error, self._uncertainty.row_share
        return share_interval(self.value, error, row_share, self._quantile(level))

    def _written(self, number: float) -> str:
        """Formats a number to the standard error's third digit, or to a fallback if it has none."""
        scales = self.standard_error, 0.01 if self.is_share else 0, abs(self.value) / 1000, 1
        scale = next(candidate for candidate in scales if candidate > 0)
        decimals = max(2 - math.floor(math.log10(scale)), 0)
        return f"{number:,.{decimals}f}"

    def _with_interval(self) -> str:
        return f"{self._written(self.value)} ({self._interval_text()})"

    def _interval_text(self) -> str:
        return " to ".join(map(self._written, self.confidence_interval()))

    def _facts(self) -> dict[str, str]:
        raise NotImplementedError

    def _figures(self, title: str) -> dict[str, str]:
        """Returns the printed facts that means and effects share. `title` names the value."""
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
        The estimate, in the outcome's unit.
    standard_error : float
        The error of `value` from both samples, with their row weights and clusters. It is NaN if
        one row or cluster has all the weight.
    degrees_of_freedom : float
        The degrees of freedom of the standard error.
    unadjusted : float
        The outcome's mean in the denominator, under its row weights alone.
    uncovered_share : float
        The share of the numerator that lies where the denominator has no rows. There `value` is an
        extrapolation, whose error the interval does not include.
    is_share : bool
        Whether the outcome is 0 or 1. If so, `value` and the interval stay between those.
    """

    def _facts(self) -> dict[str, str]:
        return self._figures("mean")


def mean_from(estimate: Linearised, unadjusted: float, uncovered: float, is_share: bool) -> Mean:
    value = float(np.clip(estimate.value, 0, 1)) if is_share else estimate.value
    uncertainty = estimate.uncertainty(is_share)
    return Mean(
        value=value,
        standard_error=uncertainty.error,
        degrees_of_freedom=uncertainty.degrees_of_freedom,
        unadjusted=float(unadjusted),
        uncovered_share=uncovered,
        is_share=is_share,
        _uncertainty=uncertainty,
    )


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
        """The means' values, in the labels' order."""
        return np.array([mean.value for mean in self.values()])

    @property
    def standard_error(self) -> np.ndarray:
        """The means' standard errors, in the labels' order."""
        return np.array([mean.standard_error for mean in self.values()])

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return each mean's own interval.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Interval
            `(low, high)`, as arrays in the labels' order.
        """
        ends = [mean.confidence_interval(confidence_level) for mean in self.values()]
        return Interval(*np.reshape(ends, (-1, 2)).T)

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return the means as a table.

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
        records = [record_of(mean, confidence_level) for mean in self.values()]
        return pd.DataFrame(records, index if len(self.names) > 1 else index.get_level_values(0))

    def _rows(self) -> list[list[str]]:
        """Returns the printed table, with its header first."""
        titles = "mean", "standard error", "95% interval", "unadjusted"
        rows = [[*self.names, *titles, "sensitivity"]]
        for label, mean in list(self._means.items())[:_MOST_SHOWN]:
            figures = mean._figures("mean")
            row = ["" if part is None else str(part) for part in label]
            row += [figures[title] for title in titles]
            rows.append([*row, f"{mean.sensitivity().standardised:.2g}"])
        return rows

    def _omitted(self) -> str:
        return omitted_note(len(self) - _MOST_SHOWN)

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        # Labels are aligned left, and numbers right.
        forms = [
            f"{{:<{width}}}" if i < len(self.names) else f"{{:>{width}}}"
            for i, width in enumerate(widths)
        ]
        lines = ["  ".join(forms).format(*row) for row in rows]
        return "\n".join([*lines, self._omitted()]).rstrip()

    def _repr_html_(self) -> str:
        header, *rows = self._rows()
        return html_table(header, rows) + html_note(self._omitted())


def record_of(average: Average, confidence_level: float) -> dict[str, float]:
    """Returns the row that a mean or an effect has in a table."""
    low, high = average.confidence_interval(confidence_level)
    return {
        "value": average.value,
        "standard_error": average.standard_error,
        "low": low,
        "high": high,
        "unadjusted": average.unadjusted,
        "sensitivity": average.sensitivity(None, confidence_level).standardised,
    }
