"""Defines a map's grid, and the projection of longitude and latitude onto a plane."""

from dataclasses import dataclass

import numpy as np

_EARTH_RADIUS = 6371.0088  # This is the mean radius, in km.
_WIDER_GAP = 30  # The globe is opened at another gap only if that is this many degrees wider.


def distinct_places(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sorted distinct places in a (2, rows) array, and which of them each row is."""
    places, place = np.unique(columns[0] + 1j * columns[1], return_inverse=True)
    return np.array([places.real, places.imag]), place


@dataclass(frozen=True, eq=False)
class MapGrid:
    """Equal cells that fill a box. They are numbered along x first."""

    low: np.ndarray  # This is the box's lowest corner, of shape (2, 1).
    step: np.ndarray  # (2, 1)
    resolution: int

    @classmethod
    def across(cls, extent: np.ndarray, resolution: int, label: str) -> "MapGrid":
        """Returns a grid over the box that holds the points `extent`, of shape (2, points)."""
        span = np.ptp(extent, axis=1, keepdims=True)
        if not span.all():
            raise ValueError(f"the {label} must cover an area, but one coordinate is constant")
        return cls(extent.min(1, keepdims=True), span / resolution, resolution)

    @property
    def axes(self) -> np.ndarray:
        """Returns the cells' centres along x and along y, of shape (2, resolution)."""
        return self.low + self.step * (np.arange(self.resolution) + 0.5)

    @property
    def centres(self) -> np.ndarray:
        """Returns the centre of every cell, of shape (2, cells)."""
        return np.array(np.meshgrid(*self.axes)).reshape(2, -1)

    def cell_of(self, columns: np.ndarray) -> np.ndarray:
        """Returns each point's cell, or -1 outside the box."""
        steps = (columns - self.low) / self.step
        column, row = steps.clip(0, self.resolution - 1).astype(np.intp)
        is_inside = (np.abs(steps / self.resolution - 0.5) <= 0.5 + 1e-9).all(0)
        return np.where(is_inside, row * self.resolution + column, -1)


def check_degrees(columns: np.ndarray, label: str) -> None:
    """Refuses columns, of shape (2, rows), that cannot be longitude and latitude."""
    for values, name, limit in zip(columns, ("longitude", "latitude"), (360, 90), strict=True):
        if bad := np.count_nonzero(np.abs(values) > limit):
            raise ValueError(
                f"{label} has {bad:,} values of {name} beyond {limit} degrees; degrees=True takes "
                "longitude first, then latitude"
            )


@dataclass(frozen=True)
class Stereographic:
    """The stereographic projection about a centre. It keeps every circle on the ground round."""

    longitude: float
    latitude: float

    @classmethod
    def around(cls, columns: np.ndarray) -> "Stereographic":
        """Returns the projection about the spherical mean of places, of shape (2, rows)."""
        longitude, latitude = np.radians(columns)
        equatorial = np.mean(np.cos(latitude) * np.exp(1j * longitude))
        centre = np.angle(equatorial, deg=True)
        # Longitudes keep the user's convention, whether it starts at -180 or at 0.
        centre += 360 * np.round((np.quantile(columns[0], 0.5, method="lower") - centre) / 360)
        return cls(centre, np.degrees(np.arctan2(np.sin(latitude).mean(), abs(equatorial))))

    def unwrap(self, columns: np.ndarray) -> np.ndarray:
        """Returns the places with longitudes that run on across the date line.

        The globe is opened opposite the centre, unless the places leave a much wider gap elsewhere.
        """
        longitudes = columns[0] - 360 * np.round((columns[0] - self.longitude) / 360)
        ordered = np.sort(longitudes)
        gaps = np.diff(ordered, append=ordered[0] + 360)
        if gaps.max() > gaps[-1] + _WIDER_GAP:
            is_west = longitudes <= ordered[gaps.argmax()]
            if is_west.mean() > 0.5:  # The smaller part moves.
                longitudes[~is_west] -= 360
            else:
                longitudes[is_west] += 360
        return np.array([longitudes, columns[1]])

    def to_km(self, columns: np.ndarray) -> np.ndarray:
        """Returns how far east and north of the centre each place lies on the plane."""
        longitude, latitude = np.radians(columns[0] - self.longitude), np.radians(columns[1])
        sine, cosine = np.sin(np.radians(self.latitude)), np.cos(np.radians(self.latitude))
        outward, up = np.cos(latitude) * np.cos(longitude), np.sin(latitude)
        cosine_from_centre = sine * up + cosine * outward
        plane = np.array([np.cos(latitude) * np.sin(longitude), cosine * up - sine * outward])
        return plane * (2 * _EARTH_RADIUS / np.maximum(1 + cosine_from_centre, 1e-12))
