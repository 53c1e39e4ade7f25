"""`MarginFit`: the weights, summary and means of a sample that is raked to margins."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.margins import values_of
from ...data.outcomes import read_groups, read_outcomes
from ...data.samples import Shard
from ...data.tables import check_order_of_rows, index_of
from ...inference.means.averages import mean_from
from ...inference.means.estimating import ByGroup, gather_means, is_share, means_by_label
from ...inference.means.linearised import Linearised, influences, linearised
from ...inference.weights.caps import capped, mildest_cap, quantile_cap
from ...inference.weights.entropy import Calibration
from .raking import Raking
from .summary import MarginSummary, summary_of


@dataclass(frozen=True, eq=False, repr=False)
class MarginFit:
    """A sample that is weighted to known margins, as `fit_margins` gives it.

    Attributes
    ----------
    population : float or None
        The total of the margins that are counts, or None if there are only shares and means.
    """

    population: float | None
    _raking: Raking = field(repr=False)
    _uncapped: Calibration = field(repr=False)
    _sample: Any = field(repr=False)

    def weights(
        self,
        *,
        normalize: bool = False,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
    ) -> np.ndarray:
        """Return weights under which the sample meets the margins, even with a cap.

        Parameters
        ----------
        normalize : bool, default False
            Has no effect, since the weights always have a mean of one under the design weights.
        cap, cap_quantile, max_design_effect : float, optional
            As for `DensityRatio.weights`.

        Returns
        -------
        ndarray of shape (rows,)
            The weights, in the rows' order. Multiply them by any `denominator_weights`.
        """
        return self._weights_under(self._cap(cap, cap_quantile, max_design_effect))

    def summary(
        self,
        *,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
    ) -> MarginSummary:
        """Report how well the weights meet the margins, and their effective sample size.

        Parameters
        ----------
        cap, cap_quantile, max_design_effect : float, optional
            As for `weights`.

        Returns
        -------
        MarginSummary
            Print it, or use its `to_frame()` or `plot()`.
        """
        cap = self._cap(cap, cap_quantile, max_design_effect)
        return summary_of(self._raking, self._weights_under(cap), cap)

    def mean(self, outcome: Any, by: Any = None) -> Any:
        """Estimate an outcome's mean in the population, by its mean under the weights.

        The margins are taken as known. The standard error is that of the outcome's residuals from
        its regression on them (Deville and Särndal), with clusters drawn with replacement.

        Parameters
        ----------
        outcome : array_like of shape (rows,), a table of several outcomes, or their names
            As for `DensityRatio.mean`. Names refer to columns of the sample.
        by : array_like of shape (rows,), or a column's name, optional
            Each row's subgroup.

        Returns
        -------
        Mean or Means
            `standard_error` is the one that survey software gives. The interval also allows for
            rows or clusters that carry much of the weight, so it may be wider than that implies.
        """
        rows, sample = self._raking.rows, self._sample
        check_order_of_rows(outcome, index_of(sample), "outcome", "the sample")
        check_order_of_rows(by, index_of(sample), "by", "the sample")
        outcomes = read_outcomes(values_of(sample, outcome, "outcome"), len(rows), rows.weights)
        groups = np.zeros(len(self._used)), (None,)
        if by is not None:
            groups = read_groups(values_of(sample, by, "by"), len(rows), rows.weights)
        design = self._used.row_weights
        weights = design, design * self._uncapped.weights[rows.row_weights > 0]

        def group_means(values: np.ndarray) -> ByGroup:
            for label, estimate, plain in means_by_label(self._estimate, values, weights, groups):
                mean = mean_from(estimate, plain, 0.0, is_share(values))
                if not np.isnan(mean.standard_error):
                    mean = replace(mean, standard_error=estimate.classical_error)
                yield label, mean

        return gather_means(outcomes, group_means, by is not None)

    @cached_property
    def _used(self) -> Shard:
        """Returns the rows whose design weight is not zero."""
        return self._raking.rows.take(self._raking.rows.row_weights.nonzero()[0])

    def _estimate(self, values: np.ndarray, within: np.ndarray) -> Linearised:
        """Returns the weighted mean of `values`, which are given at the rows that are used."""
        design = self._raking.rows.row_weights
        design = design / design.sum()
        is_used = design > 0
        at_all_rows = np.zeros(len(design))
        at_all_rows[is_used] = values
        residuals = self._raking.constraints.residuals(at_all_rows, design, self._uncapped.slack)
        shares = (design * self._uncapped.weights)[is_used]
        # The margins are known, so the mean of the predictions has no error.
        zeros = np.zeros(len(values))
        deviations = np.array([residuals[is_used], zeros])
        rows = influences(deviations, np.array([shares, zeros]), self._used, False, within)
        return linearised(shares @ values, [rows], [self._used], False)

    def _weights_under(self, cap: float | None) -> np.ndarray:
        if cap is None or cap >= self._uncapped.weights.max():
            return self._uncapped.weights.copy()
        return self._raking.solve(cap).weights

    def _cap(self, cap: Any, quantile: Any, limit: Any) -> float | None:
        """Returns the one cap that meets all three of the user's arguments."""
        capped(1.0, cap)  # This refuses a cap that is not a positive number.
        cap = quantile_cap(self._uncapped.weights, self._raking.rows, False, cap, quantile)
        return mildest_cap(self._weights_under, self._raking.rows, False, cap, limit)

    def __repr__(self) -> str:
        titles = [margin.title for margin in self._raking.margins]
        return f"MarginFit(margins={titles}, rows={len(self._raking.rows):,})"
