"""The fitted model."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .data.outcomes import read_groups, read_outcomes
from .data.samples import Shard
from .data.tables import check_order_of_rows
from .engine.basis import basis
from .engine.options import check_terms
from .engine.progress import progress_bar
from .inference.averages import Mean, Means
from .inference.calibration import calibrated
from .inference.caps import capped, mildest_cap, normalized, quantile_cap
from .inference.divergence import Divergence, divergence_of
from .inference.entries import marks_of
from .inference.estimate import Derivatives, Estimate, estimate_at, joint_estimate
from .inference.explanation import Explanation, explanation_of
from .inference.fitted import Fitted
from .inference.markup import html_facts
from .inference.means import means_of, subgroups_of
from .inference.orders import check_order, multi_index
from .inference.summary import (
    Summary,
    WeightSums,
    choices,
    named_bandwidths,
    summarise,
    weight_sums,
)
from .inference.support import outline_of
from .phrases import listing
from .storage.hiding import with_hidden_labels
from .storage.models import Reports, Saved
from .storage.saving import check_savable, write_model


@dataclass(frozen=True, eq=False, repr=False)
class DensityRatio:
    """An estimate of r = f/g, as `fit` or `load` gives it.

    It is immutable, picklable and safe to share between threads. Its methods take *points*: any
    table that `fit` takes, of shape (points, d), with the samples' columns. A flat array is many
    points when d = 1, and otherwise one. Gaps and unseen categories are accepted, except that a
    given bandwidth takes no gaps among numbers.
    """

    fitted: Fitted = field(repr=False)
    denominator: Any = field(repr=False)  # a Shard of all its rows, in order
    reports: Reports | None = field(default=None, repr=False)  # where the rows were not saved
    index: Any = field(default=None, repr=False)  # of the denominator, if pandas held it

    @property
    def degree(self) -> int:
        """The degree of the local polynomial. With no local fit it is 0, unless one was given."""
        return self.fitted.degree

    @property
    def bandwidth(self) -> np.ndarray:
        """The window's radius along each column, of shape (d,), in its unit (days for dates).

        It is infinite where the local fit ignores a column, and everywhere if the start stands
        alone. A tuned one is approximate along a skewed column or a learned direction, and windows
        are wider where the denominator is thin.
        """
        return self.fitted.bandwidth.copy()

    @property
    def start(self) -> Any:
        """The global model: None, "linear", "quadratic", "terms", or the callable that was given.

        "terms" is any richer one, with curves, levels, pairs, rules or directions; see `explain`.
        """
        return self.fitted.start

    @property
    def kernel(self) -> str:
        """The name of the window's weight function, such as "epanechnikov"."""
        return self.fitted.options.kernel

    @property
    def method(self) -> str:
        """Either "exact", for a fit at every point, or "blended", for one between anchors."""
        return self.fitted.method

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The columns' names, in the order that arrays follow; None if the samples had none."""
        return self.fitted.schema.names

    @property
    def unused_columns(self) -> dict[Any, str]:
        """The columns whose labels are mostly too rare to learn from, as identifiers are.

        Each name maps to the form of its labels, with 9 for a digit and A or a for a letter.
        """
        return self.fitted.schema.unused_columns

    def predict(self, points: Any) -> np.ndarray:
        """The ratio at some points. It is `estimate(points).value`, at less cost.

        Parameters
        ----------
        points : table of shape (points, d)
            With the samples' columns.

        Returns
        -------
        ndarray of shape (points,)
            Never negative. NaN where a given bandwidth's window holds no denominator rows.
        """
        return self._predict(self.fitted.schema.points(points))

    def estimate(self, points: Any, *, derivative: Any = None, log: bool = False) -> Estimate:
        """The ratio, or one of its partial derivatives, with its uncertainty.

        Parameters
        ----------
        points : table of shape (points, d)
            With the samples' columns.
        derivative : sequence of d ints, optional
            How often to differentiate along each column: (1, 0) is the slope along the first, per
            unit of it (per day for dates). It must be 0 for categories. A given `degree` must be
            at least their sum. By default, r itself.
        log : bool, default False
            Give log r, or its derivative, with errors and intervals on that scale. Where r is 0,
            log r is minus infinity and its derivatives are NaN.

        Returns
        -------
        Estimate
            With `value`, `standard_error`, `status` and `confidence_interval()` for each point.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> rng = np.random.default_rng(0)
        >>> model = lp.fit(rng.normal(0.5, 1, 20_000), rng.normal(0, 1, 20_000))
        >>> low, high = model.estimate([-1, 0.25, 1]).confidence_interval()
        >>> (low > 1).tolist(), (high < 1).tolist()
        ([False, False, True], [True, False, False])
        >>> model.estimate([0.25], derivative=(1,)).value.round(1)
        array([0.5])
        """
        schema, index = self.fitted.schema, multi_index(self.fitted, derivative)
        table = schema.read(points)
        schema = schema.including(table)
        return estimate_at(self.fitted, schema.encode(table), index, schema, log=bool(log))

    def derivatives(self, points: Any, order: int) -> Derivatives:
        """The ratio and all its partial derivatives up to an order, with their joint covariance.

        Parameters
        ----------
        points : table of shape (points, d)
            With the samples' columns.
        order : int
            The highest total order, over the columns that are not categories. A given `degree`
            must be at least this. A tuned degree is raised as needed, and the first term may then
            differ a little from `predict`.

        Returns
        -------
        Derivatives
            With `value` of shape (points, terms) and `covariance` of shape (points, terms, terms).

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> rng = np.random.default_rng(0)
        >>> model = lp.fit(rng.normal(0.5, 1, 20_000), rng.normal(0, 1, 20_000))
        >>> found = model.derivatives([0.25], order=1)
        >>> found.multi_indices, found.value.round(1).tolist()
        (((0,), (1,)), [[1.0, 0.5]])
        """
        schema = self.fitted.schema
        numeric = [i for i, levels in enumerate(schema.levels) if levels is None]
        check_order(self.fitted, order)
        check_terms(len(numeric), order, "order")
        indices = np.zeros((len(basis(len(numeric), order)), len(schema.levels)), dtype=np.int64)
        indices[:, numeric] = basis(len(numeric), order).powers
        return joint_estimate(
            self.fitted, schema.points(points), tuple(map(tuple, indices.tolist()))
        )

    def weights(
        self,
        *,
        normalize: bool = False,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
        calibrate: bool = False,
        tolerance: float = 0.0,
    ) -> np.ndarray:
        """Weights that make the denominator resemble the numerator: r at its rows.

        A fit lowers r at its own denominator rows. If that alone leaves their mean under 0.95, as
        it may with few rows to each column, they are scaled up to it.

        Parameters
        ----------
        normalize : bool, default False
            Scale them to a mean of one, after any cap.
        cap : float, optional
            Lower any larger weight to this.
        cap_quantile : float, optional
            Cap them at this quantile of r over the rows, such as 0.99. With `cap`, the lower holds.
        max_design_effect : float, optional
            Use the mildest cap under which the rows are at most this many times their effective
            number, with any `denominator_weights`.
        calibrate : bool, default False
            Tilt them as little as possible, until each column's mean, level shares and share of
            gaps are exactly the numerator's. Their mean is then one, and any cap still holds.
            Levels too rare for the fit to tell apart are matched as one.
        tolerance : float, default 0
            Where `calibrate` cannot be exact, how far it may miss: in each share, and in standard
            deviations for each mean.

        Returns
        -------
        ndarray of shape (rows,)
            In the rows' order. Multiply them by any `denominator_weights`.

        Raises
        ------
        ValueError
            If no weights can calibrate some column, which it names. Where under 1% of the
            numerator lies in levels that the denominator lacks, it is an `OverlapWarning` instead.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> rng = np.random.default_rng(0)
        >>> x, y = rng.normal(0.5, 1, 500), rng.normal(0, 1, 500)
        >>> weights = lp.fit(x, y).weights(calibrate=True)
        >>> bool(np.isclose(np.average(y, weights=weights), x.mean()))
        True
        """
        cap = self._cap(cap, cap_quantile, max_design_effect, calibrate, tolerance)
        weights = self._under(calibrate, tolerance, cap)
        if normalize:
            return normalized(weights, np.average(weights, weights=self.denominator.weights))
        return weights

    def mean(self, outcome: Any, by: Any = None) -> Any:
        """The mean that an outcome, seen on the denominator, has in the numerator's population.

        It regresses the outcome on the columns, averages that over the numerator, and adds the
        weighted mean of the residuals. So it is right if either the ratio or the regression is.

        Parameters
        ----------
        outcome : array_like of shape (rows,), or a table of several outcomes
            A value for each denominator row, in their order, with no gaps. Numbers and truth values
            give a mean; text and categories give each category's share. A series that has the
            denominator's index in another order is refused.
        by : column name, or array_like of shape (rows,), optional
            Subgroups, as one of the model's columns or as a label for each denominator row. A
            column is quicker and more precise, since it tells the numerator's subgroups too. A
            subgroup that has no weight is left out.

        Returns
        -------
        Mean or Means
            With `value`, `standard_error` and `confidence_interval()`. The error allows for the
            ratio having been estimated, and for the fit's row weights and clusters. Several means
            come as a mapping, which has `to_frame()`.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> rng = np.random.default_rng(0)
        >>> x, y = rng.normal(1, 1, 5000), rng.normal(0, 1, 5000)
        >>> model, outcome = lp.fit(x, y), 3 * y + rng.normal(size=5000)
        >>> round(model.mean(outcome).value)
        3
        >>> round(model.mean(outcome, by=np.where(y > 1, "high", "low"))["low"].value, 1)
        0.6
        """
        if isinstance(outcome, str):
            raise TypeError(f"outcome must hold the values, such as table[{outcome!r}], not a name")
        for label, own in ("outcome", outcome), ("by", by):
            check_order_of_rows(own, self.index, label, "the denominator")
        if isinstance(by, str | int):
            return self._means(outcome, subgroups_of(self.fitted, by))
        if by is not None:
            rows = self._rows_for("by, unless it names a column,")
            by = read_groups(by, len(rows), rows.weights)
        return self._means(outcome, by)

    def summary(
        self,
        *,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
        calibrate: bool = False,
        tolerance: float = 0.0,
    ) -> Summary:
        """What was chosen, the overlap, and how well the weights balance the samples.

        Parameters
        ----------
        cap, cap_quantile, max_design_effect, calibrate, tolerance : optional
            As for `weights`. The summary describes the weights that these give, with no refit.

        Returns
        -------
        Summary
            With the effective sample size, and the balance of each column's mean, spread and whole
            distribution. Print it, or use its `to_frame()` or `plot()`.
        """
        cap = self._cap(cap, cap_quantile, max_design_effect, calibrate, tolerance)
        if self.reports is not None and cap is None and not calibrate:
            return self.reports.summary
        if not calibrate:
            return summarise(self.fitted, self._weight_sums(cap), cap)
        rows, weights = self._rows_for("calibrate"), self._under(calibrate, tolerance, cap)
        sums = weight_sums(rows, weights, self.fitted.schema, marks_of(self.fitted.samples))
        return summarise(self.fitted, sums, cap, calibrated=True)

    def explain(self) -> Explanation:
        """What differs between the samples.

        Returns
        -------
        Explanation
            The parts of log r, the largest first. Print it, or use its `to_frame()` or `plot()`.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
        >>> lp.fit({"age": a, "pay": b + 1}, {"age": c, "pay": d}).explain()[0].columns
        ('pay',)
        """
        return explanation_of(self.fitted) if self.reports is None else self.reports.explanation

    def divergence(self, kind: str = "kl", *, rng: Any = 0) -> Divergence:
        """An f-divergence between this model's samples, under its options.

        Parameters
        ----------
        kind : {"kl", "hellinger", "chi2", "jensen_shannon"}, default "kl"
            "kl" and "jensen_shannon" are in nats. "hellinger" is squared, with no factor 1/2.
        rng : int or numpy.random.Generator, default 0
            Seeds the folds: in automatic mode each row is scored by a fit to other rows, which
            takes two to five fits. With a given bandwidth nothing is random.

        Returns
        -------
        Divergence
            With `value`, `standard_error` and `confidence_interval()`. Under poor overlap the value
            is still finite; see `is_lower_bound`.
        """
        return divergence_of(self.fitted, kind, rng)

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the model to a file that `load` reads.

        Parameters
        ----------
        path : str or path
            It is replaced only once the new file is whole.
        rows : bool, default False
            Put both samples in the file. Without them, the loaded model predicts, estimates,
            summarises and explains as this one does, but has no weights, means or divergences,
            and does not name the levels that few people hold. An exact fit is made of its rows, so
            it needs True.
        """
        fitted, reports = self.fitted, None
        check_savable(fitted, rows)
        if not rows and (reports := self.reports) is None:
            fitted = replace(fitted, schema=with_hidden_labels(fitted.schema, fitted.samples))
            outline = outline_of(fitted.schema, fitted.samples[1])
            summary = summarise(fitted, self._weight_sums(None), None)
            reports = Reports(summary, self.explain(), outline)
        write_model(Saved(fitted, self.denominator, reports), path)

    def __repr__(self) -> str:
        bandwidth = named_bandwidths(self.fitted.schema.labels, self.bandwidth)
        unused = f", unused_columns={self.unused_columns}" * bool(self.unused_columns)
        return (
            f"DensityRatio(degree={self.degree}, bandwidth={{{bandwidth}}}, "
            f"start={self.start!r}, method={self.method!r}{unused})"
        )

    def _repr_html_(self) -> str:
        labels, (x, y) = self.fitted.schema.labels, self.fitted.samples
        rows = f"{x.rows:,} numerator rows over {y.rows:,} denominator rows"
        columns = listing(labels, 12)
        facts = {"DensityRatio": rows, "columns": columns} | choices(self, labels)
        return html_facts(facts | {"overlap": self.fitted.overlap.message or "no fault found"})

    def _rows_for(self, call: str) -> Shard:
        """The denominator's, for a `call` that must have them all in memory."""
        return self.denominator

    def _means(self, outcome: Any, by: Any) -> Mean | Means:
        rows = self.denominator
        return means_of(self.fitted, read_outcomes(outcome, len(rows), rows.weights), by)

    def _under(self, calibrate: bool, tolerance: float, cap: float | None) -> np.ndarray:
        if not calibrate:
            return capped(self._weights, cap)
        return calibrated(self.fitted, self._rows_for("calibrate"), self._weights, cap, tolerance)

    def _cap(
        self, cap: Any, quantile: Any, limit: Any, calibrate: bool, tolerance: float
    ) -> float | None:
        capped(1.0, cap)  # refuses a bad one
        if tolerance and not calibrate:
            raise ValueError("tolerance is how far calibration may miss, so it needs calibrate")
        if quantile is None and limit is None:
            return cap
        rows = self._rows_for("max_design_effect" if quantile is None else "cap_quantile")
        counts = self.fitted.samples[1].counts
        cap = quantile_cap(self._weights, rows, counts, cap, quantile)
        return mildest_cap(partial(self._under, calibrate, tolerance), rows, counts, cap, limit)

    @cached_property
    def _weights(self) -> np.ndarray:
        # Only a row of weight zero can have an empty window.
        weights = np.nan_to_num(self._predict(self.denominator.columns), copy=False)
        return np.multiply(weights, self.fitted.overlap.weight_scale, out=weights)

    def _weights_from(self, ratios: np.ndarray | None, **options: Any) -> np.ndarray:
        """As `weights`, where a batch may have found r at the denominator's rows already."""
        if ratios is not None:
            vars(self)["_weights"] = ratios * self.fitted.overlap.weight_scale
        return self.weights(**options)

    def _weight_sums(self, cap: float | None) -> WeightSums:
        return weight_sums(
            self.denominator,
            self.weights(cap=cap),
            self.fitted.schema,
            marks_of(self.fitted.samples),
        )

    def _predict(self, columns: np.ndarray) -> np.ndarray:
        with progress_bar(self.fitted.options.progress, columns.shape[1], "predicting") as advance:
            return self.fitted.ratio.predict(columns, advance)
