"""Holds the fitted model whose weights and predictions are lazy."""

import os
from dataclasses import dataclass
from typing import Any, NoReturn

from ..inference.estimate import Derivatives, Estimate
from ..inference.means.averages import Mean, Means
from ..inference.weights.caps import capped
from ..inference.weights.entries import cut_points_of
from ..inference.weights.summary import WeightSums
from ..model import DensityRatio
from ..storage.models import needs_rows
from .means import lazy_means
from .portable import PortableRatio
from .predicting import PredictionSpec, lazy_ratios, lazy_weight_sums
from .samples import portable
from .sources import is_lazy, read_lazy_table


@dataclass(frozen=True, eq=False, repr=False)
class DaskDensityRatio(DensityRatio):
    """A `DensityRatio` whose samples are in Dask, as `lpdr_fast.dask.fit` gives it.

    It keeps its samples' task graphs, and runs them when it needs rows. `cap_quantile` and
    `calibrate` raise `ValueError`, since they need all the rows in memory. The outcome of `mean`
    holds numbers, lazily or in memory, and is matched to rows as row weights are. Its `by` must
    name a column.
    """

    def predict(self, points: Any) -> Any:
        """Returns the ratio at some points, lazily if they are lazy.

        Parameters
        ----------
        points : table of shape (points, d)
            With the samples' columns, in Dask or in memory.

        Returns
        -------
        dask.dataframe.Series, dask.array.Array or ndarray, of shape (points,)
            A Dask frame or series gives a series with the same partitions and index. A Dask array
            gives an array with the same chunks of rows. Points in memory give an ndarray.
        """
        if not is_lazy(points):
            return super().predict(points)
        source = read_lazy_table(points, "points")
        self.fitted.schema.align(source.header)
        spec = PredictionSpec(self.fitted.schema, source.label)
        return lazy_ratios(portable(self.fitted.ratio), source, spec)

    def weights(
        self,
        *,
        normalize: bool = False,
        cap: float | None = None,
        cap_quantile: float | None = None,
        max_design_effect: float | None = None,
        calibrate: bool = False,
        tolerance: float = 0.0,
    ) -> Any:
        """Returns r at the denominator's rows, lazily, as weights that match it to the numerator.

        Parameters
        ----------
        normalize : bool, default False
            Scale them to a mean of one, after any cap. It takes a second pass.
        cap : float, optional
            Lower any larger weight to this.
        cap_quantile, max_design_effect, calibrate, tolerance : optional
            These need all the rows in memory, and are refused.

        Returns
        -------
        dask.dataframe.Series or dask.array.Array, of shape (rows,)
            A series with the partitions and index of a Dask frame or series; otherwise an array.
        """
        if calibrate:
            self._rows_for("calibrate")
        cap = self._cap(cap, cap_quantile, max_design_effect, calibrate, tolerance)
        ratio, spec = self._ratio_for_weights(), self._spec_for_weights(cap)
        mean = None
        if normalize:
            sums = lazy_weight_sums(
                ratio, self.denominator, spec, cut_points_of(self.fitted.samples)
            )
            mean = sums.weight / self.fitted.samples[1].weight
        return lazy_ratios(ratio, self.denominator, spec, mean)

    def estimate(self, points: Any, *, derivative: Any = None, log: bool = False) -> Estimate:
        """Returns the ratio, or one of its partial derivatives, with its uncertainty.

        Parameters
        ----------
        points : table of shape (points, d)
            With the samples' columns, in memory. Lazy ones raise `TypeError`.
        derivative : sequence of d ints, optional
            As for `DensityRatio.estimate`.
        log : bool, default False
            Give log r, or its derivative.

        Returns
        -------
        Estimate
            With `value`, `standard_error`, `status` and `confidence_interval()` for each point.
        """
        return super().estimate(_in_memory(points, "estimate"), derivative=derivative, log=log)

    def derivatives(self, points: Any, order: int) -> Derivatives:
        """Returns the ratio and its partial derivatives up to an order, with their covariance.

        Parameters
        ----------
        points : table of shape (points, d)
            With the samples' columns, in memory. Lazy ones raise `TypeError`.
        order : int
            The highest total order, over the columns that are not categories. A given `degree`
            must be at least this.

        Returns
        -------
        Derivatives
            With `value` of shape (points, terms) and `covariance` of shape (points, terms, terms).
        """
        return super().derivatives(_in_memory(points, "derivatives"), order)

    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Writes an automatic model to a file that `lpdr_fast.load` reads without Dask.

        Parameters
        ----------
        path : str or path
            It is replaced only once the new file is complete.
        rows : False
            True is refused, and so is an exact fit, which needs its rows. Pickle those.
        """
        if rows or needs_rows(self.fitted):
            raise ValueError(
                "a model fitted on Dask cannot be saved with its rows, nor an exact fit without "
                "them; pickle it instead, which keeps the recipe for reading them"
            )
        super().save(path)

    def _means(self, outcome: Any, by: Any) -> Mean | Means:
        return lazy_means(self.fitted, self.denominator, outcome, by)

    def _rows_for(self, call: str) -> NoReturn:
        raise ValueError(
            f"{call} needs all the rows in memory, so it is not available on Dask; compute the "
            "samples, or a random part of them, and use lpdr_fast.fit"
        )

    def _weight_sums(self, cap: float | None) -> WeightSums:
        ratio, spec = self._ratio_for_weights(), self._spec_for_weights(cap)
        marks = cut_points_of(self.fitted.samples)
        return lazy_weight_sums(ratio, self.denominator, spec, marks).compute()

    def _ratio_for_weights(self) -> PortableRatio:
        ratio, scale = self.fitted.ratio, self.fitted.overlap.weight_scale
        return portable(ratio if scale == 1 else ratio.scaled(scale))

    def _spec_for_weights(self, cap: float | None) -> PredictionSpec:
        capped(1.0, cap)  # A bad cap is refused now, and not later in a task.
        return PredictionSpec(self.fitted.schema, self.denominator.label, as_weights=True, cap=cap)


def _in_memory(points: Any, call: str) -> Any:
    if is_lazy(points):
        raise TypeError(
            f"{call} needs points that are in memory; compute them first, or use predict, "
            "which is lazy"
        )
    return points
