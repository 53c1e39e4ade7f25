"""A sample that is weighted to margins: its weights and its means."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.margins import values_of
from ...data.outcomes import read_groups, read_outcomes
from ...data.samples import Shard
from ...data.tables import check_order_of_rows, index_of
from ...inference.averages import mean_from
from ...inference.caps import capped, mildest_cap, quantile_cap
from ...inference.linearised import Linearised, influences, linearised
from ...inference.means import ByGroup, gathered, is_share, means_by_label
from ...inference.tilting import (
    Tilt,
)
from .raking import Raking
from .summary import MarginSummary, summary_of


@dataclass(frozen=True, eq=False, repr=False)
class MarginFit:
    """A sample that is weighted to known margins, as `fit_margins` gives it.

    Attributes
    ----------
    population : float or None
        The total of the margins that are counts; None if there are only shares and means.
    """

    population: float | None
    _raking: Raking = field(repr=False)
    _tilt: Tilt = field(repr=False)
    _sample: Any = field(repr=False)

    def weights(
        self,
        *,
        normalize: bool = False,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
    ) -> np.ndarray:
        """Weights under which the sample meets the margins. Under a cap it still does.

        Parameters
        ----------
        normalize : bool, default False
            It changes nothing: they have a mean of one under the design weights in any case.
        cap, cap_quantile, max_design_effect : float, optional
            As for `DensityRatio.weights`.

        Returns
        -------
        ndarray of shape (rows,)
            In the rows' order. Multiply them by any `denominator_weights`.
        """
        return self._under(self._cap(cap, cap_quantile, max_design_effect))

    def summary(
        self,
        *,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
    ) -> MarginSummary:
        """How well the weights meet the margins, and their effective sample size.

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
        return summary_of(self._raking, self._under(cap), cap)

    def mean(self, outcome: Any, by: Any = None) -> Any:
        """An outcome's mean in the population: its mean under the weights.

        The error treats the margins as known. It is that of the outcome's residuals from its
        regression on them (Deville and Särndal), with clusters drawn with replacement.

        Parameters
        ----------
        outcome : array_like of shape (rows,), a table of several outcomes, or their names
            As for `DensityRatio.mean`, or columns of the sample.
        by : array_like of shape (rows,), or a column's name, optional
            Subgroups.

        Returns
        -------
        Mean or Means
            `standard_error` is the one that survey software gives. The interval also allows for
            rows or clusters that carry much of the weight, so it may be wider than that implies.
        """
        rows, groups = self._raking.rows, (np.zeros(len(self._used)), (None,))
        for label, own in ("outcome", outcome), ("by", by):
            check_order_of_rows(own, index_of(self._sample), label, "the sample")
        outcomes = read_outcomes(
            values_of(self._sample, outcome, "outcome"), len(rows), rows.weights
        )
        if by is not None:
            groups = read_groups(values_of(self._sample, by, "by"), len(rows), rows.weights)
        design = self._used.row_weights
        weights = design, design * self._tilt.weights[rows.row_weights > 0]

        def each(values: np.ndarray) -> ByGroup:
            for label, found, plain in means_by_label(self._estimate, values, weights, groups):
                mean = mean_from(found, plain, 0.0, is_share(values))
                error = found.classical_error + 0 * mean.standard_error  # NaN stays NaN
                yield label, replace(mean, standard_error=error)

        return gathered(outcomes, each, by is not None)

    @cached_property
    def _used(self) -> Shard:
        return self._raking.rows.take(self._raking.rows.row_weights.nonzero()[0])

    def _estimate(self, values: np.ndarray, within: np.ndarray) -> Linearised:
        design, tilt = self._raking.rows.row_weights, self._tilt
        design, is_used, whole = design / design.sum(), design > 0, np.zeros(len(design))
        whole[is_used] = values
        residuals = self._raking.problem.residuals(whole, design, tilt.slack)[is_used]
        shares, nothing = (design * tilt.weights)[is_used], np.zeros(len(values))
        rows = influences(
            np.array([residuals, nothing]), np.array([shares, nothing]), self._used, False, within
        )
        return linearised(shares @ values, [rows], [self._used], False)

    def _under(self, cap: float | None) -> np.ndarray:
        is_idle = cap is None or cap >= self._tilt.weights.max()
        return self._tilt.weights.copy() if is_idle else self._raking.under(cap).weights

    def _cap(self, cap: Any, quantile: Any, limit: Any) -> float | None:
        capped(1.0, cap)  # refuses a bad one
        cap = quantile_cap(self._tilt.weights, self._raking.rows, False, cap, quantile)
        return mildest_cap(self._under, self._raking.rows, False, cap, limit)

    def __repr__(self) -> str:
        titles = [own.title for own in self._raking.margins]
        return f"MarginFit(margins={titles}, rows={len(self._raking.rows):,})"
