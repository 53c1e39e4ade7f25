"""Where a map lies: its people and region on one plane, and the cells that cover them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .geometry import Grid, Projection, check_degrees
from .people import Names, People, find_strays, read_people
from .periods import Periods
from .region import Region, read_region
from .systems import in_one_system, system_of
from .windows import WindowSums
from .wrapping import unwrap_region

_FEWEST_CONTROLS = 5  # in the tests' window, for a place to be shown without a polygon


@dataclass(frozen=True, eq=False)
class Site:
    """Everything is in the user's coordinates, with longitudes running on past the date line."""

    names: Names
    people: People
    region: Region | None
    projection: Projection | None
    strays: tuple[int, int]  # cases and controls that were left out
    periods: Periods | None
    crs: Any  # from GeoPandas, or None

    def on_ground(self, columns: np.ndarray) -> np.ndarray:
        """Coordinates in which windows are round."""
        return self.projection.to_km(columns) if self.projection else columns

    def grid(self, sums: WindowSums, radius: float, resolution: int) -> Grid:
        """Across the region or, without one, the places that have enough controls nearby."""
        if self.region:
            return Grid.across(self.region.box, resolution, "window")
        places = self.people.places
        places = places[:, sums.controls_near(self.on_ground(places)) >= _FEWEST_CONTROLS]
        if not places.size:
            raise ValueError(
                f"no place has {_FEWEST_CONTROLS} controls within {radius:.4g}; give a larger "
                "bandwidth or a window"
            )
        return Grid.across(places, resolution, "controls")

    def cells(self, grid: Grid, sums: WindowSums) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's point on the ground, and whether it is shown."""
        centres = grid.centres
        points = self.on_ground(centres).copy()
        nearby = sums.controls_near(points)
        # A town that falls between the centres would vanish, so its cell is read in the town.
        cell = grid.cell_of(self.people.places)
        held = np.bincount(cell + 1, self.people.controls, len(nearby) + 1)[1:]
        is_hidden = (nearby < _FEWEST_CONTROLS) & (held >= _FEWEST_CONTROLS)
        if len(homes := np.flatnonzero((cell >= 0) & is_hidden[cell])):
            places = self.on_ground(self.people.places[:, homes])
            crowds = sums.controls_near(places)
            order = np.argsort(-crowds, kind="stable")
            best = order[np.unique(cell[homes[order]], return_index=True)[1]]
            best = best[crowds[best] >= _FEWEST_CONTROLS]
            points[:, cell[homes[best]]], nearby[cell[homes[best]]] = places[:, best], crowds[best]
        shown = self.region.contains(centres) if self.region else nearby >= _FEWEST_CONTROLS
        if not nearby[shown].any():
            raise ValueError(
                "no grid point in the window has a control nearby; check its units and column order"
                if self.region
                else "no grid point has enough controls nearby; raise resolution or bandwidth"
            )
        return points, shown

    def owners(self, grid: Grid, shown: np.ndarray) -> np.ndarray:
        """For each entry, the number among the shown cells of its own or a neighbour, or -1.

        On a coast, people live in cells whose centres are at sea.
        """
        from scipy.ndimage import distance_transform_edt

        side = grid.resolution
        steps, (row, column) = distance_transform_edt(
            ~shown.reshape(side, side), return_indices=True
        )
        owner = np.where(steps < 2, (shown.cumsum() - 1)[row * side + column], -1).ravel()
        cell = grid.cell_of(self.people.places)
        if self.region:
            cell[~self.region.contains(self.people.places)] = -1
        return np.where(cell >= 0, owner[cell], -1)


def read_site(
    samples: tuple[Any, Any],
    weights: tuple[Any, Any],
    window: Any,
    degrees: bool | None,
    times: Any,
    is_conditional: bool,
) -> Site:
    """Checks the user's rows and region, and leaves out strays, with a warning."""
    samples, window, crs = in_one_system(samples, window, degrees)
    if degrees is None:
        degrees = any(map(system_of, samples)) and crs.is_geographic
    names, people, periods = read_people(samples, weights, times, is_conditional)
    region = None if window is None else read_region(window, names)
    if degrees:
        people, region = _unwrapped(names, people, region)
    pooled, place = people.pooled()
    region = region and region.near(pooled.places)
    is_stray = find_strays(pooled.places, region.box if region else None)[place]
    strays, people = people.at(is_stray), people.at(~is_stray)
    if is_stray.any():
        x, y = strays.places[:, strays.sizes.argmax()]
        found = "{:,} cases and {:,} controls lie far from all the rest".format(*strays.totals)
        found += f", such as at ({x:g}, {y:g})"
        if min(people.totals) < 2:
            raise ValueError(f"{found}; check that both samples have one unit and column order")
        warnings.warn(f"{found}. They are left out, unless a window holds them", stacklevel=3)
    projection = Projection.around(people.places) if degrees else None
    return Site(names, people, region, projection, strays.totals, periods, crs)


def _unwrapped(names: Names, people: People, region: Region | None) -> tuple[People, Region | None]:
    if names and str(names[0]).lower().startswith("lat"):
        raise ValueError(f"degrees=True takes longitude first, but the columns are {list(names)}")
    for label, counts in ("cases", people.cases), ("controls", people.controls):
        check_degrees(people.places[:, counts > 0], label)
    places = Projection.around(people.places).unwrap(people.places)
    if region:
        check_degrees(region.vertices, "window")
        region = unwrap_region(region, places)
    return people._replace(places=places), region
