"""The ground under a risk map: polygons, and longitude and latitude."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.inputs import Schema, Table, read_table

EARTH_RADIUS = 6371.0088  # km, the mean
Rings = tuple[np.ndarray, ...]  # each of shape (2, vertices)


def read_rings(window: Any, schema: Schema) -> Rings:
    """From one ring, a list of rings, or a table whose `ring` column tells them apart."""
    if isinstance(window, list | tuple | np.ndarray) and len(window) and _is_ring(window[0]):
        return tuple(ring for part in window for ring in read_rings(part, schema))
    table = read_table(window, "window")
    labels = None
    if table.names and "ring" in table.names:
        labels = table.columns[table.names.index("ring")]
        table = _without(table, table.names.index("ring"))
    if table.names and not set(table.names) & set(schema.names or ()):
        table = table._replace(names=None)
    vertices = schema.encode(table)
    rings = [vertices]
    if labels is not None and len(labels):
        codes = np.unique(labels.astype(str), return_inverse=True)[1]
        ends = np.bincount(codes).cumsum()[:-1]
        rings = np.split(vertices[:, codes.argsort(kind="stable")], ends, axis=1)
    if (fewest := min(ring.shape[1] for ring in rings)) < 3:
        raise ValueError(f"window has a ring of {fewest} vertices; at least 3 are needed")
    return tuple(rings)


def _is_ring(part: Any) -> bool:
    return isinstance(part, Mapping) or np.ndim(part) == 2


def _without(table: Table, column: int) -> Table:
    parts = table.names or (), table.columns, table.declared
    names, columns, declared = ((*part[:column], *part[column + 1 :]) for part in parts)
    return Table(table.label, names, columns, declared)


def grid_inside(rings: Rings, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of shape (len(y), len(x)): whether an odd number of edges lie to a grid point's left."""
    x0, y0 = np.hstack(rings)
    x1, y1 = np.hstack([np.roll(ring, 1, axis=1) for ring in rings])
    first, last = np.searchsorted(y, [np.minimum(y0, y1), np.maximum(y0, y1)])
    counts = last - first
    edge = np.repeat(np.arange(len(counts)), counts)
    row = np.arange(len(edge)) + (last - counts.cumsum())[edge]
    crossing = x0[edge] + (y[row] - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
    crossings = np.zeros((len(y), len(x) + 1), dtype=np.int64)
    np.add.at(crossings, (row, np.searchsorted(x, crossing)), 1)
    return crossings.cumsum(1)[:, :-1] % 2 == 1


def check_degrees(columns: np.ndarray, label: str) -> None:
    for values, name, limit in zip(columns, ("longitude", "latitude"), (360, 90), strict=True):
        if bad := np.count_nonzero(np.abs(values) > limit):
            raise ValueError(
                f"{label} has {bad:,} values of {name} beyond {limit} degrees; degrees=True takes "
                "longitude first, then latitude"
            )


@dataclass(frozen=True)
class Projection:
    """Stereographic, about the data's centre, since it keeps every circle on the ground round."""

    longitude: float
    latitude: float

    @classmethod
    def around(cls, columns: np.ndarray) -> "Projection":
        longitude, latitude = np.radians(columns)
        equatorial = np.mean(np.cos(latitude) * np.exp(1j * longitude))
        centre = np.angle(equatorial, deg=True)
        # Longitudes keep the user's convention, whether it starts at -180 or at 0.
        centre += 360 * np.round((np.quantile(columns[0], 0.5, method="lower") - centre) / 360)
        return cls(centre, np.degrees(np.arctan2(np.sin(latitude).mean(), abs(equatorial))))

    def unwrap(self, columns: np.ndarray) -> np.ndarray:
        """Longitudes that run on across the date line."""
        turns = np.round((columns[0] - self.longitude) / 360)
        return np.array([columns[0] - 360 * turns, columns[1]])

    def to_km(self, columns: np.ndarray) -> np.ndarray:
        """East and north of the centre."""
        longitude, latitude = np.radians(columns[0] - self.longitude), np.radians(columns[1])
        sine, cosine = np.sin(np.radians(self.latitude)), np.cos(np.radians(self.latitude))
        outward, up = np.cos(latitude) * np.cos(longitude), np.sin(latitude)
        nearness = sine * up + cosine * outward
        plane = np.array([np.cos(latitude) * np.sin(longitude), cosine * up - sine * outward])
        return plane * (2 * EARTH_RADIUS / np.maximum(1 + nearness, 1e-12))
