"""Cases and controls as counts by place and period, and the places that have gone astray."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ...data.schema import Schema, aligned_tables
from ...data.tables import Table, read_table
from ...data.weights import read_weights
from .geometry import distinct_places
from .periods import Periods, read_times

Names = tuple[Hashable, ...] | None

MOST_PEOPLE = 10**11
_TAIL = 0.05  # of the places, on each side, may be strays
STRAY_GAP = 2  # in widths of the rest: across a wider gap, the map would shrink to a corner


class People(NamedTuple):
    """How many of each kind there are, with an entry for each place in each of its periods.

    The entries of one place lie together. A map without times has one period.
    """

    places: np.ndarray  # (2, entries)
    cases: np.ndarray
    controls: np.ndarray
    period: np.ndarray
    periods: int
    is_conditional: bool  # whether cases are compared only with the controls of their own period

    @property
    def sizes(self) -> np.ndarray:
        """Cases and controls together."""
        return self.cases + self.controls

    @property
    def totals(self) -> tuple[int, int]:
        """The number of cases, and of controls."""
        return int(self.cases.sum()), int(self.controls.sum())

    @property
    def by_period(self) -> np.ndarray:
        """The cases and the controls in each period: (2, periods)."""
        counts = self.cases, self.controls
        return np.array([np.bincount(self.period, own, self.periods) for own in counts], np.int64)

    @property
    def strata(self) -> np.ndarray:
        """For each period, the number of the group of periods within which labels are exchanged."""
        return np.arange(self.periods) * self.is_conditional

    @property
    def by_stratum(self) -> np.ndarray:
        """The cases and the controls in each period's stratum: (2, periods)."""
        return self.by_period @ (self.strata == self.strata[:, None])

    def at(self, chosen: np.ndarray) -> "People":
        """The chosen entries."""
        entries = self.places[:, chosen], self.cases[chosen], self.controls[chosen]
        return People(*entries, self.period[chosen], self.periods, self.is_conditional)

    def during(self, first: int, stop: int) -> "People":
        """The entries of those periods."""
        is_whole = stop - first == self.periods
        return self if is_whole else self.at((first <= self.period) & (self.period < stop))

    def pooled(self) -> tuple["People", np.ndarray]:
        """One entry for each place, over all the periods; and the place of each present entry."""
        if self.periods == 1:
            return self, np.arange(len(self.period))
        is_new = np.r_[True, np.diff(self.places).any(0)]
        firsts = np.flatnonzero(is_new)
        cases, controls = (np.add.reduceat(own, firsts) for own in (self.cases, self.controls))
        people = People(self.places[:, firsts], cases, controls, 0 * firsts, 1, self.is_conditional)
        return people, is_new.cumsum() - 1


def read_people(
    samples: tuple[Any, Any], weights: tuple[Any, Any], times: Any, is_conditional: bool
) -> tuple[Names, People, Periods | None]:
    """The columns' names, both samples and their periods. A row's weight counts its people."""
    tables = read_table(_points(samples[0]), "cases"), read_table(_points(samples[1]), "controls")
    for table in tables:
        _check_two_columns(table)
    x, y = aligned_tables(*tables)
    names = x.names or y.names
    places, entry = distinct_places(np.hstack([read_coordinates(own, names) for own in tables]))
    counts = list(map(_read_counts, tables, weights, ("numerator", "denominator")))
    periods, period = None, np.zeros(places.shape[1], dtype=np.intp)
    if times is not None:
        schema, times = read_times(times, samples, [table.rows for table in tables])
        periods = Periods.across(schema, times, counts)
        keys = entry * len(periods) + periods.holding(np.concatenate(times))
        keys, entry = np.unique(keys, return_inverse=True)
        places, period = places[:, keys // len(periods)], keys % len(periods)
    cases, controls = (
        np.bincount(part, each, len(period)).astype(np.int64)
        for part, each in zip(np.split(entry, [tables[0].rows]), counts, strict=True)
    )
    people = People(places, cases, controls, period, len(periods) if periods else 1, is_conditional)
    return names, people.at(people.sizes > 0), periods


def _read_counts(table: Table, weights: Any, side: str) -> np.ndarray:
    each = read_weights(weights, table.rows, side)
    if each is None:
        each = np.ones(table.rows)
    # The tests relabel individuals, which has no meaning for a fraction of one.
    elif (each % 1).any() or (each < 0).any() or each.sum() > MOST_PEOPLE:
        raise ValueError(
            f"{side}_weights must be whole numbers that count the {table.label} at each "
            f"location, none negative and at most {MOST_PEOPLE:,} in all"
        )
    if (total := int(each.sum())) < 2:
        raise ValueError(f"{table.label} has {total} rows; at least 2 are needed")
    return each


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
        reach = STRAY_GAP * (high - low).max()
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
