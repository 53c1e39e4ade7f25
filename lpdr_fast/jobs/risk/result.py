"""A finished risk map."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ...engine.options import check_choice
from .contours import margin, polygons
from .periods import json_of, text_of
from .region import Region
from .significance import SIGNS, MapTests
from .systems import geojson_member

if TYPE_CHECKING:
    from ...plots.maps import Picture

_LEAST_LIMIT = float(np.log(2))  # of the colours, so that a nearly flat map looks it
_MANY_CONTROLS = 10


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
        The controls within `test_radius`.
    bandwidth, degree
        Of the fit. A tuned window widens where controls are thin.
    test_radius : float
        Of the tests' widest window. Like `bandwidth`, it is in km for a map in degrees.
    degrees : bool
        Whether `x` and `y` are longitude and latitude.
    columns : tuple
        The names of the two coordinates.
    sizes, strays : tuple of int
        The cases and controls that were used, and those left out for lying far from the rest.
    period, phase : tuple or None
        On a map over time, the start and the end of the period that is tested, and of the run of
        periods whose rows give the surface and `n_controls`.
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
        """One-sided, for an excess of cases around one cell chosen in advance."""
        return self.p_values(simultaneous=False)

    @property
    def adjusted_p_value(self) -> np.ndarray:
        """`p_value`, allowing for a search of the whole map. Computed on first use."""
        return self.p_values()

    def p_values(self, *, simultaneous: bool = True, side: str = "excess") -> np.ndarray:
        """The p-value of each cell.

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
            surface, shown = np.full_like(self.log_risk, np.nan), ~np.isnan(self.log_risk)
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
        """Where the risk departs from the average.

        Parameters
        ----------
        alpha : float, default 0.05
            The level.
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
        """The significant areas as GeoJSON, in the data's coordinates. Needs the `plot` extra.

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
        """Flat columns, with a row for each grid point that is not masked.

        Parameters
        ----------
        simultaneous : bool, default True
            Include `adjusted_p_value`.
        side : {"excess", "deficit", "both"}
            Of the p-values.

        Returns
        -------
        dict of ndarray
            `x`, `y`, `log_risk`, `standard_error`, the p-values and `n_controls`.
        """
        row, column = cells = np.nonzero(~np.isnan(self.log_risk))
        table = {"x": self.x[column], "y": self.y[row], "log_risk": self.log_risk[cells]}
        table["standard_error"] = self.standard_error[cells]
        table["p_value"] = self.p_values(simultaneous=False, side=side)[cells]
        if simultaneous:
            table["adjusted_p_value"] = self.p_values(side=side)[cells]
        return table | {"n_controls": self.n_controls[cells].astype(np.int64)}

    def to_frame(self, *, simultaneous: bool = True, side: str = "excess") -> Any:
        """The columns of `table`, as a frame.

        Parameters
        ----------
        simultaneous : bool, default True
            Include `adjusted_p_value`.
        side : {"excess", "deficit", "both"}, default "excess"
            Of the p-values.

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
            Contour(margins, kind, whole_map, alpha)
            for whole_map in (False, True)[: 1 + bool(simultaneous)]
            for kind, margins in self._margins(alpha, whole_map, side).items()
        ]
        return Picture(
            (self.x, self.y),
            self.log_risk,
            contours,
            outline=self._region.outline() if self._region else [],
            limit=limit or self._colour_limit(),
            labels=(str(self.columns[0]), str(self.columns[1])),
            aspect=1 / np.cos(np.radians(self.y.mean())) if self.degrees else 1,
            notes=self._notes(),
            title=self._period_text() + ", no cases" * (not self._tests.cases),
        )

    def _margins(self, alpha: float, simultaneous: bool, side: str) -> dict[str, np.ndarray]:
        """For each kind of departure that is looked for, a surface that is positive inside it."""
        margins = margin(self.p_values(simultaneous=simultaneous, side=side), _checked(alpha))
        if side != "both":
            return {side: margins}
        is_high = self.p_value <= self.p_values(simultaneous=False, side="deficit")
        outside = -np.abs(margins)
        return {
            "excess": np.where(is_high, margins, outside),
            "deficit": np.where(is_high, outside, margins),
        }

    def _colour_limit(self) -> float:
        """Places count by their controls, so empty ones cannot stretch the scale."""
        limit = _LEAST_LIMIT
        # A clear excess is kept on the scale even if it covers little of the map.
        excess = (self.p_value <= 0.01) & (self.n_controls >= _MANY_CONTROLS)
        for places, share in (self.n_controls > 0, 0.96), (excess, 0.98):
            if places.any():
                size, weights = np.abs(self.log_risk[places]), self.n_controls[places]
                limit = max(limit, np.quantile(size, share, weights=weights, method="inverted_cdf"))
        return float(limit)

    def _period_text(self) -> str:
        return " to ".join(dict.fromkeys(map(text_of, self.period or ())))

    def _notes(self) -> list[str]:
        notes = []
        if np.nanmax(self.log_risk) - np.nanmin(self.log_risk) < 1e-3:
            notes.append("A flat map fits best: the data show no broad change in risk.")
        if any(self.strays):
            notes.append("Left out, far away: {:,} cases and {:,} controls.".format(*self.strays))
        return notes

    def __repr__(self) -> str:
        return (
            f"RiskMap({len(self.x)} x {len(self.y)}, log_risk from {np.nanmin(self.log_risk):.2f} "
            f"to {np.nanmax(self.log_risk):.2f}, degree={self.degree}, "
            f"bandwidth={self.bandwidth:.4g}, test_radius={self.test_radius:.4g}"
            f"{f', strays={self.strays}' * any(self.strays)}"
            f"{f', period={self._period_text()}' * bool(self.period)})"
        )

    def _repr_html_(self) -> str:
        shown, unit = ~np.isnan(self.log_risk), " km" * self.degrees
        low, high = np.exp([np.nanmin(self.log_risk), np.nanmax(self.log_risk)])
        facts = {
            "people": "{:,} cases, {:,} controls".format(*self.sizes),
            "grid": f"{len(self.x)} by {len(self.y)}, over {self.columns[0]} and {self.columns[1]}",
            "relative risk": f"{low:.3g} to {high:.3g}",
            "fit": f"degree {self.degree}, bandwidth {self.bandwidth:.4g}{unit}",
            "test radius": f"{self.test_radius:.4g}{unit}",
        }
        facts |= {"period": self._period_text()} if self.period else {}
        for side in "excess", "deficit":
            share, least = self.significant(side=side)[shown].mean(), self.p_values(side=side)
            where = f"on {100 * share:.2g}% of the map" if share else "nowhere"
            facts[side] = f"{where} at the 5% level (least p = {np.nanmin(least):.3g}, whole map)"
        return html_table("Risk map", facts, self._notes())


def html_table(caption: str, facts: dict[str, str], notes: list[str]) -> str:
    """For a notebook. The facts may hold the user's text, so they are escaped."""
    rows = "".join(f"<tr><th>{k}</th><td>{escape(v)}</td></tr>" for k, v in facts.items())
    below = "".join(f"<p>{note}</p>" for note in notes)
    return f"<div><table><caption>{caption}</caption>{rows}</table>{below}</div>"


def _checked(alpha: float) -> float:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, got {alpha!r}")
    return alpha
