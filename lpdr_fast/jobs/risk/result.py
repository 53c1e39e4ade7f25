"""A finished risk map."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .geometry import Rings


@dataclass(frozen=True, eq=False, repr=False)
class RiskMap:
    """Log relative risk on a grid. Surfaces have shape (len(y), len(x)), with NaN where masked.

    Attributes
    ----------
    x, y
        The centres of the grid's cells, rising, in the data's units.
    log_risk, standard_error
        The log of the cases' density over the controls', and its standard error.
    p_value
        One-sided, for an excess of cases within `test_radius` of one point chosen in advance.
    n_controls
        The controls within `test_radius`.
    bandwidth, degree
        Of the fit. A tuned window widens where controls are thin.
    test_radius
        Of the tests' widest window. Like `bandwidth`, it is in km for a map in degrees.
    """

    x: np.ndarray
    y: np.ndarray
    log_risk: np.ndarray
    standard_error: np.ndarray
    p_value: np.ndarray
    n_controls: np.ndarray
    bandwidth: float
    degree: int
    test_radius: float
    degrees: bool
    columns: tuple[Any, Any]
    _rings: Rings
    _adjust: Callable[[], np.ndarray]

    @cached_property
    def adjusted_p_value(self) -> np.ndarray:
        """`p_value`, allowing for a search of the whole map. Computed on first use."""
        adjusted = self.p_value.copy()
        shown = ~np.isnan(adjusted)
        adjusted[shown] = np.maximum(adjusted[shown], self._adjust())
        adjusted.flags.writeable = False
        return adjusted

    def significant(self, alpha: float = 0.05, *, simultaneous: bool = True) -> np.ndarray:
        """Where there is an excess at level `alpha`, over the whole map or point by point."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
        return (self.adjusted_p_value if simultaneous else self.p_value) <= alpha

    def table(self, *, simultaneous: bool = True) -> dict[str, np.ndarray]:
        """Flat columns, with a row for each grid point that is not masked."""
        row, column = np.nonzero(~np.isnan(self.log_risk))
        adjusted = ["adjusted_p_value"] * simultaneous
        names = ["log_risk", "standard_error", "p_value", *adjusted]
        return {
            "x": self.x[column],
            "y": self.y[row],
            **{name: getattr(self, name)[row, column] for name in names},
            "n_controls": self.n_controls[row, column].astype(np.int64),
        }

    def to_frame(self, *, simultaneous: bool = True) -> Any:
        """`table` as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.table(simultaneous=simultaneous))

    def plot(
        self,
        ax: Any = None,
        *,
        alpha: float = 0.05,
        simultaneous: bool = True,
        limit: float | None = None,
    ) -> Any:
        """Draw the map, with contours at level `alpha`. Returns the axes.

        Pointwise contours are dashed. With `simultaneous`, those that hold over the whole map
        are added as solid lines. Colours run from `-limit` to `limit`, by default the range of
        the log risk where the controls live.
        """
        from .plot import plot_risk_map

        return plot_risk_map(self, ax, alpha, simultaneous, limit)

    def __repr__(self) -> str:
        return (
            f"RiskMap({len(self.x)} x {len(self.y)}, log_risk from {np.nanmin(self.log_risk):.2f} "
            f"to {np.nanmax(self.log_risk):.2f}, degree={self.degree}, "
            f"bandwidth={self.bandwidth:.4g}, test_radius={self.test_radius:.4g})"
        )
