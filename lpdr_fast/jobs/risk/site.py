"""Puts a map's people and region on one plane, and lays a grid of cells over them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .counts import CaseCounts, ColumnNames, find_strays, read_counts
from .geometry import MapGrid, Stereographic, check_degrees
from .region import Region, read_region
from .systems import in_one_system, system_of
from .times import TimeSlices
from .windows import WindowSums
from .wrapping import unwrap_region

_FEWEST_CONTROLS = 5  # Without a region, a place is shown if the widest window holds this many.


@dataclass(frozen=True, eq=False)
class Site:
    """The people and region of a map, in the user's coordinates.

    Longitudes run on past the date line, with no jump.
    """

    names: ColumnNames
    counts: CaseCounts
    region: Region | None
    projection: Stereographic | None
    strays: tuple[int, int]  # This many cases and controls were left out.
    slices: TimeSlices | None
    crs: Any  # This is the coordinate system from GeoPandas, or None.

    def on_plane(self, columns: np.ndarray) -> np.ndarray:
        """Converts points to the coordinates in which windows are round."""
        return self.projection.to_km(columns) if self.projection else columns

    def grid(self, sums: WindowSums, resolution: int) -> MapGrid:
        """Returns a grid over the region, or else over the places with enough controls nearby."""
        if self.region:
            return MapGrid.across(self.region.box, resolution, "window")
        places = self.counts.places
        places = places[:, sums.controls_near(self.on_plane(places)) >= _FEWEST_CONTROLS]
        if not places.size:
            raise ValueError(
                f"no place has {_FEWEST_CONTROLS} controls within {sums.radius:.4g}; give a larger "
                "bandwidth or a window"
            )
        return MapGrid.across(places, resolution, "controls")

    def cell_diagonal(self, grid: MapGrid) -> float:
        """Returns the length on the plane of a cell's diagonal, in the middle of the map."""
        middle = grid.resolution // 2
        corners = self.on_plane(grid.axes[:, middle - 1 : middle + 1])
        return float(np.linalg.norm(np.diff(corners)))

    def cells(self, grid: MapGrid, sums: WindowSums) -> tuple[np.ndarray, np.ndarray]:
        """Returns the point on the plane at which each cell is read, and whether it is shown."""
        centres = grid.centres
        points = self.on_plane(centres).copy()
        nearby = sums.controls_near(points)
        # A town that falls between the centres would vanish, so its cell is read in the town.
        cell = grid.cell_of(self.counts.places)
        residents = np.bincount(cell + 1, self.counts.controls, len(nearby) + 1)[1:]
        hides_town = (nearby < _FEWEST_CONTROLS) & (residents >= _FEWEST_CONTROLS)
        entries = np.flatnonzero((cell >= 0) & hides_town[cell])
        if len(entries):
            places, cells = self.on_plane(self.counts.places[:, entries]), cell[entries]
            controls = sums.controls_near(places)
            order = np.argsort(-controls, kind="stable")
            busiest = order[np.unique(cells[order], return_index=True)[1]]
            busiest = busiest[controls[busiest] >= _FEWEST_CONTROLS]
            points[:, cells[busiest]] = places[:, busiest]
            nearby[cells[busiest]] = controls[busiest]
        is_shown = self.region.contains(centres) if self.region else nearby >= _FEWEST_CONTROLS
        if not nearby[is_shown].any():
            raise ValueError(
                "no grid point in the window has a control nearby; check its units and column order"
                if self.region
                else "no grid point has enough controls nearby; raise resolution or bandwidth"
            )
        return points, is_shown

    def cell_of_entry(self, grid: MapGrid, is_shown: np.ndarray) -> np.ndarray:
        """Returns each entry's cell, numbered among the shown cells, or -1 if it is off the map.

        On a coast, people live in cells whose centres are at sea, so a neighbouring cell will do.
        """
        from scipy.ndimage import distance_transform_edt

        side = grid.resolution
        is_masked = ~is_shown.reshape(side, side)
        steps_away, (row, column) = distance_transform_edt(is_masked, return_indices=True)
        nearest = (is_shown.cumsum() - 1)[row * side + column]
        shown_cell = np.where(steps_away < 2, nearest, -1).ravel()
        cell = grid.cell_of(self.counts.places)
        if self.region:
            cell[~self.region.contains(self.counts.places)] = -1
        return np.where(cell >= 0, shown_cell[cell], -1)


def read_site(
    samples: tuple[Any, Any],
    weights: tuple[Any, Any],
    window: Any,
    degrees: bool | None,
    times: Any,
    is_conditional: bool,
) -> Site:
    """Checks the user's rows and region, and leaves out stray rows with a warning."""
    samples, window, crs = in_one_system(samples, window, degrees)
    if degrees is None:
        degrees = any(map(system_of, samples)) and crs.is_geographic
    names, counts, slices = read_counts(samples, weights, times, is_conditional)
    region = None if window is None else read_region(window, names)
    if degrees:
        counts, region = _unwrapped(names, counts, region)
    by_place, place = counts.over_all_times()
    if region:
        region = region.near(by_place.places)
    is_stray = find_strays(by_place.places, region.box if region else None)[place]
    strays, counts = counts.take(is_stray), counts.take(~is_stray)
    if is_stray.any():
        (cases, controls), (x, y) = strays.totals, strays.places[:, strays.sizes.argmax()]
        fault = (
            f"{cases:,} cases and {controls:,} controls lie far from all the rest, such as at "
            f"({x:g}, {y:g})"
        )
        if min(counts.totals) < 2:
            raise ValueError(f"{fault}; check that both samples have one unit and column order")
        warnings.warn(f"{fault}. They are left out, unless a window holds them", stacklevel=3)
    projection = Stereographic.around(counts.places) if degrees else None
    return Site(names, counts, region, projection, strays.totals, slices, crs)


def _unwrapped(
    names: ColumnNames, counts: CaseCounts, region: Region | None
) -> tuple[CaseCounts, Region | None]:
    """Checks that the people and region are in degrees, and removes any jump at the date line."""
    if names and str(names[0]).lower().startswith("lat"):
        raise ValueError(f"degrees=True takes longitude first, but the columns are {list(names)}")
    for label, people in ("cases", counts.cases), ("controls", counts.controls):
        check_degrees(counts.places[:, people > 0], label)
    places = Stereographic.around(counts.places).unwrap(counts.places)
    if region:
        check_degrees(region.vertices, "window")
        region = unwrap_region(region, places)
    return counts._replace(places=places), region
