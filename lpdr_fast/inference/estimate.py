"""One model's estimates of r, log r or derivatives at points, with their uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.samples import Sample
from ..data.schema import Schema
from ..engine.fitting.ratio import RatioValues
from ..engine.formulas.jets import MultiIndex, jets_for
from ..engine.moments.view import at_groups
from ..engine.options import check_choice, check_level
from .evaluation import Evaluation
from .fitted import Fitted
from .intervals import (
    Interval,
    band_multiplier,
    centred_interval,
    logarithm,
    normal_multiplier,
    score_interval,
)
from .markup import html_note, html_table
from .status import falls_back_to_one, point_status

_SHOWN = 10  # A notebook shows at most so many points, and so many columns.


def frozen(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """r, log r or a partial derivative, at some points, as `DensityRatio.estimate` gives it.

    Its arrays are read-only. `raw`, `status` and the counts of rows are computed on first use.

    Attributes
    ----------
    value : ndarray of shape (points,)
        The estimate, with safeguards: r is never negative, a window that cannot support the degree
        uses a lower one, and a window with no denominator rows gives NaN. A derivative is per unit
        of its columns.
    standard_error : ndarray of shape (points,)
        The noise in `value`, without its bias.
    derivative : tuple of d ints
        The multi-index, which is all zeros for r itself.
    log : bool
        Whether the estimate is of log r. Where r is 0, log r is minus infinity with an infinite
        standard error, its derivatives are NaN, and the status is "clipped".
    """

    value: np.ndarray
    standard_error: np.ndarray
    derivative: MultiIndex
    log: bool
    _evaluation: Evaluation = field(repr=False)
    _position: int = field(repr=False)  # This is the model's position in the evaluation.
    _schema: Schema = field(repr=False)  # It includes any categories that only the points have.

    @property
    def _fitted(self) -> Fitted:
        return self._evaluation.models[self._position]

    @property
    def _columns(self) -> np.ndarray:
        return self._evaluation.columns

    @property
    def _values(self) -> RatioValues:
        return self._evaluation.values()[self._position]

    @cached_property
    def raw(self) -> np.ndarray:
        """The plain local polynomial's value, of shape (points,).

        It may be negative, and is 1 (0 for a derivative) where the window is singular or trimmed.
        With `log`, it is the logarithm of that polynomial, or its derivative.
        """
        fallback = falls_back_to_one(self._fitted, self._values, self.n_denominator)
        is_ratio = not any(self.derivative)
        raw = np.where(fallback, float(is_ratio), self._values.raw[0])
        return frozen(logarithm(raw) if self.log and is_ratio else raw)

    @cached_property
    def status(self) -> np.ndarray:
        """What happened at each point, as text of shape (points,).

        - "ok"
        - "reduced": the window cannot support the degree, or cannot identify some terms.
        - "clipped": the polynomial is negative, so `value` is 0, or small in a mean with a start.
        - "trimmed": the moment matrix has an eigenvalue below `trim`.
        - "extrapolated": the point lies beyond the denominator, so `value` is a guess.
        - "no_data": the window holds no denominator rows, so `value` is NaN.
        """
        order = sum(self.derivative)
        return frozen(point_status(self._fitted, self._columns, self._values, order, self.log))

    @cached_property
    def n_numerator(self) -> np.ndarray:
        """Numerator rows in each window, of shape (points,); all rows if there is no local fit."""
        return self._rows_in_window(self._fitted.samples[0])

    @cached_property
    def n_denominator(self) -> np.ndarray:
        """Denominator rows in each window, of shape (points,); all if there is no local fit."""
        return self._rows_in_window(self._fitted.samples[1])

    def _rows_in_window(self, sample: Sample) -> np.ndarray:
        ratio = self._fitted.ratio
        if ratio.local is None:
            rows = at_groups(sample.rows, self._evaluation.fits)
            return frozen(np.full(len(self), rows, np.int64))
        return frozen(ratio.local.counts(self._evaluation.points(ratio), sample))

    @property
    def row_effect(self) -> np.ndarray:
        """About how far one more numerator row there would move each value; shape (points,)."""
        if self.log and not any(self.derivative):
            return _over_ratio(self._values.row_effect[0], self._values)
        return self._values.row_effect[0]

    @cached_property
    def _robust(self) -> RatioValues:
        """Returns the rougher fit's values, or the fit's own where either has no estimate."""
        values = self._evaluation.values(robust=True)[self._position]
        empty = np.isnan(values.value[0]) | np.isnan(self.value)
        if not empty.any():
            return values
        return RatioValues(
            *(np.where(empty, *pair) for pair in zip(self._values, values, strict=True))
        )

    def confidence_interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: str = "robust",
        simultaneous: bool = False,
        rng: Any = 0,
    ) -> Interval:
        """Return an interval at each point, or a band over them all.

        Parameters
        ----------
        confidence_level : float, default 0.95
            Between 0 and 1.
        method : {"robust", "conventional"}, default "robust"
            "robust" allows for the bias, by means of a rougher fit that has less of it. In
            automatic mode the interval is centred on `value`, on the scale of sqrt(r). Under a
            given bandwidth it is centred on the rougher fit. "conventional" is `value` plus or
            minus a multiple of `standard_error`.
        simultaneous : bool, default False
            Give a band that holds at all the points at once.
        rng : int or numpy.random.Generator, default 0
            Seeds the band's bootstrap.

        Returns
        -------
        Interval
            `(low, high)`, each of shape (points,). For r itself, `low` is never negative. For
            log r, it is minus infinity where r may be 0.
        """
        level = check_level(confidence_level)
        robust = check_choice("method", method, ("robust", "conventional")) == "robust"
        values = self._robust if robust else self._values
        is_ratio = not any(self.derivative)
        multiplier = normal_multiplier(level)
        if simultaneous:
            jets = self._evaluation.jets
            ratio = (self._fitted.rougher if robust else self._fitted.ratio).for_order(jets.order)
            multiplier = band_multiplier(ratio, self._columns, jets, values, level, rng)
        if robust and self._fitted.is_automatic:
            shares = self._fitted.bias_shares
            if simultaneous and len(self.value) > 1:
                shares = shares.for_band()
            ends = centred_interval(self._values, values, multiplier, is_ratio, shares)
        else:
            ends = score_interval(values, multiplier, is_ratio, skewed=robust)
        if not (self.log and is_ratio):
            return ends
        # The logarithm keeps order, so these ends cover log r whenever the others cover r.
        low, high = map(logarithm, ends)
        if not robust:  # A conventional interval is symmetric about log r, where that is finite.
            is_usual = np.isfinite(self.value) & (self.standard_error > 0)
            half = multiplier * np.where(is_usual, self.standard_error, 0)
            low, high = np.where(is_usual, [self.value - half, self.value + half], [low, high])
        return Interval(low, high)

    @property
    def points(self) -> dict[Any, np.ndarray]:
        """The points' columns, by name; unnamed ones are "x0", "x1" and so on."""
        schema = self._schema
        return dict(zip(schema.names or schema.labels, schema.decode(self._columns), strict=True))

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return the estimate as a table.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The level of the robust interval.

        Returns
        -------
        pandas.DataFrame
            A row for each point: its columns, then `value`, `standard_error`, `low`, `high`,
            `raw`, `status`, `n_numerator` and `n_denominator`.
        """
        import pandas as pd

        fields = frame_fields(self, confidence_level)
        return pd.concat([pd.DataFrame(self.points), pd.DataFrame(fields)], axis=1)

    def plot(
        self,
        ax: Any = None,
        *,
        confidence_level: float = 0.95,
        method: str = "robust",
        simultaneous: bool = False,
    ) -> Any:
        """Draw the curve with its band, for one numeric column, or the surface, for two.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default a new figure is made.
        confidence_level : float, default 0.95
            The level of a curve's band.
        method : {"robust", "conventional"}, default "robust"
            Whether that band allows for bias, as in `confidence_interval`.
        simultaneous : bool, default False
            Make that band hold at all the points at once.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        from ..plots.estimates import Quantity, plot_curve, plot_surface

        points = self.points
        if len(points) > 2:
            raise ValueError(
                f"plot draws one or two columns, and this model has {len(points)}; use to_frame to "
                "draw a slice"
            )
        if categories := [name for name, column in points.items() if column.dtype == object]:
            raise ValueError(f"plot needs numeric columns, and {categories[0]!r} is categorical")
        if not np.isfinite(self.value).any():
            raise ValueError("there is nothing to plot: no point has an estimate")
        if len(points) == 2:
            return plot_surface(points, self.value, Quantity(self.derivative, self.log), ax)
        ends = self.confidence_interval(confidence_level, method=method, simultaneous=simultaneous)
        band = f"{100 * confidence_level:g}% {'simultaneous' if simultaneous else 'pointwise'} band"
        return plot_curve(points, self.value, Quantity(self.derivative, self.log), ends, band, ax)

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        shown = {
            name: _brief(getattr(self, name)) for name in ("value", "standard_error", "status")
        }
        fields = ", ".join(f"{name}={text}" for name, text in shown.items())
        return f"Estimate({fields}{asked_for(self.derivative, self.log)})"

    def _repr_html_(self) -> str:
        columns = self._columns[:, :_SHOWN]
        head = estimate_at(self._fitted, columns, self.derivative, self._schema, log=self.log)
        cells = head.value, head.standard_error, *head.confidence_interval(), head.status
        title = _derivative_name(self._schema.labels, self.derivative, "log r" if self.log else "r")
        header = [title, "standard error", "95% low", "95% high", "status"]
        points = dict(list(head.points.items())[:_SHOWN])
        table = html_table([*points, *header], zip(*points.values(), *cells, strict=True))
        return table + _omitted_points(len(self))


def frame_fields(estimate: Any, confidence_level: float) -> dict[str, np.ndarray]:
    """Returns the arrays that `to_frame` lists, for an `Estimate` or an `Estimates`."""
    low, high = estimate.confidence_interval(confidence_level)
    return {
        "value": estimate.value,
        "standard_error": estimate.standard_error,
        "low": low,
        "high": high,
        "raw": estimate.raw,
        "status": estimate.status,
        "n_numerator": estimate.n_numerator,
        "n_denominator": estimate.n_denominator,
    }


def asked_for(derivative: MultiIndex, log: bool) -> str:
    """Returns the end of a repr, which lists the arguments of `estimate` that are not defaults."""
    text = f", derivative={derivative}" if any(derivative) else ""
    return f"{text}, log=True" if log else text


def _over_ratio(spread: np.ndarray, values: RatioValues) -> np.ndarray:
    """Converts an error in r to one in log r, which is infinite where r is 0."""
    ratio = values.value[0]
    return np.divide(spread, ratio, out=np.full(len(ratio), np.inf), where=~(ratio <= 0))


def _derivative_name(labels: Sequence[str], index: MultiIndex, of: str = "r") -> str:
    """Returns a heading such as "∂^2r / ∂age ∂pay"."""

    def power(count: int) -> str:
        return f"^{count}" if count > 1 else ""

    below = [f"∂{label}{power(k)}" for label, k in zip(labels, index, strict=True) if k]
    return f"∂{power(sum(index))}{of} / {' '.join(below)}" if below else of


def _omitted_points(count: int) -> str:
    return html_note(f"The first {_SHOWN} of {count:,} points." if count > _SHOWN else "")


def _brief(array: np.ndarray) -> str:
    return np.array2string(array, precision=4, threshold=6, edgeitems=2, separator=", ")


@dataclass(frozen=True, eq=False)
class Derivatives:
    """r and its partial derivatives, by rising order, as `DensityRatio.derivatives` gives them.

    Attributes
    ----------
    multi_indices : tuple of tuples of d ints
        For each term, how often r is differentiated along each column. The first is r itself.
    value : ndarray of shape (points, terms)
        The estimates, per unit of those columns (per day for dates).
    covariance : ndarray of shape (points, terms, terms)
        The covariance of the terms at each point.
    status : ndarray of shape (points,)
        As `Estimate.status`, for r itself.
    labels : tuple of d str
        The columns' names.
    """

    multi_indices: tuple[MultiIndex, ...]
    value: np.ndarray  # (points, terms)
    covariance: np.ndarray = field(repr=False)  # (points, terms, terms)
    status: np.ndarray = field(repr=False)
    labels: tuple[str, ...] = field(repr=False)

    @property
    def standard_error(self) -> np.ndarray:
        """The noise in `value`, of shape (points, terms), without its bias."""
        return np.sqrt(np.maximum(self.covariance.diagonal(axis1=1, axis2=2), 0))

    def _repr_html_(self) -> str:
        names = [_derivative_name(self.labels, index) for index in self.multi_indices]
        rows = [
            [i, *map("{:.4g} ± {:.2g}".format, values, errors), status]
            for i, (values, errors, status) in enumerate(
                zip(self.value[:_SHOWN], self.standard_error, self.status, strict=False)
            )
        ]
        header = ["point (± a standard error)", *names, "status"]
        return html_table(header, rows) + _omitted_points(len(self.value))


def estimates_of(evaluation: Evaluation, schema: Schema, log: bool) -> list[Estimate]:
    """Returns an estimate for each of the evaluation's models.

    Derivatives of log r are evaluated directly. For log r itself, r is evaluated, since the
    intervals of r allow for its being 0.
    """
    index = evaluation.jets.indices[0][: len(schema)]
    if log and any(index):
        evaluation = replace(evaluation, jets=jets_for(*evaluation.jets.indices, log=True))
    estimates = []
    for position, values in enumerate(evaluation.values()):
        value = values.value[0].copy() if any(index) else np.maximum(values.value[0], 0)
        error = np.sqrt(np.maximum(values.covariance[0, 0], 0))
        if log and not any(index):
            value, error = logarithm(value), _over_ratio(error, values)
        estimates.append(
            Estimate(frozen(value), frozen(error), index, log, evaluation, position, schema)
        )
    return estimates


def estimate_at(
    fitted: Fitted,
    columns: np.ndarray,
    index: MultiIndex,
    schema: Schema | None = None,
    *,
    log: bool = False,
) -> Estimate:
    evaluation = Evaluation([fitted], columns, jets_for(index))
    return estimates_of(evaluation, schema or fitted.schema, log)[0]


def joint_estimate(
    fitted: Fitted, columns: np.ndarray, indices: tuple[MultiIndex, ...]
) -> Derivatives:
    """Returns several derivatives with their covariance. The first must be r itself."""
    jets = jets_for(*indices)
    [values] = Evaluation([fitted], columns, jets).values()
    value = values.value.T.copy()
    value[:, 0] = np.maximum(value[:, 0], 0)
    status = point_status(fitted, columns, values, 0)
    covariance, labels = values.covariance.transpose(2, 0, 1), tuple(fitted.schema.labels)
    return Derivatives(indices, frozen(value), frozen(covariance), frozen(status), labels)
