"""The public face of one fitted model."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .data.outcomes import read_groups, read_outcomes
from .data.samples import Shard
from .data.tables import check_order_of_rows
from .engine.moments.basis import basis
from .engine.options import check_terms
from .engine.progress import progress_bar
from .inference.divergence import Divergence, divergence_of
from .inference.estimate import Derivatives, Estimate, estimate_at, joint_estimate
from .inference.explanation import Explanation, explanation_of
from .inference.fitted import Fitted
from .inference.markup import html_facts
from .inference.means.averages import Mean, Means
from .inference.means.estimating import means_of, subgroups_of
from .inference.orders import check_order, multi_index
from .inference.support import outline_of
from .inference.weights.calibration import calibrated
from .inference.weights.caps import capped, mildest_cap, normalized, quantile_cap
from .inference.weights.entries import cut_points_of
from .inference.weights.summary import (
    Summary,
    WeightSums,
    choices,
    named_bandwidths,
    summarise,
    weight_sums,
)
from .phrases import listing
from .storage.hiding import with_hidden_labels
from .storage.models import Reports, Saved
from .storage.saving import check_savable, write_model


@dataclass(frozen=True, eq=False, repr=False)
class DensityRatio:
    """An estimate of r = f/g, as `fit` or `load` returns it.

    It is immutable, picklable and safe to share between threads. Its methods take *points* at
    which to evaluate r. Those are any table that `fit` takes, with the samples' d columns. A flat
    array is many points when d = 1, and otherwise one point. Points may have missing values and
    unseen categories, except that a model with a given bandwidth takes no missing numbers.
    """

    fitted: Fitted = field(repr=False)
    denominator: Any = field(repr=False)  # It holds all the denominator's rows, in their order.
    # A model that was saved without its rows has these in place of them.
    reports: Reports | None = field(default=None, repr=False)
    index: Any = field(default=None, repr=False)  # This is the denominator's pandas index, if any.

    @property
    def degree(self) -> int:
        """The degree of the local polynomial. With no local fit it is 0, unless you gave one."""
        return self.fitted.degree

    @property
    def bandwidth(self) -> np.ndarray:
        """The window's radius along each column, of shape (d,), in its unit (days for dates).

        It is infinite for a column that the local fit ignores, and for all columns if the model has
        no local fit. A tuned bandwidth is approximate along a skewed column or a learned direction,
        and its windows are wider where the denominator has few rows.
        """
        return self.fitted.bandwidth.copy()

    @property
    def start(self) -> Any:
        """The global model: None, "linear", "quadratic", "terms", or the callable that was given.

        "terms" means any richer model, such as one with curves or interactions. See `explain`.
        """
        return self.fitted.start

    @property
    def kernel(self) -> str:
        """The name of the window's weight function, such as "epanechnikov"."""
        return self.fitted.options.kernel

    @property
    def method(self) -> str:
        """How the local fit is solved: "exact" at each point, or "blended" between anchors."""
        return self.fitted.method

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The columns' names, in the order that arrays follow, or None if they had no names."""
        return self.fitted.schema.names

    @property
    def unused_columns(self) -> dict[Any, str]:
        """The columns that the fit ignores because their labels are too rare, as identifiers are.

        Each name maps to the pattern of its labels, with 9 for a digit and A or a for a letter.
        """
        return self.fitted.schema.unused_columns

    def predict(self, points: Any) -> np.ndarray:
        """Return the ratio at some points. It is a faster `estimate(points).value`.

        Parameters
        ----------
        points : table of shape (points, d)
            Where to evaluate r. The points must have the samples' columns.

        Returns
        -------
        ndarray of shape (points,)
            The ratio, which is never negative. With a given bandwidth, it is NaN at a point whose
            window holds no denominator rows.
        """
        return self._predict(self.fitted.schema.points(points))

    def estimate(self, points: Any, *, derivative: Any = None, log: bool = False) -> Estimate:
        """Estimate the ratio, or one of its partial derivatives, with its uncertainty.

        Parameters
        ----------
        points : table of shape (points, d)
            Where to evaluate r. The points must have the samples' columns.
        derivative : sequence of d ints, optional
            The order of the derivative in each column. For example, (1, 0) is the slope along the
            first column, per unit of it (per day for dates). The order must be 0 for categories. If
            you gave a `degree`, it must be at least their sum. By default r itself is estimated.
        log : bool, default False
            Whether to estimate log r, or its derivative, with errors and intervals on that scale.
            Where r is 0, log r is minus infinity and its derivatives are NaN.

        Returns
        -------
        Estimate
            Each point's `value`, `standard_error` and `status`, with `confidence_interval()`.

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
        """Estimate the ratio and all its derivatives up to an order, with their covariance.

        Parameters
        ----------
        points : table of shape (points, d)
            Where to evaluate r. The points must have the samples' columns.
        order : int
            The highest total order, over the columns that are not categories. If you gave a
            `degree`, it must be at least this. A tuned degree is raised as needed, and the estimate
            of r itself may then differ a little from `predict`.

        Returns
        -------
        Derivatives
            The `value` of shape (points, terms) and the `covariance` of shape (points, terms,
            terms), where the terms are those in `multi_indices`.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> rng = np.random.default_rng(0)
        >>> model = lp.fit(rng.normal(0.5, 1, 20_000), rng.normal(0, 1, 20_000))
        >>> result = model.derivatives([0.25], order=1)
        >>> result.multi_indices, result.value.round(1).tolist()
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
        """Return importance weights, which make the denominator resemble the numerator.

        They are r at the denominator's rows. Fitting lowers r slightly at those very rows, most of
        all when there are few rows to each column. If that alone leaves the mean weight under 0.95,
        the weights are scaled up to that mean.

        Parameters
        ----------
        normalize : bool, default False
            Whether to scale the weights to a mean of one, after any cap.
        cap : float, optional
            The largest weight to allow. Any larger one is lowered to this.
        cap_quantile : float, optional
            Cap the weights at this quantile of theirs, such as 0.99. If `cap` is given too, the
            lower of the two applies.
        max_design_effect : float, optional
            Use the mildest cap that keeps the design effect within this limit. That is the number
            of rows over the effective sample size, allowing for any `denominator_weights`.
        calibrate : bool, default False
            Whether to adjust the weights, as little as possible, until each column's mean, shares
            of levels and share of missing values are exactly the numerator's. The mean weight is
            then one, and any cap still holds. Levels that are too rare for the fit to tell apart
            are matched as one level.
        tolerance : float, default 0
            How far `calibrate` may miss, where it cannot be exact. It applies directly to each
            share, and in standard deviations to each mean.

        Returns
        -------
        ndarray of shape (rows,)
            The weights, in the order of the rows. Multiply them by any `denominator_weights`.

        Raises
        ------
        ValueError
            If no weights can calibrate some column, which the message names. If under 1% of the
            numerator lies in levels that the denominator lacks, that is only an `OverlapWarning`.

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
        weights = self._adjusted_weights(calibrate, tolerance, cap)
        if normalize:
            return normalized(weights, np.average(weights, weights=self.denominator.weights))
        return weights

    def mean(self, outcome: Any, by: Any = None) -> Any:
        """Estimate the numerator population's mean of an outcome seen only in the denominator.

        It regresses the outcome on the columns, averages the predictions over the numerator, and
        adds the weighted mean of the residuals. The estimate is doubly robust: it is right if
        either the ratio or the regression is.

        Parameters
        ----------
        outcome : array_like of shape (rows,), or a table of several outcomes
            A value for each denominator row, in their order, with none missing. Numbers and truth
            values give a mean, and text and categories give each category's share. A series that
            has the denominator's index in another order is refused.
        by : column name, or array_like of shape (rows,), optional
            Subgroups that each get a mean. Give one of the model's columns, or a label for each
            denominator row. A column is faster and more precise, since it also shows which subgroup
            each numerator row is in. A subgroup that has no weight is left out.

        Returns
        -------
        Mean or Means
            The estimate, with `value`, `standard_error` and `confidence_interval()`. The error
            allows for the ratio having been estimated, and for the fit's row weights and clusters.
            Several means come as a mapping, which has `to_frame()`.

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
        check_order_of_rows(outcome, self.index, "outcome", "the denominator")
        check_order_of_rows(by, self.index, "by", "the denominator")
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
        """Report what the fit chose, the overlap, and how well the weights balance the samples.

        Parameters
        ----------
        cap, cap_quantile, max_design_effect, calibrate, tolerance : optional
            As for `weights`. The summary describes the weights that these give, with no refit.

        Returns
        -------
        Summary
            The report, with the effective sample size and the balance of each column's mean, spread
            and whole distribution. Print it, or use its `to_frame()` or `plot()`.
        """
        cap = self._cap(cap, cap_quantile, max_design_effect, calibrate, tolerance)
        if self.reports is not None and cap is None and not calibrate:
            return self.reports.summary
        if not calibrate:
            return summarise(self.fitted, self._weight_sums(cap), cap)
        rows = self._rows_for("calibrate")
        weights = self._adjusted_weights(calibrate, tolerance, cap)
        sums = weight_sums(rows, weights, self.fitted.schema, cut_points_of(self.fitted.samples))
        return summarise(self.fitted, sums, cap, calibrated=True)

    def explain(self) -> Explanation:
        """List what differs between the samples.

        Returns
        -------
        Explanation
            The parts that add up to log r, such as one column's effect, with the largest first.
            Print it, or use its `to_frame()` or `plot()`.

        Examples
        --------
        >>> import numpy as np, lpdr_fast as lp
        >>> a, b, c, d = np.random.default_rng(0).normal(size=(4, 2000))
        >>> lp.fit({"age": a, "pay": b + 1}, {"age": c, "pay": d}).explain()[0].columns
        ('pay',)
        """
        return explanation_of(self.fitted) if self.reports is None else self.reports.explanation

    def divergence(self, kind: str = "kl", *, rng: Any = 0) -> Divergence:
        """Estimate an f-divergence between this model's samples, under its options.

        Parameters
        ----------
        kind : {"kl", "hellinger", "chi2", "jensen_shannon"}, default "kl"
            Which divergence to estimate. "kl" and "jensen_shannon" are in nats. "hellinger" is the
            squared distance, with no factor of 1/2.
        rng : int or numpy.random.Generator, default 0
            The seed of the cross-fitting folds. With a tuned bandwidth, each row is scored by a fit
            to other rows, which takes two to five fits. With a given bandwidth nothing is random.

        Returns
        -------
        Divergence
            The estimate, with `value`, `standard_error` and `confidence_interval()`. The value is
            finite even if the samples overlap poorly; see `is_lower_bound`.
        """
        return divergence_of(self.fitted, kind, rng)

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the model to a file that `load` reads.

        Parameters
        ----------
        path : str or path
            Where to write. An existing file is replaced only once the new one is complete.
        rows : bool, default False
            Whether to put both samples in the file. Without them, the loaded model predicts,
            estimates, summarises and explains as this one does. But it gives no weights, means or
            divergences, and does not name the levels that few people hold. A model with a given
            bandwidth or `method="exact"` predicts from the rows themselves, so it needs True.
        """
        fitted = self.fitted
        check_savable(fitted, rows)
        reports = None if rows else self.reports
        if not rows and reports is None:
            # These reports need the rows, so they are made now and saved in their place.
            fitted = replace(fitted, schema=with_hidden_labels(fitted.schema, fitted.samples))
            outline = outline_of(fitted.schema, fitted.samples[1])
            summary = summarise(fitted, self._weight_sums(None), None)
            reports = Reports(summary, self.explain(), outline)
        write_model(Saved(fitted, self.denominator, reports), path)

    def __repr__(self) -> str:
        bandwidth = named_bandwidths(self.fitted.schema.labels, self.bandwidth)
        unused = f", unused_columns={self.unused_columns}" if self.unused_columns else ""
        return (
            f"DensityRatio(degree={self.degree}, bandwidth={{{bandwidth}}}, "
            f"start={self.start!r}, method={self.method!r}{unused})"
        )

    def _repr_html_(self) -> str:
        labels = self.fitted.schema.labels
        x, y = self.fitted.samples
        rows = f"{x.rows:,} numerator rows over {y.rows:,} denominator rows"
        columns = listing(labels, 12)
        facts = {"DensityRatio": rows, "columns": columns} | choices(self, labels)
        return html_facts(facts | {"overlap": self.fitted.overlap.message or "no fault found"})

    def _rows_for(self, call: str) -> Shard:
        """Returns the denominator's rows. A model on Dask refuses instead, and names the `call`."""
        return self.denominator

    def _means(self, outcome: Any, by: Any) -> Mean | Means:
        rows = self.denominator
        return means_of(self.fitted, read_outcomes(outcome, len(rows), rows.weights), by)

    def _adjusted_weights(self, calibrate: bool, tolerance: float, cap: float | None) -> np.ndarray:
        if not calibrate:
            return capped(self._weights, cap)
        return calibrated(self.fitted, self._rows_for("calibrate"), self._weights, cap, tolerance)

    def _cap(
        self, cap: Any, quantile: Any, max_design_effect: Any, calibrate: bool, tolerance: float
    ) -> float | None:
        """Checks the options that adjust weights, and returns the one cap that they amount to."""
        capped(1.0, cap)  # This raises an error for a bad cap.
        if tolerance and not calibrate:
            raise ValueError("tolerance is how far calibration may miss, so it needs calibrate")
        if quantile is None and max_design_effect is None:
            return cap
        rows = self._rows_for("max_design_effect" if quantile is None else "cap_quantile")
        counts = self.fitted.samples[1].counts
        cap = quantile_cap(self._weights, rows, counts, cap, quantile)
        weights_under = partial(self._adjusted_weights, calibrate, tolerance)
        return mildest_cap(weights_under, rows, counts, cap, max_design_effect)

    @cached_property
    def _weights(self) -> np.ndarray:
        # Only a row of weight zero can have an empty window.
        weights = np.nan_to_num(self._predict(self.denominator.columns), copy=False)
        return np.multiply(weights, self.fitted.overlap.weight_scale, out=weights)

    def _weights_from(self, ratios: np.ndarray | None, **options: Any) -> np.ndarray:
        """Returns `weights`, from r at the denominator's rows if a batch has found that already."""
        if ratios is not None:  # This fills the cache of `_weights`.
            vars(self)["_weights"] = ratios * self.fitted.overlap.weight_scale
        return self.weights(**options)

    def _weight_sums(self, cap: float | None) -> WeightSums:
        return weight_sums(
            self.denominator,
            self.weights(cap=cap),
            self.fitted.schema,
            cut_points_of(self.fitted.samples),
        )

    def _predict(self, columns: np.ndarray) -> np.ndarray:
        with progress_bar(self.fitted.options.progress, columns.shape[1], "predicting") as advance:
            return self.fitted.ratio.predict(columns, advance)
