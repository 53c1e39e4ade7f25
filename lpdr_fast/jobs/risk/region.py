"""Reads the study region, which may have holes and islands, from arrays, tables or GeoJSON."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ...data.tables import Table, read_table
from .counts import STRAY_GAP, ColumnNames, read_coordinates

Rings = tuple[np.ndarray, ...]  # Each has the shape (2, vertices).


@dataclass(frozen=True, eq=False)
class Region:
    """An area that is bounded by rings.

    Plain rings follow the even-odd rule, so a ring inside another is a hole. GeoJSON polygons form
    a union, though they may overlap. Their shells run anticlockwise, and their holes clockwise.
    """

    rings: Rings
    is_union: bool
    limits: tuple[float, float] = -np.inf, np.inf  # They bound x, so a globe is shown only once.

    @cached_property
    def vertices(self) -> np.ndarray:
        """Returns the vertices of all the rings, of shape (2, vertices)."""
        return np.hstack(self.rings)

    @property
    def box(self) -> np.ndarray:
        """Returns the least and the greatest of each coordinate on the map, of shape (2, 2)."""
        x, y = np.array([self.vertices.min(1), self.vertices.max(1)]).T
        return np.array([x.clip(*self.limits), y])

    def near(self, places: np.ndarray) -> "Region":
        """Drops the empty rings beyond a wide gap, which would shrink the rest to a corner."""
        from scipy.spatial import KDTree

        if len(self.rings) == 1:
            return self
        low = np.array([ring.min(1) for ring in self.rings])
        high = np.array([ring.max(1) for ring in self.rings])
        # A ring counts as inhabited if the square around it holds a place.
        distances = KDTree(places.T, balanced_tree=False).query((low + high) / 2, p=np.inf)[0]
        is_near = distances <= (high - low).max(1) / 2
        if not is_near.any():
            return self
        is_kept = np.zeros_like(is_near)
        while not np.array_equal(is_near, is_kept):
            is_kept = is_near
            box_low, box_high = low[is_kept].min(0), high[is_kept].max(0)
            gaps = np.maximum(low - box_high, box_low - high).max(1)
            is_near = gaps <= STRAY_GAP * (box_high - box_low).max()
        return replace(self, rings=tuple(compress(self.rings, is_kept)))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Marks which points, of shape (2, points), lie in the region.

        A point's winding number comes from the edges that a ray to its left crosses. Points at one
        height share a scan line, so the crossings of a grid are found once for each of its rows.
        """
        starts = self.vertices
        ends = np.hstack([np.roll(ring, -1, axis=1) for ring in self.rings])
        falls = ends[1] < starts[1]
        # Two neighbours' shared border must round alike, so each edge is taken upwards.
        (x0, y0), (x1, y1) = np.where(falls, ends, starts), np.where(falls, starts, ends)
        heights, line = np.unique(points[1], return_inverse=True)
        # Each edge crosses the lines from `first` up to `last`. All those crossings are listed.
        first, last = np.searchsorted(heights, [y0, y1])
        counts = last - first
        edge = np.repeat(np.arange(len(counts)), counts)
        crossed = np.arange(len(edge)) + (last - counts.cumsum())[edge]
        x = x0[edge] + (heights[crossed] - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
        crossings = crossed + 1j * x  # Complex numbers sort by line, and then along it.
        order = crossings.argsort()
        turns = np.r_[0, np.cumsum(np.where(falls[edge[order]], 1, -1))]
        winding = turns[np.searchsorted(crossings[order], line + 1j * points[0], side="right")]
        return winding > 0 if self.is_union else winding % 2 == 1

    def outline(self) -> list[np.ndarray]:
        """Returns rings of shape (vertices, 2), each with the region on its left."""
        if self.is_union:
            return [ring.T for ring in self.rings]
        on_left = self.contains(np.array([_beside(ring) for ring in self.rings]).T)
        return [r.T if left else r.T[::-1] for r, left in zip(self.rings, on_left, strict=True)]


def read_region(window: Any, names: ColumnNames) -> Region:
    """Reads GeoJSON, one ring, a list of rings, or a table whose `ring` column tells them apart."""
    is_union = _is_geojson(window)
    rings = tuple(_geojson_rings(window) if is_union else _plain_rings(window, names))
    if not rings:
        raise ValueError("window holds no polygon")
    return Region(rings, is_union)


def signed_area(ring: np.ndarray) -> float:
    """Returns a ring's area by the shoelace formula. It is positive if it runs anticlockwise."""
    x, y = ring - ring[:, :1]
    return float(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and np.iterable(value) and len(value) > 0


def _is_geojson(value: Any) -> bool:
    if _is_list(value):
        return all(map(_is_geojson, value))
    is_mapping = isinstance(value, Mapping) and isinstance(value.get("type"), str)
    return is_mapping or "__geo_interface__" in dir(value)


def _geojson_rings(shape: Any) -> Iterator[np.ndarray]:
    """Yields shells anticlockwise and holes clockwise. Points and lines yield nothing."""
    if _is_list(shape):
        for part in shape:
            yield from _geojson_rings(part)
        return
    shape = getattr(shape, "__geo_interface__", shape)
    if not shape:
        return
    try:
        polygons = []
        if shape["type"] == "Polygon":
            polygons = [shape["coordinates"]]
        elif shape["type"] == "MultiPolygon":
            polygons = shape["coordinates"]
        rings = [
            (np.array(ring, float)[:, :2], position == 0)
            for polygon in polygons
            for position, ring in enumerate(polygon)
        ]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"window is not valid GeoJSON ({error!r})") from error
    for vertices, is_shell in rings:
        [ring] = _plain_rings(vertices, None)
        yield ring if (signed_area(ring) > 0) == is_shell else ring[:, ::-1]
    for member in "features", "geometries", "geometry":
        yield from _geojson_rings(shape.get(member))


def _plain_rings(window: Any, names: ColumnNames) -> Iterator[np.ndarray]:
    """Yields the rings of an array, a table or a list of those, as they are written."""
    if isinstance(window, str) or hasattr(window, "__fspath__"):
        raise TypeError("window must be a shape, not text or a path; json.load reads GeoJSON")
    if _is_list(window) and (isinstance(window[0], Mapping) or np.ndim(window[0]) == 2):
        for part in window:
            yield from _plain_rings(part, names)
        return
    table, labels = read_table(window, "window"), None
    if table.names and "ring" in table.names:
        labels = np.asarray(window["ring"]).astype(str)
        table = read_table({name: window[name] for name in table.names if name != "ring"}, "window")
    vertices = read_coordinates(table, names if _shares_names(table, names) else None)
    rings = [vertices]
    if labels is not None and len(labels):
        codes = np.unique(labels, return_inverse=True)[1]
        ends = np.bincount(codes).cumsum()[:-1]
        rings = np.split(vertices[:, codes.argsort(kind="stable")], ends, axis=1)
    if (fewest := min(ring.shape[1] for ring in rings)) < 3:
        raise ValueError(f"window has a ring of {fewest} vertices; at least 3 are needed")
    yield from rings


def _shares_names(table: Table, names: ColumnNames) -> bool:
    return bool(set(table.names or ()) & set(names or ()))


def _beside(ring: np.ndarray) -> np.ndarray:
    """Returns a point just left of the ring's longest edge."""
    edges = np.roll(ring, -1, axis=1) - ring
    longest = np.hypot(*edges).argmax()
    dx, dy = edges[:, longest]
    return ring[:, longest] + (dx / 2 - 1e-6 * dy, dy / 2 + 1e-6 * dx)
