"""Cases and controls as counts at distinct places, and the places that have gone astray."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...data.schema import Schema, aligned_tables
from ...data.tables import Table, read_table
from ...data.weights import read_weights
from .geometry import distinct_places

Names = tuple[Hashable, ...] | None

MOST_PEOPLE = 10**11
_TAIL = 0.05  # of the places, on each side, may be strays
_STRAY_GAP = 2  # in widths of the rest: across a wider gap, the map would shrink to a corner


class People(NamedTuple):
    """Distinct places, of shape (2, places), and how many of each kind are there."""

    places: np.ndarray
    cases: np.ndarray
    controls: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """Cases and controls together."""
        return self.cases + self.controls

    @property
    def totals(self) -> tuple[int, int]:
        """The number of cases, and of controls."""
        return int(self.cases.sum()), int(self.controls.sum())

    def at(self, chosen: np.ndarray) -> "People":
        """Those at the chosen places."""
        return People(self.places[:, chosen], self.cases[chosen], self.controls[chosen])


def read_people(cases: Any, controls: Any, weights: tuple[Any, Any]) -> tuple[Names, People]:
    """The columns' names, and both samples. A row's weight is the number of people on it."""
    tables = read_table(_points(cases), "cases"), read_table(_points(controls), "controls")
    for table in tables:
        _check_two_columns(table)
    x, y = aligned_tables(*tables)
    names = x.names or y.names
    rows = [read_coordinates(table, names) for table in tables]
    places, place = distinct_places(np.hstack(rows))
    counts = []
    for table, part, given, side in zip(
        tables,
        np.split(place, [rows[0].shape[1]]),
        weights,
        ("numerator", "denominator"),
        strict=True,
    ):
        each = read_weights(given, len(part), side)
        # The tests relabel individuals, which has no meaning for a fraction of one.
        if each is not None and ((each % 1).any() or (each < 0).any() or each.sum() > MOST_PEOPLE):
            raise ValueError(
                f"{side}_weights must be whole numbers that count the {table.label} at each "
                f"location, none negative and at most {MOST_PEOPLE:,} in all"
            )
        counts.append(np.bincount(part, each, places.shape[1]).astype(np.int64))
        if (total := counts[-1].sum()) < 2:
            raise ValueError(f"{table.label} has {total} rows; at least 2 are needed")
    people = People(places, *counts)
    return names, people.at(people.sizes > 0)


def read_coordinates(table: Table, names: Names) -> np.ndarray:
    """Finite numbers of shape (2, rows), in the order of `names` if both have names."""
    if names is None:
        _check_two_columns(table)
    return Schema.of_numbers(names, 2).encode(table)


def find_strays(places: np.ndarray, region: np.ndarray | None) -> np.ndarray:
    """Which places are cut off, by a gap far wider than the rest, from the bulk and the region.

    Places count once, so failed geocodes at (0, 0) are found however many there are.
    """
    ordered, count = np.sort(places, axis=1), places.shape[1]
    tail = int(np.ceil(_TAIL * count)) if count >= 8 else 0
    low, high = ordered[:, tail], ordered[:, -1 - tail]
    if region is not None:
        low, high = np.minimum(low, region.min(1)), np.maximum(high, region.max(1))
    kept = np.zeros(count, dtype=bool)
    while True:
        reach = _STRAY_GAP * (high - low).max()
        near = (np.maximum(low - places.T, places.T - high) <= reach).all(1)
        if np.array_equal(near, kept):
            return ~kept
        kept, inner = near, places[:, near]
        low, high = np.minimum(low, inner.min(1)), np.maximum(high, inner.max(1))


def _points(sample: Any) -> Any:
    """GeoPandas keeps both coordinates in one column."""
    if not hasattr(sample, "get_coordinates"):
        return sample
    if others := int((sample.is_empty | (sample.geom_type != "Point")).sum()):
        raise ValueError(f"{others:,} geometries are not points; for areas, pass their centroids")
    return sample.get_coordinates().to_numpy()


def _check_two_columns(table: Table) -> None:
    if len(table.columns) != 2:
        raise ValueError(f"{table.label} has {len(table.columns)} columns; a map needs 2")
