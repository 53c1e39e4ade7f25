"""Defines `RiskMap`, a finished map with its p-values, contours, table and picture."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ...engine.options import check_choice
from ...inference.markup import html_facts
from .contours import margins_of, polygons
from .region import Region
from .significance import SIGNS, MapTests
from .systems import geojson_member
from .times import json_of, text_of

if TYPE_CHECKING:
    from ...plots.maps import Picture

_LEAST_COLOUR_LIMIT = float(np.log(2))  # It makes a nearly flat map look flat.
_SCALED_SHARE, _SCALED_EXCESS_SHARE = 0.96, 0.98  # These shares of the controls are on the scale.
_CLEAR_P_VALUE, _MANY_CONTROLS = 0.01, 10  # An excess is clear at this p, among this many controls.
_FLAT_RANGE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class RiskMap:
    """Log relative risk on a grid. Surfaces have shape (len(y), len(x)), with NaN where masked.

    Attributes
    ----------
    x, y : ndarray
        The centres of the grid's cells, rising, in the data's units.
    log_risk, standard_error : ndarray
        The log of the cases' density over the controls', and its standard error.
    n_controls : ndarray
        The number of controls within `test_radius`.
    bandwidth, degree
        The radius and degree of the fit. A tuned window widens where controls are thin.
    test_radius : float
        The radius of the tests' widest window. Like `bandwidth`, it is in km on a map in degrees.
    degrees : bool
        Whether `x` and `y` are longitude and latitude.
    columns : tuple
        The names of the two coordinates.
    sizes, strays : tuple of int
        The cases and controls that were used, and those left out for lying far from the rest.
    period, phase : tuple or None
        On a map over time, `period` holds the start and the end of the time that is tested. `phase`
        holds those of the run of periods whose rows give the surface and `n_controls`.
    """

    x: np.ndarray
    y: np.ndarray
    log_risk: np.ndarray
    standard_error: np.ndarray
    n_controls: np.ndarray
    bandwidth: float
    degree: int
    test_radius: float
    degrees: bool
    columns: tuple[Any, Any]
    sizes: tuple[int, int]
    strays: tuple[int, int]
    period: Any
    phase: Any
    _region: Region | None
    _crs: Any
    _tests: MapTests
    _computed: dict[tuple[str, bool], np.ndarray] = field(default_factory=dict)

    @property
    def p_value(self) -> np.ndarray:
        """The one-sided p-value for an excess of cases around one cell chosen in advance."""
        return self.p_values(simultaneous=False)

    @property
    def adjusted_p_value(self) -> np.ndarray:
        """`p_value`, adjusted for a search of the whole map. It is computed on first use."""
        return self.p_values()

    def p_values(self, *, simultaneous: bool = True, side: str = "excess") -> np.ndarray:
        """Return the p-value of each cell.

        Parameters
        ----------
        simultaneous : bool, default True
            Allow for a search of the whole map, and of all times if it has them. Otherwise each
            cell is tested alone.
        side : {"excess", "deficit", "both"}
            What is looked for. "both" is one two-sided test.

        Returns
        -------
        ndarray of shape (len(y), len(x))
        """
        key = check_choice("side", side, tuple(SIGNS)), bool(simultaneous)
        if key not in self._computed:
            surface = np.full_like(self.log_risk, np.nan)
            shown = ~np.isnan(self.log_risk)
            if simultaneous:
                alone = self.p_values(simultaneous=False, side=side)[shown]
                surface[shown] = np.maximum(alone, self._tests.adjusted(side))
            else:
                surface[shown] = self._tests.pointwise(side)
            surface.flags.writeable = False
            self._computed[key] = surface
        return self._computed[key]

    def significant(
        self, alpha: float = 0.05, *, simultaneous: bool = True, side: str = "excess"
    ) -> np.ndarray:
        """Mark the cells where the risk departs from the average.

        Parameters
        ----------
        alpha : float, default 0.05
            The significance level.
        simultaneous, side
            As in `p_values`.

        Returns
        -------
        ndarray of bool, of shape (len(y), len(x))
        """
        return self.p_values(simultaneous=simultaneous, side=side) <= _checked(alpha)

    def contours(
        self, alpha: float = 0.05, *, simultaneous: bool = True, side: str = "excess"
    ) -> dict[str, Any]:
        """Return the significant areas as GeoJSON, in the data's coordinates.

        This needs the `plot` extra.

        Parameters
        ----------
        alpha, simultaneous, side
            As in `significant`.

        Returns
        -------
        dict
            A FeatureCollection, ready for `json.dump`, with a polygon for each area. Its
            properties are `side` ("excess" or "deficit"), `alpha` and `simultaneous`, and on a map
            over time the period's `start` and `end`. Areas in degrees are cut at the date line. A
            coordinate system from GeoPandas is named in `crs`, unless it is GeoJSON's own.
        """
        properties: dict[str, Any] = {"alpha": float(alpha), "simultaneous": bool(simultaneous)}
        if self.period:
            properties |= dict(zip(("start", "end"), map(json_of, self.period), strict=True))
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": rings},
                "properties": {"side": kind} | properties,
            }
            for kind, margins in self._margins(alpha, simultaneous, side).items()
            for rings in polygons(self.x, self.y, margins, self.degrees)
        ]
        return {"type": "FeatureCollection", **geojson_member(self._crs), "features": features}

    def table(self, *, simultaneous: bool = True, side: str = "excess") -> dict[str, np.ndarray]:
        """Return flat columns, with a row for each grid point that is not masked.

        Parameters
        ----------
        simultaneous : bool, default True
            Include `adjusted_p_value`.
        side : {"excess", "deficit", "both"}
            What the p-values test for.

        Returns
        -------
        dict of ndarray
            `x`, `y`, `log_risk`, `standard_error`, the p-values and `n_controls`.
        """
        cells = np.nonzero(~np.isnan(self.log_risk))
        row, column = cells
        table = {"x": self.x[column], "y": self.y[row], "log_risk": self.log_risk[cells]}
        table["standard_error"] = self.standard_error[cells]
        table["p_value"] = self.p_values(simultaneous=False, side=side)[cells]
        if simultaneous:
            table["adjusted_p_value"] = self.p_values(side=side)[cells]
        return table | {"n_controls": self.n_controls[cells].astype(np.int64)}

    def to_frame(self, *, simultaneous: bool = True, side: str = "excess") -> Any:
        """Return the columns of `table` as a frame.

        Parameters
        ----------
        simultaneous : bool, default True
            Include `adjusted_p_value`.
        side : {"excess", "deficit", "both"}, default "excess"
            What the p-values test for.

        Returns
        -------
        pandas.DataFrame
            With a row for each grid point that is not masked.
        """
        import pandas as pd

        return pd.DataFrame(self.table(simultaneous=simultaneous, side=side))

    def plot(
        self,
        ax: Any = None,
        *,
        alpha: float = 0.05,
        simultaneous: bool = True,
        side: str = "excess",
        limit: float | None = None,
    ) -> Any:
        """Draw the map, with dashed pointwise contours. Needs the `plot` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, a new figure of the map's shape.
        alpha, side
            As in `significant`.
        simultaneous : bool, default True
            Add solid contours that hold over the whole map.
        limit : float, optional
            Colours run from `-limit` to `limit`: by default, the range of the log risk where the
            controls live.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from ...plots.maps import draw_map

        return draw_map(ax, self._picture(alpha, simultaneous, side, limit))

    def _picture(
        self, alpha: float, simultaneous: bool, side: str, limit: float | None
    ) -> "Picture":
        from ...plots.maps import Contour, Picture

        if limit is not None and not 0 < limit < np.inf:
            raise ValueError(f"limit must be a positive number, got {limit!r}")
        contours = [
            Contour(margins, kind, is_simultaneous, alpha)
            for is_simultaneous in ([False, True] if simultaneous else [False])
            for kind, margins in self._margins(alpha, is_simultaneous, side).items()
        ]
        return Picture(
            axes=(self.x, self.y),
            log_risk=self.log_risk,
            contours=contours,
            outline=self._region.outline() if self._region else [],
            limit=limit or self._colour_limit(),
            labels=(str(self.columns[0]), str(self.columns[1])),
            aspect=1 / np.cos(np.radians(self.y.mean())) if self.degrees else 1,
            notes=self._notes(),
            title=self._time_text() if self._tests.cases else f"{self._time_text()}, no cases",
        )

    def _margins(self, alpha: float, simultaneous: bool, side: str) -> dict[str, np.ndarray]:
        """Returns, for an excess or a deficit or both, a surface that is positive inside it."""
        margins = margins_of(self.p_values(simultaneous=simultaneous, side=side), _checked(alpha))
        if side != "both":
            return {side: margins}
        is_high = self.p_value <= self.p_values(simultaneous=False, side="deficit")
        outside = -np.abs(margins)
        return {
            "excess": np.where(is_high, margins, outside),
            "deficit": np.where(is_high, outside, margins),
        }

    def _colour_limit(self) -> float:
        """Returns a high quantile of the absolute log risk.

        Places count by their controls, so empty ones cannot stretch the scale.
        """
        limit = _LEAST_COLOUR_LIMIT
        # A clear excess is kept on the scale even if it covers little of the map.
        is_excess = (self.p_value <= _CLEAR_P_VALUE) & (self.n_controls >= _MANY_CONTROLS)
        is_inhabited = self.n_controls > 0
        for places, share in (is_inhabited, _SCALED_SHARE), (is_excess, _SCALED_EXCESS_SHARE):
            if places.any():
                size, weights = np.abs(self.log_risk[places]), self.n_controls[places]
                limit = max(limit, np.quantile(size, share, weights=weights, method="inverted_cdf"))
        return float(limit)

    def _time_text(self) -> str:
        return " to ".join(dict.fromkeys(map(text_of, self.period or ())))

    def _notes(self) -> list[str]:
        notes = []
        if np.nanmax(self.log_risk) - np.nanmin(self.log_risk) < _FLAT_RANGE:
            notes.append("A flat map fits best: the data show no broad change in risk.")
        if any(self.strays):
            notes.append("Left out, far away: {:,} cases and {:,} controls.".format(*self.strays))
        return notes

    def __repr__(self) -> str:
        parts = [
            f"{len(self.x)} x {len(self.y)}",
            f"log_risk from {np.nanmin(self.log_risk):.2f} to {np.nanmax(self.log_risk):.2f}",
            f"degree={self.degree}",
            f"bandwidth={self.bandwidth:.4g}",
            f"test_radius={self.test_radius:.4g}",
        ]
        if any(self.strays):
            parts.append(f"strays={self.strays}")
        if self.period:
            parts.append(f"period={self._time_text()}")
        return f"RiskMap({', '.join(parts)})"

    def _repr_html_(self) -> str:
        unit = " km" if self.degrees else ""
        low, high = np.exp([np.nanmin(self.log_risk), np.nanmax(self.log_risk)])
        facts = {
            "Risk map": "{:,} cases, {:,} controls".format(*self.sizes),
            "grid": f"{len(self.x)} by {len(self.y)}, over {self.columns[0]} and {self.columns[1]}",
            "relative risk": f"{low:.3g} to {high:.3g}",
            "fit": f"degree {self.degree}, bandwidth {self.bandwidth:.4g}{unit}",
            "test radius": f"{self.test_radius:.4g}{unit}",
        }
        if self.period:
            facts["period"] = self._time_text()
        for side in "excess", "deficit":
            share = self.significant(side=side)[~np.isnan(self.log_risk)].mean()
            where = f"on {100 * share:.2g}% of the map" if share else "nowhere"
            least = np.nanmin(self.p_values(side=side))
            facts[side] = f"{where} at the 5% level (least p = {least:.3g}, whole map)"
        if notes := self._notes():
            facts["notes"] = " ".join(notes)
        return html_facts(facts)


def _checked(alpha: float) -> float:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
    return alpha
