"""The outlines of significant places."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_NORMAL_LIMIT = 1e-12  # p-values are kept this far from 0 and 1, for a finite normal score


def margin(p_value: np.ndarray, alpha: float) -> np.ndarray:
    """Positive where `p_value` is at most `alpha`, and nearly linear, so that contours are smooth.

    It is bounded, so that a lone cell among p-values of 1 keeps an outline of about its own size.
    """
    from scipy.ndimage import gaussian_filter
    from scipy.special import ndtri

    scores = ndtri(alpha) - ndtri(p_value.clip(_NORMAL_LIMIT * alpha, 1 - _NORMAL_LIMIT))
    # Blurring rounds off the steps where p jumps. Each cell keeps its own sign.
    blurred = gaussian_filter(np.nan_to_num(scores.clip(-1.5, 1.5)), 1.0, mode="nearest")
    return np.where(
        np.isnan(p_value), np.nan, np.where(p_value <= alpha, 1, -1) * (abs(blurred) + 1e-3)
    )


def polygons(x: np.ndarray, y: np.ndarray, margins: np.ndarray, degrees: bool) -> list[list[Any]]:
    """Where `margins` is positive, as GeoJSON coordinates: for each area, its shell and holes."""
    from contourpy import contour_generator

    # The frame repeats the outer cells, so that an area runs to the edge of the map.
    x, y = (np.r_[1.5 * a[0] - 0.5 * a[1], a, 1.5 * a[-1] - 0.5 * a[-2]] for a in (x, y))
    framed = np.pad(np.nan_to_num(margins, nan=-1.5), 1, mode="edge")
    areas = []
    for own, values in _cut_at_date_line(x, framed) if degrees else [(x, framed)]:
        found: Any = contour_generator(own, y, values, fill_type="OuterOffset").filled(0, np.inf)
        for vertices, offsets in zip(*found, strict=True):
            vertices[:, 0] = vertices[:, 0].clip(own[0], own[-1])  # Rounding may pass the line.
            areas.append([ring.tolist() for ring in np.split(vertices, offsets[1:-1])])
    return areas


def _cut_at_date_line(x: np.ndarray, values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The parts of a surface on each side, with longitudes from -180 to 180, as RFC 7946 asks."""
    from scipy.interpolate import make_interp_spline

    surface = make_interp_spline(x, values, k=1, axis=1)
    for turn in range(int((x[0] + 180) // 360), int((x[-1] + 180) // 360) + 1):
        own = np.unique((x - 360 * turn).clip(-180, 180))
        if np.ptp(own) > 1e-9:  # A map that ends at the line may pass it by a rounding error.
            yield own, surface(own + 360 * turn)
