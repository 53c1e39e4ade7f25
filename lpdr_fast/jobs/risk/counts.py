"""Reads cases and controls as counts by place and time slice, and finds stray places."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...data.schema import Schema, aligned_tables
from ...data.tables import Table, read_table
from ...data.weights import read_weights
from .geometry import distinct_places
from .times import TimeSlices, read_times

ColumnNames = tuple[Hashable, ...] | None

_MOST_PEOPLE = 10**11
_STRAY_SHARE = 0.05  # At most this share of the places, on each side, may be strays.
_FEWEST_FOR_STRAYS = 8  # Among fewer places, none is a stray.
STRAY_GAP = 2  # Across a gap of more widths than this, the rest of a map would shrink to a corner.


class CaseCounts(NamedTuple):
    """The numbers of cases and of controls, with an *entry* for each place in each time slice.

    The entries of one place lie together. A map without times has one time slice.
    """

    places: np.ndarray  # (2, entries)
    cases: np.ndarray
    controls: np.ndarray
    time_slice: np.ndarray  # (entries,)
    slice_count: int
    is_conditional: bool  # If so, cases are compared only with the controls of their time slice.

    @property
    def sizes(self) -> np.ndarray:
        """Returns each entry's cases and controls together."""
        return self.cases + self.controls

    @property
    def totals(self) -> tuple[int, int]:
        """Returns the number of cases and the number of controls."""
        return int(self.cases.sum()), int(self.controls.sum())

    @property
    def by_slice(self) -> np.ndarray:
        """Returns the cases and the controls in each time slice, of shape (2, slices)."""
        cases = np.bincount(self.time_slice, self.cases, self.slice_count)
        controls = np.bincount(self.time_slice, self.controls, self.slice_count)
        return np.array([cases, controls], np.int64)

    @property
    def strata(self) -> np.ndarray:
        """Returns each time slice's stratum. The tests exchange labels only within a stratum."""
        if self.is_conditional:
            return np.arange(self.slice_count)
        return np.zeros(self.slice_count, dtype=np.intp)

    @property
    def by_stratum(self) -> np.ndarray:
        """Returns the cases and the controls in each time slice's stratum: (2, slices)."""
        return self.by_slice @ (self.strata == self.strata[:, None])

    def take(self, entries: Any) -> "CaseCounts":
        return self._replace(
            places=self.places[:, entries],
            cases=self.cases[entries],
            controls=self.controls[entries],
            time_slice=self.time_slice[entries],
        )

    def is_during(self, first: int, stop: int) -> np.ndarray:
        """Marks the entries of the time slices from `first` up to `stop`."""
        return (first <= self.time_slice) & (self.time_slice < stop)

    def during(self, first: int, stop: int) -> "CaseCounts":
        return self if stop - first == self.slice_count else self.take(self.is_during(first, stop))

    def over_all_times(self) -> tuple["CaseCounts", np.ndarray]:
        """Returns counts with one entry for each place, and the new entry of each present one."""
        if self.slice_count == 1:
            return self, np.arange(len(self.cases))
        is_new_place = np.r_[True, np.diff(self.places).any(0)]
        firsts = np.flatnonzero(is_new_place)
        merged = self._replace(
            places=self.places[:, firsts],
            cases=np.add.reduceat(self.cases, firsts),
            controls=np.add.reduceat(self.controls, firsts),
            time_slice=np.zeros_like(firsts),
            slice_count=1,
        )
        return merged, is_new_place.cumsum() - 1


def read_counts(
    samples: tuple[Any, Any], weights: tuple[Any, Any], times: Any, is_conditional: bool
) -> tuple[ColumnNames, CaseCounts, TimeSlices | None]:
    """Returns the columns' names, the counts and any time slices. A row weight counts people."""
    tables = read_table(_points(samples[0]), "cases"), read_table(_points(samples[1]), "controls")
    for table in tables:
        _check_two_columns(table)
    x, y = aligned_tables(*tables)
    names = x.names or y.names
    places, entry = distinct_places(np.hstack([read_coordinates(table, names) for table in tables]))
    people = list(map(_people_by_row, tables, weights, ("numerator", "denominator")))
    slices, slice_count, time_slice = None, 1, np.zeros(places.shape[1], dtype=np.intp)
    if times is not None:
        schema, times = read_times(times, samples, [table.rows for table in tables])
        slices = TimeSlices.across(schema, times, people)
        slice_count = len(slices)
        keys = entry * slice_count + slices.holding(np.concatenate(times))
        keys, entry = np.unique(keys, return_inverse=True)
        places, time_slice = places[:, keys // slice_count], keys % slice_count
    cases, controls = (
        np.bincount(entries, by_row, len(time_slice)).astype(np.int64)
        for entries, by_row in zip(np.split(entry, [tables[0].rows]), people, strict=True)
    )
    counts = CaseCounts(places, cases, controls, time_slice, slice_count, is_conditional)
    return names, counts.take(counts.sizes > 0), slices


def read_coordinates(table: Table, names: ColumnNames) -> np.ndarray:
    """Returns finite numbers of shape (2, rows), in the order of `names` if the table has names."""
    if names is None:
        _check_two_columns(table)
    return Schema.of_numbers(names, 2).encode(table)


def find_strays(places: np.ndarray, region_box: np.ndarray | None) -> np.ndarray:
    """Marks the places that a very wide gap cuts off from the bulk of them and from the region.

    A box starts around the bulk, and grows for as long as there are places near it. Each place
    counts once, so failed geocodes at (0, 0) are found however many there are.
    """
    ordered, count = np.sort(places, axis=1), places.shape[1]
    outer = int(np.ceil(_STRAY_SHARE * count)) if count >= _FEWEST_FOR_STRAYS else 0
    low, high = ordered[:, outer], ordered[:, -1 - outer]
    if region_box is not None:
        low, high = np.minimum(low, region_box.min(1)), np.maximum(high, region_box.max(1))
    is_kept = np.zeros(count, dtype=bool)
    while True:
        reach = STRAY_GAP * (high - low).max()
        is_near = (np.maximum(low - places.T, places.T - high) <= reach).all(1)
        if np.array_equal(is_near, is_kept):
            return ~is_kept
        is_kept = is_near
        kept = places[:, is_kept]
        low, high = np.minimum(low, kept.min(1)), np.maximum(high, kept.max(1))


def _people_by_row(table: Table, weights: Any, side: str) -> np.ndarray:
    people = read_weights(weights, table.rows, side)
    if people is None:
        people = np.ones(table.rows)
    # The tests relabel individuals, which has no meaning for a fraction of one.
    elif (people % 1).any() or (people < 0).any() or people.sum() > _MOST_PEOPLE:
        raise ValueError(
            f"{side}_weights must be whole numbers that count the {table.label} at each "
            f"location, none negative and at most {_MOST_PEOPLE:,} in all"
        )
    if (total := int(people.sum())) < 2:
        raise ValueError(f"{table.label} has {total} rows; at least 2 are needed")
    return people


def _points(sample: Any) -> Any:
    """Returns GeoPandas points as two columns, and any other sample as it is."""
    if not hasattr(sample, "get_coordinates"):
        return sample
    if others := int((sample.is_empty | (sample.geom_type != "Point")).sum()):
        raise ValueError(f"{others:,} geometries are not points; for areas, pass their centroids")
    return sample.get_coordinates().to_numpy()


def _check_two_columns(table: Table) -> None:
    if len(table.columns) != 2:
        raise ValueError(f"{table.label} has {len(table.columns)} columns; a map needs 2")
