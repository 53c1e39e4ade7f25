"""Lays a region in degrees on the plane, where longitudes run on past the date line."""

from dataclasses import replace

import numpy as np

from .region import Region, signed_area

_DENSER = 2  # The rows overrule an edge as it is written if they then lie this many times as dense.


def unwrap_region(region: Region, places: np.ndarray) -> Region:
    """Returns the region laid around `places`, of shape (2, places), whose longitudes have no jump.

    An edge that spans more than 180 degrees may go the long way, as in a box around the world, or
    cross the date line. It crosses if the places then fill the region clearly better.
    """
    written = _laid_around(region, places)
    rings = tuple(map(_across_date_line, region.rings))
    if all(new is old for new, old in zip(rings, region.rings, strict=True)):
        return written
    crossing = _laid_around(replace(region, rings=rings), places)
    is_crossing = _density(crossing, places) >= _DENSER * _density(written, places)
    return crossing if is_crossing else written


def _density(region: Region, places: np.ndarray) -> float:
    """Returns the number of places inside, for each degree of longitude that the rings span."""
    width = sum(np.ptp(ring[0].clip(*region.limits)) for ring in region.rings)
    return region.contains(places).sum() / max(width, 1e-9)


def _across_date_line(ring: np.ndarray) -> np.ndarray:
    """Returns the ring with each long edge taken the short way, except one of a whole turn."""
    steps = np.diff(ring[0], append=ring[0, 0])
    turns = np.where(np.abs(steps) == 360, 0, np.round(steps / 360))
    if not turns.any():
        return ring
    x, y = np.c_[ring, ring[:, 0]]
    x[1:] -= 360 * turns.cumsum()
    if turns.sum():  # The ring goes round a pole, so it is closed there.
        x, y = np.r_[x, x[-1], x[0]], np.r_[y, [np.copysign(90, y.mean())] * 2]
    moved = np.array([x, y])
    # A ring's direction tells a shell from a hole.
    return moved if (signed_area(moved) >= 0) == (signed_area(ring) >= 0) else moved[:, ::-1]


def _laid_around(region: Region, places: np.ndarray) -> Region:
    """Moves each ring to the places by whole turns. A ring at both ends of the map is repeated."""
    spans = np.array([(ring[0].min(), ring[0].max()) for ring in region.rings])
    first, last = places[0].min(), places[0].max()
    middle = (first + last) / 2
    turned = spans + 360 * np.arange(-2, 3)[:, None, None]  # (turns, rings, 2)
    distances = np.abs(turned.mean(2) - middle)
    is_needed = (turned[..., 0] < last) & (first < turned[..., 1])
    is_needed[distances.argmin(0), np.arange(len(spans))] = True
    west, east = turned[is_needed].min(), turned[is_needed].max()
    if east - west > 360:
        west, east = middle - 180, middle + 180
    turns, which = np.nonzero((turned[..., 0] <= east) & (west <= turned[..., 1]))
    shifts = turned[turns, which, 0] - spans[which, 0]
    rings = (region.rings[i] + [[shift], [0]] for i, shift in zip(which, shifts, strict=True))
    return replace(region, rings=tuple(rings), limits=(west, east))
