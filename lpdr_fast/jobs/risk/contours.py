"""Traces the outlines of the significant places on a map."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...plots.grids import with_edges

_NORMAL_LIMIT = 1e-12  # P-values are kept this far from 0 and 1, for a finite normal score.
# Without this bound, a lone cell among p-values of 1 would have an outline of almost no area.
_LARGEST_MARGIN = 1.5


def margins_of(p_value: np.ndarray, alpha: float) -> np.ndarray:
    """Returns a surface that is positive exactly where `p_value` is at most `alpha`.

    It is a blurred difference of normal scores. That is nearly linear, so its contours are smooth.
    """
    from scipy.ndimage import gaussian_filter
    from scipy.special import ndtri

    scores = ndtri(alpha) - ndtri(p_value.clip(_NORMAL_LIMIT * alpha, 1 - _NORMAL_LIMIT))
    bounded = np.nan_to_num(scores.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))
    # Blurring rounds off the steps where p jumps. Each cell keeps its own sign.
    sizes = abs(gaussian_filter(bounded, 1.0, mode="nearest")) + 1e-3
    return np.where(np.isnan(p_value), np.nan, np.where(p_value <= alpha, sizes, -sizes))


def polygons(x: np.ndarray, y: np.ndarray, margins: np.ndarray, degrees: bool) -> list[list[Any]]:
    """Returns each area in which `margins` is positive, as the GeoJSON rings of a polygon."""
    from contourpy import contour_generator

    # The outer cells are repeated at the map's edge, so that an area can run up to it.
    x, y = with_edges(x), with_edges(y)
    padded = np.pad(np.nan_to_num(margins, nan=-_LARGEST_MARGIN), 1, mode="edge")
    parts = _cut_at_date_line(x, padded) if degrees else [(x, padded)]
    areas = []
    for part_x, values in parts:
        filled: Any = contour_generator(part_x, y, values, fill_type="OuterOffset").filled(
            0, np.inf
        )
        for vertices, offsets in zip(*filled, strict=True):
            # Rounding may take a vertex across the date line.
            vertices[:, 0] = vertices[:, 0].clip(part_x[0], part_x[-1])
            areas.append([ring.tolist() for ring in np.split(vertices, offsets[1:-1])])
    return areas


def _cut_at_date_line(x: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the surface on each side of the line, in longitudes from -180 to 180 (RFC 7946)."""
    from scipy.interpolate import make_interp_spline

    surface = make_interp_spline(x, values, k=1, axis=1)
    for turn in range(int((x[0] + 180) // 360), int((x[-1] + 180) // 360) + 1):
        longitudes = np.unique((x - 360 * turn).clip(-180, 180))
        if np.ptp(longitudes) > 1e-9:  # A map that ends at the line may pass it by rounding.
            yield longitudes, surface(longitudes + 360 * turn)
