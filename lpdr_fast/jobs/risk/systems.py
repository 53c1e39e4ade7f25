"""Handles the coordinate systems that GeoPandas points and windows bring with them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_MARGIN = 30  # A projection that suits the points may fail more than this many degrees away.


def in_one_system(
    samples: tuple[Any, Any], window: Any, degrees: bool | None
) -> tuple[tuple[Any, Any], Any, Any]:
    """Converts both samples and the window to the first system that any of them has.

    Returns the samples, the window and that system, which is None if none of them has one.
    """
    points = [sample for sample in samples if system_of(sample)]
    known = points or list(_parts_with_system(window))
    if not known:
        return samples, window, None
    crs = known[0].crs
    if degrees and not points and not crs.is_geographic:
        crs = crs.geodetic_crs

    def converted(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return list(map(converted, part))
        if not system_of(part):
            return part
        if part.crs.is_geographic and not crs.is_geographic:
            part = _around(known[0], part)
        return part.to_crs(crs)

    cases, controls = (side.to_crs(crs) if system_of(side) else side for side in samples)
    return (cases, controls), converted(window), crs


def geojson_member(crs: Any) -> dict[str, Any]:
    """Returns the `crs` member that GIS programs read, or nothing for GeoJSON's own system."""
    if crs is None or crs.equals("OGC:CRS84", ignore_axis_order=True):
        return {}
    code = crs.to_authority(min_confidence=100)
    name = "urn:ogc:def:crs:{}::{}".format(*code) if code else crs.to_wkt()
    return {"crs": {"type": "name", "properties": {"name": name}}}


def system_of(part: Any) -> Any:
    """Returns the coordinate system of a GeoPandas object, or None."""
    return part.crs if hasattr(part, "to_crs") else None


def _parts_with_system(window: Any) -> Iterator[Any]:
    if isinstance(window, list | tuple):
        for part in window:
            yield from _parts_with_system(part)
    elif system_of(window):
        yield window


def _around(points: Any, window: Any) -> Any:
    """Cuts a window in degrees to the part that the points' projection can be trusted with."""
    west, south, east, north = points.to_crs(window.crs).total_bounds
    low, high = np.array([west, south]) - _MARGIN, np.array([east, north]) + _MARGIN
    if (low <= window.total_bounds[:2]).all() and (window.total_bounds[2:] <= high).all():
        return window
    # A vertex at every degree lets the straight edges bend when they are projected.
    return window.geometry.clip_by_rect(*low, *high).segmentize(1)
